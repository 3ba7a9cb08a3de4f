//! The deadlines of a run, and how much time may still pass in stalls, in virtual nanoseconds.

use reloop_model::ThreadId;
use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

/// A day. `max_stall` may be `Duration::MAX`.
const LONGEST_STALL: u64 = 86_400_000_000_000;

pub(crate) enum Alarm {
    Thread(ThreadId),
    Wake(Waker),
}

/// A deadline, and a number that keeps ties in the order in which they were set.
pub(crate) type AlarmKey = (u64, u64);

/// Alarms in order. Each step looks at the first, and it is often the only one, so it stands apart.
#[derive(Default)]
struct Queue {
    first: Option<(AlarmKey, Alarm)>,
    rest: BTreeMap<AlarmKey, Alarm>,
}

impl Queue {
    fn insert(&mut self, key: AlarmKey, alarm: Alarm) {
        let later = match &self.first {
            Some((first, _)) if *first < key => Some((key, alarm)),
            _ => self.first.replace((key, alarm)),
        };
        if let Some((key, alarm)) = later {
            self.rest.insert(key, alarm);
        }
    }

    fn remove(&mut self, key: AlarmKey) -> Option<Alarm> {
        match &self.first {
            Some((first, _)) if *first == key => self.pop(),
            _ => self.rest.remove(&key),
        }
    }

    fn pop(&mut self) -> Option<Alarm> {
        let next = if self.rest.is_empty() { None } else { self.rest.pop_first() };
        std::mem::replace(&mut self.first, next).map(|(_, alarm)| alarm)
    }

    #[inline]
    fn next(&self) -> Option<u64> {
        self.first.as_ref().map(|((at, _), _)| *at)
    }

    fn pop_due(&mut self, now: u64) -> Option<Alarm> {
        if self.next()? <= now { self.pop() } else { None }
    }
}

pub(super) struct Clock {
    alarms: Queue,
    /// The alarms of threads that only watch others. They are no reason for time to pass, and
    /// ring late if there is nothing to see.
    watchers: Queue,
    set: u64,
    stall_left: u64,
}

impl Clock {
    pub(super) fn new(max_stall: Duration) -> Self {
        let stall_left = max_stall.as_nanos().try_into().unwrap_or(u64::MAX);
        Self { alarms: Queue::default(), watchers: Queue::default(), set: 0, stall_left }
    }

    /// The next deadline, if a stall could last until then.
    #[inline(always)]
    pub(super) fn deadline_within_reach(&self, now: u64) -> Option<u64> {
        let reach = 1..=self.stall_left;
        self.next().filter(|deadline| reach.contains(&deadline.saturating_sub(now)))
    }

    /// Where a stall before a reading of the clock ends. It needs no deadline, since the program may
    /// compare the reading with one of its own.
    pub(super) fn end_of_longest_stall(&self, now: u64) -> Option<u64> {
        let end = now.saturating_add(self.stall_left.min(LONGEST_STALL));
        Some(end.min(self.next().unwrap_or(end))).filter(|end| *end > now)
    }

    pub(super) fn spend_on_stall(&mut self, length: u64) {
        self.stall_left -= length;
    }

    pub(super) fn set(&mut self, at: u64, alarm: Alarm, is_live: bool) -> AlarmKey {
        self.set += 1;
        if is_live { &mut self.alarms } else { &mut self.watchers }.insert((at, self.set), alarm);
        (at, self.set)
    }

    pub(super) fn cancel(&mut self, key: AlarmKey) {
        if self.alarms.remove(key).is_none() {
            self.watchers.remove(key);
        }
    }

    /// The first deadline that is not a watcher's.
    #[inline]
    pub(super) fn next(&self) -> Option<u64> {
        self.alarms.next()
    }

    /// As [`next`](Self::next), or a watcher's deadline that comes before it.
    pub(super) fn next_with_watchers(&self) -> Option<u64> {
        self.next().map(|next| next.min(self.watchers.next().unwrap_or(u64::MAX)))
    }

    /// Whether only threads' alarms are due at `time`.
    pub(super) fn wakes_only_threads(&self, time: u64) -> bool {
        let first = self.alarms.first.iter().map(|(key, alarm)| (key, alarm));
        let mut due = first.chain(&self.alarms.rest).take_while(|((at, _), _)| *at <= time);
        due.all(|(_, alarm)| matches!(alarm, Alarm::Thread(_)))
    }

    pub(super) fn pop_due(&mut self, now: u64, with_watchers: bool) -> Option<Alarm> {
        let watcher = if with_watchers { self.watchers.pop_due(now) } else { None };
        watcher.or_else(|| self.alarms.pop_due(now))
    }
}
