//! Correct tests that passed with the first release, which saw less of what they do.

use crate::support::{assert_says, on_threads};
use reloop::{Reactor, Result, probe};
use reloop_sim::{Exhaustive, FailureKind, Mode, Sim};
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

const BEGAN_AGAIN: &str = "no switch point in plain code";

fn sim() -> Sim {
    Sim::new().ignore_variables().native(false).seeds(4)
}

async fn on_two_workers(reactor: Reactor, work: fn()) -> Result<()> {
    let [first, second] = [work; 2].map(|work| reactor.context().execute_blocking_unordered(work));
    first.await.and(second.await)
}

fn write(times: usize) {
    let mut file = tempfile::tempfile().unwrap();
    (0..times).for_each(|_| file.write_all(b"x").unwrap());
}

#[test]
fn many_time_stamps_take_no_time() {
    for mode in super::MODES {
        sim().mode(mode).run(async |_| {
            let start = Instant::now();
            let _stamps = Vec::from_iter((0..50_000).map(|_| SystemTime::now()));
            assert_eq!(start.elapsed(), Duration::ZERO);
        });
    }
}

#[test]
fn file_calls_and_onces_spend_no_steps() {
    static TABLE: reloop::sync::LazyLock<u32> = reloop::sync::LazyLock::new(|| 1);
    let sim = sim().max_steps(500);
    sim.run(|reactor| on_two_workers(reactor, || write(600)));
    sim.run(|it| on_two_workers(it, || assert_eq!((0..600).map(|_| *TABLE).sum::<u32>(), 600)));
}

#[test]
fn probes_add_few_schedules_to_the_exhaustive_search() {
    let work = || (0..20).for_each(|_| drop(probe::track("row")));
    let sim = sim().exhaustive(Exhaustive::preemptions(2).budget(1_000));
    let report = sim.run(move |reactor| on_two_workers(reactor, work));
    assert!(!report.warnings().join("\n").contains(BEGAN_AGAIN));
    let row =
        report.summary().to_string().lines().find(|it| it.starts_with("row")).map(String::from);
    assert!(row.as_ref().is_some_and(|row| row.ends_with(" 2")), "{row:?}");
}

#[test]
fn the_exhaustive_search_still_lets_either_thread_leave_its_probe_first() {
    let sim = sim().exhaustive(Exhaustive::preemptions(2));
    let result = sim.try_run(async |reactor: Reactor| {
        let order = Arc::new(Mutex::new(String::new()));
        let shared = order.clone();
        let enter_and_leave = move |number: usize| {
            shared.lock().unwrap().push_str(["a", "b"][number]);
            let _busy = probe::track("row");
            shared.lock().unwrap().push_str(["a", "b"][number]);
        };
        on_threads(&reactor, 2, enter_and_leave).await.map(|_| order.lock().unwrap().clone())
    });
    assert_says(result.unwrap().summary(), &["aabb", "abab", "abba", "baab", "baba", "bbaa"]);
}

#[test]
fn an_exhaustive_search_with_too_many_file_calls_is_made_without_them() {
    let sim = sim().exhaustive(Exhaustive::preemptions(2).budget(300));
    let report = sim.try_run(|reactor| on_two_workers(reactor, || write(40))).unwrap();
    assert_says(report.warnings().join("\n"), &["budget of 300 schedules", BEGAN_AGAIN]);
}

fn with_other_cores() -> Sim {
    let cores = std::thread::available_parallelism().unwrap().get() + 2;
    sim().mode(Mode::Coroutines).native(true).cores(cores)
}

#[test]
fn a_scenario_may_be_sized_by_the_count_of_cores() {
    let shards = async |_| probe::note("shards", std::thread::available_parallelism().unwrap());
    let report = with_other_cores().try_run(shards).unwrap();
    assert_says(report.warnings().join("\n"), &["asks for the count of cores", "shards"]);
}

#[test]
fn one_that_never_asks_for_that_is_still_compared_with_its_native_run() {
    let result = with_other_cores().try_run(async |reactor: Reactor| {
        tokio::spawn(tokio::time::sleep(Duration::from_millis(1))).await.unwrap();
        let is_simulated = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() == 1_735_689_600;
        let ask = move || std::thread::spawn(is_simulated).join().unwrap().to_string();
        reactor.context().execute_blocking(ask).await
    });
    assert_eq!(result.unwrap_err().kind(), FailureKind::NativeMismatch);
}
