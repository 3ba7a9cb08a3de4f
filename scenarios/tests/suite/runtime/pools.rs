//! Worker pools.

use super::scripted::{Model, Script};
use super::*;
use reloop::Reactor;

#[reloop_sim::test]
async fn pool_fixed_fifo(reactor: Reactor) -> Result<()> {
    let (pool, log, (gate, held)) = (reactor.worker_pool("db", 1)?, Log::new(), Gate::new());
    pool.execute_blocking_unordered(held);
    (1..=3).for_each(|number| _ = pool.execute_blocking_unordered(log.pusher(number)));
    gate.reached().await;
    assert!(log.items().is_empty());
    gate.open();
    assert_eq!(pool.execute_blocking_unordered(thread_name).await?, "db-0");
    assert_eq!(log.items(), [1, 2, 3]);
    assert_fails(reactor.worker_pool("none", 0), "needs at least 1 thread");
    Ok(())
}

#[reloop_sim::test(seeds = 64)]
async fn pool_refcount(reactor: Reactor) -> Result<()> {
    let size_now = || reactor.worker_pool("db", 9).inspect(|pool| pool.close()).unwrap().size();
    let (first, second) = (reactor.worker_pool("db", 1)?, reactor.worker_pool("db", 3)?);
    first.close();
    first.close();
    assert_eq!(second.execute_blocking(thread_name).await?, "db-0");

    let plan = Script::idle().plan(Model::EventLoop).worker_pool("db", 5);
    let (by_plan, (by_handle, root)) =
        (reactor.deploy(plan).await?, Script::idle().deploy(&reactor, Model::EventLoop).await?);
    on(&root, || here().reactor().worker_pool("db", 5)).await?;
    second.close();
    by_handle.undeploy().await?;
    assert_eq!(size_now(), 1);
    by_plan.undeploy().await?;
    assert_eq!(size_now(), 9);
    Ok(())
}

#[reloop_sim::test]
async fn pool_shutdown_abrupt(reactor: Reactor) -> Result<()> {
    let (pool, (gate, held)) = (reactor.worker_pool("db", 1)?, Gate::new());
    let running = pool.execute_blocking_unordered(held);
    let backlog = [pool.execute_blocking(|| ()), pool.execute_blocking_unordered(|| ())];
    let on_another_pool = here().execute_blocking(|| ());
    gate.reached().await;
    pool.close();
    for task in backlog.into_iter().chain([pool.execute_blocking(|| ())]) {
        assert_fails(task.await, "worker pool \"db\" is closed");
    }
    on_another_pool.await?;
    gate.open();
    running.await
}

#[reloop_sim::test(seeds = 8)]
async fn a_closed_handle_is_refused_while_its_pool_lives(reactor: Reactor) -> Result<()> {
    let (closed, open) = (reactor.worker_pool("db", 1)?, reactor.worker_pool("db", 1)?);
    closed.close();
    assert_fails(closed.execute_blocking(|| ()).await, "is closed");
    assert_fails(closed.execute_blocking_unordered(|| ()).await, "is closed");
    open.execute_blocking(|| ()).await
}

#[reloop_sim::test(seeds = 32)]
async fn a_close_fails_the_ordered_task_behind_the_running_one(reactor: Reactor) -> Result<()> {
    let (pool, (gate, held)) = (reactor.worker_pool("db", 1)?, Gate::new());
    let (running, next) = (pool.execute_blocking(held), pool.execute_blocking(|| ()));
    gate.reached().await;
    pool.close();
    gate.open();
    assert_fails(next.await, "worker pool \"db\" is closed");
    running.await
}

#[reloop_sim::test(seeds = 8)]
async fn work_for_a_closed_reactor_fails_and_does_not_hang() -> Result<()> {
    let reactor = Reactor::builder().loops(1).build()?;
    let (_, worker) = Script::idle().deploy(&reactor, Model::Worker).await?;
    reactor.close().await?;
    assert!(matches!(reactor.new_context().execute_virtual(|| ()).await, Err(Error::Closed)));
    let (promise, outcome) = here().promise();
    worker.run_on_context(move || _ = promise.complete(()));
    assert!(matches!(outcome.await, Err(Error::Abandoned { .. })));
    Ok(())
}
