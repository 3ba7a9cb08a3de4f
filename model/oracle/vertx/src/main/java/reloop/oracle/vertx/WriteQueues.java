package reloop.oracle.vertx;

import io.netty.channel.Channel;
import io.vertx.core.Future;
import io.vertx.core.Handler;
import io.vertx.core.buffer.Buffer;
import io.vertx.core.internal.ContextInternal;
import io.vertx.core.internal.net.NetSocketInternal;
import io.vertx.core.net.NetClient;
import io.vertx.core.net.NetClientOptions;
import io.vertx.core.net.NetSocket;
import io.vertx.core.streams.WriteStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import reloop.oracle.Case;
import reloop.oracle.Gate;
import reloop.oracle.Log;
import reloop.oracle.Wait;

/** Write queues, on a connection whose peer reads only when the case does. */
final class WriteQueues extends VertxSection {
    /** Far more than the kernel takes, so that the rest stays in the channel. */
    private static final int FLOOD = 16 << 20;

    private final ContextInternal context = root();
    private final Log<String> log = new Log<>();
    private NetClient client;
    private NetSocket socket;
    private Socket peer;

    /** Floods the socket, writes the bytes 1 to 40 one at a time, and only then lets the peer read. */
    @Case("write-never-refused")
    void fullQueueAcceptsWrites() throws IOException {
        connect();
        var last = on(context, () -> fill(40));
        see("full", on(context, socket::writeQueueFull));
        peer.getInputStream().skipNBytes(FLOOD);
        byte[] tail = peer.getInputStream().readNBytes(40);
        see("in_order", IntStream.range(0, 40).allMatch(index -> tail[index] == index + 1));
        see("last_write", outcome(last));
    }

    /** The peer closes without reading while writes are parked. */
    @Case("write-never-refused")
    void parkedWritesFailWithConnection() throws IOException {
        connect();
        var last = on(context, () -> fill(40));
        peer.close();
        Wait.until(last::isComplete);
        see("failed", last.failed());
    }

    /** Reads the channel's marks before and after setting a maximum size of 1000. */
    @Case("write-watermarks")
    void watermarks() throws IOException {
        connect();
        see("default", marks());
        run(context, () -> socket.setWriteQueueMaxSize(1000));
        see("after_setting", marks());
    }

    /** Floods the socket, then counts one-byte writes until it says it is full. */
    @Case("write-full-two-stage")
    void fullComesAfterUnwritable() throws IOException {
        connect();
        run(context, () -> fill(0));
        see("writable_after_flood", on(context, channel()::isWritable));
        see("full_after_flood", on(context, socket::writeQueueFull));
        see("writes_until_full", on(context, this::writeUntilFull));
    }

    /** Keeps the loop busy and counts one-byte writes from another thread until the socket is full. */
    @Case("write-full-two-stage")
    void writesFromOffTheLoopPark() throws IOException {
        connect();
        var gate = new Gate();
        context.runOnContext(v -> gate.pass());
        gate.awaitArrival();
        see("writes_until_full", writeUntilFull());
        gate.open();
    }

    /** Sets a drain handler on an idle socket, then fills and drains the queue twice. */
    @Case("drain-on-transition")
    void drainFiresOncePerTransition() throws IOException {
        connect();
        var drains = new Log<Place>();
        run(context, () -> socket.drainHandler(v -> drains.add(Place.here())));
        var counts = new ArrayList<>(List.of(drains.settled().size()));
        for (int round = 0; round < 2; round++) {
            run(context, () -> fill(40));
            peer.getInputStream().skipNBytes(FLOOD + 40);
            counts.add(drains.settled().size());
        }
        see("drains", counts);
        see("on_sockets_context", drains.first().root() == context);
    }

    /** Pipes three items into a sink that is full after each, draining it by hand. */
    @Case("pipe-backpressure")
    void pipePausesWhileSinkIsFull() {
        var sink = new Sink();
        var source = on(context, () -> vertx.eventBus().<String>consumer("source"));
        var piped = on(context, () -> source.bodyStream().pipeTo(sink));
        List.of("a", "b", "c").forEach(item -> vertx.eventBus().send("source", item));
        var counts = new ArrayList<Integer>();
        for (int round = 0; round < 3; round++) {
            counts.add(log.settled().size());
            run(context, sink::drain);
        }
        run(context, source::unregister);
        see("written_before_each_drain", counts);
        see("pipe", outcome(piped));
        see("order", log.now());
    }

    private final class Sink implements WriteStream<String> {
        private boolean full;
        private Handler<Void> onDrain;

        void drain() {
            full = false;
            onDrain.handle(null);
        }

        @Override
        public Future<Void> write(String item) {
            log.add(item);
            full = true;
            return Future.succeededFuture();
        }

        @Override
        public Future<Void> end() {
            log.add("end");
            return Future.succeededFuture();
        }

        @Override
        public boolean writeQueueFull() {
            return full;
        }

        @Override
        public Sink drainHandler(Handler<Void> handler) {
            onDrain = handler;
            return this;
        }

        @Override
        public Sink setWriteQueueMaxSize(int size) {
            return this;
        }

        @Override
        public Sink exceptionHandler(Handler<Throwable> handler) {
            return this;
        }
    }

    private void connect() throws IOException {
        try (var server = new ServerSocket()) {
            server.setReceiveBufferSize(64 << 10);
            server.bind(new InetSocketAddress(LOOPBACK, 0));
            // Kept in a field, as Vert.x closes a client that has been garbage collected.
            client = vertx.createNetClient(new NetClientOptions().setSendBufferSize(64 << 10));
            socket = get(on(context, () -> client.connect(server.getLocalPort(), LOOPBACK)));
            peer = server.accept();
            peer.setSoTimeout((int) Wait.LIMIT_MS);
        }
    }

    /** Writes the flood and then that many single bytes. Gives the last write. */
    private Future<Void> fill(int bytes) {
        var last = socket.write(Buffer.buffer(new byte[FLOOD]));
        for (int value = 1; value <= bytes; value++) {
            last = socket.write(Buffer.buffer(new byte[] {(byte) value}));
        }
        return last;
    }

    private int writeUntilFull() {
        int writes = 0;
        while (!socket.writeQueueFull()) {
            if (++writes > 100_000) {
                throw new AssertionError("the queue never filled");
            }
            socket.write("x");
        }
        return writes;
    }

    private Channel channel() {
        return ((NetSocketInternal) socket).channelHandlerContext().channel();
    }

    private List<Integer> marks() {
        var marks = channel().config().getWriteBufferWaterMark();
        return List.of(marks.low(), marks.high());
    }

    @Override
    protected void cleanUp() throws IOException {
        if (peer != null) {
            peer.close();
        }
        super.cleanUp();
    }
}
