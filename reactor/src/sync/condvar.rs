//! The condition variable.

use super::MutexGuard;
use super::waiters::Waiters;
use crate::seam::{self, Access, Instant, Object, ObjectKind, Wait};
use std::panic::Location;
use std::sync::{LockResult, PoisonError};
use std::time::Duration;

/// As [`std::sync::Condvar`]. Waiters are woken in the order in which they came.
#[derive(Debug)]
pub struct Condvar {
    object: Object,
    waiters: Waiters,
}

/// How a timed wait on a [`Condvar`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the time ran out.
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

type Timed<'a, T> = LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>;

impl Default for Condvar {
    fn default() -> Self {
        Self::new()
    }
}

impl Condvar {
    /// A condition variable with no waiters.
    pub const fn new() -> Self {
        Self { object: Object::of(ObjectKind::Condvar), waiters: Waiters::new() }
    }

    /// Releases the lock, blocks until notified, and takes the lock again.
    #[track_caller]
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let waited = self.wait_until(guard, None);
        waited.map(|(guard, _)| guard).map_err(|poison| PoisonError::new(poison.into_inner().0))
    }

    /// Waits for as long as `condition` is true.
    #[track_caller]
    pub fn wait_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> LockResult<MutexGuard<'a, T>> {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// As [`wait`](Self::wait), for at most `limit`.
    #[track_caller]
    pub fn wait_timeout<'a, T>(&self, guard: MutexGuard<'a, T>, limit: Duration) -> Timed<'a, T> {
        self.wait_until(guard, Some(seam::exact_now() + limit))
    }

    /// As [`wait_while`](Self::wait_while), for at most `limit` in all.
    #[track_caller]
    pub fn wait_timeout_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        limit: Duration,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Timed<'a, T> {
        let deadline = seam::exact_now() + limit;
        while condition(&mut guard) {
            if seam::exact_now() >= deadline {
                return Ok((guard, WaitTimeoutResult(true)));
            }
            guard = self.wait_until(guard, Some(deadline))?.0;
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    /// Wakes one waiter.
    #[track_caller]
    pub fn notify_one(&self) {
        self.object.touch(Access::Write, Location::caller());
        self.waiters.wake_one();
    }

    /// Wakes every waiter.
    #[track_caller]
    pub fn notify_all(&self) {
        self.object.touch(Access::Write, Location::caller());
        self.waiters.wake_all();
    }

    #[track_caller]
    fn wait_until<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        deadline: Option<Instant>,
    ) -> Timed<'a, T> {
        let (site, mutex) = (Location::caller(), guard.mutex);
        self.object.touch(Access::Write, site);
        let notified = self.waiters.wait(guard, Wait::For("a condition variable", site), deadline);
        let result = WaitTimeoutResult(!notified);
        let relocked = mutex.lock().map(|guard| (guard, result));
        relocked.map_err(|poison| PoisonError::new((poison.into_inner(), result)))
    }
}
