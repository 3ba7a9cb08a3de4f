package reloop.oracle.vertx;

import io.vertx.core.VertxOptions;
import io.vertx.core.internal.threadchecker.BlockedThreadChecker;
import java.util.concurrent.TimeUnit;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import reloop.oracle.Case;
import reloop.oracle.Gate;
import reloop.oracle.Log;
import reloop.oracle.Wait;

/** The blocked-thread checker, seen through its log. */
final class Checker extends VertxSection {
    // Held, as the logging system forgets a logger that nobody holds.
    private static final Logger LOGGER = Logger.getLogger(BlockedThreadChecker.LOGGER_NAME);

    private final Log<LogRecord> warnings = new Log<>();

    /** Reads the default interval and limits. */
    @Case({"checker-samples", "checker-message"})
    void checkerDefaults() {
        var options = new VertxOptions();
        see("interval_ms",
                options.getBlockedThreadCheckIntervalUnit().toMillis(options.getBlockedThreadCheckInterval()));
        see("loop_limit_ms", options.getMaxEventLoopExecuteTimeUnit().toMillis(options.getMaxEventLoopExecuteTime()));
        see("worker_limit_ms", options.getMaxWorkerExecuteTimeUnit().toMillis(options.getMaxWorkerExecuteTime()));
        see("stack_trace_ms", options.getWarningExceptionTimeUnit().toMillis(options.getWarningExceptionTime()));
    }

    /** A handler overruns a limit of 50 ms and ends long before the next look. */
    @Case("checker-samples")
    void overrunBetweenLooksIsMissed() {
        watch(2000, 50);
        run(root(), () -> Wait.sleep(200));
        Wait.sleep(2200);
        see("warnings", warnings.size());
    }

    /** A task blocks in a named pool whose limit is 50 ms, while the default pool's is an hour. */
    @Case("checker-samples")
    void namedPoolHasItsOwnLimit() {
        watch(20, 3_600_000);
        var pool = vertx.createSharedWorkerExecutor("pool", 1, 50, TimeUnit.MILLISECONDS);
        see("named_pool", get(pool.executeBlocking(this::warnedWhileBlocked)));
        see("default_pool", get(vertx.executeBlocking(this::warnedWhileBlocked)));
    }

    /** A handler stays blocked until it has been warned about three times. */
    @Case("checker-repeats")
    void checkerWarnsAtEveryLook() {
        watch(20, 50);
        var gate = new Gate();
        var handler = new Log<String>();
        root().runOnContext(v -> handler.add(gate.pass()));
        gate.awaitArrival();
        see("repeats", Wait.happens(() -> warnings.size() >= 3));
        gate.open();
        see("handler", handler.first());
    }

    /** Queues 20 handlers of 50 ms each under a limit of 500 ms. */
    @Case("checker-repeats")
    void shortHandlersDoNotAddUp() {
        watch(20, 500);
        var context = root();
        IntStream.range(0, 20).forEach(handler -> context.runOnContext(v -> Wait.sleep(50)));
        flush(context);
        see("warnings", warnings.size());
    }

    /** Blocks a loop past a limit of 50 ms, and on past the 1 s that earns a stack trace. */
    @Case("checker-message")
    void checkerMessage() {
        watch(20, 50);
        run(root(), () -> Wait.until(
                () -> warnings.now().stream().anyMatch(warning -> warning.getThrown() != null)));
        LogRecord first = warnings.first();
        see("text", first.getMessage()
                .replaceFirst("vert.x-eventloop-thread-\\d+", "<name>")
                .replaceFirst("for \\d+", "for <n>"));
        see("first_has_stack_trace", first.getThrown() != null);
    }

    /** Blocks a handler on each sort of thread, under a limit of 50 ms. */
    @Case("checker-scope")
    void whichThreadsAreWatched() {
        watch(20, 50);
        see("event_loop", on(root(), this::warnedWhileBlocked));
        see("worker", on(vertx.createWorkerContext(), this::warnedWhileBlocked));
        see("virtual", on(vertx.createVirtualThreadContext(), this::warnedWhileBlocked));
    }

    private void watch(long intervalMillis, long limitMillis) {
        restart(options()
                .setBlockedThreadCheckInterval(intervalMillis)
                .setMaxEventLoopExecuteTime(TimeUnit.MILLISECONDS.toNanos(limitMillis))
                .setMaxWorkerExecuteTime(TimeUnit.MILLISECONDS.toNanos(limitMillis))
                .setWarningExceptionTime(TimeUnit.SECONDS.toNanos(1)));
        LOGGER.setFilter(warning -> {
            warnings.add(warning);
            return false;
        });
    }

    private boolean warnedWhileBlocked() {
        String subject = "Thread " + Thread.currentThread().getName() + " ";
        return Wait.happens(
                () -> warnings.now().stream().anyMatch(warning -> warning.getMessage().startsWith(subject)));
    }
}
