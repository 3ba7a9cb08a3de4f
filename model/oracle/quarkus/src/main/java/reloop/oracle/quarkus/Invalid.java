package reloop.oracle.quarkus;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import reloop.oracle.Case;

/** Declarations that Quarkus should refuse. The record script tries each of src/variants alone. */
public final class Invalid extends QuarkusSection {
    private final String logs;

    Invalid(String logs) {
        this.logs = logs;
    }

    /** An application with both @Blocking and @NonBlocking. */
    @Case("dispatch-rest")
    void invalidRestConflictingApplication() {
        seeAttempt("rest-conflicting-application", "multiple conflicting");
    }

    /** An endpoint with both @Blocking and @NonBlocking. */
    @Case("dispatch-rest")
    void invalidRestBlockingAndNonBlocking() {
        seeAttempt("rest-blocking-and-non-blocking", "contains both @Blocking and @NonBlocking");
    }

    /** An endpoint with both @NonBlocking and @RunOnVirtualThread. */
    @Case("dispatch-rest")
    void invalidRestNonBlockingAndVirtual() {
        seeAttempt("rest-non-blocking-and-virtual", "considered a non blocking method");
    }

    /** A non-blocking filter ordered after an ordinary one. */
    @Case("filter-threads")
    void invalidFilterNonBlockingLast() {
        seeAttempt("filter-non-blocking-last", "must be executed before any other filters");
    }

    /** A global non-blocking filter, first by priority, beside a plain pre-matching filter. */
    @Case("filter-threads")
    void invalidFilterNonBlockingAfterPreMatching() {
        seeAttempt("filter-non-blocking-after-pre-matching", "must be executed before any other filters");
    }

    /** A @Blocking consumer of a whole stream. */
    @Case("dispatch-messaging")
    void invalidConsumerBlockingStream() {
        seeAttempt("consumer-blocking-stream", "is only supported for methods returning");
    }

    /** A consumer with @Blocking(ordered = true) and @RunOnVirtualThread. */
    @Case("dispatch-messaging")
    void invalidConsumerOrderedVirtual() {
        seeAttempt("consumer-ordered-virtual", "explicitly set as `@Blocking(ordered = true)`");
    }

    /** A consumer on a named pool that has no max-concurrency. */
    @Case("messaging-named-pool")
    void invalidConsumerUnsizedPool() {
        seeAttempt("consumer-unsized-pool", "unsized.max-concurrency");
    }

    /** A job that returns a string. */
    @Case("dispatch-scheduler")
    void invalidJobReturningAValue() {
        seeAttempt("job-returning-a-value", "must return void");
    }

    /** A job that returns a Uni, with @RunOnVirtualThread. */
    @Case("dispatch-scheduler")
    void invalidJobVirtualUni() {
        seeAttempt("job-virtual-uni", "cannot be non-blocking and annotated");
    }

    private void seeAttempt(String variant, String phrase) {
        String log;
        try {
            log = Files.readString(Paths.get(logs, variant));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        if (log.contains(Main.STARTED)) {
            see("outcome", "ok");
        } else if (log.contains(phrase)) {
            see("outcome", "refused");
            see("stage", log.contains("BUILD SUCCESS") ? "start" : "build");
        } else {
            // A failed download must not pass for a refusal.
            throw new AssertionError("failed without saying \"" + phrase + "\":\n" + log);
        }
    }
}
