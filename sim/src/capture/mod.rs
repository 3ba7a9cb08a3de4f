//! The fence round the libc captures.
//!
//! On Linux with glibc, [`libc_calls`] defines the functions through which std reads clocks, sleeps,
//! waits for locks, starts threads and draws randomness. Each forwards to libc unless the calling
//! thread is running a scenario's code, which is what the flag here says.

#[cfg(all(feature = "capture", target_os = "linux", target_env = "gnu"))]
mod effects;
#[cfg(all(feature = "capture", target_os = "linux", target_env = "gnu"))]
mod libc_calls;

use std::cell::Cell;

/// Whether this build captures anything.
pub(crate) const AVAILABLE: bool =
    cfg!(all(feature = "capture", target_os = "linux", target_env = "gnu"));

thread_local! {
    // No destructor and no lazy start, so that it can be read at any point of a thread's life.
    static ON: Cell<bool> = const { Cell::new(false) };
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

/// A futex word that a simulated thread is blocked on.
#[derive(Clone, Copy)]
pub(crate) struct Word {
    pub(crate) address: usize,
    pub(crate) expected: u32,
    read: fn(usize) -> u32,
}

impl Word {
    /// Only while the thread is still blocked on it, which keeps it alive.
    pub(crate) fn has_changed(&self) -> bool {
        (self.read)(self.address) != self.expected
    }

    /// Whether this looks like std's contended mutex, the one lock that is often shared with
    /// threads outside the simulation (stdout's, for one).
    pub(crate) fn is_mutex(&self) -> bool {
        self.expected == 2
    }
}

/// Turns the captures off for the rest of this thread's life.
pub(crate) fn leave() {
    ON.set(false);
}
