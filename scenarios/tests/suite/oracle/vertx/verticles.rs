use crate::oracle::Observed;
use crate::oracle::bench::{Bench, Model, flush, on};
use crate::oracle::watch::{Overlap, Place, both, distinct, each, kind};
use crate::support::ms;
use reloop::{Completion, Error};
use serde_json::json;

cases!(
    event_loop_instances = |bench| three_instances(bench, Model::EventLoop),
    worker_instances = |bench| three_instances(bench, Model::Worker),
    virtual_instances = |bench| three_instances(bench, Model::Virtual),
    worker_handlers_are_serial = |bench| three_handlers(bench, Model::Worker),
    virtual_handlers_are_serial = |bench| three_handlers(bench, Model::Virtual),
    worker_handler_overlaps_ordered_task,
    virtual_blocking_task,
    await_lets_other_handlers_run,
    waiters_resume_before_queued_handlers,
    where_await_is_refused = |bench| awaits(bench, false),
    await_on_completed_future = |bench| awaits(bench, true),
    close_interrupts_await,
);

fn three_instances(bench: &Bench, model: Model) -> Observed {
    bench.reactor.deploy(model.plan(&bench.places).instances(3)).wait()?;
    let starts = bench.places.first(3);
    let loop_of =
        |place: &Place| format!("{:?}", place.root()).split(" on ").nth(1).unwrap().to_owned();
    Ok(json!({
        "threads": each(&starts, Place::kind),
        "duplicated": starts.iter().any(Place::duplicated),
        "roots": distinct(starts.iter().map(Place::root)),
        "loops_used": distinct(starts.iter().map(loop_of)),
    }))
}

fn three_handlers(bench: &Bench, model: Model) -> Observed {
    let ((root, _), overlap) = (bench.deployed(model)?, Overlap::new(3, 1));
    (1..=3).for_each(|job| root.duplicate().run_on_context(overlap.job(job)));
    Ok(both(overlap.seen(), on(&root.duplicate(), Place::here)?.seen()))
}

fn worker_handler_overlaps_ordered_task(bench: &Bench) -> Observed {
    let ((context, _), overlap) = (bench.deployed(Model::Worker)?, Overlap::new(2, 2));
    context.run_on_context(overlap.job(1));
    context.execute_blocking(overlap.job(2));
    Ok(overlap.seen())
}

fn virtual_blocking_task(bench: &Bench) -> Observed {
    Ok(bench.deployed(Model::Virtual)?.0.execute_blocking(Place::here).wait()?.seen())
}

fn await_lets_other_handlers_run(bench: &Bench) -> Observed {
    let ((context, _), log, other) =
        (bench.deployed(Model::Virtual)?, bench.log.clone(), bench.log.adds("other-handler"));
    let (promise, completion) = context.promise();
    context.run_on_context(move || {
        log.add("awaiting");
        completion.wait().unwrap();
        log.add("resumed");
    });
    context.run_on_context(move || {
        promise.complete(()).unwrap();
        other();
    });
    Ok(json!({"order": bench.log.first(3)}))
}

fn waiters_resume_before_queued_handlers(bench: &Bench) -> Observed {
    let ((context, _), log) = (bench.deployed(Model::Virtual)?, bench.log.clone());
    let promises = ["waiter-1", "waiter-2"].map(|name| {
        let ((promise, completion), resumed) = (context.promise(), log.adds(name));
        context.run_on_context(move || completion.wait().map(|()| resumed()).unwrap());
        promise
    });
    context.clone().run_on_context(move || {
        context.run_on_context(log.adds("queued"));
        promises.iter().for_each(|promise| promise.complete(()).unwrap());
        log.add("releaser");
    });
    Ok(json!({"order": bench.log.first(4)}))
}

/// Waits for a completion in each sort of place.
fn awaits(bench: &Bench, completed: bool) -> Observed {
    let (timers, event_loop) = (bench.root(), bench.root());
    let wait = move || {
        let soon: Completion<()> = timers.spawn(reloop::time::sleep(ms(2))).into_completion();
        let (promise, ready) = timers.promise();
        _ = promise.complete(());
        kind(if completed { ready } else { soon }.wait())
    };
    Ok(json!({
        "event_loop": on(&event_loop, wait.clone())?,
        "worker_handler": on(&bench.deployed(Model::Worker)?.0, wait.clone())?,
        "blocking_task": event_loop.execute_blocking(wait.clone()).wait()?,
        "virtual_handler": on(&bench.deployed(Model::Virtual)?.0, wait.clone())?,
        "other": wait(),
    }))
}

fn close_interrupts_await(bench: &Bench) -> Observed {
    let ((context, deployment), log) = (bench.deployed(Model::Virtual)?, bench.log.clone());
    let (_never_completed, completion) = context.promise::<()>();
    context.run_on_context(move || match completion.wait() {
        // This error is our `InterruptedException`.
        Err(Error::Undeployed) => log.add("interrupted"),
        other => log.add(kind(other)),
    });
    flush(&context)?;
    Ok(json!({"undeploy": kind(deployment.undeploy().wait()), "await": bench.log.one()}))
}
