//! The objects of a run, and who holds those that are locks.

use super::state::State;
use crate::search::Op;
use reloop::platform::Odds;
use reloop_model::{Access, Kind, ThreadId};
use rustc_hash::FxHashMap;
use std::panic::Location;

#[derive(Clone, Copy)]
pub(super) struct Holder {
    pub(super) thread: ThreadId,
    pub(super) site: &'static Location<'static>,
    /// The holder's count of switch points when it took the lock.
    pub(super) taken_at: u32,
    exclusive: bool,
}

pub(super) struct Locks {
    numbers: FxHashMap<u64, u32>,
    /// The identity and number that were last asked for, which most steps ask for again.
    latest: (u64, u32),
    /// By object number.
    holders: Vec<Vec<Holder>>,
    /// The locks on which a writer is known to wait, so that they take no new reader.
    awaited: Vec<u32>,
}

impl Locks {
    pub(super) fn new() -> Self {
        Self {
            numbers: FxHashMap::default(),
            latest: (0, 0),
            holders: vec![Vec::new()],
            awaited: Vec::new(),
        }
    }

    /// Objects are numbered in order of first use, which a replay repeats.
    #[inline(always)]
    pub(super) fn number(&mut self, identity: u64) -> u32 {
        if self.latest.0 != identity {
            self.latest = (identity, self.look_up(identity));
        }
        self.latest.1
    }

    fn look_up(&mut self, identity: u64) -> u32 {
        *self.numbers.entry(identity).or_insert_with(|| {
            self.holders.push(Vec::new());
            self.holders.len() as u32 - 1
        })
    }

    #[inline]
    pub(super) fn holders(&self, object: u32) -> &[Holder] {
        &self.holders[object as usize]
    }

    #[inline(always)]
    fn is_free_for(&self, op: Op) -> bool {
        let shares = matches!(op.access, Access::LockShared | Access::TryLockShared);
        self.holders(op.object).first().is_none_or(|holder| shares && !holder.exclusive)
            && !(shares && self.awaited.contains(&op.object))
    }

    /// Whether `op` would add a reader to those that hold its lock.
    #[inline]
    pub(super) fn joins_readers(&self, op: Op) -> bool {
        matches!(op.access, Access::LockShared | Access::TryLockShared)
            && !self.holders(op.object).is_empty()
            && self.is_free_for(op)
    }

    pub(super) fn reserve_for_writer(&mut self, object: u32) {
        self.awaited.push(object);
    }

    /// Whether a thread that wants to do `op` can run.
    #[inline(always)]
    pub(super) fn allows(&self, op: Op) -> bool {
        !matches!(op.access, Access::Lock | Access::LockShared) || self.is_free_for(op)
    }

    /// Returns false for a try that found the lock taken.
    #[inline(always)]
    pub(super) fn perform(&mut self, thread: ThreadId, op: Op, points: u32) -> bool {
        let exclusive = match op.access {
            Access::Lock | Access::TryLock => true,
            Access::LockShared | Access::TryLockShared => false,
            Access::Unlock => {
                let holders = &mut self.holders[op.object as usize];
                match holders.iter().rposition(|holder| holder.thread == thread) {
                    Some(place) if place + 1 == holders.len() => _ = holders.pop(),
                    Some(place) => _ = holders.remove(place),
                    None => {}
                }
                return true;
            }
            _ => return true,
        };
        let is_free = self.is_free_for(op);
        if is_free {
            let holder = Holder { thread, site: op.site, taken_at: points, exclusive };
            self.holders[op.object as usize].push(holder);
            self.awaited.retain(|object| *object != op.object);
        }
        is_free
    }
}

impl State {
    /// A writer that is about to take the lock may have got there already. As in std on Linux, a
    /// new reader then waits behind it. Returns whether that is so.
    #[cold]
    pub(super) fn meets_waiting_writer(&mut self, me: ThreadId, op: Op, now: u64) -> bool {
        const CHOICE: &str = "a writer waits first";
        let is_writer = |id: ThreadId| {
            let writes = |next: Op| next.access == Access::Lock && next.object == op.object;
            self.next_op(id).is_some_and(writes) && !self.threads[id.0 as usize].is_frozen
        };
        if !self.thread_ids().any(is_writer) || self.choose(CHOICE, Odds::Explored(2)) == 0 {
            return false;
        }
        self.record(now, me, Kind::Chose { label: CHOICE.into(), value: 1, site: op.site.into() });
        self.locks.reserve_for_writer(op.object);
        true
    }
}
