package reloop.oracle;

/** A Runnable that may throw. */
public interface Action {
    void run() throws Exception;
}
