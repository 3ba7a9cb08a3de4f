package reloop.oracle.quarkus;

import io.quarkus.arc.Arc;
import io.quarkus.runtime.QuarkusApplication;
import io.quarkus.runtime.annotations.QuarkusMain;
import java.util.List;
import reloop.oracle.Recorder;

/** Arguments: the build variant, the folder for results, the folder of logs for {@link Invalid}. */
@QuarkusMain
public class Main implements QuarkusApplication {
    static final String STARTED = "the oracle started";

    @Override
    public int run(String... args) throws Exception {
        System.out.println(STARTED);
        if (args.length == 0) {
            return 0;
        }
        var recorder = new Recorder(args[1], "quarkus", Arc.class.getPackage().getImplementationVersion());
        return recorder.record(args[0].equals("tuned")
                ? List.of(Tuned::new)
                : List.of(Rest::new, Filters::new, Contexts::new, Mutiny::new, Messaging::new, Scheduler::new,
                        () -> new Invalid(args[2])));
    }
}
