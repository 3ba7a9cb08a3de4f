//! Deploying and undeploying.

use super::scripted::{MODELS, Model, Script};
use super::*;
use crate::support::ms;
use reloop::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use reloop::thread::ThreadKind;
use reloop::{Reactor, net, time};
use std::future::{pending, ready};

/// A verticle whose instances are given the numbers from 0, as they start.
fn numbered<F>(start: impl Fn(usize) -> F + Send + Sync + 'static) -> Script
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let started = AtomicUsize::new(0);
    Script::new(move || start(started.fetch_add(1, SeqCst)))
}

async fn deploy_child(child: Script) -> Result<()> {
    here().reactor().deploy(child.plan(Model::EventLoop)).await.map(drop)
}

#[reloop_sim::test(loops = 2, seeds = 64)]
async fn verticle_root_per_instance(reactor: Reactor) -> Result<()> {
    let kinds = [(ThreadKind::EventLoop, 2), (ThreadKind::Worker, 1), (ThreadKind::Virtual, 1)];
    for (model, (kind, loops_used)) in MODELS.into_iter().zip(kinds) {
        let log = Log::new();
        let roots = log.clone();
        let script = Script::new(move || {
            assert_eq!(thread::current().kind(), kind);
            roots.push(here());
            ready(Ok(()))
        });
        reactor.deploy(script.plan(model).instances(3)).await?;
        let [a, b, c] = &log.items()[..] else { panic!("not three instances") };
        assert!(a != b && b != c && a != c && !a.is_duplicate());
        let loop_of = |root| format!("{root:?}").rsplit(' ').next().map(String::from);
        assert_eq!(std::collections::BTreeSet::from([a, b, c].map(loop_of)).len(), loops_used);
    }
    let none = Script::idle().plan(Model::EventLoop).instances(0);
    assert_fails(reactor.deploy(none).await, "at least 1 instance");
    Ok(())
}

#[reloop_sim::test]
async fn deploy_waits_for_all(reactor: Reactor) -> Result<()> {
    let (finish, slow_start) = here().promise();
    let script = numbered(move |number| {
        let slow_start = slow_start.clone();
        async move { if number == 0 { planted() } else { slow_start.await } }
    });
    let deployed = reactor.deploy(script.plan(Model::EventLoop).instances(2));
    time::sleep(ms(30)).await;
    assert!(!deployed.is_complete());
    finish.complete(())?;
    assert_eq!(deployed.clone().map(|_| here()).recover(|_| Ok(here())).await?, here());
    assert_fails(deployed.await, "planted");
    Ok(())
}

#[reloop_sim::test(seeds = 64, expect_panic = "planted")]
async fn deploy_rollback(reactor: Reactor) -> Result<()> {
    for model in MODELS {
        let log = Log::new();
        let child = Script::idle().logging_stop(&log, "child");
        let script = numbered(move |number| {
            let child = child.clone();
            async move {
                here().reactor().bus().consumer::<()>("a")?.handle(|_| ready(Ok(())));
                assert!(number != 2, "planted");
                if number == 0 { deploy_child(child).await } else { planted() }
            }
        });
        let plan = script.logging_stop(&log, "started").plan(model).instances(3);
        assert_fails(reactor.deploy(plan).await, "planted");
        assert_eq!(log.items(), ["child", "started"]);
        assert_fails(reactor.bus().request::<()>("a", ()).await, "No handlers");
    }
    Ok(())
}

#[reloop_sim::test]
async fn deploy_children(reactor: Reactor) -> Result<()> {
    let log = Log::new();
    let (parent, root) = Script::idle().deploy(&reactor, Model::EventLoop).await?;
    let deploy =
        |child: Script| on(&root, || here().reactor().deploy(child.plan(Model::EventLoop)));
    let child = deploy(Script::idle().logging_stop(&log, "started")).await.await?;
    let still_starting = deploy(Script::new(pending).logging_stop(&log, "starting")).await;
    parent.undeploy().await?;
    assert_eq!(log.items(), ["started"]);
    assert_fails(still_starting.await, "undeployed");
    assert_fails(child.undeploy().await, "unknown deployment");
    Ok(())
}

#[reloop_sim::test(seeds = 64)]
async fn undeploy_order(reactor: Reactor) -> Result<()> {
    for model in MODELS {
        let log = Log::new();
        let (child, stopped) = (Script::idle().logging_stop(&log, "child"), log.pusher("parent"));
        let script = Script::new(move || deploy_child(child.clone())).on_stop(move || {
            stopped();
            // What it owns is released only after this.
            let own_consumer = here().reactor().bus().request::<()>("a", ());
            async { own_consumer.await.and(planted()) }
        });
        let (deployment, root) = script.deploy(&reactor, model).await?;
        let consumer = on(&root, || here().reactor().bus().consumer::<()>("a")).await?;
        consumer.handle(|message| {
            message.reply(());
            ready(Ok(()))
        });
        assert_fails(deployment.undeploy().await, "planted");
        assert_eq!(log.items(), ["child", "parent"]);
        assert_fails(reactor.bus().request::<()>("a", ()).await, "No handlers");
        assert_fails(deployment.undeploy().await, "unknown deployment");
    }
    Ok(())
}

#[reloop_sim::test(seeds = 64)]
async fn undeploy_closes_servers_and_their_connections(reactor: Reactor) -> Result<()> {
    let ((deployment, root), log) =
        (Script::idle().deploy(&reactor, Model::EventLoop).await?, Log::new());
    let accepted = log.pusher(());
    let hold = move |stream| {
        accepted();
        async move {
            let _open = stream;
            pending().await
        }
    };
    let address = root.launch(|| net::listen("127.0.0.1:0", hold)).await??.local_addr();
    let mut client = net::connect(address).await?;
    log.first(1).await;
    deployment.undeploy().await?;
    assert!(tokio::io::AsyncReadExt::read_u8(&mut client).await.is_err());
    assert!(net::connect(address).await.is_err());
    Ok(())
}

#[reloop_sim::test(seeds = 64)]
async fn runtime_close() -> Result<()> {
    for model in MODELS {
        let (reactor, log) = (Reactor::builder().loops(1).build()?, Log::new());
        let stopped = log.pusher("stopped, with its pool and the bus");
        let script = Script::idle().on_stop(move || {
            let sent = here().reactor().bus().send("a", ());
            let task = here().execute_blocking(stopped.clone());
            async { sent.and(task.await) }
        });
        script.deploy(&reactor, model).await?;
        let starting = reactor.deploy(Script::new(pending).plan(model));
        reactor.close().await?;
        assert_eq!(log.items().len(), 1);
        assert_fails(starting.await, "the reactor is closed");
        assert_fails(reactor.deploy(Script::idle().plan(model)).await, "the reactor is closed");
        assert_fails(reactor.bus().send("a", ()), "the reactor is closed");
        assert_fails(reactor.context().execute_blocking(|| ()).await, "is closed");
    }
    Ok(())
}
