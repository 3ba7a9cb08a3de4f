package reloop.oracle.quarkus;

import io.smallrye.common.annotation.RunOnVirtualThread;
import jakarta.enterprise.context.ApplicationScoped;
import org.eclipse.microprofile.reactive.messaging.Incoming;

@ApplicationScoped
public class ConsumerOrderedVirtual {
    @Incoming("invalid")
    @io.smallrye.reactive.messaging.annotations.Blocking(ordered = true)
    @RunOnVirtualThread
    public void consume(int job) {}
}
