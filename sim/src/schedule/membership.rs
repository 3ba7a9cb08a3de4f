//! Which run, if any, the calling thread belongs to.

use super::Scheduler;
use crate::threads::interposing;
use std::cell::Cell;
use std::ptr;

thread_local! {
    /// That run's scheduler, or null.
    static SCHEDULER: Cell<*const Scheduler> = const { Cell::new(ptr::null()) };
}

/// The caller must keep `scheduler` alive until it has left, and until its calls there have returned.
pub(crate) fn join(scheduler: &Scheduler) {
    SCHEDULER.set(scheduler);
}

/// From now on the calling thread is an ordinary one.
pub(crate) fn leave() {
    interposing::set(false);
    SCHEDULER.set(ptr::null());
}

#[inline]
pub(crate) fn is_in(scheduler: &Scheduler) -> bool {
    ptr::eq(SCHEDULER.get(), scheduler)
}

#[inline]
pub(crate) fn is_in_any() -> bool {
    !SCHEDULER.get().is_null()
}

#[cfg(kernel)]
#[inline]
pub(crate) fn scheduler() -> *const Scheduler {
    SCHEDULER.get()
}
