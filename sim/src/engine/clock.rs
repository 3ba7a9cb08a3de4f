//! The deadlines of a run, in virtual nanoseconds.

use reloop_model::ThreadId;
use std::collections::BTreeMap;
use std::task::Waker;

pub(super) enum Alarm {
    Thread(ThreadId),
    Wake(Waker),
}

/// A deadline, and a number that keeps ties in the order in which they were set.
pub(super) type AlarmKey = (u64, u64);

#[derive(Default)]
pub(super) struct Deadlines {
    alarms: BTreeMap<AlarmKey, (Alarm, bool)>,
    set: u64,
    /// The alarms that are not a watcher's. With none, time passing would change nothing.
    live: usize,
}

impl Deadlines {
    pub(super) fn set(&mut self, at: u64, alarm: Alarm, is_live: bool) -> AlarmKey {
        self.set += 1;
        self.live += usize::from(is_live);
        self.alarms.insert((at, self.set), (alarm, is_live));
        (at, self.set)
    }

    pub(super) fn cancel(&mut self, key: AlarmKey) -> Option<Alarm> {
        let (alarm, is_live) = self.alarms.remove(&key)?;
        self.live -= usize::from(is_live);
        Some(alarm)
    }

    /// The first deadline, unless only watchers have any.
    #[inline]
    pub(super) fn next(&self) -> Option<u64> {
        if self.live == 0 {
            return None;
        }
        self.alarms.first_key_value().map(|((at, _), _)| *at)
    }

    pub(super) fn pop_due(&mut self, now: u64) -> Option<Alarm> {
        let (alarm, is_live) =
            self.alarms.first_entry().filter(|first| first.key().0 <= now)?.remove();
        self.live -= usize::from(is_live);
        Some(alarm)
    }
}
