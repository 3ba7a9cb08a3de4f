package reloop.oracle.quarkus;

import io.quarkus.scheduler.Scheduled;
import jakarta.enterprise.context.ApplicationScoped;

@ApplicationScoped
public class JobReturningAValue {
    @Scheduled(every = "1s")
    public String run() {
        return "value";
    }
}
