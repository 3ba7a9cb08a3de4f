//! `timerfd`.

use super::{FileId, Kind, Open};
use crate::os::clock::Clock;
use crate::os::{Answer, World};
use crate::schedule::AlarmKey;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

/// When a timer next expires, where zero means never, and how often after that.
#[derive(Clone, Copy, Default)]
pub(crate) struct Period {
    pub(crate) first: Duration,
    pub(crate) interval: Duration,
}

pub(super) struct Timer {
    clock: Clock,
    /// The first expiry that has not been read.
    next: Option<u64>,
    interval: u64,
    alarm: Option<AlarmKey>,
    announcer: Waker,
}

impl Timer {
    pub(super) fn readiness(&self, now: u64) -> u32 {
        if self.expiries(now) > 0 { libc::EPOLLIN as u32 } else { 0 }
    }

    fn expiries(&self, now: u64) -> u64 {
        let late = self.next.and_then(|next| now.checked_sub(next));
        late.map_or(0, |late| 1 + late.checked_div(self.interval).unwrap_or(0))
    }

    /// The first expiry after `now`.
    fn upcoming(&self, now: u64) -> Option<u64> {
        let next = self.next?.saturating_add(self.expiries(now) * self.interval);
        (next > now).then_some(next)
    }

    fn period(&self, now: u64) -> Period {
        let first = self.upcoming(now).map_or(0, |next| next - now);
        Period { first: Duration::from_nanos(first), interval: Duration::from_nanos(self.interval) }
    }

    pub(super) fn expire_at(&mut self, world: &World, next: Option<u64>) {
        if let Some(alarm) = self.alarm.take() {
            world.lock().cancel_alarm(alarm);
        }
        self.next = next;
        let ahead = next.filter(|next| (world.now() + 1..u64::MAX).contains(next));
        self.alarm = ahead.map(|next| world.wake_at(next, self.announcer.clone()));
    }

    pub(super) fn read(&mut self, world: &World, buffer: &mut [u8]) -> Answer {
        let buffer = buffer.first_chunk_mut().ok_or(libc::EINVAL)?;
        let expiries = self.expiries(world.now());
        if expiries == 0 {
            return Err(libc::EAGAIN);
        }
        *buffer = expiries.to_ne_bytes();
        self.expire_at(world, self.upcoming(world.now()));
        Ok(buffer.len())
    }
}

impl Open<'_> {
    fn timer(&mut self, file: FileId) -> Result<&mut Timer, i32> {
        match &mut self.files[file].kind {
            Kind::Timer(timer) => Ok(timer),
            _ => Err(libc::EINVAL),
        }
    }
}

impl World {
    pub(crate) fn create_timer(self: &Arc<Self>, clock: i32, flags: i32) -> Answer {
        let clock = Clock::with_id(clock).ok_or(libc::EINVAL)?;
        if flags & !(libc::TFD_CLOEXEC | libc::TFD_NONBLOCK) != 0 {
            return Err(libc::EINVAL);
        }
        let mut open = self.open();
        let announcer = self.announcer(open.files.vacant_key(), libc::EPOLLIN);
        let timer = Timer { clock, next: None, interval: 0, alarm: None, announcer };
        Ok(open.create_named(Kind::Timer(timer), flags))
    }

    pub(crate) fn period_of_timer(&self, descriptor: i32) -> Result<Period, i32> {
        let mut open = self.open();
        let file = open.find(descriptor)?;
        Ok(open.timer(file)?.period(self.now()))
    }

    pub(crate) fn set_timer(&self, descriptor: i32, flags: i32, period: Period) -> Answer {
        if flags & !libc::TFD_TIMER_ABSTIME != 0 {
            return self.unmodelled("a timer that a change of the date cancels", libc::EINVAL);
        }
        let mut open = self.open();
        let file = open.find(descriptor)?;
        let timer = open.timer(file)?;
        let wait =
            if flags == 0 { period.first } else { self.time_until(timer.clock, period.first) };
        timer.interval = period.interval.as_nanos().try_into().unwrap_or(u64::MAX);
        timer.expire_at(self, (!period.first.is_zero()).then(|| self.after(wait)));
        if timer.expiries(self.now()) > 0 {
            open.announce(file, libc::EPOLLIN as u32);
        }
        Ok(0)
    }
}
