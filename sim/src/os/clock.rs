//! Clocks, sleeps and yields.

use super::net::HostId;
use super::{Answer, World};
use crate::schedule::{Blocked, Pacing, Points};
use crate::search::random::mix;
use crate::threads::{Stack, captures};
use reloop_model::{Access, Kind, Site};
use std::cell::Cell;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// 2025-01-01 00:00:00 UTC.
const WALL_ORIGIN: Duration = Duration::from_secs(1_735_689_600);
/// Far enough from zero that code can subtract from `Instant::now()`.
const UPTIME_SECONDS: u64 = 1_000_000;

/// A thread that reads the clock this often with no other step may be waiting for it to move.
const READS_BEFORE_PAUSES: u64 = 10_000;
/// Or it may only have many things to stamp, so the first such thread of a run that is not paced
/// goes on to here.
const MOST_UNPACED_READS: u64 = 1_000_000;
const READS_PER_PAUSE: u64 = 16;
const YIELDS_PER_PAUSE: u64 = 256;
/// In nanoseconds.
const SHORTEST_PAUSE: u64 = 1_000;
const LONGEST_PAUSE: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clock {
    Wall,
    Monotonic,
}

impl Clock {
    /// `None` for the clocks of CPU time, which are not simulated.
    pub(crate) fn with_id(id: libc::clockid_t) -> Option<Self> {
        match id {
            libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => Some(Self::Wall),
            libc::CLOCK_MONOTONIC
            | libc::CLOCK_MONOTONIC_COARSE
            | libc::CLOCK_MONOTONIC_RAW
            | libc::CLOCK_BOOTTIME => Some(Self::Monotonic),
            _ => None,
        }
    }
}

thread_local! {
    static IS_AT_ORIGIN: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` for the simulator: the clocks show the start of the run, and reading them has no effect.
pub(crate) fn at_origin<T>(work: impl FnOnce() -> T) -> T {
    IS_AT_ORIGIN.set(true);
    let result = work();
    IS_AT_ORIGIN.set(false);
    result
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl World {
    /// What `clock` read when the run began.
    fn origin(&self, clock: Clock) -> Duration {
        match clock {
            Clock::Wall => self.wall_origin(),
            // Crates such as fastrand seed themselves from this clock, so it differs with the seed.
            // That is safe only if no `Instant` can outlive the run.
            Clock::Monotonic if self.setting.has_points(&self.plan, Points::Yields) => {
                Duration::from_secs(UPTIME_SECONDS + mix(self.plan.seed, 0) % (1 << 28))
            }
            Clock::Monotonic => Duration::from_secs(UPTIME_SECONDS),
        }
    }

    /// That of the running thread's host.
    fn wall_origin(&self) -> Duration {
        let host = self.own_host();
        let since_epoch = |date: SystemTime| date.duration_since(UNIX_EPOCH).unwrap_or_default();
        let of_test = self.setting.config.date.map_or(WALL_ORIGIN, since_epoch);
        self.wall_origins.lock().get(&host).copied().unwrap_or(of_test)
    }

    /// Makes the wall clock of `host` show `date` now.
    pub(crate) fn set_date(&self, host: HostId, date: SystemTime) {
        let _captures = captures::off();
        let since_epoch = date.duration_since(UNIX_EPOCH).unwrap_or_default();
        let origin = since_epoch.saturating_sub(Duration::from_nanos(self.now()));
        self.wall_origins.lock().insert(host, origin);
    }

    /// The time since 1970 on the running thread's host. Unlike a program's reading, it is no step.
    #[cfg(kernel)]
    pub(crate) fn date(&self) -> Duration {
        self.wall_origin() + Duration::from_nanos(self.now())
    }

    /// The virtual time that is `length` from now.
    pub(crate) fn after(&self, length: Duration) -> u64 {
        self.now().saturating_add(nanoseconds(length))
    }

    /// How long it is until `clock` shows `time`.
    pub(crate) fn time_until(&self, clock: Clock, time: Duration) -> Duration {
        time.saturating_sub(self.origin(clock) + Duration::from_nanos(self.now()))
    }

    pub(crate) fn read_clock(&self, clock: Clock) -> Duration {
        if IS_AT_ORIGIN.get() {
            return self.origin(clock);
        }
        let mut state = self.lock();
        if clock == Clock::Monotonic {
            state.note_clock_read();
        }
        let reads = state.running_thread().map_or(0, |thread| thread.count_clock_read());
        drop(state);
        if reads > READS_BEFORE_PAUSES && self.plan.points >= Points::Calls {
            self.watch_spin_on_clock(reads);
        }
        self.origin(clock) + Duration::from_nanos(self.now())
    }

    /// What the processor's time-stamp counter shows.
    pub(crate) fn time_stamp(&self) -> u64 {
        nanoseconds(self.origin(Clock::Monotonic)) + self.now()
    }

    #[cold]
    fn watch_spin_on_clock(&self, reads: u64) {
        let mut state = self.lock();
        state.pulse.beat();
        let is_paced = self.plan.pacing > Pacing::Nothing;
        let free_reads = if !is_paced && reads > MOST_UNPACED_READS {
            state.signs.spun_on_clock = true;
            MOST_UNPACED_READS
        } else if is_paced || state.signs.spun_on_clock || state.has_stopped() {
            READS_BEFORE_PAUSES
        } else {
            return;
        };
        drop(state);
        self.pause_spin_on_clock(reads - free_reads);
    }

    /// The pauses are short at first, for code that calibrates a counter against the clock. Then
    /// they double every hundred, so that a spin of any length ends.
    fn pause_spin_on_clock(&self, reads: u64) {
        if reads.is_multiple_of(READS_PER_PAUSE) {
            let doublings = ((reads / READS_PER_PAUSE).saturating_sub(1_000) / 100).min(20);
            self.block(Blocked::Spin, Some(self.now() + (SHORTEST_PAUSE << doublings)));
        }
    }

    pub(crate) fn sleep(&self, length: Duration) -> Answer {
        let until = self.after(length);
        let mut state = self.lock();
        let Some(me) = state.current else { return Ok(0) };
        let site = match self.plan.wants_story {
            true => state.recording.foreign_site(Stack::here()),
            false => Site::caller(),
        };
        state.record(self.now(), me, Kind::Sleeps { duration: until - self.now(), site });
        drop(state);
        while self.block(Blocked::Sleep, Some(until)) && self.now() < until {}
        Ok(0)
    }

    /// A call has found nothing, and may not wait. A long run of them is a spin, which pauses.
    pub(crate) fn note_fruitless_call(&self) {
        let calls = self.lock().running_thread().map_or(1, |thread| thread.count_yield());
        if calls.is_multiple_of(YIELDS_PER_PAUSE) && self.plan.points >= Points::Calls {
            self.block(Blocked::Spin, Some(self.now() + calls.min(LONGEST_PAUSE)));
        }
    }

    /// Locks and channels yield a few times before they wait, which must take no time. Only a long
    /// run of yields with nobody else to run pauses, for a time that grows as it goes on.
    pub(crate) fn yield_now(&self) {
        let mut state = self.lock();
        let yields = state.running_thread().map_or(0, |thread| thread.count_yield());
        let is_another_ready = state.has_ready_thread() && self.plan.points >= Points::Calls;
        drop(state);
        if yields == 0 || !yields.is_multiple_of(YIELDS_PER_PAUSE) {
            self.foreign_point(Access::Yield, Points::Yields);
        } else if is_another_ready {
            self.foreign_point(Access::Yield, Points::Calls);
        } else {
            self.block(Blocked::Spin, Some(self.now() + yields.min(LONGEST_PAUSE)));
        }
    }
}
