package reloop.oracle.quarkus;

import jakarta.enterprise.context.ApplicationScoped;
import org.eclipse.microprofile.reactive.messaging.Incoming;

@ApplicationScoped
public class ConsumerUnsizedPool {
    @Incoming("invalid")
    @io.smallrye.reactive.messaging.annotations.Blocking("unsized")
    public void consume(int job) {}
}
