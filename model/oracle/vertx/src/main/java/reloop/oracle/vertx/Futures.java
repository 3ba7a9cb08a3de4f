package reloop.oracle.vertx;

import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.internal.ContextInternal;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Function;
import java.util.stream.Stream;
import reloop.oracle.Case;
import reloop.oracle.Gate;
import reloop.oracle.Log;
import reloop.oracle.Planted;

/** Futures. */
final class Futures extends VertxSection {
    private final Log<String> log = new Log<>();
    private final Log<Place> places = new Log<>();

    /** One root starts a task, and a root on the other loop listens to its future. */
    @Case("future-bound-context")
    void listenerRunsOnBoundContext() {
        var owner = root();
        var future = on(owner, () -> vertx.executeBlocking(() -> 0));
        run(root(), () -> future.onComplete(done -> places.add(Place.here())));
        see("on_owner", places.first().context() == owner);
        see("thread", places.first().kind());
    }

    /** Completes a root's promise from itself, from a root on its loop and from a root on the other loop. */
    @Case("future-inline-rule")
    void listenerIsInlineOnSameLoop() {
        var owner = root();
        var otherLoop = root();
        var sameLoop = root();
        see("same_context", on(owner, () -> completesInline(owner)));
        see("same_loop", on(sameLoop, () -> completesInline(owner)));
        see("other_loop", on(otherLoop, () -> completesInline(owner)));
        see("always_on_owner", places.first(3).stream().allMatch(place -> place.context() == owner));
    }

    /** A handler attaches a listener to a completed future of its own context. */
    @Case("future-inline-rule")
    void lateListenerIsInline() {
        var context = root();
        run(context, () -> {
            context.succeededFuture().onComplete(done -> log.add("listener"));
            log.add("caller");
        });
        see("order", log.first(2));
    }

    /** Completes a worker context's promise from its handler and from its blocking task. */
    @Case("future-inline-worker")
    void workerListenerIsInlineOnlyInHandlers() {
        var worker = vertx.createWorkerContext();
        see("handler", on(worker, () -> completesInline(worker)));
        see("blocking_task", get(worker.executeBlocking(() -> completesInline(worker))));
    }

    /** A handler listens to a plain promise, which a thread with no context completes. */
    @Case("future-unbound")
    void unboundListenerRunsInlineOnCompleter() {
        Promise<Void> promise = Promise.promise();
        run(root(), () -> promise.future().onComplete(done -> places.add(Place.here())));
        promise.complete();
        see("thread", places.first().kind());
        see("has_context", places.first().context() != null);
    }

    /** One root listens to `all` over another root's future. */
    @Case("future-unbound")
    void combinedListenerRunsInlineOnCompleter() {
        var listener = root();
        var other = root();
        Promise<Void> promise = other.promise();
        run(listener, () -> Future.all(List.of(promise.future())).onComplete(done -> places.add(Place.here())));
        promise.complete();
        see("on_listeners_context", places.first().context() == listener);
        see("on_inputs_context", places.first().context() == other);
    }

    /** Composes one root's future with another root's and listens to the result. */
    @Case("future-chain-inherits")
    void chainKeepsOuterContext() {
        var outer = root();
        var inner = root();
        outer.executeBlocking(() -> 0)
                .compose(zero -> inner.executeBlocking(() -> 1))
                .onComplete(done -> places.add(Place.here()));
        see("on_outer", places.first().context() == outer);
    }

    /** Maps a future with a function that throws. */
    @Case("future-chain-inherits")
    void throwingMapperFailsTheChain() {
        var source = root().executeBlocking(() -> 0);
        see("mapped", outcome(source.map(zero -> Planted.<Integer>raise())));
        see("source", outcome(source));
    }

    /** Completes a promise, then tries to settle it again in each way. */
    @Case("future-complete-once")
    void promiseCompletesOnce() {
        Promise<Integer> promise = root().promise();
        promise.complete(1);
        see("complete", attempt(() -> promise.complete(2)));
        see("fail", attempt(() -> promise.fail(new Planted())));
        see("try_complete", promise.tryComplete(3));
        see("try_fail", promise.tryFail(new Planted()));
        see("value", get(promise.future()));
    }

    /** Fails a promise that has no listener. */
    @Case("future-complete-once")
    void unheardFailureIsSilent() {
        var context = root();
        context.exceptionHandler(e -> log.add(kind(e)));
        run(context, () -> context.promise().fail(new Planted()));
        flush(context);
        see("reported", log.size());
    }

    /** Three listeners wait on a promise, and the second throws. */
    @Case("future-listener-order")
    void listenersRunInAttachOrder() {
        var context = root();
        context.exceptionHandler(e -> log.add("reported"));
        Promise<Void> promise = context.promise();
        promise.future().onComplete(done -> log.add("first"));
        promise.future().onComplete(done -> Planted.raise());
        promise.future().onComplete(done -> log.add("third"));
        promise.complete();
        flush(context);
        see("order", log.now());
    }

    /** Of three inputs, b fails, then a, then c. Notes each combinator's state after each step. */
    @Case("future-combinators")
    void combinatorsOnFailure() {
        see("all", states(Future::all, true));
        see("any", states(Future::any, true));
        see("join", states(Future::join, true));
    }

    /** Of three inputs, b succeeds, then a, then c. Notes each combinator's state after each step. */
    @Case("future-combinators")
    void combinatorsOnSuccess() {
        see("all", states(Future::all, false));
        see("any", states(Future::any, false));
        see("join", states(Future::join, false));
    }

    /** Lets a timeout on a held task expire, then releases the task. */
    @Case("future-combinators")
    void timeoutCancelsNothing() {
        var gate = new Gate();
        var task = root().executeBlocking(gate::pass);
        see("limited", outcome(task.timeout(10, TimeUnit.MILLISECONDS)));
        gate.open();
        see("task", get(task));
    }

    private boolean completesInline(ContextInternal owner) {
        Thread caller = Thread.currentThread();
        var inline = new AtomicBoolean();
        Promise<Void> promise = owner.promise();
        promise.future().onComplete(done -> inline.set(places.add(Place.here()).thread() == caller));
        promise.complete();
        return inline.get();
    }

    private List<String> states(Function<List<Future<Void>>, Future<?>> combinator, boolean fail) {
        var inputs = Stream.generate(Promise::<Void>promise).limit(3).toList();
        Future<?> combined = combinator.apply(inputs.stream().map(Promise::future).toList());
        var states = new ArrayList<String>();
        for (int index : List.of(1, 0, 2)) {
            if (fail) {
                inputs.get(index).fail(new Planted(List.of("a", "b", "c").get(index)));
            } else {
                inputs.get(index).complete();
            }
            states.add(state(combined));
        }
        return states;
    }
}
