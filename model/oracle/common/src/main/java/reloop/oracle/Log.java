package reloop.oracle;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** What happened, in order, on any thread. */
public final class Log<T> {
    private final List<T> entries = new CopyOnWriteArrayList<>();

    public T add(T entry) {
        entries.add(entry);
        return entry;
    }

    public int size() {
        return entries.size();
    }

    public List<T> now() {
        return List.copyOf(entries);
    }

    /** Waits for that many entries and returns them. */
    public List<T> first(int count) {
        Wait.until(() -> size() >= count);
        return now().subList(0, count);
    }

    public T first() {
        return first(1).getFirst();
    }

    /** Everything, once stragglers have had the window to arrive. */
    public List<T> settled() {
        Wait.sleep(Wait.WINDOW_MS);
        return now();
    }
}
