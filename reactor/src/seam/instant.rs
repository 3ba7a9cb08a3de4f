//! Points in time.

use super::state;
use std::ops::{Add, Sub};
use std::time::Duration;

/// A reading of the reactor's monotonic clock. Arithmetic on it saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(u64);

/// The time now: real natively, virtual in simulation.
pub fn now() -> Instant {
    state::with(|state| state.env.read_clock())
}

/// As [`now`], for the reactor's own deadlines. No stall comes before it, so timers are exact.
pub(crate) fn exact_now() -> Instant {
    state::with(|state| state.env.now())
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Instant {
    /// When the clock started: the start of a simulated run, or natively its first use.
    pub const ZERO: Self = Self(0);

    /// The time since this instant.
    pub fn elapsed(self) -> Duration {
        now() - self
    }

    #[doc(hidden)]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    #[doc(hidden)]
    pub const fn as_nanos(self) -> u64 {
        self.0
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
