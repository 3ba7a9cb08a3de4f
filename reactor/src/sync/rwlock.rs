//! The read-write lock.

use super::held::{self, Held, forward_guard, forward_lock};
use crate::platform::{Access, Object};
use std::panic::Location;
use std::sync::{LockResult, TryLockResult};

/// As [`std::sync::RwLock`].
#[derive(Default)]
pub struct RwLock<T: ?Sized> {
    object: Object,
    inner: std::sync::RwLock<T>,
}

/// Holds a [`RwLock`] for reading until it is dropped.
#[must_use = "the lock is released when this is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    _held: Held<'a>,
    inner: std::sync::RwLockReadGuard<'a, T>,
}

/// Holds a [`RwLock`] for writing until it is dropped.
#[must_use = "the lock is released when this is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    _held: Held<'a>,
    inner: std::sync::RwLockWriteGuard<'a, T>,
}

forward_lock!(RwLock);
forward_guard!(RwLockReadGuard);
forward_guard!(RwLockWriteGuard, mut);

impl<T: ?Sized> RwLock<T> {
    /// Blocks until there is no writer.
    #[track_caller]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        let (site, wrap) = (Location::caller(), |_held, inner| RwLockReadGuard { _held, inner });
        held::acquire(&self.object, Access::LockShared, site, || self.inner.read(), wrap)
    }

    /// Blocks until there is no reader and no writer.
    #[track_caller]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        let (site, wrap) = (Location::caller(), |_held, inner| RwLockWriteGuard { _held, inner });
        held::acquire(&self.object, Access::Lock, site, || self.inner.write(), wrap)
    }

    /// Takes the lock for reading if there is no writer.
    #[track_caller]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        let (site, wrap) = (Location::caller(), |_held, inner| RwLockReadGuard { _held, inner });
        held::try_acquire(&self.object, Access::TryLockShared, site, || self.inner.try_read(), wrap)
    }

    /// Takes the lock for writing if it is free.
    #[track_caller]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        let (site, wrap) = (Location::caller(), |_held, inner| RwLockWriteGuard { _held, inner });
        held::try_acquire(&self.object, Access::TryLock, site, || self.inner.try_write(), wrap)
    }
}
