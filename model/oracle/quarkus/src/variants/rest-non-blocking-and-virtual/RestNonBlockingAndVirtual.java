package reloop.oracle.quarkus;

import io.smallrye.common.annotation.NonBlocking;
import io.smallrye.common.annotation.RunOnVirtualThread;
import jakarta.ws.rs.GET;
import jakarta.ws.rs.Path;

@Path("invalid")
public class RestNonBlockingAndVirtual {
    @GET
    @NonBlocking
    @RunOnVirtualThread
    public void get() {}
}
