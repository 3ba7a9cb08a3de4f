package reloop.oracle;

/** A failure that a case causes on purpose. It is recorded as its label. */
public final class Planted extends RuntimeException {
    public Planted() {
        this("planted");
    }

    public Planted(String label) {
        super(label, null, false, false);
    }

    /** Throws, in a place that wants an expression. */
    public static <T> T raise() {
        throw new Planted();
    }
}
