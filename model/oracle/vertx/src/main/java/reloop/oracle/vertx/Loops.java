package reloop.oracle.vertx;

import io.vertx.core.Context;
import io.vertx.core.Handler;
import io.vertx.core.VertxOptions;
import io.vertx.core.http.HttpServerRequest;
import io.vertx.core.net.NetServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import reloop.oracle.Case;
import reloop.oracle.Log;
import reloop.oracle.Overlap;
import reloop.oracle.Wait;

/** Loops and connections. */
final class Loops extends VertxSection {
    private final Log<Place> accepted = new Log<>();

    /** Counts a default runtime's loops, then offers its pool 24 tasks at once. */
    @Case("loop-defaults")
    void defaultSizes() {
        restart(new VertxOptions());
        int cores = Runtime.getRuntime().availableProcessors();
        var loops = Stream.generate(() -> on(root(), Thread::currentThread)).limit(4L * cores).toList();
        var overlap = new Overlap(24);
        var context = root();
        IntStream.rangeClosed(1, 24).forEach(job -> context.executeBlocking(() -> overlap.run(job), false));
        see("loops_per_core", distinct(loops) / cores);
        see("peak", overlap.peak());
    }

    /** Makes five roots and asks each for its loop, twice. */
    @Case("context-loop-round-robin")
    void rootsRotateOverLoops() {
        var roots = Stream.generate(this::root).limit(5).toList();
        Supplier<List<Thread>> loops = () -> roots.stream().map(root -> on(root, Thread::currentThread)).toList();
        see("loops", numbered(loops.get()));
        see("stable", loops.get().equals(loops.get()));
    }

    /** A thread with no context asks for one twice. */
    @Case("foreign-thread-context")
    void foreignThreadGetsNewRoots() {
        Context first = vertx.getOrCreateContext();
        Context second = vertx.getOrCreateContext();
        see("same_context", first == second);
        see("same_loop", on(first, Thread::currentThread) == on(second, Thread::currentThread));
    }

    /** A thread with no context submits two ordered tasks through the runtime. */
    @Case("foreign-thread-context")
    void foreignThreadOrderedTasks() {
        var overlap = new Overlap(2);
        vertx.executeBlocking(() -> overlap.run(1));
        vertx.executeBlocking(() -> overlap.run(2));
        see("peak", overlap.peak());
    }

    /** Four connections reach one server. */
    @Case("connection-affinity")
    void oneServerUsesOneLoop() throws IOException {
        var context = root();
        connect(listen(context, 0).actualPort(), 4);
        var loops = accepted.now().stream().map(Place::thread).toList();
        see("loops_used", distinct(loops));
        see("on_listening_loop", loops.getFirst() == on(context, Thread::currentThread));
    }

    /** Pairs of servers listen on port 0, on the same negative port and on different negative ports. */
    @Case("shared-port")
    void whichPortsAreShared() {
        see("zero", shared(0, 0));
        see("equal_negative", shared(-1, -1));
        see("different_negative", shared(-2, -3));
    }

    /** Two servers share a port and close one after the other. */
    @Case("shared-port")
    void sharedPortClosesWithLastServer() throws IOException {
        NetServer first = listen(root(), -1);
        var survivor = root();
        NetServer second = listen(survivor, -1);
        int port = first.actualPort();
        get(first.close());
        connect(port, 2);
        see("survivor_accepts", acceptedBy(survivor));
        see("free_after_first", Wait.happens(() -> free(port)));
        get(second.close());
        see("free_after_last", Wait.happens(() -> free(port)));
    }

    /** Three servers on loops 0, 1 and 0 share a port and get eight connections, one at a time. */
    @Case("shared-port-rotation")
    void connectionsRotateOverLoopsFirst() throws IOException {
        var roots = Stream.generate(this::root).limit(3).toList();
        var servers = roots.stream().map(root -> listen(root, -1)).toList();
        connect(servers.getFirst().actualPort(), 8);
        see("connections", roots.stream().map(this::acceptedBy).toList());
    }

    /** Two requests on one connection; each notes its place and leaves a local behind. */
    @Case("request-duplicate")
    void eachRequestGetsADuplicate() throws IOException {
        var context = root();
        var places = new Log<Place>();
        var locals = new Log<String>();
        try (Socket socket = twoPipelinedRequests(context, request -> {
            locals.add(Place.here().local());
            Place.withLocal(places.add(Place.here()).context(), "left");
            request.response().end();
        })) {
            var both = places.first(2);
            see("duplicated", both.stream().map(Place::duplicated).toList());
            see("contexts", distinct(both.stream().map(Place::context).toList()));
            see("root_is_servers", both.stream().allMatch(place -> place.root() == context));
            see("locals", locals.now());
        }
    }

    /** Two requests arrive together, and the first response is held back. */
    @Case("request-duplicate")
    void pipelinedRequestWaits() throws IOException {
        var requests = new Log<HttpServerRequest>();
        try (Socket socket = twoPipelinedRequests(root(), requests::add)) {
            HttpServerRequest first = requests.first();
            see("begun_before_response", requests.settled().size());
            first.response().end();
            see("order", requests.first(2).stream().map(HttpServerRequest::path).toList());
        }
    }

    private NetServer listen(Context context, int port) {
        return get(on(context, () -> vertx.createNetServer()
                .connectHandler(socket -> accepted.add(Place.here()))
                .listen(port, LOOPBACK)));
    }

    private boolean shared(int first, int second) {
        return listen(root(), first).actualPort() == listen(root(), second).actualPort();
    }

    private void connect(int port, int times) throws IOException {
        for (int count = 1; count <= times; count++) {
            try (var socket = new Socket(LOOPBACK, port)) {
                accepted.first(count);
            }
        }
    }

    private long acceptedBy(Context root) {
        return accepted.now().stream().filter(place -> place.root() == root).count();
    }

    private static boolean free(int port) {
        try (var socket = new ServerSocket(port, 1, InetAddress.getByName(LOOPBACK))) {
            return true;
        } catch (IOException taken) {
            return false;
        }
    }

    private Socket twoPipelinedRequests(Context context, Handler<HttpServerRequest> handler) throws IOException {
        var server = get(on(context, () -> vertx.createHttpServer().requestHandler(handler).listen(0, LOOPBACK)));
        var socket = new Socket(LOOPBACK, server.actualPort());
        String request = "GET /%d HTTP/1.1\r\nHost: localhost\r\n\r\n";
        socket.getOutputStream()
                .write((request.formatted(1) + request.formatted(2)).getBytes(StandardCharsets.US_ASCII));
        return socket;
    }
}
