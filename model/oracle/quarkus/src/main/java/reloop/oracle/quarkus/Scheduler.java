package reloop.oracle.quarkus;

import io.quarkus.scheduler.Scheduled;
import io.smallrye.common.annotation.Blocking;
import io.smallrye.common.annotation.NonBlocking;
import io.smallrye.common.annotation.RunOnVirtualThread;
import io.smallrye.mutiny.Uni;
import jakarta.enterprise.context.ApplicationScoped;
import reloop.oracle.Case;
import reloop.oracle.Gate;
import reloop.oracle.Wait;

/** Scheduler dispatch. Every job runs once a second. */
public final class Scheduler extends QuarkusSection {
    private static volatile Gate gate;

    /** Returns nothing, with no annotation. */
    @Case("dispatch-scheduler")
    void jobPlain() {
        seePlace("job-plain");
    }

    /** Returns a Uni. */
    @Case("dispatch-scheduler")
    void jobUni() {
        seePlace("job-uni");
    }

    /** Returns nothing, with @RunOnVirtualThread. */
    @Case("dispatch-scheduler")
    void jobVirtual() {
        seePlace("job-virtual");
    }

    /** Returns nothing, with @NonBlocking. */
    @Case("dispatch-scheduler")
    void jobNonBlocking() {
        seePlace("job-non-blocking");
    }

    /** Returns a Uni, with @Blocking. */
    @Case("dispatch-scheduler")
    void jobBlockingUni() {
        seePlace("job-blocking-uni");
    }

    /** Holds every run of a plain job for three periods. */
    @Case("dispatch-scheduler")
    void jobRunsOverlap() {
        gate = new Gate();
        Wait.sleep(3000);
        see("overlapped", Place.marks("job-held").size() > 1);
        gate.open();
    }

    @ApplicationScoped
    public static class Jobs {
        @Scheduled(every = "1s")
        public void plain() {
            Place.mark("job-plain");
        }

        @Scheduled(every = "1s")
        public Uni<Void> uni() {
            Place.mark("job-uni");
            return Uni.createFrom().voidItem();
        }

        @Scheduled(every = "1s")
        @RunOnVirtualThread
        public void virtual() {
            Place.mark("job-virtual");
        }

        @Scheduled(every = "1s")
        @NonBlocking
        public void nonBlocking() {
            Place.mark("job-non-blocking");
        }

        @Scheduled(every = "1s")
        @Blocking
        public Uni<Void> blockingUni() {
            Place.mark("job-blocking-uni");
            return Uni.createFrom().voidItem();
        }

        @Scheduled(every = "1s")
        public void held() {
            if (gate != null) {
                Place.mark("job-held");
                gate.pass();
            }
        }
    }
}
