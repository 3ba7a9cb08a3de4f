import io.vertx.core.Vertx;
import io.vertx.core.VertxOptions;
import io.vertx.core.buffer.Buffer;
import io.vertx.core.http.HttpHeaders;
import io.vertx.core.http.HttpServerRequest;
import java.io.OutputStream;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;

/** The twin of the servers in servers.rs, with the same threads, paths and headers. */
public class Plaintext {
    static final Buffer TEXT = Buffer.buffer("Hello, World!");
    static final CharSequence PLAIN = HttpHeaders.createOptimized("text/plain; charset=utf-8");
    static volatile CharSequence date = now();

    public static void main(String[] arguments) throws Exception {
        var vertx = Vertx.vertx(new VertxOptions().setEventLoopPoolSize(1).setWorkerPoolSize(20));
        vertx.setPeriodic(500, timer -> date = now());
        var server = vertx.createHttpServer().requestHandler(request -> {
            if (request.path().equals("/worker")) {
                vertx.executeBlocking(() -> TEXT, false).onSuccess(text -> answer(request, text));
            } else {
                answer(request, TEXT);
            }
        });
        System.out.println(server.listen(0, "127.0.0.1").await().actualPort());
        System.in.transferTo(OutputStream.nullOutputStream());
        System.exit(0);
    }

    static void answer(HttpServerRequest request, Buffer text) {
        var response = request.response();
        response.putHeader(HttpHeaders.CONTENT_TYPE, PLAIN).putHeader(HttpHeaders.DATE, date).end(text);
    }

    static CharSequence now() {
        var time = ZonedDateTime.now(ZoneOffset.UTC);
        return HttpHeaders.createOptimized(DateTimeFormatter.RFC_1123_DATE_TIME.format(time));
    }
}
