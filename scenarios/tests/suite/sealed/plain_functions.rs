//! Scenarios that have no reactor.

use super::sealed;
use crate::support::{assert_says, ms, run, this_binary};
use reloop_sim::{Exhaustive, FailureKind, Mode};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

/// Two threads each read, yield and write.
fn lost_update() {
    let count = AtomicU32::new(0);
    let add = || {
        let read = count.load(SeqCst);
        thread::yield_now();
        count.store(read + 1, SeqCst);
    };
    thread::scope(|scope| _ = [scope.spawn(add), scope.spawn(add)]);
    assert_eq!(count.into_inner(), 2, "an update was lost");
}

#[test]
fn a_race_is_found_by_seeds_and_by_the_exhaustive_search() {
    for sim in [sealed(), sealed().exhaustive(Exhaustive::preemptions(1))] {
        let failure = sim.try_run_fn(lost_update).unwrap_err();
        assert_says(failure.cause(), &["an update was lost", "on thread main"]);
        assert!(failure.forced_switches() <= Some(1), "{failure}");
    }
}

#[reloop_sim::test(regressions = env::var("REGRESSIONS").unwrap_or_default())]
#[ignore = "the test below runs it, and expects it to fail"]
fn loses_an_update() {
    lost_update();
}

#[test]
fn a_failure_replays_and_is_saved() {
    let (test, directory) =
        ("sealed::plain_functions::loses_an_update", tempfile::tempdir().unwrap());
    let fail = |save| {
        let variables = [("CI", ""), ("RELOOP_SAVE", save)];
        run(this_binary(test).env("REGRESSIONS", directory.path()).envs(variables)).1
    };
    let first = fail("1");
    assert_says(super::replay(test, &first), &["an update was lost", "(1 seed tried)"]);
    assert_says(fail("0"), &["an update was lost", ".regression, with"]);
}

#[test]
fn it_ends_with_its_body_whatever_threads_are_left() {
    for mode in [Mode::Sealed, Mode::Threads] {
        let report = sealed().mode(mode).seeds(4).native(true).run_fn(|| {
            let (sender, receiver) = mpsc::channel::<()>();
            thread::spawn(move || (receiver.recv(), sender));
            thread::spawn(|| thread::sleep(Duration::from_secs(3_600)));
            thread::sleep(ms(1));
            "done"
        });
        assert!(report.virtual_time() < ms(100), "{report}");
    }
}

#[test]
fn an_error_fails_it() {
    let failure = sealed().try_run_fn(|| "x".parse::<u8>().map(drop)).unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Error);
    assert_says(failure.cause(), &["invalid digit"]);
}

#[test]
fn a_deadlock_on_std_locks_names_who_waits_where() {
    let failure = sealed().try_run_fn(|| {
        let locks = [Mutex::new(()), Mutex::new(())];
        let cross = |first: usize| {
            let _first = locks[first].lock();
            thread::sleep(ms(1));
            let _second = locks[1 - first].lock();
        };
        thread::scope(|scope| _ = (scope.spawn(|| cross(0)), scope.spawn(|| cross(1))));
    });
    let place = format!("waits at {}:{}", file!(), line!() - 4);
    let (first, second) = (format!("std-thread-0 {place}"), format!("std-thread-1 {place}"));
    assert_says(failure.unwrap_err().cause(), &["a deadlock", &first, &second, "lock`"]);
}

#[test]
fn it_may_build_a_tokio_runtime_of_either_kind() {
    use tokio::runtime::Builder;
    for builder in [Builder::new_current_thread, Builder::new_multi_thread] {
        for mode in [Mode::Sealed, Mode::Threads] {
            let report = sealed().mode(mode).seeds(8).jobs(1).run_fn(move || {
                builder().enable_all().build().unwrap().block_on(async {
                    let hour = Duration::from_secs(3_600);
                    let tasks = [(); 3].map(|()| tokio::spawn(tokio::time::sleep(hour)));
                    futures_util::future::try_join_all(tasks).await.map(drop)
                })
            });
            assert_eq!(report.virtual_time().as_secs() / 3_600, 8);
        }
    }
}

#[reloop_sim::test(seeds = 4, native = false)]
fn a_spin_on_the_clock_ends() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(5) {}
}

#[reloop_sim::test(seeds = 4)]
fn a_thread_gets_the_stack_that_it_asks_for() {
    let deep = || std::hint::black_box(&mut [1_u8; 6 << 20])[0];
    assert_eq!(thread::Builder::new().stack_size(32 << 20).spawn(deep).unwrap().join().unwrap(), 1);
}

#[reloop_sim::test(seeds = 4, cores = 3, native = false)]
fn the_count_of_cores_is_not_this_machines() {
    assert_eq!(thread::available_parallelism().unwrap().get(), 3);
}
