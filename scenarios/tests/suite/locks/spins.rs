//! Spins end, and plain work is not taken for one.

use super::twice;
use crate::support::{assert_says, ms, simulated};
use reloop_sim::FailureKind;
use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// Each takes a lock that is free at 0.
const SPINS: [fn(&AtomicU32); 4] = [
    |word| while word.swap(1, Acquire) != 0 {},
    |word| while word.compare_exchange(0, 1, Acquire, Relaxed).is_err() {},
    |word| {
        while word.swap(1, Acquire) != 0 {
            while word.load(Relaxed) != 0 {
                spin_loop();
            }
        }
    },
    |word| {
        while word.fetch_add(1, Acquire) != 0 {
            word.fetch_sub(1, Relaxed);
            spin_loop();
        }
    },
];

#[test]
fn a_spin_lock_may_be_held_across_a_wait_or_a_switch_point() {
    let waits: [fn(); 3] =
        [|| thread::sleep(ms(1)), || thread::sleep(ms(60_000)), thread::yield_now];
    for (take, wait) in SPINS.into_iter().flat_map(|take| waits.map(|wait| (take, wait))) {
        simulated().seeds(12).run_fn(move || {
            let word = AtomicU32::new(0);
            twice(|| {
                take(&word);
                wait();
                word.fetch_sub(1, Release);
            });
        });
    }
}

#[test]
fn a_spin_through_a_mutex_lets_the_others_run() {
    simulated().seeds(16).run_fn(|| {
        static IS_DONE: Mutex<bool> = Mutex::new(false);
        thread::spawn(|| *IS_DONE.lock().unwrap() = true);
        while !*IS_DONE.lock().unwrap() {}
    });
}

#[test]
#[expect(clippy::missing_spin_loop, reason = "that is the subject")]
fn a_spin_on_a_plain_load_fails_with_its_line_and_the_way_out() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let failure = simulated().wall_limit(ms(300)).try_run_fn(|| {
        thread::spawn(|| (thread::sleep(ms(1)), IS_DONE.store(true, Release)));
        while !IS_DONE.load(Acquire) {}
    });
    let (failure, line) = (failure.unwrap_err(), format!("spins.rs:{}", line!() - 2));
    assert_eq!(failure.kind(), FailureKind::Stuck);
    assert_says(failure, &[&line, "cargo reloop test"]);
}

#[test]
fn much_counting_and_a_delay_loop_take_no_time() {
    simulated().seeds(4).run_fn(|| {
        let (shared, start) = (Arc::new(()), Instant::now());
        (0..1_000_000).for_each(|_| drop(black_box(shared.clone())));
        (0..1_000_000).for_each(|_| spin_loop());
        assert_eq!(start.elapsed(), Duration::ZERO);
    });
}

/// std's mutex spins for a while before it sleeps.
#[test]
fn a_contended_mutex_is_no_spin() {
    simulated().seeds(8).max_stall(Duration::ZERO).run_fn(|| {
        let (lock, start) = (Mutex::new(()), Instant::now());
        let hold = || drop((lock.lock(), thread::sleep(ms(1))));
        thread::scope(|scope| (0..100).for_each(|_| _ = scope.spawn(hold)));
        assert_eq!(start.elapsed().as_millis(), 100);
    });
}
