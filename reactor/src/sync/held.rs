//! What the mutex and the read-write lock share: telling the platform who holds them.

use crate::handoff::internal::{InternalRelease, internally};
use crate::seam::{Access, Object, Site};
use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

/// Tells the platform of the unlock when it is dropped. It must be a guard's first field, so that
/// this happens while std's lock is still held.
pub(super) struct Held<'a> {
    object: &'a Object,
    site: Site,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.object.touch(Access::Unlock, self.site);
    }
}

pub(super) fn acquire<'a, G, W>(
    object: &'a Object,
    access: Access,
    site: Site,
    lock: impl FnOnce() -> LockResult<G>,
    wrap: impl FnOnce(Held<'a>, InternalRelease<G>) -> W,
) -> LockResult<W> {
    object.touch(access, site);
    let held = Held { object, site };
    match internally(lock) {
        Ok(guard) => Ok(wrap(held, InternalRelease::of(guard))),
        Err(poisoned) => {
            Err(PoisonError::new(wrap(held, InternalRelease::of(poisoned.into_inner()))))
        }
    }
}

pub(super) fn try_acquire<'a, G, W>(
    object: &'a Object,
    access: Access,
    site: Site,
    try_lock: impl FnOnce() -> TryLockResult<G>,
    wrap: impl FnOnce(Held<'a>, InternalRelease<G>) -> W,
) -> TryLockResult<W> {
    if !object.touch(access, site) {
        return Err(TryLockError::WouldBlock);
    }
    let held = Held { object, site };
    match internally(try_lock) {
        Ok(guard) => Ok(wrap(held, InternalRelease::of(guard))),
        Err(TryLockError::Poisoned(poisoned)) => {
            Err(PoisonError::new(wrap(held, InternalRelease::of(poisoned.into_inner()))).into())
        }
        Err(TryLockError::WouldBlock) => Err(TryLockError::WouldBlock),
    }
}

/// The methods and traits that a lock takes unchanged from std's.
macro_rules! forward_lock {
    ($lock:ident) => {
        impl<T> $lock<T> {
            /// An unlocked lock.
            pub const fn new(value: T) -> Self {
                Self {
                    object: Object::new(),
                    contenders: Contenders::new(),
                    inner: std::sync::$lock::new(value),
                }
            }

            /// Takes the value out.
            pub fn into_inner(self) -> LockResult<T> {
                self.inner.into_inner()
            }
        }

        impl<T: ?Sized> $lock<T> {
            /// The value, with no locking, since nobody else can have it.
            pub fn get_mut(&mut self) -> LockResult<&mut T> {
                self.inner.get_mut()
            }

            /// Whether a holder panicked.
            pub fn is_poisoned(&self) -> bool {
                self.inner.is_poisoned()
            }

            /// Forgets that a holder panicked.
            pub fn clear_poison(&self) {
                self.inner.clear_poison();
            }
        }

        impl<T> From<T> for $lock<T> {
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.inner.fmt(f)
            }
        }
    };
}

/// The traits that a guard takes unchanged from std's.
macro_rules! forward_guard {
    ($guard:ident, mut) => {
        forward_guard!($guard);

        impl<T: ?Sized> std::ops::DerefMut for $guard<'_, T> {
            fn deref_mut(&mut self) -> &mut T {
                &mut self.inner
            }
        }
    };
    ($guard:ident) => {
        impl<T: ?Sized> std::ops::Deref for $guard<'_, T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.inner
            }
        }

        forward_guard!(@format $guard, Debug);
        forward_guard!(@format $guard, Display);
    };
    (@format $guard:ident, $format:ident) => {
        impl<T: ?Sized + std::fmt::$format> std::fmt::$format for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::$format::fmt(&**self, f)
            }
        }
    };
}

pub(super) use {forward_guard, forward_lock};
