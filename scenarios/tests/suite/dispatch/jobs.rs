//! `dispatch-scheduler`. Its first row is the `compile_fail` example on `Job`.

use super::{Log, marks, verdict};
use reloop::dispatch::{Job, Scheduler};
use reloop::{Reactor, Result, thread, time};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

fn decide(job: Job, letters: &str) -> String {
    let job = marks(letters).fold(job, Job::mark);
    verdict(Scheduler::new().job(job).build().map(|plan| plan.table().clone()))
}

fn synchronous(letters: &str) -> String {
    decide(Job::every("j", SECOND, || {}), letters)
}

fn asynchronous(letters: &str) -> String {
    decide(Job::every("j", SECOND, || async {}), letters)
}

#[test]
fn row_2_virtual_with_non_blocking_or_async_is_refused() {
    let refusal = "job `j`: it cannot be non-blocking or async, and also run on a virtual thread";
    assert_eq!([synchronous("NV"), asynchronous("V")], [refusal; 2]);
}

#[test]
fn row_3_non_blocking_or_async_stays_on_the_loop_even_if_marked_blocking() {
    assert_eq!([synchronous("NB"), asynchronous(""), asynchronous("BT")], ["event-loop"; 3]);
}

#[test]
fn row_4_virtual() {
    assert_eq!([synchronous("V"), synchronous("BV")], ["virtual"; 2]);
}

#[test]
fn row_5_any_other_goes_to_a_worker() {
    assert_eq!(synchronous(""), "worker");
}

#[test]
fn a_period_or_limit_of_zero_is_refused() {
    let job = |period| Job::every("j", period, || {});
    assert_eq!(decide(job(Duration::ZERO), ""), "job `j`: its period must be at least 1 ms");
    assert!(decide(job(SECOND).max_concurrency(0), "").contains("`max_concurrency`"));
}

/// The seconds at which runs began, for a job every 2 s whose first run blocks for 5 s.
async fn starts(reactor: &Reactor, adjust: impl FnOnce(Job) -> Job) -> Result<String> {
    let (log, zero) = (Log::default(), time::now());
    let started = log.clone();
    let job = Job::every("j", 2 * SECOND, move || {
        let second = zero.elapsed().as_secs();
        started.add(second);
        thread::sleep(if second == 0 { 5 * SECOND } else { Duration::ZERO });
    });
    let running = Scheduler::new().job(adjust(job)).build()?.start(reactor);
    time::sleep(9 * SECOND).await;
    running.stop().await?;
    time::sleep(9 * SECOND).await;
    Ok(log.take())
}

#[reloop_sim::test(seeds = 16, native = false)]
async fn runs_overlap_unless_a_limit_skips_them(reactor: Reactor) -> Result<()> {
    assert_eq!(starts(&reactor, |job| job).await?, "0, 2, 4, 6, 8");
    assert_eq!(starts(&reactor, |job| job.max_concurrency(1)).await?, "0, 6, 8");
    assert_eq!(starts(&reactor, |job| job.delay(4 * SECOND)).await?, "4, 6, 8");
    Ok(())
}

#[reloop_sim::test(seeds = 8, native = false)]
async fn runs_that_a_blocked_loop_missed_become_one(_: Reactor) -> Result<()> {
    let (log, zero) = (Log::default(), time::now());
    let started = log.clone();
    let job = Job::every("j", SECOND / 5, move || {
        let tenth = zero.elapsed().as_millis() / 100;
        started.add(tenth);
        thread::sleep(if tenth == 0 { SECOND * 7 / 10 } else { Duration::ZERO });
        async {}
    });
    let reactor = reloop::Context::current().unwrap().reactor().clone();
    let running = Scheduler::new().job(job).build()?.start(&reactor);
    time::sleep(SECOND * 11 / 10).await;
    running.stop().await?;
    assert_eq!(log.take(), "0, 7, 8, 10");
    Ok(())
}
