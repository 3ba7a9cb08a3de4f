//! The fence round the libc captures.
//!
//! On Linux with glibc, [`libc_calls`] defines the functions through which std reads clocks, sleeps,
//! waits for locks, starts threads and draws randomness. Each forwards to libc unless the calling
//! thread is running a scenario's code, which is what the flag here says.

#[cfg(all(feature = "capture", target_os = "linux", target_env = "gnu"))]
mod effects;
#[cfg(all(feature = "capture", target_os = "linux", target_env = "gnu"))]
mod libc_calls;
mod thread_locals;
mod word;

pub(crate) use thread_locals::ThreadLocals;
pub(crate) use word::Word;

use std::cell::Cell;

/// Whether this build captures anything.
pub(crate) const AVAILABLE: bool =
    cfg!(all(feature = "capture", target_os = "linux", target_env = "gnu"));

thread_local! {
    // No destructor and no lazy start, so that it can be read at any point of a thread's life.
    static ON: Cell<bool> = const { Cell::new(false) };
    static INSTEAD_OF_ABORT: Cell<Option<fn() -> !>> = const { Cell::new(None) };
}

/// The calling thread is about to abort the process, and is to call `end` instead.
pub(crate) fn instead_of_abort(end: fn() -> !) {
    INSTEAD_OF_ABORT.set(Some(end));
}

/// Puts the flag back when dropped.
pub(crate) struct Restore(bool);

/// For the harness's own locks, waits and clock readings.
#[inline]
pub(crate) fn off() -> Restore {
    Restore(ON.replace(false))
}

pub(crate) fn on() -> Restore {
    #[cfg(all(feature = "capture", target_os = "linux", target_env = "gnu"))]
    libc_calls::keep_linked();
    Restore(ON.replace(true))
}

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        ON.set(self.0);
    }
}

/// Turns the captures off for the rest of this thread's life.
pub(crate) fn leave() {
    ON.set(false);
}
