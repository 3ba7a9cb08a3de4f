package reloop.oracle.quarkus;

import io.smallrye.common.annotation.Blocking;
import io.smallrye.common.annotation.NonBlocking;
import jakarta.ws.rs.GET;
import jakarta.ws.rs.Path;

@Path("invalid")
public class RestBlockingAndNonBlocking {
    @GET
    @Blocking
    @NonBlocking
    public void get() {}
}
