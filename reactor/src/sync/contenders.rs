//! The virtual threads that wait for a lock. Waiting in std's lock would pin their carrier, and
//! hang it for good if the holder is a suspended virtual thread of the same carrier.

use super::waiters::Waiters;
use crate::handoff::internal::internally;
use crate::seam::{Site, Wait};
use std::sync::atomic::{AtomicUsize, Ordering, fence};
use std::sync::{LockResult, TryLockError, TryLockResult};

#[derive(Default)]
pub(super) struct Contenders {
    /// How many wait, so that an unlock need not take the lock of `line` to see that none does.
    count: AtomicUsize,
    line: Waiters,
}

/// Wakes waiting virtual threads when it is dropped. It must come after std's guard among a guard's
/// fields, so that the lock is free by then.
pub(super) struct WakeOnDrop<'a> {
    contenders: &'a Contenders,
    wake: fn(&Waiters),
}

impl Contenders {
    pub(super) const fn new() -> Self {
        Self { count: AtomicUsize::new(0), line: Waiters::new() }
    }

    /// Suspends between attempts until one takes the lock.
    pub(super) fn acquire<G>(
        &self,
        site: Site,
        try_lock: impl Fn() -> TryLockResult<G>,
    ) -> LockResult<G> {
        let attempt = || match try_lock() {
            Ok(guard) => Some(Ok(guard)),
            Err(TryLockError::Poisoned(poisoned)) => Some(Err(poisoned)),
            Err(TryLockError::WouldBlock) => None,
        };
        if let Some(locked) = attempt() {
            return locked;
        }
        self.count.fetch_add(1, Ordering::Relaxed);
        loop {
            let waiter = self.line.join();
            // With the fence in `WakeOnDrop`: either this attempt sees the unlock, or the
            // unlock sees this waiter.
            internally(|| fence(Ordering::SeqCst));
            if let Some(locked) = attempt() {
                self.line.leave(&waiter);
                self.count.fetch_sub(1, Ordering::Relaxed);
                return locked;
            }
            waiter.wait(Wait::For("a lock", site), None);
        }
    }

    pub(super) fn wake_one_on_drop(&self) -> WakeOnDrop<'_> {
        WakeOnDrop { contenders: self, wake: Waiters::wake_one }
    }

    pub(super) fn wake_all_on_drop(&self) -> WakeOnDrop<'_> {
        WakeOnDrop { contenders: self, wake: Waiters::wake_all }
    }
}

impl Drop for WakeOnDrop<'_> {
    #[inline]
    fn drop(&mut self) {
        internally(|| fence(Ordering::SeqCst));
        if self.contenders.count.load(Ordering::Acquire) > 0 {
            (self.wake)(&self.contenders.line);
        }
    }
}
