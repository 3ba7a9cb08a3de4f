package reloop.oracle.vertx;

import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Handler;
import io.vertx.core.eventbus.DeliveryOptions;
import io.vertx.core.eventbus.EventBus;
import io.vertx.core.eventbus.Message;
import io.vertx.core.eventbus.MessageConsumer;
import io.vertx.core.eventbus.MessageConsumerOptions;
import io.vertx.core.eventbus.ReplyException;
import io.vertx.core.json.JsonObject;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import reloop.oracle.Case;
import reloop.oracle.Log;
import reloop.oracle.Planted;
import reloop.oracle.Wait;

/** The event bus, on one node. */
final class Bus extends VertxSection {
    private static final String ADDRESS = "address";

    private final EventBus bus = vertx.eventBus();
    private final Log<String> log = new Log<>();
    private final Log<Integer> received = new Log<>();

    /** A handler sends to a consumer on its own context, then finishes. */
    @Case("bus-always-queued")
    void deliveryIsAlwaysQueued() {
        var context = root();
        consume(context, message -> log.add("consumer"));
        run(context, () -> {
            bus.send(ADDRESS, 1);
            log.add("sender");
        });
        see("order", log.first(2));
    }

    /** A duplicate that holds a local sends two messages to a consumer on another root. */
    @Case("bus-consumer-context")
    void eachMessageGetsADuplicate() {
        var context = root();
        var places = new Log<Place>();
        consume(context, message -> places.add(Place.here()));
        run(Place.withLocal(root().duplicate(), "set"), () -> send(2));
        var both = places.first(2);
        see("duplicated", both.stream().map(Place::duplicated).toList());
        see("contexts", distinct(both.stream().map(Place::context).toList()));
        see("root_is_consumers", both.stream().allMatch(place -> place.root() == context));
        see("local", both.getFirst().local());
    }

    /** Makes six requests of three consumers. */
    @Case("bus-send-round-robin")
    void sendRotatesInRegistrationOrder() {
        List.of(1, 2, 3).forEach(this::answering);
        see("consumers", ask(6));
    }

    /** Makes one request of a lone consumer, adds a second consumer and makes three more. */
    @Case("bus-send-round-robin")
    void cursorRestsWithOneConsumer() {
        answering(1);
        ask(1);
        answering(2);
        see("consumers", ask(3));
    }

    /** Makes two requests of three consumers, removes the first consumer and makes three more. */
    @Case("bus-send-round-robin")
    void cursorAfterRemoval() {
        var consumers = Stream.of(1, 2, 3).map(this::answering).toList();
        ask(2);
        get(consumers.getFirst().unregister());
        see("consumers", ask(3));
    }

    /** Sends four messages to two consumers, of which the first is paused. */
    @Case("bus-send-round-robin")
    void pausedConsumerKeepsItsTurn() {
        var context = root();
        var late = new Log<Integer>();
        var paused = paused(context, late);
        consume(context, message -> received.add(message.body()));
        send(4);
        see("active", received.first(2));
        run(context, paused::resume);
        see("paused", late.first(2));
    }

    /** A handler publishes to two consumers of its context, then registers a third. */
    @Case({"bus-publish", "bus-always-queued"})
    void publishReachesCurrentConsumers() {
        var context = root();
        List.of(1, 2).forEach(consumer -> consume(context, message -> received.add(consumer)));
        run(context, () -> {
            bus.publish(ADDRESS, 0);
            bus.consumer(ADDRESS, message -> received.add(3));
        });
        see("reached", received.settled().stream().sorted().toList());
    }

    /** The publisher, and then each of two consumers, overwrites the body and a header. */
    @Case("bus-publish")
    void publishCopiesBodyAndHeaders() {
        var context = root();
        var headers = new Log<String>();
        run(context, () -> {
            List.of(1, 2).forEach(consumer -> bus.<JsonObject>consumer(ADDRESS, message -> {
                log.add(message.body().getString("key"));
                headers.add(message.headers().get("key"));
                message.body().put("key", "consumer");
                message.headers().set("key", "consumer");
            }));
            var body = JsonObject.of("key", "sent");
            var options = new DeliveryOptions().addHeader("key", "sent");
            bus.publish(ADDRESS, body, options);
            body.put("key", "publisher");
            options.getHeaders().set("key", "publisher");
        });
        see("bodies", log.first(2));
        see("headers", headers.first(2));
    }

    /** One handler sends five messages to a consumer on the other loop. */
    @Case("bus-order")
    void oneSendersMessagesKeepOrder() {
        consume(root(), message -> received.add(message.body()));
        run(root(), () -> send(5));
        see("order", received.first(5));
    }

    /** Sends, publishes and requests with no consumer. */
    @Case("bus-no-handlers")
    void noConsumer() {
        see("send", attempt(() -> bus.send(ADDRESS, 1)));
        see("publish", attempt(() -> bus.publish(ADDRESS, 1)));
        var requests = new Log<Future<?>>();
        see("request_on_return", on(root(), () -> state(requests.add(bus.request(ADDRESS, 1)))));
        see("request", outcome(requests.first()));
        see("code", code(requests.first()));
    }

    /** A request times out in a paused consumer's buffer, and the consumer then resumes. */
    @Case("bus-timeout")
    void timeoutDoesNotWithdrawTheMessage() {
        var context = root();
        var consumer = paused(context, received);
        var request = request(50);
        see("request", outcome(request));
        see("code", code(request));
        run(context, consumer::resume);
        see("delivered", received.first(1));
    }

    /** Reads the default timeout and asks for one of zero. */
    @Case("bus-timeout")
    void timeoutLimits() {
        see("default_ms", new DeliveryOptions().getSendTimeout());
        see("zero", attempt(() -> new DeliveryOptions().setSendTimeout(0)));
    }

    /** A consumer answers a duplicate's request with 1, then 2, then a failure. */
    @Case("bus-reply-once")
    void firstReplyWins() {
        consume(root(), message -> log.add(attempt(() -> {
            message.reply(1);
            message.reply(2);
            message.fail(7, "late");
        })));
        var requester = root().duplicate();
        var places = new Log<Place>();
        var request = on(requester, () -> bus.request(ADDRESS, 0).andThen(done -> places.add(Place.here())));
        see("reply", get(request).body());
        see("on_requesters_context", places.first().context() == requester);
        see("replying", log.first());
    }

    /** A consumer replies to a plain send. */
    @Case("bus-reply-once")
    void replyToPlainSend() {
        consume(root(), message -> log.add(attempt(() -> message.reply(1))));
        send(1);
        see("replying", log.first());
    }

    /** A consumer fails a request with a code and a text. */
    @Case("bus-recipient-failure")
    void explicitFailureReachesRequester() {
        consume(root(), message -> message.fail(7, "no"));
        var request = bus.request(ADDRESS, 1);
        see("request", outcome(request));
        see("code", code(request));
        see("text", request.cause().getMessage());
    }

    /** A consumer throws while handling a request. */
    @Case("bus-recipient-failure")
    void throwingConsumerGivesTimeout() {
        consume(root(), message -> Planted.raise());
        see("request", outcome(request(Wait.WINDOW_MS)));
    }

    /** A consumer throws on each of two messages, under a root and a runtime with exception handlers. */
    @Case({"bus-recipient-failure", "handler-failure-reported"})
    void whoHearsOfAThrowingConsumer() {
        var context = root();
        context.exceptionHandler(e -> log.add("root"));
        vertx.exceptionHandler(e -> log.add("runtime"));
        consume(context, message -> {
            received.add(message.body());
            Planted.raise();
        });
        send(2);
        see("delivered", received.first(2));
        see("reported_to", log.settled());
    }

    /** Sends five messages to a paused consumer with room for three, then resumes it. */
    @Case("bus-pause-buffer")
    void fullBufferDropsNewMessages() {
        var context = root();
        var consumer = paused(context, 3);
        send(5);
        see("delivered_inside_resume", on(context, () -> {
            consumer.resume();
            return received.size();
        }));
        see("delivered", received.settled());
    }

    /** Sends 1005 messages to a paused consumer with the default buffer, then resumes it. */
    @Case("bus-pause-buffer")
    void defaultBufferSize() {
        var context = root();
        var consumer = paused(context, received);
        send(1005);
        run(context, consumer::resume);
        see("delivered", received.settled().size());
    }

    /** A paused consumer with three messages waiting fetches two. */
    @Case("bus-pause-buffer")
    void fetchDeliversOnlyItsDemand() {
        var context = root();
        var consumer = paused(context, received);
        send(3);
        run(context, () -> consumer.fetch(2));
        see("delivered", received.settled());
    }

    /** A handler sends one message to each of its two consumers, then unregisters the first. */
    @Case("bus-unregister")
    void unregisterDropsMessageInFlight() {
        var context = root();
        var other = new Log<Integer>();
        var first = consume(context, message -> received.add(message.body()));
        consume(context, message -> other.add(message.body()));
        run(context, () -> {
            send(2);
            first.unregister();
        });
        see("unregistered", received.settled());
        see("other", other.now());
    }

    /** Makes a request after the only consumer's verticle is undeployed. */
    @Case({"bus-unregister", "undeploy-order"})
    void undeployUnregistersConsumers() {
        var context = deployed();
        consume(context, message -> message.reply(1));
        get(undeploy(context));
        see("request", outcome(bus.request(ADDRESS, 1)));
    }

    /** Unregisters a paused consumer that holds a request with an hour to live. */
    @Case({"bus-discard-is-timeout", "bus-unregister"})
    void unregisterFailsBufferedRequest() {
        var context = root();
        var consumer = paused(context, received);
        var request = request(3_600_000);
        run(context, consumer::unregister);
        Wait.happens(request::isComplete);
        see("request", state(request));
        see("delivered", received.size());
    }

    /** Makes a request with an hour to live of a paused consumer whose buffer of one is full. */
    @Case({"bus-discard-is-timeout", "bus-pause-buffer"})
    void overflowFailsRequest() {
        paused(root(), 1);
        send(1);
        var request = request(3_600_000);
        Wait.happens(request::isComplete);
        see("request", state(request));
    }

    private MessageConsumer<Integer> consume(Context context, Handler<Message<Integer>> handler) {
        return on(context, () -> bus.consumer(ADDRESS, handler));
    }

    private MessageConsumer<Integer> paused(Context context, Log<Integer> bodies) {
        return on(context, () -> bus.<Integer>consumer(ADDRESS, message -> bodies.add(message.body())).pause());
    }

    private MessageConsumer<Integer> paused(Context context, int room) {
        var options = new MessageConsumerOptions().setAddress(ADDRESS).setMaxBufferedMessages(room);
        return on(context, () -> bus.<Integer>consumer(options, message -> received.add(message.body())).pause());
    }

    /** A consumer that replies with its own number. */
    private MessageConsumer<Integer> answering(int number) {
        return consume(root(), message -> message.reply(number));
    }

    /** The replies to that many requests, made one after another. */
    private List<Object> ask(int times) {
        return Stream.generate(() -> get(bus.request(ADDRESS, 0)).body()).limit(times).toList();
    }

    /** Sends the numbers from 1 up. */
    private void send(int count) {
        IntStream.rangeClosed(1, count).forEach(number -> bus.send(ADDRESS, number));
    }

    private Future<?> request(long timeoutMillis) {
        return bus.request(ADDRESS, 1, new DeliveryOptions().setSendTimeout(timeoutMillis));
    }

    private static int code(Future<?> request) {
        return ((ReplyException) request.cause()).failureCode();
    }
}
