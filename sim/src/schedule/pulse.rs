//! A count that stands still only if the run is stuck, for whoever watches it in real time.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) struct Pulse {
    beats: u64,
    /// Where a watcher in another process reads it.
    shown: Option<&'static AtomicU64>,
}

impl Pulse {
    pub(super) fn new(shown: Option<&'static AtomicU64>) -> Self {
        Self { beats: 0, shown }
    }

    /// The running thread has taken a step, or is on its way to one.
    #[inline(always)]
    pub(crate) fn beat(&mut self) {
        self.beats += 1;
        if let Some(shown) = self.shown {
            shown.store(self.beats, Relaxed);
        }
    }

    pub(crate) fn beats(&self) -> u64 {
        self.beats
    }
}
