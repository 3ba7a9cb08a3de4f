package reloop.oracle;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;

/**
 * Measures how many jobs run at once. Each job lingers for the others, so the peak is the most that
 * the system allows, not a matter of luck.
 */
public final class Overlap {
    private final int jobs;
    private final AtomicInteger running = new AtomicInteger();
    private final AtomicInteger peak = new AtomicInteger();
    private final Log<Integer> started = new Log<>();
    private final Log<Integer> finished = new Log<>();

    public Overlap(int jobs) {
        this.jobs = jobs;
    }

    public int run(int job) {
        return run(job, () -> true);
    }

    /** As {@link #run}, but also lingers for the next job to finish: 3, 2, 1 if all run at once. */
    public int runLongestFirst(int job) {
        return run(job, () -> job == jobs || finished.now().contains(job + 1));
    }

    private int run(int job, BooleanSupplier mayLeave) {
        peak.accumulateAndGet(running.incrementAndGet(), Math::max);
        started.add(job);
        Wait.happens(() -> started.size() == jobs && mayLeave.getAsBoolean());
        running.decrementAndGet();
        return finished.add(job);
    }

    /** The peak, once every job is done. */
    public int peak() {
        order();
        return peak.get();
    }

    /** The order in which the jobs finished. */
    public List<Integer> order() {
        return finished.first(jobs);
    }
}
