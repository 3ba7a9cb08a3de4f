//! A spin lock that never yields may be held across anything but Reloop's own switch points.

use super::{replay, sealed};
use crate::support::{assert_says, ms, on_threads, run, this_binary};
use reloop::sync::atomic::AtomicU32;
use reloop::{Reactor, Result};
use reloop_sim::hosts::Network;
use reloop_sim::{FailureKind, Mode, Report, Sim};
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fs, hint, thread};
use tokio::sync::oneshot;

const BEGAN_AGAIN: &str = "perhaps on a spin lock";

#[derive(Clone, Default)]
struct SpinLock {
    is_held: Arc<AtomicBool>,
    /// Ends the spin of a thread that an unsealed run left behind.
    is_test_over: Arc<AtomicBool>,
}

impl SpinLock {
    fn with(&self, work: impl FnOnce()) {
        while self.is_held.swap(true, SeqCst) && !self.is_test_over.load(SeqCst) {
            hint::spin_loop();
        }
        work();
        self.is_held.store(false, SeqCst);
    }

    fn another(&self) -> Self {
        Self { is_held: Arc::default(), ..self.clone() }
    }
}

fn sim() -> Sim {
    sealed().seeds(64).jobs(1).wall_limit(ms(2_000))
}

#[track_caller]
fn assert_began_again(report: Report) {
    assert_eq!(report.runs(), 64);
    assert_says(report.warnings().join("\n"), &[BEGAN_AGAIN, "RELOOP_CAREFUL=1"]);
}

async fn both_hold(reactor: Reactor, lock: SpinLock, work: fn()) -> Result<()> {
    on_threads(&reactor, 2, move |_| lock.with(work)).await.map(drop)
}

#[track_caller]
fn assert_may_be_held_across(work: fn()) {
    assert_began_again(sim().try_run(move |it| both_hold(it, SpinLock::default(), work)).unwrap());
}

fn write_a_file() {
    tempfile::tempfile().unwrap().write_all(b"line").unwrap();
}

/// Hardly a schedule gets through these with no switch, so the first run is stuck.
fn write_many_files() {
    (0..20).for_each(|_| write_a_file());
}

#[test]
fn across_a_file_call() {
    assert_may_be_held_across(write_a_file);
}

#[test]
fn across_a_probe() {
    assert_may_be_held_across(|| drop(reloop::probe::track("work")));
}

#[test]
fn across_a_once() {
    assert_may_be_held_across(|| reloop::sync::Once::new().call_once(|| {}));
}

#[test]
fn across_the_start_of_a_thread() {
    assert_may_be_held_across(|| drop(thread::spawn(|| {})));
}

async fn wakes_under(reactor: Reactor, lock: SpinLock) {
    let (waker, (sender, receiver)) = (lock.clone(), oneshot::channel());
    reactor.context().execute_blocking(move || waker.with(|| sender.send(()).unwrap()));
    receiver.await.unwrap();
    lock.with(|| {});
}

#[test]
fn across_a_wake_in_every_mode() {
    for mode in [Mode::Sealed, Mode::Coroutines, Mode::Threads] {
        let (lock, sim) = (SpinLock::default(), sim().mode(mode));
        let is_test_over = lock.is_test_over.clone();
        let result = sim.try_run(move |reactor| wakes_under(reactor, lock.another()));
        is_test_over.store(true, SeqCst);
        assert_began_again(result.unwrap());
    }
}

#[test]
fn a_timeline_is_that_of_the_careful_run() {
    for seed in 0..16 {
        let timeline = sim().timeline(seed, |reactor| wakes_under(reactor, SpinLock::default()));
        assert_says(timeline, &["outcome: ok"]);
    }
}

#[test]
fn unsealed_a_lock_that_outlives_the_stuck_run_is_named_as_the_cause() {
    let lock = SpinLock::default();
    let is_test_over = lock.is_test_over.clone();
    let sim = sim().mode(Mode::Coroutines);
    let result = sim.try_run(move |reactor| both_hold(reactor, lock.clone(), write_many_files));
    is_test_over.store(true, SeqCst);
    assert_says(result.unwrap_err(), &["still holds any static lock", "Mode::Sealed"]);
}

fn two_loggers() {
    let lock = SpinLock::default();
    let log = || {
        (0..3).for_each(|_| reloop::thread::switch_point());
        lock.with(write_many_files);
    };
    thread::scope(|scope| [scope.spawn(log), scope.spawn(log)].map(drop));
}

#[test]
fn a_host_can_still_end_between_two_changes_of_its_disk() {
    let report = sim().try_run_fn(|| {
        two_loggers();
        Network::current().mount_disks("/data");
        let host = Network::current().host_fn("db", || Ok(()));
        let write = || (thread::sleep(ms(1)), fs::write("/data/a", "a"), fs::write("/data/b", "b"));
        host.run_fn(move || drop(thread::spawn(write))).unwrap();
        thread::sleep(ms(1));
        host.kill();
        host.restart();
        let files = host.run_fn(|| fs::read_dir("/data").unwrap().count()).unwrap();
        reloop::sometimes!(files == 1, "between the two");
    });
    assert_began_again(report.unwrap());
}

#[test]
fn a_schedule_that_was_saved_with_no_care_is_not_varied() {
    let saved = tempfile::tempdir().unwrap();
    fs::create_dir(saved.path().join("log")).unwrap();
    let schedule = "reloop-regression 2\nseed 0\npoints yields\nswitch 2:2 to 3\nend\n";
    fs::write(saved.path().join("log/a.regression"), schedule).unwrap();
    let sim = sim().named("log", "").regressions(saved.path());
    assert_began_again(sim.try_run_fn(two_loggers).unwrap());
}

#[test]
fn a_spin_that_nothing_ends_still_fails() {
    let failure = sim().try_run_fn(|| {
        let lock = SpinLock::default();
        thread::scope(|scope| _ = scope.spawn(|| lock.with(|| lock.with(|| {}))));
    });
    assert_eq!(failure.unwrap_err().kind(), FailureKind::Stuck);
}

async fn loses_an_update(reactor: Reactor) -> Result<()> {
    both_hold(reactor.clone(), SpinLock::default(), write_many_files).await?;
    let total = Arc::new(AtomicU32::new(0));
    let adder = total.clone();
    on_threads(&reactor, 2, move |_| adder.store(adder.load(SeqCst) + 1, SeqCst)).await?;
    assert_eq!(total.load(SeqCst), 2, "lost an update");
    Ok(())
}

mod subjects {
    use super::*;

    #[reloop_sim::test(native = false, jobs = 1, wall_limit = ms(2_000))]
    #[ignore = "it waits for the wall-clock limit"]
    async fn correct(reactor: Reactor) {
        wakes_under(reactor, SpinLock::default()).await;
    }

    #[test]
    #[ignore = "expected to fail"]
    fn racy() {
        let sim = Sim::new().mode(Mode::Sealed).native(false).wall_limit(ms(2_000)).jobs(1);
        let saved = std::env::var("SAVED").unwrap_or_default();
        sim.regressions(saved).run(loses_an_update);
    }
}

#[test]
fn the_variable_spares_the_wait_or_shows_the_stuck_run() {
    let test = "sealed::spin_locks::subjects::correct";
    let (passed, output) = run(this_binary(test).env("RELOOP_CAREFUL", "1"));
    assert!(passed && !output.contains(BEGAN_AGAIN), "{output}");
    let (_, report) = run(this_binary(test).env("RELOOP_CAREFUL", "0"));
    assert_says(replay(test, &report), &["spun or blocked"]);
}

#[test]
fn a_race_that_a_careful_run_finds_replays_and_is_saved() {
    let (test, saved) = ("sealed::spin_locks::subjects::racy", tempfile::tempdir().unwrap());
    let with_folder = |save| {
        let mut command = this_binary(test);
        command.env("SAVED", saved.path()).env("RELOOP_SAVE", save).env_remove("CI");
        run(&mut command).1
    };
    let report = with_folder("1");
    assert_says(&report, &["RELOOP_CAREFUL=1 cargo", BEGAN_AGAIN]);
    assert_says(replay(test, &report), &["lost an update"]);

    let only_entry = |folder| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    let file = only_entry(only_entry(saved.path().to_owned()));
    assert_says(fs::read_to_string(file).unwrap(), &["\ncareful\n"]);
    assert_says(with_folder("0"), &["lost an update", "The regression"]);
}
