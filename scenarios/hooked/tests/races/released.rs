//! Failures that the second release saved under the hooks. These programs' steps must never change.

use reloop::{Reactor, Result};
use reloop_sim::{Failure, Sim};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

fn sim(folder: &str) -> Sim {
    crate::sealed().seeds(1).named(folder, "").regressions("../../snapshots/released")
}

#[track_caller]
fn assert_is_saved(failure: Failure) {
    let text = failure.to_string();
    assert!(text.contains("the saved order") && text.contains("The regression"), "{text}");
}

fn std_locks() {
    let word = Mutex::new(String::new());
    let write = |letter| (0..3).for_each(|_| word.lock().unwrap().push(letter));
    thread::scope(|scope| drop((scope.spawn(|| write('a')), scope.spawn(|| write('b')))));
    assert_ne!(*word.lock().unwrap(), "abbaab", "the saved order");
}

async fn atomics_on_workers(reactor: Reactor) -> Result<()> {
    let count = Arc::new(AtomicU32::new(0));
    let add = |count: Arc<AtomicU32>| move || count.store(count.load(SeqCst) + 1, SeqCst);
    let context = reactor.context();
    context.all([(); 2].map(|()| context.execute_blocking_unordered(add(count.clone())))).await?;
    assert_eq!(count.load(SeqCst), 2, "the saved order");
    Ok(())
}

#[test]
fn a_race_on_std_locks() {
    assert_is_saved(sim("hooked-std-locks").try_run_fn(std_locks).unwrap_err());
}

#[test]
fn a_race_on_workers() {
    assert_is_saved(sim("hooked-atomics-on-workers").try_run(atomics_on_workers).unwrap_err());
}
