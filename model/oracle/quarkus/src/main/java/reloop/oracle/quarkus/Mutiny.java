package reloop.oracle.quarkus;

import io.smallrye.common.annotation.NonBlocking;
import io.smallrye.common.annotation.RunOnVirtualThread;
import io.smallrye.mutiny.Uni;
import jakarta.ws.rs.GET;
import jakarta.ws.rs.Path;
import java.time.Duration;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import reloop.oracle.Case;
import reloop.oracle.Log;
import reloop.oracle.Wait;

/** Mutiny, as Quarkus sets it up. */
public final class Mutiny extends QuarkusSection {
    private final Log<String> threads = new Log<>();
    private final Uni<String> source = Uni.createFrom().item(() -> threads.add(Place.here().kind()));

    /** Makes a Uni, then subscribes from a loop and from a thread with no context. */
    @Case("uni-lazy")
    void uniRunsOncePerSubscription() {
        see("runs_before_subscribing", threads.size());
        Wait.value(on(duplicate(), source::subscribeAsCompletionStage));
        Wait.value(source.subscribeAsCompletionStage());
        see("threads", threads.now());
    }

    /** Subscribes on a loop through runSubscriptionOn(workers). */
    @Case("uni-thread-operators")
    void runSubscriptionOnMovesUpstream() {
        seeThreads(source.runSubscriptionOn(workers()));
    }

    /** Subscribes on a loop through emitOn(workers). */
    @Case("uni-thread-operators")
    void emitOnMovesDownstream() {
        seeThreads(source.emitOn(workers()));
    }

    /** Uses each operator with an executor that has been shut down. */
    @Case("uni-thread-operators")
    void rejectionFailsTheUni() {
        var closed = Executors.newSingleThreadExecutor();
        closed.shutdown();
        see("run_subscription_on", attempt(() -> source.runSubscriptionOn(closed).await().indefinitely()));
        see("emit_on", attempt(() -> source.emitOn(closed).await().indefinitely()));
    }

    /** Awaits a ready value on a loop. */
    @Case("uni-await-refused")
    void uniAwaitRefusedBeforeSubscribing() {
        see("await", on(duplicate(), () -> attempt(() -> source.await().indefinitely())));
        see("runs", threads.size());
    }

    /** Awaits, for 10 ms, a Uni that never emits. */
    @Case("uni-await-refused")
    void uniAwaitTimeoutCancels() {
        var cancelled = new AtomicBoolean();
        var never = Uni.createFrom().nothing().onCancellation().invoke(() -> cancelled.set(true));
        see("await", attempt(() -> never.await().atMost(Duration.ofMillis(10))));
        see("cancelled", Wait.happens(cancelled::get));
    }

    /** An endpoint on a loop awaits a delayed Uni. */
    @Case("uni-await-refused")
    void restAwaitEventLoop() {
        seeRequest("/await/event-loop");
        seeMessageHas("cannot be blocked");
    }

    /** An endpoint on a worker awaits a delayed Uni. */
    @Case("uni-await-refused")
    void restAwaitWorker() {
        see("result", seeRequest("/await/worker").body());
    }

    /** An endpoint on a virtual thread awaits a delayed Uni. */
    @Case("uni-await-refused")
    void restAwaitVirtual() {
        see("result", seeRequest("/await/virtual").body());
    }

    private void seeThreads(Uni<String> moved) {
        see("downstream",
                Wait.value(on(duplicate(), moved.map(item -> Place.here().kind())::subscribeAsCompletionStage)));
        see("upstream", threads.first());
    }

    @Path("await")
    public static class Endpoints {
        @GET
        @Path("event-loop")
        @NonBlocking
        public String eventLoop() {
            return awaitDelayed();
        }

        @GET
        @Path("worker")
        public String worker() {
            return awaitDelayed();
        }

        @GET
        @Path("virtual")
        @RunOnVirtualThread
        public String virtual() {
            return awaitDelayed();
        }

        private static String awaitDelayed() {
            return Uni.createFrom().item(Place.mark(ENDPOINT))
                    .onItem().delayIt().by(Duration.ofMillis(10))
                    .await().indefinitely();
        }
    }
}
