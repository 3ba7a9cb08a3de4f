//! A futex word that a simulated thread is blocked on, and who else has touched it.

#![cfg_attr(
    not(all(feature = "capture", target_os = "linux", target_env = "gnu")),
    allow(dead_code)
)]

use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

/// Every futex wake of the process, counted by address. A collision only costs a second run.
static WAKES: [AtomicU16; 1 << 16] = [const { AtomicU16::new(0) }; 1 << 16];

fn wakes_at(address: usize) -> &'static AtomicU16 {
    &WAKES[((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize]
}

pub(super) fn count_wake(address: usize) {
    wakes_at(address).fetch_add(1, SeqCst);
}

#[derive(Clone, Copy)]
pub(crate) struct Word {
    pub(crate) address: usize,
    expected: u32,
    read: fn(usize) -> u32,
    /// What the count of wakes would be, if only this simulation used the word.
    own_wakes: u16,
}

impl Word {
    pub(super) fn new(address: usize, expected: u32, read: fn(usize) -> u32) -> Self {
        Self { address, expected, read, own_wakes: wakes_at(address).load(SeqCst) }
    }

    /// Only while the thread is still blocked on it, which keeps it alive.
    pub(crate) fn has_changed(&self) -> bool {
        (self.read)(self.address) != self.expected
    }

    /// Whether this looks like std's contended mutex, the one lock that is often shared with
    /// threads outside the simulation (stdout's, for one).
    pub(crate) fn is_mutex(&self) -> bool {
        self.expected == 2
    }

    pub(crate) fn count_own_wake(&mut self) {
        self.own_wakes = self.own_wakes.wrapping_add(1);
    }

    pub(crate) fn was_woken_from_outside(&self) -> bool {
        wakes_at(self.address).load(SeqCst) != self.own_wakes
    }
}
