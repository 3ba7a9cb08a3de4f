package reloop.oracle.quarkus;

import io.quarkus.scheduler.Scheduled;
import io.smallrye.common.annotation.RunOnVirtualThread;
import io.smallrye.mutiny.Uni;
import jakarta.enterprise.context.ApplicationScoped;

@ApplicationScoped
public class JobVirtualUni {
    @Scheduled(every = "1s")
    @RunOnVirtualThread
    public Uni<Void> run() {
        return Uni.createFrom().voidItem();
    }
}
