package reloop.oracle.quarkus;

import io.smallrye.common.annotation.Blocking;
import io.smallrye.common.annotation.NonBlocking;
import io.smallrye.common.annotation.RunOnVirtualThread;
import io.smallrye.mutiny.Multi;
import io.smallrye.mutiny.Uni;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import jakarta.transaction.Transactional;
import jakarta.ws.rs.GET;
import jakarta.ws.rs.Path;
import jakarta.ws.rs.PathParam;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Collections;
import java.util.HexFormat;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.stream.Stream;
import reloop.oracle.Case;
import reloop.oracle.Overlap;

/** REST dispatch. */
public final class Rest extends QuarkusSection {
    /** A plain return type and no annotation. */
    @Case({"dispatch-rest", "request-duplicate"})
    void restSync() {
        seeRequest("/dispatch/sync");
    }

    /** A Uni and no annotation. */
    @Case({"dispatch-rest", "request-duplicate"})
    void restUni() {
        seeRequest("/dispatch/uni");
    }

    /** A CompletionStage and no annotation. */
    @Case("dispatch-rest")
    void restCompletionStage() {
        seeRequest("/dispatch/completion-stage");
    }

    /** A Multi and no annotation. */
    @Case("dispatch-rest")
    void restMulti() {
        seeRequest("/dispatch/multi");
    }

    /** A Uni with @Blocking. */
    @Case("dispatch-rest")
    void restBlockingUni() {
        seeRequest("/dispatch/blocking-uni");
    }

    /** A plain return type with @NonBlocking. */
    @Case("dispatch-rest")
    void restNonBlocking() {
        seeRequest("/dispatch/non-blocking");
    }

    /** A plain return type with @RunOnVirtualThread. */
    @Case("dispatch-rest")
    void restVirtual() {
        seeRequest("/dispatch/virtual");
        seeThreadPrefix();
    }

    /** A Uni with @RunOnVirtualThread. */
    @Case("dispatch-rest")
    void restVirtualUni() {
        seeRequest("/dispatch/virtual-uni");
        seeThreadPrefix();
    }

    /** Both @RunOnVirtualThread and @Blocking. */
    @Case("dispatch-rest")
    void restVirtualBlocking() {
        seeRequest("/dispatch/virtual-blocking");
    }

    /** A Uni in a @Blocking class. */
    @Case("dispatch-rest")
    void restBlockingClassUni() {
        seeRequest("/blocking-class/uni");
    }

    /** A @NonBlocking method in a @Blocking class. */
    @Case("dispatch-rest")
    void restBlockingClassNonBlocking() {
        seeRequest("/blocking-class/non-blocking");
    }

    /** Both @NonBlocking and @RunOnVirtualThread, in a @Blocking class. */
    @Case("dispatch-rest")
    void restBlockingClassNonBlockingVirtual() {
        seeRequest("/blocking-class/non-blocking-virtual");
    }

    /** A plain return type with @Transactional. */
    @Case("rest-transactional-ignored")
    void restTransactional() {
        seeRequest("/dispatch/transactional");
    }

    /** A Uni with @Transactional. A filter notes the thread, as the method may never be entered. */
    @Case("rest-transactional-ignored")
    void restTransactionalUni() {
        int status = get("/dispatch/transactional-uni").statusCode();
        see("status", status);
        seePlace(Filters.ORDINARY);
        see("entered", Place.marks(ENDPOINT).size() > 0);
        if (status != 200) {
            see("error", kind(Failures.last));
            seeMessageHas("cannot start a JTA transaction within a reactive pipeline");
        }
    }

    /** Three requests at once to a worker endpoint: two loops, so at least two share a root. */
    @Case("rest-hop-unordered")
    void restWorkersOverlap() {
        seeOverlap("/overlap/worker/");
    }

    /** Three requests at once to a virtual-thread endpoint. */
    @Case("rest-hop-unordered")
    void restVirtualThreadsOverlap() {
        seeOverlap("/overlap/virtual/");
    }

    /** 24 connections at once, on two loops. */
    @Case("quarkus-instance-per-loop")
    void restConnectionsSpreadOverLoops() {
        see("statuses", getAll(Collections.nCopies(24, "/dispatch/uni").stream()));
        seePlace(ENDPOINT);
        see("loops_used", distinct(Place.marks(ENDPOINT).first(24).stream().map(Place::thread).toList()));
    }

    /** An endpoint on a loop submits two ordered tasks. */
    @Case("ordered-blocking-serial")
    void restExecuteBlockingOrdered() {
        seeTwoTasks(true);
    }

    /** An endpoint on a loop submits two unordered tasks. */
    @Case("ordered-blocking-serial")
    void restExecuteBlockingUnordered() {
        seeTwoTasks(false);
    }

    /** Hashes "reloop" with SHA-256 on a loop. */
    @Case("dispatch-rest")
    void restCpuReactive() {
        see("digest", seeRequest("/cpu/reactive").body());
    }

    /** Hashes "reloop" with SHA-256 on a worker. */
    @Case("dispatch-rest")
    void restCpuWorker() {
        see("digest", seeRequest("/cpu/worker").body());
    }

    /** Hashes "reloop" with SHA-256 on a virtual thread. */
    @Case("dispatch-rest")
    void restCpuVirtual() {
        see("digest", seeRequest("/cpu/virtual").body());
    }

    private void seeThreadPrefix() {
        see("thread_prefix", Place.marks(ENDPOINT).first().thread().getName().replaceFirst("\\d+$", ""));
    }

    private void seeOverlap(String path) {
        overlap = new Overlap(3);
        see("statuses", getAll(Stream.of(1, 2, 3).map(job -> path + job)));
        see("peak", overlap.peak());
    }

    private void seeTwoTasks(boolean ordered) {
        overlap = new Overlap(2);
        seeRequest("/execute-blocking/" + ordered);
        see("task_threads", Place.marks("task").first(2).stream().map(Place::kind).toList());
        see("tasks_duplicated", Place.marks("task").first(2).stream().allMatch(Place::duplicated));
        see("peak", overlap.peak());
    }

    @Path("dispatch")
    public static class Dispatch {
        @GET
        @Path("sync")
        public String sync() {
            return Place.mark(ENDPOINT);
        }

        @GET
        @Path("uni")
        public Uni<String> uni() {
            return Uni.createFrom().item(Place.mark(ENDPOINT));
        }

        @GET
        @Path("completion-stage")
        public CompletionStage<String> completionStage() {
            return CompletableFuture.completedStage(Place.mark(ENDPOINT));
        }

        @GET
        @Path("multi")
        public Multi<String> multi() {
            return Multi.createFrom().item(Place.mark(ENDPOINT));
        }

        @GET
        @Path("blocking-uni")
        @Blocking
        public Uni<String> blockingUni() {
            return Uni.createFrom().item(Place.mark(ENDPOINT));
        }

        @GET
        @Path("non-blocking")
        @NonBlocking
        public String nonBlocking() {
            return Place.mark(ENDPOINT);
        }

        @GET
        @Path("virtual")
        @RunOnVirtualThread
        public String virtual() {
            return Place.mark(ENDPOINT);
        }

        @GET
        @Path("virtual-uni")
        @RunOnVirtualThread
        public Uni<String> virtualUni() {
            return Uni.createFrom().item(Place.mark(ENDPOINT));
        }

        @GET
        @Path("virtual-blocking")
        @RunOnVirtualThread
        @Blocking
        public String virtualBlocking() {
            return Place.mark(ENDPOINT);
        }

        @GET
        @Path("transactional")
        @Transactional
        public String transactional() {
            return Place.mark(ENDPOINT);
        }

        @GET
        @Path("transactional-uni")
        @Transactional
        public Uni<String> transactionalUni() {
            return Uni.createFrom().item(Place.mark(ENDPOINT));
        }
    }

    @Path("blocking-class")
    @Blocking
    public static class BlockingClass {
        @GET
        @Path("uni")
        public Uni<String> uni() {
            return Uni.createFrom().item(Place.mark(ENDPOINT));
        }

        @GET
        @Path("non-blocking")
        @NonBlocking
        public String nonBlocking() {
            return Place.mark(ENDPOINT);
        }

        @GET
        @Path("non-blocking-virtual")
        @NonBlocking
        @RunOnVirtualThread
        public String nonBlockingVirtual() {
            return Place.mark(ENDPOINT);
        }
    }

    @Path("overlap")
    public static class Overlapping {
        @GET
        @Path("worker/{job}")
        public int worker(@PathParam("job") int job) {
            return overlap.run(job);
        }

        @GET
        @Path("virtual/{job}")
        @RunOnVirtualThread
        public int virtual(@PathParam("job") int job) {
            return overlap.run(job);
        }
    }

    @Path("execute-blocking")
    public static class ExecuteBlocking {
        @GET
        @Path("{ordered}")
        public CompletionStage<String> submit(@PathParam("ordered") boolean ordered) {
            Place.mark(ENDPOINT);
            var tasks = Stream.of(1, 2).map(job -> Vertx.currentContext().executeBlocking(() -> {
                Place.mark("task");
                return overlap.run(job);
            }, ordered));
            return Future.all(tasks.toList()).map("done").toCompletionStage();
        }
    }

    @Path("cpu")
    public static class Cpu {
        @GET
        @Path("reactive")
        public Uni<String> reactive() throws NoSuchAlgorithmException {
            return Uni.createFrom().item(digest());
        }

        @GET
        @Path("worker")
        public String worker() throws NoSuchAlgorithmException {
            return digest();
        }

        @GET
        @Path("virtual")
        @RunOnVirtualThread
        public String virtual() throws NoSuchAlgorithmException {
            return digest();
        }

        private static String digest() throws NoSuchAlgorithmException {
            Place.mark(ENDPOINT);
            byte[] input = "reloop".getBytes(StandardCharsets.US_ASCII);
            return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(input));
        }
    }
}
