package reloop.oracle.quarkus;

import io.smallrye.common.annotation.RunOnVirtualThread;
import io.smallrye.common.vertx.ContextLocals;
import io.smallrye.mutiny.Uni;
import io.smallrye.mutiny.infrastructure.Infrastructure;
import jakarta.ws.rs.GET;
import jakarta.ws.rs.NameBinding;
import jakarta.ws.rs.Path;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.jboss.resteasy.reactive.server.ServerRequestFilter;
import reloop.oracle.Case;
import reloop.oracle.Log;

/** Request filters. One of them sets a context local and a thread-local, and the endpoint looks. */
public final class Filters extends QuarkusSection {
    static final String PRE_MATCHING = "pre-matching";
    static final String NON_BLOCKING = "non-blocking";
    static final String ORDINARY = "ordinary";

    private static volatile Log<String> order = new Log<>();

    /** The filter that sets the locals for the running case. */
    private static volatile String setter;

    /** New for each case, so that a thread-local left by an earlier one does not count as seen. */
    private static volatile String token;

    /** An ordinary filter before an endpoint on a loop. */
    @Case({"filter-threads", "locals-follow-context"})
    void filterThenEventLoop() {
        seeFiltered("/context/event-loop", ORDINARY);
    }

    /** An ordinary filter before an endpoint on a worker. */
    @Case({"filter-threads", "locals-follow-context", "rest-hop-unordered"})
    void filterThenWorker() {
        seeFiltered("/context/worker", ORDINARY);
    }

    /** An ordinary filter before an endpoint on a virtual thread. */
    @Case({"filter-threads", "locals-follow-context", "rest-hop-unordered"})
    void filterThenVirtual() {
        seeFiltered("/context/virtual", ORDINARY);
    }

    /** A pre-matching filter before an endpoint on a worker. */
    @Case({"filter-threads", "locals-follow-context", "rest-hop-unordered"})
    void preMatchingFilterThenWorker() {
        seeFiltered("/context/worker", PRE_MATCHING);
    }

    /** A pre-matching filter before an endpoint on a virtual thread. */
    @Case({"filter-threads", "locals-follow-context", "rest-hop-unordered"})
    void preMatchingFilterThenVirtual() {
        seeFiltered("/context/virtual", PRE_MATCHING);
    }

    /** A non-blocking filter before an endpoint on a worker. */
    @Case({"filter-threads", "locals-follow-context"})
    void nonBlockingFilterThenWorker() {
        seeFiltered("/context/worker", NON_BLOCKING);
    }

    /** An ordinary filter before an endpoint that starts on a loop and moves itself to a worker. */
    @Case({"filter-threads", "locals-follow-context"})
    void filterThenHop() {
        seeFiltered("/context/hop", ORDINARY);
    }

    /** All three sorts of filter before an endpoint on a worker. */
    @Case("filter-threads")
    void filterOrder() {
        order = new Log<>();
        get("/context/worker");
        see("order", order.now());
        see("threads", order.now().stream().map(filter -> Place.marks(filter).first().kind()).toList());
    }

    private void seeFiltered(String path, String filter) {
        setter = filter;
        token = path + " " + filter;
        seeRequest(path);
        setter = null;
        Place before = Place.marks(filter).first();
        Place endpoint = Place.marks(ENDPOINT).first();
        see("filter_thread", before.kind());
        see("same_thread", before.thread() == endpoint.thread());
        see("local", endpoint.local());
        see("thread_local", token.equals(endpoint.threadLocal()) ? "set" : "absent");
    }

    private static void filter(String name) {
        Place.mark(order.add(name));
        if (name.equals(setter)) {
            ContextLocals.put(Place.KEY, "set");
            Place.THREAD_LOCAL.set(token);
        }
    }

    /** Quarkus allows no global non-blocking filter beside a plain pre-matching one, so it is bound. */
    @NameBinding
    @Retention(RetentionPolicy.RUNTIME)
    public @interface Bound {}

    public static class Chain {
        @ServerRequestFilter(preMatching = true)
        public void preMatching() {
            filter(PRE_MATCHING);
        }

        @Bound
        @ServerRequestFilter(nonBlocking = true, priority = 1)
        public void nonBlocking() {
            filter(NON_BLOCKING);
        }

        @ServerRequestFilter(priority = 2)
        public void ordinary() {
            filter(ORDINARY);
        }
    }

    @Bound
    @Path("context")
    public static class Endpoints {
        @GET
        @Path("event-loop")
        public Uni<String> eventLoop() {
            return Uni.createFrom().item(Place.mark(ENDPOINT));
        }

        @GET
        @Path("worker")
        public String worker() {
            return Place.mark(ENDPOINT);
        }

        @GET
        @Path("virtual")
        @RunOnVirtualThread
        public String virtual() {
            return Place.mark(ENDPOINT);
        }

        @GET
        @Path("hop")
        public Uni<String> hop() {
            return Uni.createFrom().item(0)
                    .emitOn(Infrastructure.getDefaultWorkerPool())
                    .map(zero -> Place.mark(ENDPOINT));
        }
    }
}
