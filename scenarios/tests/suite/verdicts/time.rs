//! The clock, as a program may rely on it.

use super::{assert_fails, simulated};
use crate::support::ms;
use reloop_sim::FailureKind;
use rustix::time::{ClockId, clock_gettime};
use std::thread;
use std::time::{Instant, UNIX_EPOCH};

fn many_locks() {
    let total = reloop::sync::Mutex::new(0);
    (0..400_000).for_each(|_| *total.lock().unwrap() += 1);
}

#[test]
fn long_work_beats_a_generous_timeout() {
    let sim = simulated().seeds(1);
    sim.run(async |reactor| {
        reactor.context().execute_blocking(many_locks).timeout(ms(10_000)).await
    });
}

#[test]
fn a_failure_after_long_work_comes_before_a_long_sleep_ends() {
    let result = simulated().seeds(1).shrink_limit(ms(0)).try_run_fn(|| {
        thread::spawn(|| {
            many_locks();
            panic!("late")
        });
        thread::sleep(ms(30_000));
    });
    assert_fails(result, FailureKind::Panic, "late");
}

#[test]
fn a_sleep_of_stds_overshoots_as_a_real_one_does() {
    simulated().native(true).seeds(8).run_fn(|| {
        let start = Instant::now();
        thread::sleep(ms(3));
        assert!(start.elapsed() > ms(3));
    });
}

#[test]
fn a_lease_with_no_timer_can_end_between_its_check_and_its_use() {
    let lease = |length| {
        simulated().try_run_fn(move || {
            let end = Instant::now() + length;
            if Instant::now() < end {
                reloop::thread::switch_point();
                assert!(Instant::now() < end, "expired");
            }
        })
    };
    assert_fails(lease(ms(5)), FailureKind::Panic, "expired");
    lease(ms(21)).expect("no stall is that long");
}

#[test]
fn a_call_into_the_vdso_reads_the_virtual_clock() {
    simulated().seeds(2).max_stall(ms(0)).run_fn(|| {
        thread::sleep(ms(5_000));
        let seconds = clock_gettime(ClockId::Realtime).tv_sec as u64;
        assert_eq!(seconds, UNIX_EPOCH.elapsed().unwrap().as_secs());
    });
}
