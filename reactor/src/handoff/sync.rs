//! The lock for the reactor's own short critical sections.

use super::internal::Internal;
use std::ops::{Deref, DerefMut};
/// Imported from here, so that the loom tests can put their own in its place.
pub(crate) use std::sync::atomic::AtomicBool;
use std::sync::{self, PoisonError};

/// std's mutex, without poisoning. It must not be held across a switch point: the simulator could
/// then run a thread that blocks on it.
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

/// Holds a [`Mutex`] until it is dropped.
pub struct MutexGuard<'a, T> {
    guard: sync::MutexGuard<'a, T>,
    _internal: Internal,
}

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    /// Blocks until it has the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let _internal = Internal::begin();
        MutexGuard { guard: self.0.lock().unwrap_or_else(PoisonError::into_inner), _internal }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}
