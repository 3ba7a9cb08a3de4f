//! The mutex.

use super::held::{self, Held, forward_guard, forward_lock};
use crate::platform::{Access, Object};
use std::panic::Location;
use std::sync::{LockResult, TryLockResult};

/// As [`std::sync::Mutex`].
#[derive(Default)]
pub struct Mutex<T: ?Sized> {
    object: Object,
    inner: std::sync::Mutex<T>,
}

/// Holds a [`Mutex`] until it is dropped.
#[must_use = "the lock is released when this is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    _held: Held<'a>,
    inner: std::sync::MutexGuard<'a, T>,
    pub(super) mutex: &'a Mutex<T>,
}

forward_lock!(Mutex);
forward_guard!(MutexGuard, mut);

impl<T: ?Sized> Mutex<T> {
    /// Blocks until it has the lock.
    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let wrap = |_held, inner| MutexGuard { _held, inner, mutex: self };
        held::acquire(&self.object, Access::Lock, Location::caller(), || self.inner.lock(), wrap)
    }

    /// Takes the lock if it is free.
    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let (site, wrap) =
            (Location::caller(), |_held, inner| MutexGuard { _held, inner, mutex: self });
        held::try_acquire(&self.object, Access::TryLock, site, || self.inner.try_lock(), wrap)
    }
}
