//! The mutex.

use super::contenders::{Contenders, WakeOnDrop};
use super::held::{self, Held, forward_guard, forward_lock};
use crate::handoff::internal::InternalRelease;
use crate::seam::{Access, Object, Site};
use crate::wait;
use std::panic::Location;
use std::sync::{LockResult, TryLockResult};

/// As [`std::sync::Mutex`].
#[derive(Default)]
pub struct Mutex<T: ?Sized> {
    object: Object,
    contenders: Contenders,
    inner: std::sync::Mutex<T>,
}

/// Holds a [`Mutex`] until it is dropped.
#[must_use = "the lock is released when this is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    _held: Held<'a>,
    inner: InternalRelease<std::sync::MutexGuard<'a, T>>,
    _wake: WakeOnDrop<'a>,
    pub(super) mutex: &'a Mutex<T>,
}

forward_lock!(Mutex);
forward_guard!(MutexGuard, mut);

impl<T: ?Sized> Mutex<T> {
    /// Blocks until it has the lock. On a virtual thread, only that one waits.
    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let site = Location::caller();
        if wait::is_virtual() {
            return self.contenders.acquire(site, || self.try_lock_at(site));
        }
        held::acquire(&self.object, Access::Lock, site, || self.inner.lock(), self.guard())
    }

    /// Takes the lock if it is free.
    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        self.try_lock_at(Location::caller())
    }

    fn try_lock_at(&self, site: Site) -> TryLockResult<MutexGuard<'_, T>> {
        held::try_acquire(
            &self.object,
            Access::TryLock,
            site,
            || self.inner.try_lock(),
            self.guard(),
        )
    }

    fn guard<'a>(
        &'a self,
    ) -> impl FnOnce(Held<'a>, InternalRelease<std::sync::MutexGuard<'a, T>>) -> MutexGuard<'a, T>
    {
        |_held, inner| MutexGuard {
            _held,
            inner,
            _wake: self.contenders.wake_one_on_drop(),
            mutex: self,
        }
    }
}
