package reloop.oracle.quarkus;

import io.quarkus.arc.Arc;
import io.quarkus.runtime.ExecutorRecorder;
import io.quarkus.vertx.http.HttpServer;
import io.smallrye.common.vertx.VertxContext;
import io.smallrye.reactive.messaging.memory.InMemoryConnector;
import io.smallrye.reactive.messaging.memory.InMemorySource;
import io.vertx.core.Context;
import io.vertx.core.Vertx;
import io.vertx.ext.web.Router;
import jakarta.enterprise.event.Observes;
import jakarta.enterprise.inject.Any;
import jakarta.inject.Singleton;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import reloop.oracle.Overlap;
import reloop.oracle.Section;
import reloop.oracle.Wait;

/** Cases share one application and run one at a time, outside any context. */
abstract class QuarkusSection extends Section {
    static final String ENDPOINT = "endpoint";

    /** What the running case's endpoints or consumers measure themselves with. */
    static volatile Overlap overlap;

    final Vertx vertx = Arc.container().instance(Vertx.class).get();

    @Override
    protected void cleanUp() {
        Place.forgetMarks();
        Failures.last = null;
    }

    static HttpResponse<String> get(String path) {
        int port = Arc.container().instance(HttpServer.class).get().getPort();
        var request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + port + path)).build();
        // A client for each request means a connection for each request.
        try (var client = HttpClient.newBuilder()
                .version(HttpClient.Version.HTTP_1_1)
                .proxy(HttpClient.Builder.NO_PROXY)
                .build()) {
            return Wait.value(client.sendAsync(request, HttpResponse.BodyHandlers.ofString()));
        }
    }

    /** Requests all the paths at once and gives the distinct statuses. */
    static List<Integer> getAll(Stream<String> paths) {
        try (var threads = Executors.newCachedThreadPool()) {
            var statuses = paths.map(path -> threads.submit(() -> get(path).statusCode())).toList();
            return statuses.stream().map(Wait::value).distinct().sorted().toList();
        }
    }

    /** Requests the path, and records the status, any error and, if the endpoint ran, where. */
    HttpResponse<String> seeRequest(String path) {
        var response = get(path);
        see("status", response.statusCode());
        if (response.statusCode() != 200) {
            see("error", kind(Failures.last));
        }
        if (Place.marks(ENDPOINT).size() > 0) {
            seePlace(ENDPOINT);
        }
        return response;
    }

    void seePlace(String label) {
        Place place = Place.marks(label).first();
        see("thread", place.kind());
        see("duplicated", place.duplicated());
    }

    /** Records whether the failed request's error has the phrase in its message. */
    void seeMessageHas(String phrase) {
        see("message_matches", Failures.last.getMessage().contains(phrase));
    }

    /** Has a channel's consumer do that many jobs, and records where it ran. */
    void seeJobs(String channel, int jobs) {
        send(channel, jobs);
        seePlace(Messaging.CONSUMER);
        overlap.order();
    }

    /** Sends the numbers from 1 up. */
    static void send(String channel, int jobs) {
        overlap = new Overlap(jobs);
        InMemorySource<Integer> source =
                Arc.container().instance(InMemoryConnector.class, Any.Literal.INSTANCE).get().source(channel);
        IntStream.rangeClosed(1, jobs).forEach(source::send);
    }

    /** Runs the body as a handler of the context and waits for its result. */
    static <T> T on(Context context, Supplier<T> body) {
        return Wait.value(CompletableFuture.supplyAsync(body, task -> context.runOnContext(v -> task.run())));
    }

    Context duplicate() {
        return VertxContext.createNewDuplicatedContext(vertx.getOrCreateContext());
    }

    static Executor workers() {
        return ExecutorRecorder.getCurrent();
    }

    @Override
    protected String kind(Throwable error) {
        return error instanceof io.smallrye.mutiny.TimeoutException ? "timeout" : super.kind(error);
    }

    /** Watches requests fail without changing the response. */
    @Singleton
    static class Failures {
        static volatile Throwable last;

        void install(@Observes Router router) {
            router.route().order(Integer.MIN_VALUE).failureHandler(request -> {
                last = request.failure();
                request.next();
            });
        }
    }
}
