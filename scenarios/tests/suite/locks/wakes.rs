//! A wait on a futex may end for no reason.

use super::assert_found;
use crate::support::simulated;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::thread;

fn wait_until_ready(looks_again: bool) {
    let (is_ready, changed) = (Mutex::new(false), Condvar::new());
    thread::scope(|scope| {
        let mut guard = is_ready.lock().unwrap();
        scope.spawn(|| (*is_ready.lock().unwrap() = true, changed.notify_one()));
        guard = changed.wait(guard).unwrap();
        if looks_again {
            guard = changed.wait_while(guard, |is_ready| !*is_ready).unwrap();
        }
        assert!(*guard, "woke too early");
    });
}

#[test]
fn a_condvar_needs_its_loop() {
    let words = ["woke too early", "a wait ends for no reason", "wakes.rs:14"];
    let failure = assert_found(|| wait_until_ready(false), &words);
    assert_eq!(failure.to_string().matches(words[1]).count(), 1, "{failure}");
    simulated().run_fn(|| wait_until_ready(true));
}

fn park_once() -> bool {
    let (is_done, parked) = (AtomicBool::new(false), thread::current());
    thread::scope(|scope| {
        scope.spawn(|| {
            (thread::sleep(crate::support::ms(1)), is_done.store(true, SeqCst), parked.unpark())
        });
        thread::park_timeout(crate::support::ms(1_000));
        is_done.load(SeqCst)
    })
}

#[test]
fn so_does_a_park_but_only_seldom() {
    assert_found(|| assert!(park_once(), "woke too early"), &["a wait ends for no reason"]);
    let results = simulated().run_fn(|| reloop_sim::Value(park_once()));
    let early = results.results::<bool>().iter().filter(|is_done| !**is_done).count();
    assert!((1..26).contains(&early), "{early} of 256");
}
