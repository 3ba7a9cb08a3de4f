//! The read-write lock.

use super::contenders::{Contenders, WakeOnDrop};
use super::held::{self, Held, forward_guard, forward_lock};
use crate::handoff::internal::InternalRelease;
use crate::seam::{Access, Object, Site};
use crate::wait;
use std::panic::Location;
use std::sync::{LockResult, TryLockResult};

/// As [`std::sync::RwLock`].
#[derive(Default)]
pub struct RwLock<T: ?Sized> {
    object: Object,
    contenders: Contenders,
    inner: std::sync::RwLock<T>,
}

/// Holds a [`RwLock`] for reading until it is dropped.
#[must_use = "the lock is released when this is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    _held: Held<'a>,
    inner: InternalRelease<std::sync::RwLockReadGuard<'a, T>>,
    _wake: WakeOnDrop<'a>,
}

/// Holds a [`RwLock`] for writing until it is dropped.
#[must_use = "the lock is released when this is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    _held: Held<'a>,
    inner: InternalRelease<std::sync::RwLockWriteGuard<'a, T>>,
    _wake: WakeOnDrop<'a>,
}

forward_lock!(RwLock);
forward_guard!(RwLockReadGuard);
forward_guard!(RwLockWriteGuard, mut);

impl<T: ?Sized> RwLock<T> {
    /// Blocks until no writer holds it or waits for it. On a virtual thread, only that one waits.
    #[track_caller]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        let site = Location::caller();
        if wait::is_virtual() {
            return self.contenders.acquire(site, || self.try_read_at(site));
        }
        held::acquire(&self.object, Access::LockShared, site, || self.inner.read(), self.reader())
    }

    /// Blocks until there is no reader and no writer. On a virtual thread, only that one waits.
    #[track_caller]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        let site = Location::caller();
        if wait::is_virtual() {
            return self.contenders.acquire(site, || self.try_write_at(site));
        }
        held::acquire(&self.object, Access::Lock, site, || self.inner.write(), self.writer())
    }

    /// Takes the lock for reading if there is no writer.
    #[track_caller]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        self.try_read_at(Location::caller())
    }

    /// Takes the lock for writing if it is free.
    #[track_caller]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        self.try_write_at(Location::caller())
    }

    fn try_read_at(&self, site: Site) -> TryLockResult<RwLockReadGuard<'_, T>> {
        let try_read = || self.inner.try_read();
        held::try_acquire(&self.object, Access::TryLockShared, site, try_read, self.reader())
    }

    fn try_write_at(&self, site: Site) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        let try_write = || self.inner.try_write();
        held::try_acquire(&self.object, Access::TryLock, site, try_write, self.writer())
    }

    fn reader<'a>(
        &'a self,
    ) -> impl FnOnce(
        Held<'a>,
        InternalRelease<std::sync::RwLockReadGuard<'a, T>>,
    ) -> RwLockReadGuard<'a, T> {
        |_held, inner| RwLockReadGuard { _held, inner, _wake: self.contenders.wake_all_on_drop() }
    }

    fn writer<'a>(
        &'a self,
    ) -> impl FnOnce(
        Held<'a>,
        InternalRelease<std::sync::RwLockWriteGuard<'a, T>>,
    ) -> RwLockWriteGuard<'a, T> {
        |_held, inner| RwLockWriteGuard { _held, inner, _wake: self.contenders.wake_all_on_drop() }
    }
}
