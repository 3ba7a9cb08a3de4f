package reloop.oracle.quarkus;

import io.smallrye.common.annotation.Blocking;
import io.smallrye.mutiny.Multi;
import jakarta.enterprise.context.ApplicationScoped;
import org.eclipse.microprofile.reactive.messaging.Incoming;
import org.eclipse.microprofile.reactive.messaging.Outgoing;

@ApplicationScoped
public class ConsumerBlockingStream {
    @Incoming("invalid")
    @Outgoing("unused")
    @Blocking
    public Multi<Integer> consume(Multi<Integer> jobs) {
        return jobs;
    }
}
