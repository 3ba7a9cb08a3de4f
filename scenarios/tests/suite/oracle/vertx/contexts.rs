use crate::oracle::Observed;
use crate::oracle::bench::{Bench, Model, on};
use crate::oracle::watch::{LOCAL, NEVER, Place, kind, local, raise};
use crate::support::ms;
use reloop::thread;
use serde_json::json;
use std::cell::Cell;

cases!(
    run_on_context_always_queues,
    failure_goes_to_nearest_handler,
    duplicate_shares_all_but_locals,
    duplicate_of_duplicate,
    copying_duplicate_is_a_snapshot,
    nested_context_is_a_snapshot = copying_duplicate_is_a_snapshot,
    unguarded_local_on_root,
    locals_follow_the_context,
    thread_locals_stay_on_the_thread,
);

fn run_on_context_always_queues(bench: &Bench) -> Observed {
    let (context, log) = (bench.root(), bench.log.clone());
    on(&context.clone(), move || {
        context.run_on_context(log.adds("first"));
        context.run_on_context(log.adds("second"));
        log.add("caller");
    })?;
    Ok(json!({"order": bench.log.first(3)}))
}

fn failure_goes_to_nearest_handler(Bench { log, .. }: &Bench) -> Observed {
    let (runtime, root) = (log.adds("runtime"), log.adds("root"));
    let bench = Bench::with(Bench::settings().on_failure(move |_| runtime()))?;
    let guarded = bench.root();
    guarded.on_failure(move |_| root());
    for context in [guarded.duplicate(), bench.root()] {
        context.run_on_context(raise);
        on(&context, log.adds("next-handler"))?;
    }
    Ok(json!({"order": log.now()}))
}

fn duplicate_shares_all_but_locals(bench: &Bench) -> Observed {
    let (root, deployment) = bench.deployed(Model::EventLoop)?;
    let duplicate = root.duplicate();
    duplicate.put_local(&LOCAL, "set")?;
    let same_loop = on(&root, thread::current)? == on(&duplicate, thread::current)?;
    let timer = duplicate.set_timer(NEVER, || {})?;
    deployment.undeploy().wait()?;
    Ok(json!({
        "same_loop": same_loop,
        "same_deployment": !timer.cancel(),
        "local_on_root": local(&root),
    }))
}

fn duplicate_of_duplicate(bench: &Bench) -> Observed {
    let root = bench.root();
    let first = root.duplicate();
    first.put_local(&LOCAL, "set")?;
    let second = first.duplicate();
    Ok(json!({"local": local(&second), "parent_is_root": second.root() == root}))
}

fn copying_duplicate_is_a_snapshot(bench: &Bench) -> Observed {
    let original = bench.with_local("before")?;
    let copy = original.duplicate_with_locals();
    original.put_local(&LOCAL, "after")?;
    Ok(json!({"local": local(&copy)}))
}

fn unguarded_local_on_root(bench: &Bench) -> Observed {
    let root = bench.root();
    Ok(json!({
        "put": kind(root.put_local(&LOCAL, "set")),
        "local_in_duplicate": local(&root.duplicate()),
        "local_in_copy": local(&root.duplicate_with_locals()),
    }))
}

fn locals_follow_the_context(bench: &Bench) -> Observed {
    let (context, mark) = (bench.with_local("set")?, bench.places.marks());
    context.set_timer(ms(1), mark.clone())?;
    let timer = bench.places.one();
    context.execute_blocking(|| {}).on_complete(move |_| mark());
    Ok(json!({
        "timer": timer.local,
        "listener": bench.places.first(2)[1].local,
        "blocking_task": context.execute_blocking(Place::here).wait()?.local,
    }))
}

fn thread_locals_stay_on_the_thread(bench: &Bench) -> Observed {
    reloop::thread_local!(static WORD: Cell<&'static str> = Cell::new("absent"));
    let context = bench.root().duplicate();
    on(&context, || WORD.set("set"))?;
    Ok(json!({
        "blocking_task": context.execute_blocking(|| WORD.get()).wait()?,
        "sibling": on(&context.duplicate(), || WORD.get())?,
    }))
}
