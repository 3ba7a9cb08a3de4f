package reloop.oracle.vertx;

import io.vertx.core.Context;
import io.vertx.core.internal.ContextInternal;

/** Where some code ran. */
record Place(Thread thread, String kind, ContextInternal context) {
    static Place here() {
        Thread thread = Thread.currentThread();
        String kind = thread.isVirtual() ? "virtual"
                : Context.isOnEventLoopThread() ? "event-loop"
                : Context.isOnWorkerThread() ? "worker"
                : "other";
        return new Place(thread, kind, ContextInternal.current());
    }

    boolean duplicated() {
        return context != null && context.isDuplicate();
    }

    ContextInternal root() {
        return context.unwrap();
    }

    /** The one context local that the cases use, or "absent". */
    String local() {
        return local(context);
    }

    static String local(ContextInternal context) {
        return (String) context.localContextData().getOrDefault("key", "absent");
    }

    static ContextInternal withLocal(ContextInternal context, String value) {
        context.localContextData().put("key", value);
        return context;
    }
}
