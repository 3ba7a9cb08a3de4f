package reloop.oracle;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.concurrent.CountDownLatch;

/** A latch that holds a thread mid-task until the case opens it. */
public final class Gate {
    private final CountDownLatch reached = new CountDownLatch(1);
    private final CountDownLatch opened = new CountDownLatch(1);

    /** Blocks until the gate opens, and says whether it was that ("ok") or "interrupted". */
    public String pass() {
        reached.countDown();
        try {
            if (!opened.await(Wait.LIMIT_MS, MILLISECONDS)) {
                throw new AssertionError("the gate was never opened");
            }
            return "ok";
        } catch (InterruptedException e) {
            return "interrupted";
        }
    }

    /** As {@link #pass}, for a task that behaves as if threads could not be interrupted. */
    public String passIgnoringInterrupts() {
        while (true) {
            if (pass().equals("ok")) {
                return "ok";
            }
        }
    }

    public void awaitArrival() {
        Wait.until(() -> reached.getCount() == 0);
    }

    public void open() {
        opened.countDown();
    }
}
