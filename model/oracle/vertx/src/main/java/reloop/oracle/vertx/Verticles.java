package reloop.oracle.vertx;

import io.vertx.core.Deployable;
import io.vertx.core.DeploymentOptions;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.ThreadingModel;
import io.vertx.core.VerticleBase;
import io.vertx.core.internal.ContextInternal;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import reloop.oracle.Case;
import reloop.oracle.Log;
import reloop.oracle.Overlap;
import reloop.oracle.Planted;
import reloop.oracle.Wait;

/** Verticles and deployment. */
final class Verticles extends VertxSection {
    private final Log<String> log = new Log<>();
    private final Log<Place> places = new Log<>();

    /** Deploys three event-loop instances. */
    @Case("verticle-root-per-instance")
    void eventLoopInstances() {
        seeThreeInstances(ThreadingModel.EVENT_LOOP);
    }

    /** Deploys three worker instances. */
    @Case("verticle-root-per-instance")
    void workerInstances() {
        seeThreeInstances(ThreadingModel.WORKER);
    }

    /** Deploys three virtual-thread instances. */
    @Case("verticle-root-per-instance")
    void virtualInstances() {
        seeThreeInstances(ThreadingModel.VIRTUAL_THREAD);
    }

    /** Queues three blocking handlers on duplicates of a worker verticle's root. */
    @Case("worker-verticle-serial")
    void workerHandlersAreSerial() {
        seeThreeHandlers(deployed(model(ThreadingModel.WORKER)));
    }

    /** A worker verticle runs a blocking handler and an ordered task. */
    @Case("worker-verticle-serial")
    void workerHandlerOverlapsOrderedTask() {
        var context = deployed(model(ThreadingModel.WORKER));
        var overlap = new Overlap(2);
        context.runOnContext(v -> overlap.run(1));
        context.executeBlocking(() -> overlap.run(2));
        see("peak", overlap.peak());
    }

    /** Queues three blocking handlers on duplicates of a virtual-thread verticle's root. */
    @Case("virtual-verticle-serial")
    void virtualHandlersAreSerial() {
        seeThreeHandlers(virtual());
    }

    /** A virtual-thread verticle submits a blocking task. */
    @Case("virtual-verticle-serial")
    void virtualBlockingTask() {
        see("thread", get(virtual().executeBlocking(Place::here)).kind());
    }

    /** A handler awaits a promise that the next handler completes. */
    @Case("await-releases-queue")
    void awaitLetsOtherHandlersRun() {
        var context = virtual();
        Promise<Void> promise = context.promise();
        context.runOnContext(v -> {
            log.add("awaiting");
            promise.future().await();
            log.add("resumed");
        });
        context.runOnContext(v -> {
            promise.complete();
            log.add("other-handler");
        });
        see("order", log.first(3));
    }

    /** Two handlers await; a third queues a fourth, then releases the first and the second. */
    @Case("await-resumes-first")
    void waitersResumeBeforeQueuedHandlers() {
        var context = virtual();
        List<Promise<Void>> promises = List.of(context.promise(), context.promise());
        List.of(1, 2).forEach(waiter -> context.runOnContext(v -> {
            promises.get(waiter - 1).future().await();
            log.add("waiter-" + waiter);
        }));
        context.runOnContext(v -> {
            context.runOnContext(w -> log.add("queued"));
            promises.forEach(Promise::complete);
            log.add("releaser");
        });
        see("order", log.first(4));
    }

    /** Awaits a pending future in each sort of place. */
    @Case("await-refused")
    void whereAwaitIsRefused() {
        // Bound to a root of its own loop, so that it completes whatever the waiter blocks.
        var timers = root();
        var loop = root();
        Callable<String> await = () -> attempt(() -> timers.timer(Wait.WINDOW_MS).await());
        see("event_loop", on(loop, await));
        see("worker_handler", on(vertx.createWorkerContext(), await));
        see("blocking_task", get(loop.executeBlocking(await)));
        see("virtual_handler", on(vertx.createVirtualThreadContext(), await));
        see("other", attempt(() -> timers.timer(1).await()));
    }

    /** Awaits a completed future on a loop and on a worker. */
    @Case("await-refused")
    void awaitOnCompletedFuture() {
        Callable<String> await = () -> attempt(() -> Future.succeededFuture().await());
        see("event_loop", on(root(), await));
        see("worker_handler", on(vertx.createWorkerContext(), await));
    }

    /** Undeploys a virtual-thread verticle while a handler awaits a promise that never completes. */
    @Case("await-on-close")
    void closeInterruptsAwait() {
        var context = virtual();
        context.runOnContext(v -> log.add(attempt(() -> context.promise().future().await())));
        flush(context);
        see("undeploy", outcome(undeploy(context)));
        see("await", log.first());
    }

    /** Of two instances, one fails to start at once and the other starts later. */
    @Case("deploy-waits-for-all")
    void deployWaitsForSlowestInstance() {
        var caller = root();
        Promise<Void> slow = Promise.promise();
        var deployment = on(caller, () -> deploy(
                new Scripted("failed", () -> Future.failedFuture(new Planted())), new Scripted("slow", slow::future)));
        deployment.onComplete(done -> places.add(Place.here()));
        see("settled_early", Wait.happens(deployment::isComplete));
        slow.complete();
        see("deploy", outcome(deployment));
        see("on_callers_context", places.first().context() == caller);
    }

    /** Of two instances, one starts and the other deploys a child and then fails. */
    @Case("deploy-rollback")
    void failedDeployRollsBack() {
        var deployment = deploy(
                new Scripted("started", Future::succeededFuture),
                new Scripted("failed", () -> deploy(new Scripted("child", Future::succeededFuture))
                        .compose(id -> Future.failedFuture(new Planted()))));
        see("deploy", outcome(deployment));
        see("done_by_then", log.now().stream().sorted().toList());
        see("deployments", vertx.deploymentIDs().size());
    }

    /** Undeploys a verticle that has deployed a child. */
    @Case({"undeploy-order", "deploy-children"})
    void childrenUndeployFirst() {
        String parent = get(deploy(
                new Scripted("parent", () -> deploy(new Scripted("child", Future::succeededFuture)))));
        get(vertx.undeploy(parent));
        see("order", log.now());
        see("deployments", vertx.deploymentIDs().size());
    }

    /** A child finishes starting after its parent has been undeployed. */
    @Case("deploy-children")
    void childOutlivesItsParent() {
        var parent = deployed();
        Promise<Void> start = Promise.promise();
        var child = on(parent, () -> deploy(new Scripted("child", start::future)));
        see("parent_gone_first", Wait.happens(undeploy(parent)::isComplete));
        start.complete();
        see("deploy", outcome(child));
        see("order", log.settled());
        see("deployments", vertx.deploymentIDs().size());
    }

    /** Undeploys a verticle whose stop fails, twice. */
    @Case("undeploy-order")
    void failingStopStillUndeploys() {
        String id = get(deploy(new Scripted("verticle", Future::succeededFuture) {
            @Override
            public Future<?> stop() {
                super.stop();
                return Future.failedFuture(new Planted());
            }
        }));
        see("undeploy", outcome(vertx.undeploy(id)));
        see("order", log.settled());
        see("deployments", vertx.deploymentIDs().size());
        see("again", outcome(vertx.undeploy(id)));
    }

    /** Closes a runtime that has a verticle, then deploys another. */
    @Case("runtime-close")
    void runtimeCloseUndeploys() {
        get(deploy(new Scripted("verticle", Future::succeededFuture)));
        get(vertx.close());
        see("order", log.now());
        see("later_deploy", outcome(deploy(new Scripted("late", Future::succeededFuture))));
    }

    /** Closes a runtime while a verticle is still starting. */
    @Case("runtime-close")
    void runtimeCloseFailsStartingDeploy() {
        var deployment = deploy(new Scripted("verticle", () -> {
            places.add(Place.here());
            return Promise.promise().future();
        }));
        flush(places.first().context());
        see("close", outcome(vertx.close()));
        see("deploy", state(deployment));
    }

    /** Starts as told, and logs its stop and its close hook. */
    private class Scripted extends VerticleBase {
        private final String name;
        private final Supplier<Future<?>> start;

        Scripted(String name, Supplier<Future<?>> start) {
            this.name = name;
            this.start = start;
        }

        @Override
        public Future<?> start() {
            ((ContextInternal) context).addCloseHook(done -> {
                log.add(name + "-hook");
                done.succeed();
            });
            return start.get();
        }

        @Override
        public Future<?> stop() {
            log.add(name + "-stop");
            return Future.succeededFuture();
        }
    }

    /** One deployment of the given instances. */
    private Future<String> deploy(Deployable... instances) {
        Supplier<Deployable> next = List.of(instances).iterator()::next;
        return vertx.deployVerticle(next, new DeploymentOptions().setInstances(instances.length));
    }

    private static DeploymentOptions model(ThreadingModel model) {
        return new DeploymentOptions().setThreadingModel(model);
    }

    private ContextInternal virtual() {
        return deployed(model(ThreadingModel.VIRTUAL_THREAD));
    }

    private void seeThreeInstances(ThreadingModel model) {
        Supplier<Deployable> instance =
                () -> new Scripted("instance", () -> Future.succeededFuture(places.add(Place.here())));
        get(vertx.deployVerticle(instance, model(model).setInstances(3)));
        var starts = places.first(3);
        see("threads", starts.stream().map(Place::kind).toList());
        see("duplicated", starts.stream().anyMatch(Place::duplicated));
        see("roots", distinct(starts.stream().map(Place::root).toList()));
        see("loops_used", distinct(starts.stream().map(place -> place.context().nettyEventLoop()).toList()));
    }

    private void seeThreeHandlers(ContextInternal root) {
        var overlap = new Overlap(3);
        List.of(1, 2, 3).forEach(job -> root.duplicate().runOnContext(v -> {
            places.add(Place.here());
            overlap.run(job);
        }));
        see("peak", overlap.peak());
        see("order", overlap.order());
        see("thread", places.first().kind());
    }
}
