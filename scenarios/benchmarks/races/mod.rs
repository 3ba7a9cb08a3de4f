//! Small concurrent structures, each with one planted bug that needs several well-placed switches in
//! threads that loop. Both tools compile this folder, and supply `crate::tool`.
//!
//! In the order of their names, they go in turn to the tuning set and to the test set, but for those of
//! the `tuning_` files. The search is never tuned on the test set.

mod lock_based;
mod lock_free;
mod protocols;
mod tuning_atomics;
mod tuning_locks;
mod tuning_only;

use crate::tool::{AtomicUsize, thread};
use std::sync::Arc;

pub type Program = (&'static str, fn());

/// What each planted bug panics with, unless it is a deadlock.
pub const BUG: &str = "the planted bug";

pub const TRIALS: usize = 41;

/// `tuning` or `test`.
pub fn set(name: &str) -> Vec<Program> {
    let mut all = [lock_based::ALL, lock_free::ALL, protocols::ALL].concat();
    all.sort_by_key(|(name, _)| *name);
    let first = ["tuning", "test"].iter().position(|set| *set == name).expect("no such set");
    let more = [tuning_only::ALL, tuning_atomics::ALL, tuning_locks::ALL].concat();
    let more = more.into_iter().filter(|_| name == "tuning");
    all.into_iter().skip(first).step_by(2).chain(more).collect()
}

fn check(holds: bool) {
    assert!(holds, "{BUG}");
}

fn words<const N: usize>(values: [usize; N]) -> [AtomicUsize; N] {
    values.map(AtomicUsize::new)
}

/// Runs each role on a thread of its own, and gives the state back when all have ended.
fn together<S: Send + Sync + 'static>(state: S, roles: &[fn(&S)]) -> Arc<S> {
    let state = Arc::new(state);
    let threads = Vec::from_iter(roles.iter().map(|&role| {
        let state = state.clone();
        thread::spawn(move || role(&state))
    }));
    for thread in threads {
        thread.join().unwrap();
    }
    state
}
