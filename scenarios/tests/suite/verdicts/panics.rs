//! Every panic is seen, and an expected one is demanded of every run.

use super::{assert_fails, is_native, simulated};
use crate::support::{assert_passes_alone, ms};
use reloop::chance;
use reloop_sim::FailureKind;
use std::{panic, thread};

#[test]
fn a_hook_that_the_scenario_sets_hides_no_panic() {
    let on_a_thread = simulated().try_run_fn(|| {
        panic::set_hook(Box::new(|_| {}));
        _ = thread::spawn(|| panic!("hidden")).join();
    });
    assert_fails(on_a_thread, FailureKind::Panic, "hidden");
    let in_a_task = simulated().try_run(async |_| {
        drop(panic::take_hook());
        _ = tokio::spawn(async { panic!("hidden") }).await;
    });
    assert_fails(in_a_task, FailureKind::Panic, "hidden");
}

#[test]
#[ignore = "the test below runs it, since a hook is the whole process's"]
fn hooks_in_the_tests_own_process() {
    panic::set_hook(Box::new(|_| {}));
    let sim = simulated().seeds(1).native(true);
    let in_a_seed = sim.try_run_fn(|| _ = thread::spawn(|| panic!("hidden")).join());
    let natively = sim.try_run_fn(|| {
        panic::set_hook(Box::new(|_| {}));
        _ = thread::spawn(|| assert!(!is_native(), "hidden")).join();
    });
    drop(panic::take_hook());
    assert_fails(in_a_seed, FailureKind::Panic, "");
    assert_fails(natively, FailureKind::Panic, "");
}

#[test]
fn nor_does_one_from_the_set_up_or_in_the_native_run() {
    assert_passes_alone("verdicts::panics::hooks_in_the_tests_own_process");
}

#[test]
fn a_panic_on_a_std_thread_fails_the_native_run() {
    let result = simulated().seeds(1).native(true).try_run_fn(|| {
        let inner = || _ = thread::spawn(|| assert!(!is_native(), "only natively")).join();
        thread::spawn(inner).join().unwrap();
    });
    assert_fails(result, FailureKind::Panic, "only natively");
}

#[test]
fn an_expected_panic_must_come_in_every_run_with_its_text() {
    let sim = simulated().should_panic("boom");
    sim.run_fn::<()>(|| panic!("a boom"));
    let some = sim.try_run_fn(|| assert!(chance::choose("calm", 20) == 1, "boom"));
    assert_fails(some, FailureKind::NoPanic, "boom");
    let other = sim.try_run_fn::<()>(|| panic!("other")); // boom
    assert_fails(other, FailureKind::Panic, "other");
    assert_fails(sim.try_run_fn(thread::park), FailureKind::Deadlock, "");
    let sim = sim.native(true).seeds(2).wall_limit(ms(20_000));
    assert_fails(sim.try_run_fn(|| assert!(is_native(), "boom")), FailureKind::NoPanic, "boom");
}
