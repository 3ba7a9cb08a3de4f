//! The lab's consumers and scheduled jobs.

use crate::Scenario;
use crate::lab::{NoDatabase, Overlap};
use futures_util::stream;
use reloop::dispatch::{Consumer, Consumers, Executor, Job, Mark, Scheduler};
use reloop::thread::ThreadKind::{self, EventLoop, Virtual, Worker};
use reloop::{Reactor, Result, probe, thread, time};
use std::sync::Arc;
use std::time::Duration;

pub(super) fn scenarios() -> Vec<Scenario> {
    const MESSAGING: &[&str] = &["dispatch-messaging"];
    let all = [
        Scenario::rule("lab-consumer-async", MESSAGING, async_consumer),
        Scenario::rule("lab-consumer-blocking", MESSAGING, blocking_consumer),
        Scenario::rule("lab-consumer-virtual", MESSAGING, virtual_consumer),
        Scenario::rule("lab-consumer-plain", MESSAGING, plain_consumer),
        Scenario::rule("lab-jobs", &["dispatch-scheduler"], jobs),
    ];
    all.map(|scenario| scenario.with(|sim| sim.loops(2).seeds(32))).into()
}

/// Jobs 1, 2 and 3 take 300, 200 and 100 ms.
fn length(job: u64) -> Duration {
    Duration::from_millis(400 - 100 * job)
}

async fn drain(reactor: &Reactor, consumers: Consumers) -> Result<()> {
    consumers.build()?.start(reactor).finished().await
}

/// Runs the three jobs through the consumer that `make` gives, and checks how they finish.
async fn three_jobs(
    reactor: Reactor,
    expected: ([u64; 3], usize),
    make: impl FnOnce(Arc<Overlap>) -> Consumer,
) -> Result<()> {
    let overlap = Arc::<Overlap>::default();
    drain(&reactor, Consumers::new().consumer(make(overlap.clone()))).await?;
    let seen = overlap.seen();
    assert_eq!((&seen.finished[..], seen.peak), (&expected.0[..], expected.1));
    probe::note("finished", format_args!("{:?}", seen.finished));
    Ok(())
}

async fn async_consumer(reactor: Reactor) -> Result<()> {
    three_jobs(reactor, ([1, 2, 3], 1), |overlap| {
        Consumer::new("jobs", stream::iter(1..=3), move |job| {
            let overlap = overlap.clone();
            async move {
                let _busy = probe::track("job");
                overlap.start();
                time::sleep(length(job)).await;
                overlap.finish(job);
            }
        })
    })
    .await
}

async fn blocking_consumer(reactor: Reactor) -> Result<()> {
    three_jobs(reactor, ([1, 2, 3], 1), |overlap| {
        let work = move |job| {
            let _busy = probe::track("job");
            overlap.start();
            thread::sleep(length(job));
            overlap.finish(job);
        };
        Consumer::new("jobs", stream::iter(1..=3), work).mark(Mark::Blocking)
    })
    .await
}

async fn virtual_consumer(reactor: Reactor) -> Result<()> {
    three_jobs(reactor.clone(), ([3, 2, 1], 3), |overlap| {
        let work = move |job| {
            let _busy = probe::track("job");
            overlap.start();
            thread::sleep(length(job));
            overlap.hold_until(|seen| seen.peak == 3 && seen.finished.len() as u64 == 3 - job);
            overlap.finish(job);
        };
        Consumer::new("jobs", stream::iter(1..=3), work).mark(Mark::VirtualThread)
    })
    .await?;

    let overlap = Arc::<Overlap>::default();
    let shared = overlap.clone();
    let limited = Consumer::new("jobs", stream::iter(1..=6), move |job| {
        let _busy = probe::track("limited job");
        shared.start();
        thread::sleep(Duration::from_millis(20));
        shared.hold_until(|seen| seen.peak >= 2);
        shared.finish(job);
    });
    let limited = limited.mark(Mark::VirtualThread).max_concurrency(2);
    drain(&reactor, Consumers::new().consumer(limited)).await?;
    assert_eq!((overlap.seen().finished.len(), overlap.seen().peak), (6, 2));
    Ok(())
}

/// Marks the thread, which must be of `kind`.
fn expect_on(kind: ThreadKind, label: &'static str) {
    probe::mark(label);
    assert_eq!(thread::current().kind(), kind, "{label}");
}

async fn plain_consumer(reactor: Reactor) -> Result<()> {
    let one =
        |label, kind| Consumer::new(label, stream::iter([()]), move |()| expect_on(kind, label));
    let in_transaction = |label| one(label, Worker).mark(Mark::transactional(NoDatabase));
    let by_default = Consumers::new().consumer(one("plain", Worker));
    drain(&reactor, by_default.consumer(in_transaction("transactional"))).await?;
    let on_the_loop = Consumers::new()
        .execution_mode(Executor::EventLoop)
        .consumer(one("plain, event-loop mode", EventLoop))
        .consumer(in_transaction("transactional, event-loop mode"));
    drain(&reactor, on_the_loop).await
}

async fn jobs(reactor: Reactor) -> Result<()> {
    let (context, hour, mut first_runs) =
        (reactor.context(), Duration::from_secs(3600), Vec::new());
    let mut run = |kind, label| {
        let (ran, first_run) = context.promise();
        first_runs.push(first_run);
        move || {
            expect_on(kind, label);
            ran.complete(())
        }
    };
    let on_the_loop = run(EventLoop, "async");
    let scheduler = Scheduler::new()
        .job(Job::every("sync", hour, run(Worker, "sync")))
        .job(Job::every("async", hour, move || std::future::ready(on_the_loop())))
        .job(Job::every("virtual", hour, run(Virtual, "virtual")).mark(Mark::VirtualThread));
    let running = scheduler.build()?.start(&reactor);
    context.all(first_runs).await?;
    running.stop().await
}
