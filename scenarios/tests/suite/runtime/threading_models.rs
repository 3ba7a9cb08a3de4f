//! Worker and virtual-thread verticles.

use super::scripted::{Model, Script};
use super::*;
use crate::support::ms;
use reloop::thread::ThreadKind;
use reloop::verticle::{Plan, SendState, VirtualVerticle};
use reloop::{Reactor, probe};

/// Three sleeping handlers run in order, one at a time, beside an ordered blocking task.
async fn assert_serial(reactor: &Reactor, model: Model, kind: ThreadKind) -> Result<()> {
    let ((_, root), log) = (Script::idle().deploy(reactor, model).await?, Log::new());
    let (gate, held) = Gate::new();
    let task = root.execute_blocking(|| (held(), thread::current().kind()).1);
    gate.reached().await;
    for (number, context) in (1..).zip([root.clone(), root.duplicate(), root.duplicate()]) {
        let log = log.clone();
        context.run_on_context(move || {
            let busy = probe::track("handler");
            thread::sleep(ms(4 - number));
            log.push((number, busy.peak(), thread::current().kind()));
        });
    }
    assert_eq!(log.first(3).await, [1, 2, 3].map(|number| (number, 1, kind)));
    gate.open();
    assert_eq!(task.await?, kind);
    Ok(())
}

#[reloop_sim::test]
async fn worker_verticle_serial(reactor: Reactor) -> Result<()> {
    assert_serial(&reactor, Model::Worker, ThreadKind::Worker).await
}

#[reloop_sim::test(cores = 2)]
async fn virtual_verticle_serial(reactor: Reactor) -> Result<()> {
    assert_serial(&reactor, Model::Virtual, ThreadKind::Virtual).await
}

#[reloop_sim::test(seeds = 8)]
async fn a_worker_verticle_runs_on_its_named_pool(reactor: Reactor) -> Result<()> {
    let script = Script::new(async || {
        assert_eq!([thread_name(), here().execute_blocking(thread_name).await?], ["db-0"; 2]);
        Ok(())
    });
    reactor.deploy(script.plan(Model::Worker).worker_pool("db", 1)).await.map(drop)
}

#[reloop_sim::test(seeds = 8)]
async fn sockets_are_refused_off_the_loop(reactor: Reactor) -> Result<()> {
    let (_, root) = Script::idle().deploy(&reactor, Model::Worker).await?;
    let connected = root.spawn(async { reloop::net::connect("127.0.0.1:0").await.map(drop) });
    assert_fails(connected.await?, "`connect` must be called on its context's event loop");
    Ok(())
}

/// Also `await-releases-queue`, without which the releaser could not run.
#[reloop_sim::test(cores = 2)]
async fn await_resumes_first(reactor: Reactor) -> Result<()> {
    let ((_, root), log) = (Script::idle().deploy(&reactor, Model::Virtual).await?, Log::new());
    let waiters = ["waiter 1", "waiter 2"].map(|name| {
        let ((release, released), resumed) = (root.promise(), log.pusher(name));
        root.run_on_context(move || released.wait().map(|()| resumed()).unwrap());
        release
    });
    let (queued, releaser) = (log.pusher("queued"), log.pusher("releaser"));
    root.run_on_context(move || {
        here().run_on_context(queued);
        waiters.iter().for_each(|waiter| waiter.complete(()).unwrap());
        thread::sleep(ms(1));
        releaser();
    });
    assert_eq!(log.first(4).await, ["releaser", "waiter 2", "waiter 1", "queued"]);
    Ok(())
}

#[reloop_sim::test(seeds = 16)]
async fn await_refused() -> Result<()> {
    let done = here().execute_blocking(|| 7);
    done.clone().await?;
    assert_fails(done.clone().wait(), "event-loop-0 cannot be blocked");
    let wait = move || done.wait();
    assert_eq!(here().execute_blocking(wait.clone()).await??, 7);
    assert_eq!(here().execute_virtual(wait).await??, 7);
    Ok(())
}

#[reloop_sim::test(cores = 2)]
async fn await_on_close(reactor: Reactor) -> Result<()> {
    let (deployment, root) = Script::idle().deploy(&reactor, Model::Virtual).await?;
    let ((_kept, never), log) = (here().promise::<()>(), Log::new());
    for _ in 0..2 {
        let (never, log) = (never.clone(), log.clone());
        root.run_on_context(move || {
            assert_fails(never.wait(), "undeployed");
            let busy = probe::track("interrupted");
            thread::sleep(ms(1));
            log.push(busy.peak());
        });
    }
    on(&root, || ()).await;
    deployment.undeploy().await?;
    assert_eq!(log.items(), [1, 1]);
    Ok(())
}

struct Account(u32);

impl VirtualVerticle for Account {
    fn start(this: SendState<Self>) -> Result<()> {
        let (other_handler, blocking_task) = (this.clone(), this.clone());
        let read = this.context().spawn(async move { other_handler.with(|account| account.0) });
        this.with(|account| here().execute_blocking(|| 5).wait().map(|paid| account.0 += paid))?;
        assert_eq!(read.into_completion().wait()?, 5);
        let stolen = here().execute_blocking(move || blocking_task.with(|account| account.0));
        assert_fails(stolen.wait(), "lent only to its own handlers");
        Ok(())
    }
}

#[reloop_sim::test(cores = 2, expect_panic = "lent only to its own handlers")]
async fn lent_state_keeps_the_turn_across_a_wait(reactor: Reactor) -> Result<()> {
    reactor.deploy(Plan::virtual_thread(|| Account(0))).await.map(drop)
}

#[reloop_sim::test(seeds = 32, native = false)]
async fn a_close_lets_a_started_instance_stop_while_its_sibling_is_starting() -> Result<()> {
    let (reactor, log) = (Reactor::builder().loops(1).build()?, Log::new());
    let (is_first, stopped) = (std::sync::Mutex::new(true), log.pusher("stopped"));
    let script = Script::new(move || {
        let is_first = std::mem::take(&mut *is_first.lock().unwrap());
        async move { if is_first { Ok(()) } else { std::future::pending().await } }
    });
    let script = script.on_stop(move || {
        let stopped = stopped.clone();
        async move { here().execute_blocking(|| thread::sleep(ms(1))).await.map(|()| stopped()) }
    });
    let deployed = reactor.deploy(script.plan(Model::Virtual).instances(2));
    reloop::time::sleep(ms(100)).await;
    reactor.close().await?;
    assert!(deployed.await.is_err());
    assert_eq!(log.items(), ["stopped"]);
    Ok(())
}
