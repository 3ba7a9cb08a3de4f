package reloop.oracle.quarkus;

import java.util.function.Supplier;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import java.util.stream.StreamSupport;
import reloop.oracle.Case;
import reloop.oracle.Gate;
import reloop.oracle.Log;
import reloop.oracle.Wait;

/** The second build: a @RunOnVirtualThread application, with the %tuned settings. */
public final class Tuned extends QuarkusSection {
    /** A plain return type, in a @RunOnVirtualThread application. */
    @Case("dispatch-rest")
    void restVirtualAppSync() {
        seeRequest("/dispatch/sync");
    }

    /** A Uni, in a @RunOnVirtualThread application. */
    @Case("dispatch-rest")
    void restVirtualAppUni() {
        seeRequest("/dispatch/uni");
    }

    /** A Uni with @Blocking, in a @RunOnVirtualThread application. */
    @Case("dispatch-rest")
    void restVirtualAppBlockingUni() {
        seeRequest("/dispatch/blocking-uni");
    }

    /** A plain return type with @NonBlocking, in a @RunOnVirtualThread application. */
    @Case("dispatch-rest")
    void restVirtualAppNonBlocking() {
        seeRequest("/dispatch/non-blocking");
    }

    /** A plain consumer, when the mode for blocking signatures is event-loop. */
    @Case("dispatch-messaging")
    void consumerPlainInEventLoopMode() {
        seeJobs("plain", 1);
    }

    /** A @Transactional consumer, when the mode for blocking signatures is event-loop. */
    @Case("dispatch-messaging")
    void consumerTransactionalInEventLoopMode() {
        seeJobs("transactional", 1);
    }

    /** Six jobs for a virtual-thread consumer whose max-concurrency is 2. */
    @Case("dispatch-messaging")
    void consumerVirtualLimited() {
        seeJobs("virtual", 6);
        see("peak", overlap.peak());
    }

    /** Counts the default loops on 4 cores, then holds 210 tasks in the worker pool. */
    @Case("loop-defaults-quarkus")
    void defaultSizesOnFourCores() {
        var gate = new Gate();
        var running = new Log<Integer>();
        IntStream.range(0, 210).forEach(task -> workers().execute(() -> {
            running.add(task);
            gate.pass();
        }));
        running.first();
        Wait.until(() -> running.size() == running.settled().size());
        see("peak", running.size());
        gate.open();
        see("loops", StreamSupport.stream(vertx.nettyEventLoopGroup().spliterator(), false).count());
    }

    /** Blocks a loop and a worker for two looks of the checker, under limits of 100 ms. */
    @Case({"checker-scope", "checker-message"})
    void checkerWatchesOnlyLoops() {
        var warnings = new Log<String>();
        Logger logger = Logger.getLogger("io.vertx.core.impl.BlockedThreadChecker");
        logger.setFilter(warning -> warnings.add(warning.getMessage()) == null);
        Supplier<Boolean> warned = () -> {
            Wait.sleep(2200);
            return warnings.now().stream().anyMatch(text -> text.contains(Thread.currentThread().getName()));
        };
        see("event_loop", on(duplicate(), warned));
        see("worker", Wait.value(duplicate().executeBlocking(warned::get).toCompletionStage().toCompletableFuture()));
        see("text", warnings.first()
                .replaceFirst("vert.x-eventloop-thread-\\d+", "<name>")
                .replaceFirst("for \\d+", "for <n>"));
        logger.setFilter(null);
    }
}
