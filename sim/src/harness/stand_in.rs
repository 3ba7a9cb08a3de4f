//! A stand-in for a blocking dependency, such as a database client.

use reloop::sync::{Condvar, Mutex};
use reloop::{chance, probe, thread};
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

/// The latency of a call is one of this many steps across its range.
const LATENCY_STEPS: u32 = 16;

/// Blocks as a real client would, with latency, errors and hangs that come from the seed.
///
/// Clones share its connections. Natively it takes its shortest latency and never fails.
///
/// ```
/// use reloop_sim::{Sim, StandIn};
/// use std::time::Duration;
///
/// let report = Sim::new().native(false).run(|reactor| async move {
///     let ms = Duration::from_millis;
///     let database = StandIn::new("database").latency(ms(5)..=ms(50)).errors(0.5);
///     let row = reactor.context().execute_blocking(move || database.call(|| 42)).await?;
///     reloop::Result::<_>::Ok(if row.is_ok() { "found" } else { "failed" })
/// });
/// assert!(report.summary().to_string().contains("failed | found"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct StandIn {
    name: &'static str,
    latency: RangeInclusive<Duration>,
    errors: f64,
    hangs: (f64, Duration),
    connections: usize,
    in_use: Arc<(Mutex<usize>, Condvar)>,
}

/// Why a call to a [`StandIn`] failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StandInError {
    /// The seed failed the call, before it had any effect.
    Failed(&'static str),
    /// The call hung, and then gave up with no effect.
    Hung(&'static str),
    /// The call was made on an event loop.
    Refused(reloop::Error),
}

impl StandIn {
    /// One that answers in 1 ms. Each call is tracked as a probe called `name`.
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            latency: Duration::from_millis(1)..=Duration::from_millis(1),
            errors: 0.0,
            hangs: (0.0, Duration::ZERO),
            connections: usize::MAX,
            in_use: Arc::default(),
        }
    }

    /// How long a call takes.
    pub fn latency(self, latency: RangeInclusive<Duration>) -> Self {
        Self { latency, ..self }
    }

    /// The probability that a call fails.
    pub fn errors(self, probability: f64) -> Self {
        Self { errors: probability, ..self }
    }

    /// The probability that a call holds its connection for `length` and then fails.
    /// With [`Duration::MAX`] that lasts until the scenario's body has returned, which ends any hang.
    pub fn hangs(self, probability: f64, length: Duration) -> Self {
        Self { hangs: (probability, length), ..self }
    }

    /// The most calls in progress at once, at least 1. Others wait for a connection.
    pub fn connections(self, limit: usize) -> Self {
        Self { connections: limit.max(1), ..self }
    }

    /// Takes a connection, waits out the latency, and then runs `effect` unless the call fails.
    #[track_caller]
    pub fn call<T>(&self, effect: impl FnOnce() -> T) -> Result<T, StandInError> {
        thread::ensure_may_block().map_err(StandInError::Refused)?;
        let _connection = self.connect();
        let _busy = probe::track(self.name);
        if chance::fault_with("a stand-in hangs", self.hangs.0) {
            crate::hosts::sleep_until_close(self.hangs.1);
            return Err(StandInError::Hung(self.name));
        }
        let (least, spread) =
            (*self.latency.start(), self.latency.end().saturating_sub(*self.latency.start()));
        let steps = if spread.is_zero() { 0 } else { LATENCY_STEPS };
        let step = chance::choose("a stand-in's latency", steps as usize + 1) as u32;
        thread::sleep(least + spread / LATENCY_STEPS * step);
        if chance::fault_with("a stand-in fails", self.errors) {
            return Err(StandInError::Failed(self.name));
        }
        Ok(effect())
    }

    #[track_caller]
    fn connect(&self) -> Connection<'_> {
        let (count, freed) = &*self.in_use;
        let count = count.lock().unwrap_or_else(PoisonError::into_inner);
        let count = freed.wait_while(count, |count| *count >= self.connections);
        *count.unwrap_or_else(PoisonError::into_inner) += 1;
        Connection(&self.in_use)
    }
}

struct Connection<'a>(&'a (Mutex<usize>, Condvar));

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        *self.0.0.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        self.0.1.notify_one();
    }
}

impl fmt::Display for StandInError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(name) => write!(f, "{name} failed"),
            Self::Hung(name) => write!(f, "{name} did not answer"),
            Self::Refused(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for StandInError {}

impl From<StandInError> for reloop::Error {
    fn from(error: StandInError) -> Self {
        match error {
            StandInError::Refused(error) => error,
            other => Self::other(other),
        }
    }
}
