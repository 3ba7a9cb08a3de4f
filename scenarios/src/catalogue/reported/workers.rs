//! Blocking tasks that share a context, a queue or a pool.

use super::{Version, names, twins};
use crate::Scenario;
use futures_util::future::try_join_all;
use reloop::sync::{Arc, Barrier};
use reloop::{ContextLocal, Reactor, Result, probe, thread};
use std::time::Duration;

pub(super) fn all() -> Vec<[Scenario; 2]> {
    vec![
        twins(
            names!("shared-log-context"),
            "logged under another's name",
            &["blocking-keeps-context", "duplicate-copy-opt-in"],
            shared_log_context,
        ),
        twins(
            names!("ordered-self-wait"),
            "ordered queue",
            &["ordered-self-wait-deadlocks"],
            ordered_self_wait,
        ),
        twins(
            names!("shared-ordered-queue"),
            "waited while workers were free",
            &["ordered-queue-per-root"],
            shared_ordered_queue,
        )
        .map(|twin| twin.with(|sim| sim.loops(2).workers(20))),
        twins(names!("pool-starvation"), "a slot in pool", &["pool-fixed-fifo"], pool_starvation)
            .map(|twin| twin.with(|sim| sim.workers(2))),
    ]
}

/// <https://github.com/quarkusio/quarkus/issues/41746>
async fn shared_log_context(reactor: Reactor, version: Version) -> Result<()> {
    static CHECK: ContextLocal<&str> = ContextLocal::new("check");
    let request = reactor.context().duplicate();
    let checks = ["database", "broker"].map(|name| {
        let context = match version {
            Version::Planted => request.clone(),
            Version::Fixed => request.duplicate_with_locals(),
        };
        context.execute_blocking_unordered(move || {
            CHECK.put(name)?;
            assert_eq!(CHECK.get()?, Some(name), "a check logged under another's name");
            Ok(())
        })
    });
    try_join_all(checks).await?.into_iter().collect()
}

/// <https://github.com/quarkusio/quarkus/issues/29141>
async fn ordered_self_wait(reactor: Reactor, version: Version) -> Result<()> {
    let context = reactor.context();
    let own = context.clone();
    let resolver = move || own.execute_blocking(|| probe::mark("send mail")).wait();
    match version {
        Version::Planted => context.execute_blocking(resolver).await?,
        Version::Fixed => context.execute_blocking_unordered(resolver).await?,
    }
}

/// <https://github.com/quarkusio/quarkus/issues/54361>
async fn shared_ordered_queue(reactor: Reactor, version: Version) -> Result<()> {
    const REQUESTS: usize = 10;
    let servers = [reactor.new_context(), reactor.new_context()];
    // Forces the overlap natively too, however busy the machine is.
    let all_began = Arc::new(Barrier::new(if version == Version::Fixed { REQUESTS } else { 1 }));
    let requests = (0..REQUESTS).map(|number| {
        let (request, all_began) = (servers[number % 2].duplicate(), all_began.clone());
        let resolver = move || {
            let busy = probe::track("resolver");
            all_began.wait();
            thread::sleep(Duration::from_secs(1));
            busy.peak()
        };
        match version {
            Version::Planted => request.execute_blocking(resolver),
            Version::Fixed => request.execute_blocking_unordered(resolver),
        }
    });
    let peak = try_join_all(requests).await?.into_iter().max();
    assert_eq!(peak, Some(REQUESTS), "requests waited while workers were free");
    Ok(())
}

/// <https://github.com/quarkusio/quarkus/issues/13158>
async fn pool_starvation(reactor: Reactor, version: Version) -> Result<()> {
    let compute = || 42;
    let requests = [(); 2].map(|()| {
        let request = reactor.context().duplicate();
        request.clone().execute_blocking_unordered(move || match version {
            Version::Planted => request.execute_blocking_unordered(compute).wait(),
            Version::Fixed => Ok(compute()),
        })
    });
    for request in requests {
        assert_eq!(request.await??, 42);
    }
    Ok(())
}
