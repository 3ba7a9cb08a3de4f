package reloop.oracle.quarkus;

import io.smallrye.common.vertx.ContextLocals;
import io.smallrye.common.vertx.VertxContext;
import io.vertx.core.Context;
import io.vertx.core.Vertx;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import reloop.oracle.Log;

/** Where some code ran, and what it could see there. */
record Place(Thread thread, String kind, Context context, String local, String threadLocal) {
    static final String KEY = "key";
    static final ThreadLocal<String> THREAD_LOCAL = new ThreadLocal<>();

    // Quarkus makes and calls the beans, so they leave their marks here for the running case.
    private static final Map<String, Log<Place>> MARKS = new ConcurrentHashMap<>();

    static Place here() {
        Thread thread = Thread.currentThread();
        String kind = thread.isVirtual() ? "virtual"
                : Context.isOnEventLoopThread() ? "event-loop"
                : Context.isOnWorkerThread() ? "worker"
                : "other";
        Context context = Vertx.currentContext();
        String local = VertxContext.isOnDuplicatedContext() ? ContextLocals.get(KEY, "absent") : "absent";
        return new Place(thread, kind, context, local, THREAD_LOCAL.get());
    }

    /** Notes the current place under a label. Gives "done", for an endpoint to return. */
    static String mark(String label) {
        marks(label).add(here());
        return "done";
    }

    static Log<Place> marks(String label) {
        return MARKS.computeIfAbsent(label, absent -> new Log<>());
    }

    static void forgetMarks() {
        MARKS.clear();
    }

    boolean duplicated() {
        return context != null && VertxContext.isDuplicatedContext(context);
    }
}
