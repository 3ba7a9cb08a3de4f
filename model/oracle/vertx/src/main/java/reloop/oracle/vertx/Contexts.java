package reloop.oracle.vertx;

import java.util.List;
import reloop.oracle.Case;
import reloop.oracle.Log;
import reloop.oracle.Planted;

/** Contexts and locals. The guards that SmallRye adds are in the Quarkus module. */
final class Contexts extends VertxSection {
    private final Log<String> log = new Log<>();

    /** A handler queues two more on its own context, then finishes. */
    @Case("run-on-context-queues")
    void runOnContextAlwaysQueues() {
        var context = root();
        run(context, () -> {
            context.runOnContext(v -> log.add("first"));
            context.runOnContext(v -> log.add("second"));
            log.add("caller");
        });
        see("order", log.first(3));
    }

    /** A handler emits to its own context, then finishes. */
    @Case("run-on-context-queues")
    void emitRunsInline() {
        var context = root();
        run(context, () -> {
            context.emit(v -> log.add("emitted"));
            log.add("caller");
        });
        see("order", log.first(2));
    }

    /** A handler throws on a duplicate of a root with an exception handler, then on a root without. */
    @Case({"handler-failure-reported", "duplicate-shares-all-but-locals"})
    void failureGoesToNearestHandler() {
        vertx.exceptionHandler(e -> log.add("runtime"));
        var guarded = root();
        guarded.exceptionHandler(e -> log.add("root"));
        for (var context : List.of(guarded.duplicate(), root())) {
            context.runOnContext(v -> Planted.raise());
            run(context, () -> log.add("next-handler"));
        }
        see("order", log.now());
    }

    /** Writes data and a local on a duplicate of a verticle's root, and looks from the root. */
    @Case("duplicate-shares-all-but-locals")
    void duplicateSharesAllButLocals() {
        var root = deployed();
        var duplicate = Place.withLocal(root.duplicate(), "set");
        duplicate.put("data", "set");
        see("same_loop", on(root, Thread::currentThread) == on(duplicate, Thread::currentThread));
        see("same_deployment", root.deploymentID().equals(duplicate.deploymentID()));
        see("data_on_root", root.get("data"));
        see("local_on_root", Place.local(root));
    }

    /** Duplicates a duplicate that holds a local. */
    @Case({"duplicate-starts-empty", "duplicate-is-flat"})
    void duplicateOfDuplicate() {
        var root = root();
        var second = Place.withLocal(root.duplicate(), "set").duplicate();
        see("local", Place.local(second));
        see("parent_is_root", second.unwrap() == root);
    }

    /** Takes a copying duplicate of a duplicate, then changes the original's local. */
    @Case("duplicate-copy-opt-in")
    void copyingDuplicateIsASnapshot() {
        var original = Place.withLocal(root().duplicate(), "before");
        var copy = original.duplicate(true);
        Place.withLocal(original, "after");
        see("local", Place.local(copy));
    }

    /** Puts a local on a root, which plain Vert.x allows, and duplicates it both ways. */
    @Case({"locals-refused-on-root", "duplicate-starts-empty", "duplicate-copy-opt-in"})
    void unguardedLocalOnRoot() {
        var root = root();
        see("put", attempt(() -> Place.withLocal(root, "set")));
        see("local_in_duplicate", Place.local(root.duplicate()));
        see("local_in_copy", Place.local(root.duplicate(true)));
    }

    /** Reads a duplicate's local from a blocking task, a timer and a listener. */
    @Case("locals-follow-context")
    void localsFollowTheContext() {
        var context = Place.withLocal(root().duplicate(), "set");
        var timer = new Log<String>();
        run(context, () -> vertx.setTimer(1, id -> timer.add(Place.here().local())));
        run(context, () -> vertx.executeBlocking(() -> 0).onComplete(done -> log.add(Place.here().local())));
        see("blocking_task", get(on(context, () -> vertx.executeBlocking(() -> Place.here().local()))));
        see("timer", timer.first());
        see("listener", log.first());
    }

    /** Sets a thread-local in one duplicate, and reads it from its blocking task and from a sibling. */
    @Case("locals-follow-context")
    void threadLocalsStayOnTheThread() {
        var root = root();
        var context = root.duplicate();
        var threadLocal = ThreadLocal.withInitial(() -> "absent");
        run(context, () -> threadLocal.set("set"));
        see("blocking_task", get(context.executeBlocking(threadLocal::get)));
        see("sibling", on(root.duplicate(), threadLocal::get));
    }
}
