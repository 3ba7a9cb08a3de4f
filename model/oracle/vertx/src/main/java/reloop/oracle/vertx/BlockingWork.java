package reloop.oracle.vertx;

import io.vertx.core.Context;
import io.vertx.core.DeploymentOptions;
import io.vertx.core.WorkerExecutor;
import java.util.List;
import reloop.oracle.Case;
import reloop.oracle.Gate;
import reloop.oracle.Log;
import reloop.oracle.Overlap;
import reloop.oracle.Planted;
import reloop.oracle.Wait;

/** executeBlocking and worker pools. */
final class BlockingWork extends VertxSection {
    private final Log<String> log = new Log<>();
    private final Gate gate = new Gate();

    /** One handler submits three tasks without saying whether they are ordered. */
    @Case({"ordered-by-default", "ordered-blocking-serial"})
    void orderedTasksAreSerial() {
        var overlap = new Overlap(3);
        run(root(), () -> List.of(1, 2, 3).forEach(job -> vertx.executeBlocking(() -> overlap.run(job))));
        see("peak", overlap.peak());
        see("order", overlap.order());
    }

    /** One handler submits three unordered tasks. */
    @Case("ordered-blocking-serial")
    void unorderedTasksOverlap() {
        var overlap = new Overlap(3);
        run(root(), () -> List.of(1, 2, 3).forEach(job -> vertx.executeBlocking(() -> overlap.run(job), false)));
        see("peak", overlap.peak());
    }

    /** With an ordered task held, submits another ordered task and then an unordered one. */
    @Case("ordered-blocking-serial")
    void unorderedTaskPassesTheQueue() {
        var context = root();
        context.executeBlocking(gate::pass);
        context.executeBlocking(() -> log.add("ordered"));
        get(context.executeBlocking(() -> log.add("unordered"), false));
        gate.open();
        see("order", log.first(2));
    }

    /** Two duplicates of one root each submit an ordered task. */
    @Case({"ordered-queue-per-root", "duplicate-shares-all-but-locals"})
    void duplicatesShareTheOrderedQueue() {
        var root = root();
        see("peak", orderedPeak(root.duplicate(), root.duplicate()));
    }

    /** Two roots on the only loop each submit an ordered task. */
    @Case("ordered-queue-per-root")
    void rootsHaveSeparateOrderedQueues() {
        restart(options().setEventLoopPoolSize(1));
        see("peak", orderedPeak(root(), root()));
    }

    /** One handler gives three tasks to a named pool of three, by default and then unordered. */
    @Case({"named-executor-uses-caller-queue", "ordered-by-default"})
    void namedExecutorUsesCallersQueue() {
        var pool = vertx.createSharedWorkerExecutor("pool", 3);
        var ordered = new Overlap(3);
        var unordered = new Overlap(3);
        run(root(), () -> List.of(1, 2, 3).forEach(job -> pool.executeBlocking(() -> ordered.run(job))));
        see("ordered_peak", ordered.peak());
        run(root(), () -> List.of(1, 2, 3).forEach(job -> pool.executeBlocking(() -> unordered.run(job), false)));
        see("unordered_peak", unordered.peak());
    }

    /** One handler gives ordered tasks to pools a, b and a. */
    @Case("ordered-across-pools")
    void orderHoldsAcrossPools() {
        var a = vertx.createSharedWorkerExecutor("a", 2);
        var b = vertx.createSharedWorkerExecutor("b", 2);
        var overlap = new Overlap(3);
        run(root(), () -> List.of(1, 2, 3).forEach(job -> (job == 2 ? b : a).executeBlocking(() -> {
            log.add(poolName());
            return overlap.run(job);
        })));
        see("peak", overlap.peak());
        see("order", overlap.order());
        see("pools", log.now());
    }

    /** On a single worker, an unordered task is submitted between a held ordered task and the next. */
    @Case("ordered-holds-worker")
    void orderedQueueKeepsItsWorker() {
        restart(options().setWorkerPoolSize(1));
        var context = root();
        context.executeBlocking(gate::pass);
        gate.awaitArrival();
        context.executeBlocking(() -> log.add("unordered"), false);
        context.executeBlocking(() -> log.add("ordered"));
        gate.open();
        see("order", log.first(2));
    }

    /** The first of two ordered tasks throws. */
    @Case("ordered-failure-continues")
    void orderedFailureIsContained() {
        var context = root();
        context.exceptionHandler(e -> log.add(kind(e)));
        var failing = context.executeBlocking(Planted::raise);
        var next = context.executeBlocking(() -> 0);
        see("outcomes", List.of(outcome(failing), outcome(next)));
        flush(context);
        see("reported", log.size());
    }

    /** An ordered task submits another and waits for it, giving up after the window. */
    @Case("ordered-self-wait-deadlocks")
    void orderedTaskWaitsForItsSuccessor() {
        var context = root();
        see("inner_ran_while_waiting", get(context.executeBlocking(() -> {
            context.executeBlocking(() -> log.add("ok"));
            return Wait.happens(() -> log.size() > 0);
        })));
        see("inner_afterwards", log.first());
    }

    /** A duplicate submits a task and listens to it. */
    @Case({"blocking-keeps-context", "future-bound-context"})
    void blockingTaskKeepsItsContext() {
        var context = root().duplicate();
        var places = new Log<Place>();
        run(context, () -> vertx.executeBlocking(() -> places.add(Place.here()))
                .onComplete(done -> places.add(Place.here())));
        see("threads", places.first(2).stream().map(Place::kind).toList());
        see("same_context", places.first(2).stream().map(place -> place.context() == context).toList());
    }

    /** A handler submits two ordered tasks, listens to the first and keeps the loop until both have run. */
    @Case("blocking-keeps-context")
    void nextTaskDoesNotWaitForListeners() {
        run(root(), () -> {
            vertx.executeBlocking(() -> {
                gate.pass();
                return log.add("first");
            }).onComplete(done -> log.add("listener"));
            vertx.executeBlocking(() -> log.add("second"));
            gate.open();
            log.first(2);
        });
        see("order", log.first(3));
    }

    /** Undeploys a verticle whose ordered task is blocked. */
    @Case("blocking-on-close")
    void closeInterruptsOrderedTask() {
        var context = deployed();
        context.executeBlocking(() -> log.add(gate.pass()));
        gate.awaitArrival();
        undeploy(context);
        Wait.happens(() -> log.size() > 0);
        gate.open();
        see("task", log.first());
    }

    /** Undeploys a verticle whose ordered task carries on regardless. */
    @Case("blocking-on-close")
    void closeWaitsForOrderedTask() {
        var context = deployed();
        context.executeBlocking(gate::passIgnoringInterrupts);
        gate.awaitArrival();
        var undeployed = undeploy(context);
        see("closed_while_running", Wait.happens(undeployed::isComplete));
        gate.open();
        see("undeploy", outcome(undeployed));
    }

    /** Undeploys a verticle whose unordered task is blocked. */
    @Case("blocking-on-close")
    void closeLeavesUnorderedTask() {
        var context = deployed();
        context.executeBlocking(() -> log.add(gate.pass()), false);
        gate.awaitArrival();
        see("closed_while_running", Wait.happens(undeploy(context)::isComplete));
        gate.open();
        see("task", log.first());
    }

    /** Undeploys a verticle with one ordered task running and one waiting. */
    @Case("blocking-after-close")
    void waitingTaskSurvivesClose() {
        var context = deployed();
        context.executeBlocking(gate::passIgnoringInterrupts);
        context.executeBlocking(() -> log.add("ran"));
        gate.awaitArrival();
        var undeployed = undeploy(context);
        Wait.happens(undeployed::isComplete);
        gate.open();
        get(undeployed);
        see("ran", Wait.happens(() -> log.size() > 0));
    }

    /** Submits an ordered task on the context of a verticle that is gone. */
    @Case("blocking-after-close")
    void taskSubmittedAfterClose() {
        var context = deployed();
        get(undeploy(context));
        see("submit", attempt(() -> context.executeBlocking(() -> log.add("ran"))));
        see("ran", Wait.happens(() -> log.size() > 0));
    }

    /** Three unordered tasks wait behind a held one in a named pool of one thread. */
    @Case("pool-fixed-fifo")
    void poolBacklogIsFifo() {
        var pool = vertx.createSharedWorkerExecutor("pool", 1);
        var order = new Log<Integer>();
        pool.executeBlocking(gate::pass, false);
        List.of(1, 2, 3).forEach(job -> pool.executeBlocking(() -> order.add(job), false));
        gate.open();
        see("order", order.first(3));
        see("thread_name", get(pool.executeBlocking(() -> Thread.currentThread().getName())));
    }

    /** Opens one name with sizes 1 and 3, closes the handles in turn, then opens it with size 3. */
    @Case({"pool-refcount", "pool-fixed-fifo"})
    void poolLivesUntilLastHandleCloses() {
        var first = vertx.createSharedWorkerExecutor("pool", 1);
        var second = vertx.createSharedWorkerExecutor("pool", 3);
        see("peak_while_shared", unorderedPeak(second));
        get(first.close());
        get(first.close());
        see("peak_after_first_closed_twice", unorderedPeak(second));
        get(second.close());
        see("peak_after_reopening", unorderedPeak(vertx.createSharedWorkerExecutor("pool", 3)));
    }

    /** Closes a pool of one thread while a task is blocked in it. */
    @Case("pool-shutdown-abrupt")
    void poolShutdownInterruptsTask() {
        var pool = vertx.createSharedWorkerExecutor("pool", 1);
        pool.executeBlocking(() -> log.add(gate.pass()), false);
        gate.awaitArrival();
        pool.close();
        Wait.happens(() -> log.size() > 0);
        gate.open();
        see("task", log.first());
    }

    /** Closes a pool of one thread with one task running and one in the backlog. */
    @Case("pool-shutdown-abrupt")
    void poolShutdownDropsBacklog() {
        var pool = vertx.createSharedWorkerExecutor("pool", 1);
        pool.executeBlocking(gate::passIgnoringInterrupts, false);
        var waiting = pool.executeBlocking(() -> log.add("ran"), false);
        gate.awaitArrival();
        see("closed_while_running", Wait.happens(pool.close()::isComplete));
        gate.open();
        see("ran", !log.settled().isEmpty());
        see("future", state(waiting));
    }

    /** Submits on the context of an undeployed verticle, whose named pool went with it. */
    @Case({"pool-shutdown-abrupt", "pool-refcount"})
    void destroyedPoolRejectsTasks() {
        var context = deployed(new DeploymentOptions().setWorkerPoolName("pool"));
        get(undeploy(context));
        see("unordered", attempt(() -> context.executeBlocking(() -> 0, false)));
        see("ordered", attempt(() -> context.executeBlocking(() -> 0, true)));
    }

    /** Submits through a handle that has been closed. */
    @Case("pool-shutdown-abrupt")
    void closedHandleRefusesTasks() {
        var pool = vertx.createSharedWorkerExecutor("pool", 1);
        get(pool.close());
        see("unordered", attempt(() -> pool.executeBlocking(() -> 0, false)));
        see("ordered", attempt(() -> pool.executeBlocking(() -> 0, true)));
    }

    private static int orderedPeak(Context first, Context second) {
        var overlap = new Overlap(2);
        first.executeBlocking(() -> overlap.run(1));
        second.executeBlocking(() -> overlap.run(2));
        return overlap.peak();
    }

    private static int unorderedPeak(WorkerExecutor pool) {
        var overlap = new Overlap(3);
        List.of(1, 2, 3).forEach(job -> pool.executeBlocking(() -> overlap.run(job), false));
        return overlap.peak();
    }

    private static String poolName() {
        return Thread.currentThread().getName().replaceFirst("-\\d+$", "");
    }
}
