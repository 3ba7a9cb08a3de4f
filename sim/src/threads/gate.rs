//! Where an OS thread waits for its turn.

use super::interposing;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

/// std's parker would not do, since the scenario may use it.
#[derive(Default)]
pub(crate) struct Gate {
    is_open: Mutex<bool>,
    opened: Condvar,
}

impl Gate {
    pub(crate) fn open(&self) {
        let _interposing = interposing::off();
        *self.is_open.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.opened.notify_one();
    }

    /// Waits until it is open, and shuts it again.
    pub(crate) fn wait(&self) {
        let _interposing = interposing::off();
        let is_open = self.is_open.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.opened.wait_while(is_open, |open| !*open);
        *waited.unwrap_or_else(PoisonError::into_inner) = false;
    }

    /// As [`wait`](Self::wait). Returns whether it was opened in time.
    pub(crate) fn wait_at_most(&self, limit: Duration) -> bool {
        let _interposing = interposing::off();
        let is_open = self.is_open.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.opened.wait_timeout_while(is_open, limit, |open| !*open);
        std::mem::take(&mut *waited.unwrap_or_else(PoisonError::into_inner).0)
    }
}
