package reloop.oracle.quarkus;

import io.quarkus.arc.Arc;
import io.smallrye.common.vertx.ContextLocals;
import io.smallrye.common.vertx.VertxContext;
import io.smallrye.mutiny.Uni;
import io.vertx.core.Context;
import io.vertx.core.Vertx;
import jakarta.ws.rs.GET;
import jakarta.ws.rs.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.function.Supplier;
import reloop.oracle.Case;
import reloop.oracle.Overlap;
import reloop.oracle.Wait;

/** Contexts under Quarkus: SmallRye's guards, the worker pool, and Vert.x 4.5 underneath. */
public final class Contexts extends QuarkusSection {
    /** An endpoint moves to its root context and writes a local there. */
    @Case("locals-refused-on-root")
    void restLocalOnRoot() {
        seeRequest("/root");
        seeMessageHas("root");
    }

    /** Gets, puts and removes a local on a root, with no context and on a duplicate. */
    @Case("locals-refused-on-root")
    void localsNeedADuplicate() {
        Supplier<List<String>> each = () -> List.of(
                attempt(() -> ContextLocals.get(Place.KEY)),
                attempt(() -> ContextLocals.put(Place.KEY, "set")),
                attempt(() -> ContextLocals.remove(Place.KEY)));
        see("root", on(vertx.getOrCreateContext(), each));
        see("no_context", each.get());
        see("duplicate", on(duplicate(), each));
    }

    /** Asks for a duplicate of a root, and in both ways of a duplicate that holds a local. */
    @Case({"get-or-create-duplicate", "duplicate-starts-empty"})
    void getOrCreateKeepsADuplicate() {
        Context duplicate = withLocal("set");
        Context created = VertxContext.createNewDuplicatedContext(duplicate);
        see("root_is_duplicated", VertxContext.isDuplicatedContext(
                VertxContext.getOrCreateDuplicatedContext(vertx.getOrCreateContext())));
        see("get_or_create_is_same", VertxContext.getOrCreateDuplicatedContext(duplicate) == duplicate);
        see("create_is_same", created == duplicate);
        see("local_in_created", on(created, Place::here).local());
    }

    /** Nests a context in a duplicate, then changes the duplicate's local. */
    @Case("duplicate-copy-opt-in")
    void nestedContextIsASnapshot() {
        Context parent = withLocal("before");
        Context nested = VertxContext.newNestedContext(parent);
        parent.putLocal(Place.KEY, "after");
        see("local", on(nested, Place::here).local());
        see("linked_to_parent", nested.getLocal(VertxContext.PARENT_CONTEXT) == parent);
    }

    /** A duplicate that holds a local gives a task to the worker pool. */
    @Case("quarkus-executor-carries-context")
    void workerPoolCarriesContext() {
        Context context = withLocal("set");
        seeTask(context, Wait.value(on(context, () -> CompletableFuture.supplyAsync(Place::here, workers()))));
    }

    /** An endpoint sets a local and gives a task to the worker pool. */
    @Case("quarkus-executor-carries-context")
    void workerPoolCopiesRequestContext() {
        get("/submit");
        seeTask(Place.marks(ENDPOINT).first().context(), Place.marks("task").first());
        see("request_state", Wait.value(Submit.requestState));
    }

    /** Two duplicates of one root each submit an ordered task. */
    @Case("ordered-queue-per-root")
    void duplicatesShareTheOrderedQueue() {
        Context root = vertx.getOrCreateContext();
        var tasks = new Overlap(2);
        List.of(1, 2).forEach(
                job -> VertxContext.createNewDuplicatedContext(root).executeBlocking(() -> tasks.run(job)));
        see("peak", tasks.peak());
    }

    /** A thread with no context asks for one twice. */
    @Case("foreign-thread-context")
    void vertx4ForeignThread() {
        Context first = vertx.getOrCreateContext();
        see("same_context", first == vertx.getOrCreateContext());
    }

    /** A duplicate that holds a local sets a periodic timer. */
    @Case("timer-context")
    void vertx4PeriodicTick() {
        Context context = withLocal("set");
        long timer = on(context, () -> vertx.setPeriodic(10, id -> Place.mark("tick")));
        Place tick = Place.marks("tick").first();
        vertx.cancelTimer(timer);
        see("on_setting_context", tick.context() == context);
        see("duplicated", tick.duplicated());
        see("local", tick.local());
    }

    private Context withLocal(String value) {
        Context context = duplicate();
        context.putLocal(Place.KEY, value);
        return context;
    }

    private void seeTask(Context submitter, Place task) {
        see("thread", task.kind());
        see("duplicated", task.duplicated());
        see("same_context", task.context() == submitter);
        see("local", task.local());
    }

    @Path("root")
    public static class Root {
        @GET
        public Uni<String> write() {
            Context root = VertxContext.getRootContext(Vertx.currentContext());
            return Uni.createFrom().emitter(reply -> root.runOnContext(v -> {
                Place.mark(ENDPOINT);
                try {
                    ContextLocals.put(Place.KEY, "set");
                    reply.complete("done");
                } catch (RuntimeException e) {
                    reply.fail(e);
                }
            }));
        }
    }

    @Path("submit")
    public static class Submit {
        static volatile CompletableFuture<Boolean> requestState;

        @GET
        public CompletionStage<Boolean> submit() {
            ContextLocals.put(Place.KEY, "set");
            Place.mark(ENDPOINT);
            requestState = CompletableFuture.supplyAsync(() -> {
                Place.mark("task");
                return Arc.container().requestContext().isActive();
            }, workers());
            return requestState;
        }
    }
}
