//! Programs whose verdict is easy to get wrong: bugs that must fail, and sound code that must pass.

mod attribute;
mod closing;
mod excuses;
mod panics;
mod time;
mod waits;

use crate::support::{assert_says, simulated};
use reloop_sim::{Failure, FailureKind, Report};
use std::thread;

#[track_caller]
fn assert_fails(result: Result<Report, Failure>, kind: FailureKind, text: &str) {
    let failure = result.expect_err("it passed");
    assert_eq!(failure.kind(), kind, "{failure}");
    assert_says(failure.cause(), &[text]);
}

fn on_two_threads<T: Send>(work: impl Fn() -> T + Sync) -> [T; 2] {
    thread::scope(|scope| [(); 2].map(|()| scope.spawn(&work)).map(|it| it.join().unwrap()))
}

fn is_native() -> bool {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() > 1_750_000_000
}
