//! `execute_blocking`, and the ordered queue.

use super::scripted::{Model, Script};
use super::*;
use crate::support::ms;
use reloop::{Reactor, time};
use reloop_sim::{FailureKind, Sim};

/// Also `ordered-by-default`.
#[reloop_sim::test]
async fn ordered_blocking_serial() -> Result<()> {
    let (log, (gate, held)) = (Log::new(), Gate::new());
    here().execute_blocking(held);
    let later = ["first", "second"].map(|entry| here().execute_blocking(log.pusher(entry)));
    here().execute_blocking_unordered(log.pusher("unordered")).await?;
    gate.open();
    here().all(later).await?;
    assert_eq!(log.items(), ["unordered", "first", "second"]);
    Ok(())
}

#[reloop_sim::test]
async fn ordered_queue_per_root(reactor: Reactor) -> Result<()> {
    let (log, (gate, held)) = (Log::new(), Gate::new());
    here().duplicate().execute_blocking(held);
    here().duplicate().execute_blocking(log.pusher("sibling"));
    reactor.new_context().execute_blocking(log.pusher("other root")).await?;
    gate.open();
    assert_eq!(log.first(2).await, ["other root", "sibling"]);
    Ok(())
}

/// Also `named-executor-uses-caller-queue`.
#[reloop_sim::test]
async fn ordered_across_pools(reactor: Reactor) -> Result<()> {
    let (a, b, log) = (reactor.worker_pool("a", 1)?, reactor.worker_pool("b", 1)?, Log::new());
    let (gate, held) = Gate::new();
    a.execute_blocking_unordered(held);
    for (pool, number) in [(&a, 1), (&b, 2), (&a, 3)] {
        let log = log.clone();
        pool.execute_blocking(move || log.push(format!("{number} on {}", thread_name())));
    }
    b.execute_blocking_unordered(|| ()).await?;
    gate.open();
    assert_eq!(log.first(3).await, ["1 on a-0", "2 on b-0", "3 on a-0"]);
    Ok(())
}

#[reloop_sim::test(workers = 1)]
async fn ordered_holds_worker() {
    let (log, (gate, held)) = (Log::new(), Gate::new());
    here().execute_blocking(held);
    here().execute_blocking_unordered(log.pusher("unordered"));
    here().execute_blocking(log.pusher("ordered"));
    gate.open();
    assert_eq!(log.first(2).await, ["ordered", "unordered"]);
}

#[reloop_sim::test(expect_panic = "planted")]
async fn ordered_failure_continues() -> Result<()> {
    let reported = failures_of(&here());
    let failing = here().execute_blocking(|| -> u32 { panic!("planted") });
    assert_eq!(here().execute_blocking(|| 2).await?, 2);
    assert_fails(failing.await, "panicked: planted");
    assert!(reported.items().is_empty());
    Ok(())
}

#[test]
fn ordered_self_wait_deadlocks() {
    let failure = Sim::new().ignore_variables().try_run(async |_| {
        here().execute_blocking(|| here().execute_blocking(|| ()).wait()).await?
    });
    assert_eq!(failure.unwrap_err().kind(), FailureKind::Deadlock);
}

#[reloop_sim::test]
async fn blocking_keeps_context(reactor: Reactor) -> Result<()> {
    let (request, log) = (reactor.new_context().duplicate(), Log::new());
    // The listener's loop is held until the next task has run, so that cannot wait for it.
    let (second_ran, loop_is_held) = reloop::sync::mpsc::channel();
    request.run_on_context(move || loop_is_held.recv().unwrap());
    let (in_task, in_listener) = (log.clone(), log.clone());
    let first = request.execute_blocking(move || in_task.push(here()));
    first.on_complete(move |_| in_listener.push(here()));
    request.execute_blocking(move || second_ran.send(()));
    assert_eq!(log.first(2).await, [request.clone(), request]);
    Ok(())
}

/// Also `blocking-after-close`.
#[reloop_sim::test]
async fn blocking_on_close(reactor: Reactor) -> Result<()> {
    let (deployment, root) = Script::idle().deploy(&reactor, Model::EventLoop).await?;
    let ((ordered, held), (unordered, left_alone)) = (Gate::new(), Gate::new());
    root.execute_blocking(held);
    let waiting = root.execute_blocking(|| "ran");
    let running = root.execute_blocking_unordered(left_alone);

    let undeployed = deployment.undeploy();
    time::sleep(ms(30)).await;
    assert!(!undeployed.is_complete());
    ordered.open();
    undeployed.await?;
    assert!(waiting.is_complete() && !running.is_complete());
    unordered.open();
    assert_eq!((waiting.await?, root.execute_blocking(|| "ran").await?), ("ran", "ran"));
    running.await
}

#[reloop_sim::test(seeds = 8)]
async fn a_worker_can_use_tokio_timers() -> Result<()> {
    let nap = || {
        let began = time::now();
        thread::block_on(tokio::time::sleep(ms(5))).map(|()| began.elapsed())
    };
    assert!(here().execute_blocking(nap).await?? >= ms(5));
    Ok(())
}
