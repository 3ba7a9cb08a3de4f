use crate::oracle::Observed;
use crate::oracle::bench::{Bench, Model, on};
use crate::oracle::watch::{Log, NEVER, both, kind, raise};
use crate::support::ms;
use reloop::{Context, Result, thread, time};
use serde_json::json;

cases!(
    zero_delays,
    one_shot_keeps_its_context,
    periodic_ticks_from_duplicate = |bench| two_ticks(bench, bench.with_local("set")?),
    periodic_ticks_from_root = |bench| two_ticks(bench, bench.root()),
    vertx4_periodic_tick,
    timers_fire_by_deadline,
    missed_ticks_all_fire,
    throwing_tick_keeps_the_timer,
    overdue_timer_can_be_cancelled,
    timer_cancels_itself,
    undeploy_cancels_timers,
);

fn zero_delays(bench: &Bench) -> Observed {
    let context = bench.root();
    Ok(json!({
        "one_shot": kind(context.set_timer(ms(0), || {})),
        "period": kind(context.set_periodic(ms(0), |_| {})),
        "initial_delay": kind(context.set_periodic_after(ms(0), NEVER, |_| {})),
    }))
}

fn one_shot_keeps_its_context(bench: &Bench) -> Observed {
    let context = bench.with_local("set")?;
    context.set_timer(ms(1), bench.places.marks())?;
    let place = bench.places.one();
    Ok(json!({"same_context": place.is_on(&context), "local": place.local}))
}

fn two_ticks(bench: &Bench, context: Context) -> Observed {
    let mark = bench.places.marks();
    context.set_periodic(ms(2), move |_| mark())?;
    let ticks = bench.places.first(2);
    let (same, same_root) = (ticks[0].is_on(&context), ticks[0].root() == context.root());
    Ok(both(
        super::two_duplicates(&ticks),
        json!({"on_setting_context": same, "same_root": same_root}),
    ))
}

fn vertx4_periodic_tick(bench: &Bench) -> Observed {
    Ok(both(two_ticks(bench, bench.with_local("set")?)?, bench.places.one().seen()))
}

fn timers_fire_by_deadline(bench: &Bench) -> Observed {
    let (context, early) = (bench.root(), Log::<()>::default());
    // Setting the first and the last takes far less than the difference.
    for (timer, delay) in [(1, ms(600)), (2, ms(5)), (3, ms(5))] {
        let (start, fired, too_soon) = (time::now(), bench.log.adds(timer), early.adds(()));
        context.set_timer(delay, move || {
            if start.elapsed() < delay {
                too_soon();
            }
            fired();
        })?;
    }
    Ok(json!({"order": bench.log.first(3), "early": !early.now().is_empty()}))
}

fn missed_ticks_all_fire(bench: &Bench) -> Observed {
    let (context, log) = (bench.root(), bench.log.clone());
    context.run_on_context(bench.gate.holds());
    bench.gate.await_arrivals(1);
    context.clone().set_periodic(ms(10), move |_| {
        log.add("tick");
        // At a fixed delay, the third tick would lose to this timer.
        if log.now().len() == 2 {
            context.set_timer(ms(1), log.adds("marker")).unwrap();
        }
    })?;
    thread::sleep(ms(35));
    bench.gate.open();
    Ok(json!({"first_after_stall": bench.log.first(3)}))
}

fn throwing_tick_keeps_the_timer(bench: &Bench) -> Observed {
    let (context, log) = (bench.root(), bench.log.clone());
    context.on_failure(move |error| log.add(kind(Result::<()>::Err(error.clone()))));
    let mut ticks = 0;
    context.set_periodic(ms(1), move |timer| {
        ticks += 1;
        if ticks == 3 {
            timer.cancel();
        }
        raise();
    })?;
    Ok(json!({"reported": bench.log.first(3)}))
}

fn overdue_timer_can_be_cancelled(bench: &Bench) -> Observed {
    let (context, fired) = (bench.root(), bench.log.adds("fired"));
    let cancelled = on(&context.clone(), move || {
        let timer = context.set_timer(ms(1), fired)?;
        thread::sleep(ms(5));
        Result::<_>::Ok([timer.cancel(), timer.cancel()])
    })??;
    Ok(json!({"cancelled": cancelled, "fired": bench.log.settled(0).len()}))
}

fn timer_cancels_itself(bench: &Bench) -> Observed {
    let (context, log) = (bench.root(), bench.log.clone());
    context.set_periodic(ms(1), move |timer| log.add(timer.cancel()))?;
    let one_shot = bench.root().set_timer(ms(1), bench.gate.holds())?;
    bench.gate.await_arrivals(1);
    let in_its_handler = one_shot.cancel();
    bench.gate.open();
    Ok(json!({"one_shot": in_its_handler, "periodic": bench.log.settled(1)}))
}

fn undeploy_cancels_timers(bench: &Bench) -> Observed {
    let (context, deployment) = bench.deployed(Model::EventLoop)?;
    let (one_shot, periodic) =
        (context.set_timer(NEVER, || {})?, context.set_periodic(NEVER, |_| {})?);
    let sleep = context.spawn(time::sleep(NEVER)).into_completion();
    deployment.undeploy().wait()?;
    Ok(json!({
        "one_shot_live": one_shot.cancel(),
        "periodic_live": periodic.cancel(),
        "future_live": !sleep.is_complete(),
        "future": kind(sleep.wait()),
    }))
}
