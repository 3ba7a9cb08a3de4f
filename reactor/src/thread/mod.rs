//! Threads that the simulator can schedule, as a drop-in for the common parts of [`std::thread`].
//!
//! ```
//! use reloop::thread;
//! use std::time::Duration;
//!
//! let sleeper = thread::spawn(|| {
//!     thread::sleep(Duration::from_millis(1));
//!     thread::current().kind()
//! });
//! assert_eq!(sleeper.join().unwrap(), thread::ThreadKind::Other);
//! ```

// This folder may use `time` and the layers below it.

mod block_on;
mod join;
mod local_key;

pub use crate::seam::Thread;
pub(crate) use block_on::block_on_at;
pub use block_on::{block_on, ensure_may_block};
pub use join::{JoinHandle, spawn, spawn_named};
pub use local_key::LocalKey;
pub use reloop_model::ThreadKind;

use crate::seam::{Access, Wait, exact_now, state};
use crate::{time, wait};
use reloop_model::Kind;
use std::panic::Location;
use std::time::Duration;

/// Blocks the calling thread for `duration`, as real blocking work would.
///
/// It is not refused on an event loop, where it holds up every other handler.
#[track_caller]
pub fn sleep(duration: Duration) {
    sleep_unless(duration, |_| false);
}

/// As [`sleep`], until `is_done`, which must arrange for the waker to be woken when that changes.
#[track_caller]
pub(crate) fn sleep_unless(duration: Duration, is_done: impl FnMut(&std::task::Waker) -> bool) {
    let site = Location::caller();
    state::with(|state| {
        state.env.trace(|| Kind::Sleeps { duration: time::nanos(duration), site: site.into() });
    });
    wait::until(Wait::Sleep(site), Some(exact_now() + duration), is_done);
}

/// The calling thread.
pub fn current() -> Thread {
    state::with(|state| state.thread.clone())
}

/// Lets other threads run. A spin loop should call it, so that virtual time can pass.
#[track_caller]
pub fn yield_now() {
    let site = Location::caller();
    state::with(|state| state.env.switch_point(Access::Yield, None, site));
    if wait::is_virtual() {
        wait::waker().wake();
        wait::park(Wait::Idle, None);
    }
}

/// Marks a place where the simulator may run another thread. Natively it does nothing.
///
/// Put it between operations that the simulator cannot see, such as two on a `DashMap`.
#[track_caller]
pub fn switch_point() {
    let site = Location::caller();
    state::with(|state| state.env.switch_point(Access::Write, None, site));
}
