use crate::oracle::Observed;
use crate::oracle::bench::{Bench, Model, flush, on};
use crate::oracle::watch::{Overlap, completes_soon, kind, raise};
use reloop::{Context, Result, WorkerPool, thread};
use serde_json::{Value, json};

cases!(
    ordered_tasks_are_serial,
    unordered_tasks_overlap,
    unordered_task_passes_the_queue,
    duplicates_share_the_ordered_queue,
    roots_have_separate_ordered_queues,
    named_executor_uses_callers_queue,
    order_holds_across_pools,
    ordered_queue_keeps_its_worker,
    ordered_failure_is_contained,
    ordered_task_waits_for_its_successor,
    blocking_task_keeps_its_context,
    next_task_does_not_wait_for_listeners,
    close_interrupts_ordered_task = undeploy_with_ordered_tasks,
    close_waits_for_ordered_task = undeploy_with_ordered_tasks,
    waiting_task_survives_close = undeploy_with_ordered_tasks,
    close_leaves_unordered_task,
    task_submitted_after_close,
    pool_backlog_is_fifo,
    pool_lives_until_last_handle_closes,
    pool_shutdown_interrupts_task = close_a_busy_pool,
    pool_shutdown_drops_backlog = close_a_busy_pool,
    destroyed_pool_rejects_tasks,
    closed_handle_refuses_tasks,
);

fn ordered_tasks_are_serial(bench: &Bench) -> Observed {
    let (context, overlap) = (bench.root(), Overlap::new(3, 1));
    (1..=3).for_each(|job| drop(context.execute_blocking(overlap.job(job))));
    Ok(overlap.seen())
}

fn unordered_tasks_overlap(bench: &Bench) -> Observed {
    let (context, overlap) = (bench.root(), Overlap::new(3, 3));
    (1..=3).for_each(|job| drop(context.execute_blocking_unordered(overlap.job(job))));
    Ok(overlap.seen())
}

fn unordered_task_passes_the_queue(bench @ Bench { log, gate, .. }: &Bench) -> Observed {
    let context = bench.root();
    context.execute_blocking(gate.holds());
    context.execute_blocking(log.adds("ordered"));
    context.execute_blocking_unordered(log.adds("unordered")).wait()?;
    gate.open();
    Ok(json!({"order": log.first(2)}))
}

fn one_ordered_task_each(first: Context, second: Context, least: usize) -> Observed {
    let overlap = Overlap::new(2, least);
    first.execute_blocking(overlap.job(1));
    second.execute_blocking(overlap.job(2));
    Ok(overlap.seen())
}

fn duplicates_share_the_ordered_queue(bench: &Bench) -> Observed {
    let root = bench.root();
    one_ordered_task_each(root.duplicate(), root.duplicate(), 1)
}

fn roots_have_separate_ordered_queues(_: &Bench) -> Observed {
    let bench = Bench::with(Bench::settings().loops(1))?;
    one_ordered_task_each(bench.root(), bench.root(), 2)
}

fn unordered_peak(pool: &WorkerPool, least: usize) -> Value {
    let overlap = Overlap::new(3, least);
    (1..=3).for_each(|job| drop(pool.execute_blocking_unordered(overlap.job(job))));
    overlap.seen()["peak"].take()
}

fn named_executor_uses_callers_queue(bench: &Bench) -> Observed {
    let (pool, overlap) = (bench.reactor.worker_pool("pool", 3)?, Overlap::new(3, 1));
    let (same_pool, jobs) = (pool.clone(), [1, 2, 3].map(|job| overlap.job(job)));
    on(&bench.root(), move || jobs.map(|job| same_pool.execute_blocking(job)))?;
    Ok(json!({"ordered_peak": overlap.seen()["peak"], "unordered_peak": unordered_peak(&pool, 3)}))
}

fn order_holds_across_pools(bench: &Bench) -> Observed {
    let (a, b) = (bench.reactor.worker_pool("a", 2)?, bench.reactor.worker_pool("b", 2)?);
    let overlap = Overlap::new(3, 1);
    let jobs = [(a.clone(), 1), (b, 2), (a, 3)].map(|(pool, job)| {
        let (log, job) = (bench.log.clone(), overlap.job(job));
        (pool, move || {
            log.add(thread::current().name().split('-').next());
            job();
        })
    });
    on(&bench.root(), || jobs.map(|(pool, job)| pool.execute_blocking(job)))?;
    let mut seen = overlap.seen();
    seen["pools"] = bench.log.now().into();
    Ok(seen)
}

fn ordered_queue_keeps_its_worker(_: &Bench) -> Observed {
    let bench = Bench::with(Bench::settings().workers(1))?;
    let (context, Bench { log, gate, .. }) = (bench.root(), &bench);
    context.execute_blocking(gate.holds());
    gate.await_arrivals(1);
    context.execute_blocking_unordered(log.adds("unordered"));
    context.execute_blocking(log.adds("ordered"));
    gate.open();
    Ok(json!({"order": log.first(2)}))
}

fn ordered_failure_is_contained(bench: &Bench) -> Observed {
    let context = bench.root();
    bench.reports(&context, "reported");
    let tasks = [context.execute_blocking(raise), context.execute_blocking(|| {})];
    let outcomes = tasks.map(|task| kind(task.wait()));
    flush(&context)?;
    Ok(json!({"outcomes": outcomes, "reported": bench.log.now().len()}))
}

fn ordered_task_waits_for_its_successor(bench: &Bench) -> Observed {
    let (context, inner) = (bench.root(), bench.log.adds("ok"));
    let same = context.clone();
    let outer = context.execute_blocking(move || completes_soon(&same.execute_blocking(inner)));
    Ok(json!({"inner_ran_while_waiting": outer.wait()?, "inner_afterwards": bench.log.one()}))
}

fn blocking_task_keeps_its_context(bench: &Bench) -> Observed {
    let (context, mark) = (bench.root().duplicate(), bench.places.marks());
    context.execute_blocking(mark.clone()).on_complete(move |_| mark());
    let [task, listener] = &bench.places.first(2)[..] else { unreachable!() };
    Ok(json!({
        "threads": [task.kind(), listener.kind()],
        "same_context": [task.is_on(&context), listener.is_on(&context)],
    }))
}

fn next_task_does_not_wait_for_listeners(bench @ Bench { log, gate, .. }: &Bench) -> Observed {
    let (context, listener) = (bench.root(), log.adds("listener"));
    context.run_on_context(gate.holds());
    context.execute_blocking(log.adds("first")).on_complete(move |_| listener());
    context.execute_blocking(log.adds("second")).wait()?;
    gate.open();
    Ok(json!({"order": log.first(3)}))
}

/// One task is running, and one is waiting.
fn undeploy_with_ordered_tasks(bench: &Bench) -> Observed {
    let (context, deployment) = bench.deployed(Model::EventLoop)?;
    let running = context.execute_blocking(bench.gate.holds());
    let waiting = context.execute_blocking(|| {});
    bench.gate.await_arrivals(1);
    let undeployed = deployment.undeploy();
    let closed_while_running = completes_soon(&undeployed);
    bench.gate.open();
    Ok(json!({
        "closed_while_running": closed_while_running,
        "undeploy": kind(undeployed.wait()),
        "task": kind(running.wait()),
        "ran": waiting.wait().is_ok(),
    }))
}

fn close_leaves_unordered_task(bench: &Bench) -> Observed {
    let (context, deployment) = bench.deployed(Model::EventLoop)?;
    let task = context.execute_blocking_unordered(bench.gate.holds());
    bench.gate.await_arrivals(1);
    deployment.undeploy().wait()?;
    let closed_while_running = !task.is_complete();
    bench.gate.open();
    Ok(json!({"closed_while_running": closed_while_running, "task": kind(task.wait())}))
}

fn task_submitted_after_close(bench: &Bench) -> Observed {
    let (context, deployment) = bench.deployed(Model::EventLoop)?;
    deployment.undeploy().wait()?;
    let submit = kind(context.execute_blocking(bench.log.adds("ran")).wait());
    Ok(json!({"submit": submit, "ran": !bench.log.now().is_empty()}))
}

fn pool_backlog_is_fifo(Bench { reactor, log, gate, .. }: &Bench) -> Observed {
    let pool = reactor.worker_pool("pool", 1)?;
    pool.execute_blocking_unordered(gate.holds());
    (1..=3).for_each(|job| drop(pool.execute_blocking_unordered(log.adds(job))));
    gate.open();
    let thread = pool.execute_blocking(thread::current).wait()?;
    Ok(json!({"order": log.first(3), "thread_name": thread.name()}))
}

fn pool_lives_until_last_handle_closes(Bench { reactor, .. }: &Bench) -> Observed {
    let (first, second) = (reactor.worker_pool("pool", 1)?, reactor.worker_pool("pool", 3)?);
    let while_shared = unordered_peak(&second, 1);
    first.close();
    first.close();
    let after_first = unordered_peak(&second, 1);
    second.close();
    Ok(json!({
        "peak_while_shared": while_shared,
        "peak_after_first_closed_twice": after_first,
        "peak_after_reopening": unordered_peak(&reactor.worker_pool("pool", 3)?, 3),
    }))
}

/// One task is running, and one is in the backlog.
fn close_a_busy_pool(Bench { reactor, log, gate, .. }: &Bench) -> Observed {
    let pool = reactor.worker_pool("pool", 1)?;
    let running = pool.execute_blocking_unordered(gate.holds());
    let waiting = pool.execute_blocking_unordered(log.adds("ran"));
    gate.await_arrivals(1);
    pool.close();
    let closed_while_running = !running.is_complete();
    gate.open();
    Ok(json!({
        "closed_while_running": closed_while_running,
        "task": kind(running.wait()),
        "future": kind(waiting.wait()),
        "ran": !log.settled(0).is_empty(),
    }))
}

fn both_ways(ordered: Result<()>, unordered: Result<()>) -> Observed {
    Ok(json!({"ordered": kind(ordered), "unordered": kind(unordered)}))
}

fn destroyed_pool_rejects_tasks(bench: &Bench) -> Observed {
    let (context, deployment) =
        bench.deployed_by(|starts| Model::EventLoop.plan(starts).worker_pool("pool", 1))?;
    deployment.undeploy().wait()?;
    both_ways(
        context.execute_blocking(|| {}).wait(),
        context.execute_blocking_unordered(|| {}).wait(),
    )
}

fn closed_handle_refuses_tasks(bench: &Bench) -> Observed {
    let pool = bench.reactor.worker_pool("pool", 1)?;
    pool.close();
    both_ways(pool.execute_blocking(|| {}).wait(), pool.execute_blocking_unordered(|| {}).wait())
}
