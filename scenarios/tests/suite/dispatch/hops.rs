//! `uni-lazy`, `uni-thread-operators` and `uni-await-refused`.

use super::Log;
use crate::http::OnDrop;
use reloop::dispatch::{Executor, Hop};
use reloop::{ContextLocal, Error, Reactor, Result, thread};
use std::future::pending;
use std::time::Duration;

fn kind() -> String {
    thread::current().kind().to_string()
}

#[reloop_sim::test(seeds = 16)]
async fn run_on_moves_the_upstream_and_emit_on_the_downstream(reactor: Reactor) -> Result<()> {
    static TAG: ContextLocal<u8> = ContextLocal::new("tag");
    let request = reactor.context().duplicate();
    request.put_local(&TAG, 7)?;
    let place = || format!("{} {:?}", kind(), TAG.get().unwrap());
    let hops = async move {
        for (executor, name) in [
            (Executor::EventLoop, "event-loop"),
            (Executor::Worker, "worker"),
            (Executor::Pool(reactor.worker_pool("db", 1)?), "worker"),
            (Executor::VirtualThread, "virtual"),
        ] {
            let there = format!("{name} Some(7)");
            assert_eq!(async move { place() }.run_on(executor.clone()).await?, there);
            let both = async { kind() }.emit_on(executor, move |upstream| (upstream, place()));
            assert_eq!(both.await?, ("event-loop".into(), there));
            assert_eq!(kind(), "event-loop");
        }
        Ok(())
    };
    request.spawn(hops).await?
}

#[reloop_sim::test(workers = 1, seeds = 16)]
async fn a_hop_starts_when_awaited_and_stops_when_dropped(reactor: Reactor) -> Result<()> {
    let log = Log::default();
    let (enter, entered) = reactor.context().promise();
    let inner = log.clone();
    let stuck = async move {
        let _guard = OnDrop(|| inner.add("dropped"));
        inner.add("started");
        _ = enter.complete(());
        pending::<()>().await;
    };
    let hop = stuck.run_on(Executor::Worker);
    reactor.context().execute_blocking(|| {}).await?;
    assert_eq!(log.take(), "");
    let task = reloop::spawn(hop);
    entered.await?;
    task.abort();
    reactor.context().execute_blocking(|| {}).await?;
    assert_eq!(log.take(), "started, dropped");
    Ok(())
}

#[reloop_sim::test(seeds = 4)]
async fn a_closed_handle_fails_either_hop(reactor: Reactor) -> Result<()> {
    let (pool, _keeps_it_alive) = (reactor.worker_pool("db", 1)?, reactor.worker_pool("db", 1)?);
    pool.close();
    let closed = Executor::Pool(pool);
    assert!(matches!(async {}.run_on(closed.clone()).await, Err(Error::PoolClosed { .. })));
    assert!(matches!(async {}.emit_on(closed, drop).await, Err(Error::PoolClosed { .. })));
    Ok(())
}

#[reloop_sim::test(seeds = 4)]
async fn a_blocking_wait_is_refused_on_a_loop_and_limited_elsewhere(
    reactor: Reactor,
) -> Result<()> {
    let (log, limit) = (Log::default(), Duration::from_millis(10));
    let refused = async { log.add("polled") }.wait_at_most(limit);
    assert!(matches!(refused, Err(Error::CannotBlock { .. })));
    assert_eq!(log.take(), "");

    let off_loop = reactor.context().execute_blocking(move || {
        assert_eq!(async { 7 }.wait_at_most(limit).ok(), Some(7));
        let stuck = async {
            let _guard = OnDrop(|| log.add("cancelled"));
            pending::<()>().await;
        };
        assert!(matches!(stuck.wait_at_most(limit), Err(Error::TimedOut(_))));
        log.take()
    });
    assert_eq!(off_loop.await?, "cancelled");
    Ok(())
}
