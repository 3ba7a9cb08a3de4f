package reloop.oracle;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import java.util.function.BooleanSupplier;

/** Bounded waits. */
public final class Wait {
    /** For what must happen: running out is a broken case, never an observation. */
    public static final long LIMIT_MS = 20_000;

    /** For what may not happen: no latch can show an absence, so it gets this long to appear. */
    public static final long WINDOW_MS = 500;

    private Wait() {}

    public static void sleep(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            throw new AssertionError("interrupted", e);
        }
    }

    public static void until(BooleanSupplier condition) {
        if (!within(LIMIT_MS, condition)) {
            throw new AssertionError("gave up waiting");
        }
    }

    /** Whether the condition comes true within the window. */
    public static boolean happens(BooleanSupplier condition) {
        return within(WINDOW_MS, condition);
    }

    public static <T> T value(Future<T> future) {
        try {
            return future.get(LIMIT_MS, MILLISECONDS);
        } catch (InterruptedException | ExecutionException | TimeoutException e) {
            throw new AssertionError("no value", e);
        }
    }

    private static boolean within(long millis, BooleanSupplier condition) {
        long start = System.nanoTime();
        while (!condition.getAsBoolean()) {
            if (System.nanoTime() - start > MILLISECONDS.toNanos(millis)) {
                return false;
            }
            sleep(2);
        }
        return true;
    }
}
