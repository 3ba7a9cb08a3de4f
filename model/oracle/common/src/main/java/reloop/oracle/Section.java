package reloop.oracle;

import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.concurrent.CancellationException;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeoutException;

/** A group of cases. Each case runs on a new instance. */
public abstract class Section {
    final SortedMap<String, Object> observed = new TreeMap<>();

    /** Records an observation. Only the case's own thread calls this. */
    protected final void see(String key, Object value) {
        if (observed.put(key, value) != null) {
            throw new AssertionError("observed twice: " + key);
        }
    }

    protected void cleanUp() throws Exception {}

    /** Runs the action and gives "ok" or the kind of its error. */
    protected final String attempt(Action action) {
        try {
            action.run();
            return "ok";
        } catch (Exception e) {
            return kind(e);
        }
    }

    /** Names an error without naming a Java class. An unforeseen one stops the recording. */
    protected String kind(Throwable error) {
        return switch (error) {
            case Planted e -> e.getMessage();
            case TimeoutException e -> "timeout";
            case CancellationException e -> "cancelled";
            case InterruptedException e -> "interrupted";
            case RejectedExecutionException e -> "rejected";
            case IllegalStateException e -> "refused";
            case IllegalArgumentException e -> "refused";
            case UnsupportedOperationException e -> "refused";
            default -> throw new AssertionError("an error of no known kind", error);
        };
    }

    /** Numbers things by first appearance, so that threads a, b, a become 0, 1, 0. */
    protected static List<Integer> numbered(List<?> things) {
        List<?> distinct = things.stream().distinct().toList();
        return things.stream().map(distinct::indexOf).toList();
    }

    protected static int distinct(List<?> things) {
        return (int) things.stream().distinct().count();
    }
}
