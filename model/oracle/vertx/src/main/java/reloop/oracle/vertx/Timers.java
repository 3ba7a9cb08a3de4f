package reloop.oracle.vertx;

import io.vertx.core.Timer;
import io.vertx.core.internal.ContextInternal;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import reloop.oracle.Case;
import reloop.oracle.Log;
import reloop.oracle.Planted;
import reloop.oracle.Wait;

/** Timers. */
final class Timers extends VertxSection {
    private static final long NEVER_MS = 3_600_000;

    private final Log<String> log = new Log<>();
    private final Log<Place> places = new Log<>();

    /** Asks for a delay of zero in each position. */
    @Case("timer-min-delay")
    void zeroDelays() {
        see("one_shot", attempt(() -> vertx.setTimer(0, id -> {})));
        see("period", attempt(() -> vertx.setPeriodic(0, id -> {})));
        see("initial_delay", attempt(() -> vertx.setPeriodic(0, NEVER_MS, id -> {})));
    }

    /** Sets a new runtime's first three timers, each from its own root. */
    @Case("timer-min-delay")
    void timerIdsCountUp() {
        see("ids", Stream.generate(() -> on(root(), () -> vertx.setTimer(NEVER_MS, id -> {}))).limit(3).toList());
    }

    /** A duplicate that holds a local sets a one-shot timer. */
    @Case("timer-context")
    void oneShotKeepsItsContext() {
        var context = Place.withLocal(root().duplicate(), "set");
        run(context, () -> vertx.setTimer(1, id -> places.add(Place.here())));
        see("same_context", places.first().context() == context);
        see("local", places.first().local());
    }

    /** A duplicate that holds a local sets a periodic timer, which ticks twice. */
    @Case("timer-context")
    void periodicTicksFromDuplicate() {
        seeTwoTicks(Place.withLocal(root().duplicate(), "set"));
    }

    /** A root sets a periodic timer, which ticks twice. */
    @Case("timer-context")
    void periodicTicksFromRoot() {
        seeTwoTicks(root());
    }

    /** One handler sets timers of 600, 200 and 200 ms. */
    @Case("timer-order")
    void timersFireByDeadline() {
        var order = new Log<Integer>();
        var early = new AtomicBoolean();
        run(root(), () -> List.of(1, 2, 3).forEach(timer -> {
            long delay = timer == 1 ? 600 : 200;
            long start = System.nanoTime();
            vertx.setTimer(delay, id -> {
                early.compareAndSet(false, System.nanoTime() - start < TimeUnit.MILLISECONDS.toNanos(delay));
                order.add(timer);
            });
        }));
        see("order", order.first(3));
        see("early", early.get());
    }

    /** Stalls the loop for 700 ms under a period of 200 ms, then sets a one-shot marker of 200 ms. */
    @Case("periodic-fixed-rate")
    void missedTicksAllFire() {
        var context = root();
        run(context, () -> {
            vertx.setPeriodic(200, id -> log.add("tick"));
            Wait.sleep(700);
        });
        // At a fixed delay, the third tick would come 400 ms after the stall, and lose to this timer.
        run(context, () -> vertx.setTimer(200, id -> log.add("marker")));
        see("first_after_stall", log.first(3));
    }

    /** A periodic handler throws on every tick. */
    @Case("periodic-fixed-rate")
    void throwingTickKeepsTheTimer() {
        var context = root();
        context.exceptionHandler(e -> log.add(kind(e)));
        run(context, () -> vertx.setPeriodic(10, id -> Planted.raise()));
        see("reported", log.first(3));
    }

    /** A handler sets a timer, stalls the loop past its deadline and cancels it twice. */
    @Case("timer-cancel")
    void overdueTimerCanBeCancelled() {
        see("cancelled", on(root(), () -> {
            long timer = vertx.setTimer(1, id -> log.add("fired"));
            Wait.sleep(20);
            return List.of(vertx.cancelTimer(timer), vertx.cancelTimer(timer));
        }));
        see("fired", log.settled().size());
    }

    /** A one-shot and a periodic timer each cancel themselves from their handler. */
    @Case("timer-cancel")
    void timerCancelsItself() {
        var oneShot = new Log<Boolean>();
        var periodic = new Log<Boolean>();
        run(root(), () -> {
            vertx.setTimer(1, id -> oneShot.add(vertx.cancelTimer(id)));
            vertx.setPeriodic(1, id -> periodic.add(vertx.cancelTimer(id)));
        });
        see("one_shot", oneShot.first());
        periodic.first();
        see("periodic", periodic.settled());
    }

    /** A verticle sets a distant timer of each sort and is undeployed; cancelling tells which are live. */
    @Case("timer-undeploy")
    void undeployCancelsTimers() {
        var context = deployed();
        long oneShot = on(context, () -> vertx.setTimer(NEVER_MS, id -> {}));
        long periodic = on(context, () -> vertx.setPeriodic(NEVER_MS, id -> {}));
        Timer future = on(context, () -> vertx.timer(NEVER_MS));
        get(undeploy(context));
        see("one_shot_live", vertx.cancelTimer(oneShot));
        see("periodic_live", vertx.cancelTimer(periodic));
        see("future_live", future.cancel());
        see("future", outcome(future));
    }

    private void seeTwoTicks(ContextInternal context) {
        run(context, () -> vertx.setPeriodic(10, id -> places.add(Place.here())));
        var ticks = places.first(2);
        see("duplicated", ticks.stream().map(Place::duplicated).toList());
        see("contexts", distinct(ticks.stream().map(Place::context).toList()));
        see("on_setting_context", ticks.getFirst().context() == context);
        see("same_root", ticks.getFirst().root() == context.unwrap());
        see("local", ticks.getFirst().local());
    }
}
