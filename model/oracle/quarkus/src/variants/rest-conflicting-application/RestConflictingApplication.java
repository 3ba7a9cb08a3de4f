package reloop.oracle.quarkus;

import io.smallrye.common.annotation.Blocking;
import io.smallrye.common.annotation.NonBlocking;
import jakarta.ws.rs.core.Application;

@Blocking
@NonBlocking
public class RestConflictingApplication extends Application {}
