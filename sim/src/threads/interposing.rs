//! The flag that says whose code a thread is running.
//!
//! While interposing is on, it runs the program under test, and its calls to the operating
//! system are simulated. While they are off, it runs the simulator, and its calls are real.

use std::cell::Cell;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

thread_local! {
    // No destructor and no lazy start, so that it can be read at any point of a thread's life.
    static ARE_ON: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(crate) fn is_on() -> bool {
    ARE_ON.get()
}

/// For the code that patched instructions jump to, which reads the flag itself.
#[cfg(kernel)]
pub(crate) fn distance_of_flag() -> i32 {
    ARE_ON.with(super::distance_from_thread_pointer)
}

/// The compiler does not know that any locked instruction may read the flag, hence the fences.
#[inline]
pub(crate) fn set(on: bool) -> bool {
    compiler_fence(SeqCst);
    let was_on = ARE_ON.replace(on);
    compiler_fence(SeqCst);
    was_on
}

/// Puts the flag back when dropped.
pub(crate) struct Restore(bool);

#[inline]
pub(crate) fn off() -> Restore {
    Restore(set(false))
}

#[inline]
pub(crate) fn on() -> Restore {
    Restore(set(true))
}

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        set(self.0);
    }
}
