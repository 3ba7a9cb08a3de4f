package reloop.oracle.quarkus;

import io.smallrye.common.annotation.Blocking;
import io.smallrye.common.annotation.NonBlocking;
import io.smallrye.common.annotation.RunOnVirtualThread;
import io.smallrye.mutiny.Uni;
import jakarta.annotation.Priority;
import jakarta.enterprise.context.ApplicationScoped;
import jakarta.interceptor.AroundInvoke;
import jakarta.interceptor.Interceptor;
import jakarta.interceptor.InterceptorBinding;
import jakarta.interceptor.InvocationContext;
import jakarta.transaction.Transactional;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.eclipse.microprofile.reactive.messaging.Incoming;
import reloop.oracle.Case;
import reloop.oracle.Overlap;
import reloop.oracle.Wait;

/** Messaging dispatch. Earlier jobs take longer, so consumers that overlap finish them in reverse. */
public final class Messaging extends QuarkusSection {
    static final String CONSUMER = "consumer";

    /** Returns a Uni that completes later. */
    @Case("dispatch-messaging")
    void consumerUni() {
        seeThreeJobs("uni");
    }

    /** Returns nothing, with no annotation. */
    @Case("dispatch-messaging")
    void consumerPlain() {
        seeThreeJobs("plain");
    }

    /** Returns nothing, with @Blocking. */
    @Case("dispatch-messaging")
    void consumerBlocking() {
        seeThreeJobs("blocking");
    }

    /** Returns nothing, with @Blocking(ordered = false). */
    @Case("dispatch-messaging")
    void consumerUnordered() {
        seeThreeJobs("unordered");
    }

    /** Returns nothing, with @RunOnVirtualThread. */
    @Case("dispatch-messaging")
    void consumerVirtual() {
        seeThreeJobs("virtual");
    }

    /** Returns a Uni, with @RunOnVirtualThread. */
    @Case("dispatch-messaging")
    void consumerVirtualUni() {
        seeJobs("virtual-uni", 1);
    }

    /** Returns nothing, with @NonBlocking. */
    @Case("dispatch-messaging")
    void consumerNonBlocking() {
        seeJobs("non-blocking", 1);
    }

    /** Returns nothing, with both @Blocking and @NonBlocking. */
    @Case("dispatch-messaging")
    void consumerBlockingNonBlocking() {
        seeJobs("blocking-non-blocking", 1);
    }

    /** Returns nothing, with @Transactional. */
    @Case("dispatch-messaging")
    void consumerTransactional() {
        seeThreeJobs("transactional");
    }

    /** Returns a Uni, with @Transactional. An interceptor notes the thread, as the method may never be entered. */
    @Case("messaging-transactional-async")
    void consumerTransactionalUni() {
        send("transactional-uni", 1);
        seePlace("call");
        see("entered", Wait.happens(() -> Place.marks(CONSUMER).size() > 0));
    }

    /** Six jobs for an unordered consumer on a named pool whose max-concurrency is 2. */
    @Case("messaging-named-pool")
    void consumerNamedPool() {
        seeJobs("named-pool", 6);
        see("peak", overlap.peak());
    }

    /** Returns nothing, with no annotation, in a @RunOnVirtualThread class. */
    @Case("dispatch-messaging")
    void consumerVirtualClassPlain() {
        seeThreeJobs("class-virtual-plain");
    }

    /** Returns nothing, with @Blocking, in a @RunOnVirtualThread class. */
    @Case("dispatch-messaging")
    void consumerVirtualClassBlocking() {
        seeThreeJobs("class-virtual-blocking");
    }

    private void seeThreeJobs(String channel) {
        seeJobs(channel, 3);
        see("peak", overlap.peak());
        see("order", overlap.order());
    }

    private static void work(int job) {
        Place.mark(CONSUMER);
        overlap.runLongestFirst(job);
    }

    private static Uni<Void> workElsewhere(int job) {
        // Read now, as the next case may have begun by the time the work does.
        Overlap jobs = overlap;
        Place.mark(CONSUMER);
        return Uni.createFrom().item(() -> jobs.runLongestFirst(job)).runSubscriptionOn(workers()).replaceWithVoid();
    }

    @ApplicationScoped
    public static class Consumers {
        @Incoming("uni")
        public Uni<Void> uni(int job) {
            return workElsewhere(job);
        }

        @Incoming("plain")
        public void plain(int job) {
            work(job);
        }

        @Incoming("blocking")
        @Blocking
        public void blocking(int job) {
            work(job);
        }

        @Incoming("unordered")
        @io.smallrye.reactive.messaging.annotations.Blocking(ordered = false)
        public void unordered(int job) {
            work(job);
        }

        @Incoming("virtual")
        @RunOnVirtualThread
        public void virtual(int job) {
            work(job);
        }

        @Incoming("virtual-uni")
        @RunOnVirtualThread
        public Uni<Void> virtualUni(int job) {
            return workElsewhere(job);
        }

        @Incoming("non-blocking")
        @NonBlocking
        public void nonBlocking(int job) {
            work(job);
        }

        @Incoming("blocking-non-blocking")
        @Blocking
        @NonBlocking
        public void blockingNonBlocking(int job) {
            work(job);
        }

        @Incoming("transactional")
        @Transactional
        public void transactional(int job) {
            work(job);
        }

        @Incoming("transactional-uni")
        @Transactional
        @Noted
        public Uni<Void> transactionalUni(int job) {
            return workElsewhere(job);
        }

        @Incoming("named-pool")
        @io.smallrye.reactive.messaging.annotations.Blocking(value = "pair", ordered = false)
        public void namedPool(int job) {
            work(job);
        }
    }

    @ApplicationScoped
    @RunOnVirtualThread
    public static class VirtualConsumers {
        @Incoming("class-virtual-plain")
        public void plain(int job) {
            work(job);
        }

        @Incoming("class-virtual-blocking")
        @Blocking
        public void blocking(int job) {
            work(job);
        }
    }

    @InterceptorBinding
    @Retention(RetentionPolicy.RUNTIME)
    public @interface Noted {}

    @Noted
    @Interceptor
    @Priority(0)
    public static class Noting {
        @AroundInvoke
        public Object note(InvocationContext call) throws Exception {
            Place.mark("call");
            return call.proceed();
        }
    }
}
