package reloop.oracle.vertx;

import io.vertx.core.Context;
import io.vertx.core.DeploymentOptions;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.core.VertxException;
import io.vertx.core.VertxOptions;
import io.vertx.core.eventbus.ReplyException;
import io.vertx.core.internal.ContextInternal;
import io.vertx.core.internal.VertxInternal;
import java.io.IOException;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import reloop.oracle.Action;
import reloop.oracle.Log;
import reloop.oracle.Section;
import reloop.oracle.Wait;

/** Gives each case its own runtime of 2 loops and 4 workers. The case runs outside any context. */
abstract class VertxSection extends Section {
    static final String LOOPBACK = "127.0.0.1";

    VertxInternal vertx = (VertxInternal) Vertx.vertx(options());

    static VertxOptions options() {
        return new VertxOptions().setEventLoopPoolSize(2).setWorkerPoolSize(4);
    }

    void restart(VertxOptions options) {
        get(vertx.close());
        vertx = (VertxInternal) Vertx.vertx(options);
    }

    @Override
    protected void cleanUp() throws IOException {
        get(vertx.close());
    }

    /** A new root context on the next loop. */
    ContextInternal root() {
        return vertx.createEventLoopContext();
    }

    /** Runs the body as a handler of the context and waits for its result. */
    static <T> T on(Context context, Callable<T> body) {
        var result = new CompletableFuture<T>();
        context.runOnContext(v -> {
            try {
                result.complete(body.call());
            } catch (Throwable e) {
                result.completeExceptionally(e);
            }
        });
        return Wait.value(result);
    }

    static void run(Context context, Action body) {
        on(context, () -> {
            body.run();
            return null;
        });
    }

    /** Waits for the handlers already queued on the context. */
    static void flush(Context context) {
        run(context, () -> {});
    }

    static <T> T get(Future<T> future) {
        Wait.until(future::isComplete);
        if (future.failed()) {
            throw new AssertionError("the future failed", future.cause());
        }
        return future.result();
    }

    /** Waits for the future and gives "ok" or the kind of its error. */
    String outcome(Future<?> future) {
        Wait.until(future::isComplete);
        return state(future);
    }

    /** As {@link #outcome}, or "pending" in place of waiting. */
    String state(Future<?> future) {
        return !future.isComplete() ? "pending" : future.succeeded() ? "ok" : kind(future.cause());
    }

    @Override
    protected String kind(Throwable error) {
        return switch (error) {
            case ReplyException e -> switch (e.failureType()) {
                case TIMEOUT -> "timeout";
                case NO_HANDLERS -> "no-handlers";
                case RECIPIENT_FAILURE -> "recipient-failure";
                case ERROR -> super.kind(e);
            };
            // Vert.x gives most of its own refusals no type beyond this one.
            case VertxException e -> "refused";
            default -> super.kind(error);
        };
    }

    /** A deployed verticle that does nothing. Its context's resources end with {@link #undeploy}. */
    ContextInternal deployed(DeploymentOptions options) {
        var contexts = new Log<Context>();
        get(vertx.deployVerticle(context -> Future.succeededFuture(contexts.add(context)), options));
        return (ContextInternal) contexts.first();
    }

    ContextInternal deployed() {
        return deployed(new DeploymentOptions());
    }

    Future<Void> undeploy(Context context) {
        return vertx.undeploy(context.deploymentID());
    }
}
