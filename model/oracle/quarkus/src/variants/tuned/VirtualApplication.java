package reloop.oracle.quarkus;

import io.smallrye.common.annotation.RunOnVirtualThread;
import jakarta.ws.rs.core.Application;

@RunOnVirtualThread
public class VirtualApplication extends Application {}
