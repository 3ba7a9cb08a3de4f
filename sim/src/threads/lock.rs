//! A lock that costs next to nothing in a process that has one OS thread, as a sealed one has.
//!
//! Threads take turns, so it is hardly ever contended, and a waiter only polls. That keeps a guard
//! to one word, which matters at each step.
//!
//! Invariants:
//! 1. Once `IS_ALONE` is set, the process never has a second thread that uses these locks.
//! 2. A [`Guard`] is made only by the thread that set `is_held`, and clears it when dropped.

#![expect(unsafe_code, reason = "is a lock")]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_micros(20);

static IS_ALONE: AtomicBool = AtomicBool::new(false);

/// # Safety
/// Invariant 1 must hold from now on.
pub(crate) unsafe fn declare_alone() {
    IS_ALONE.store(true, Relaxed);
}

#[derive(Default)]
pub(crate) struct Lock<T> {
    /// A signal handler may read it.
    is_held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: by invariants 1 and 2, one thread at a time has the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(crate) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    _stays_on_its_thread: PhantomData<*mut T>,
}

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { is_held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        match self.try_lock() {
            Some(guard) => guard,
            None => self.wait(),
        }
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        assert!(!IS_ALONE.load(Relaxed), "a thread takes a lock once");
        let _interposing = super::interposing::off();
        loop {
            std::thread::sleep(POLL_INTERVAL);
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
    }

    #[inline(always)]
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        let was_held;
        if IS_ALONE.load(Relaxed) {
            was_held = self.is_held.load(Relaxed);
            self.is_held.store(true, Relaxed);
            compiler_fence(SeqCst);
        } else {
            was_held = self.is_held.swap(true, Acquire);
        }
        if was_held { None } else { Some(Guard { lock: self, _stays_on_its_thread: PhantomData }) }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: invariant 2.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: invariant 2.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lock.is_held.store(false, Release);
    }
}
