//! The locks on a simulated file: those of `flock`, and both kinds of `fcntl`'s.

use super::store::HandleId;
use crate::os::{Answer, World};
use crate::schedule::Blocked;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LockKind {
    Shared,
    Exclusive,
}

/// Which family of calls asks.
#[derive(Clone, Copy)]
pub(crate) enum Locker {
    /// `F_SETLK`.
    Process,
    /// `F_OFD_SETLK`.
    Handle,
    /// `flock`.
    WholeFile,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// A host has only one.
    Process,
    Handle(HandleId),
    WholeFile(HandleId),
}

impl Owner {
    fn of(locker: Locker, handle: HandleId) -> Self {
        match locker {
            Locker::Process => Self::Process,
            Locker::Handle => Self::Handle(handle),
            Locker::WholeFile => Self::WholeFile(handle),
        }
    }

    /// The locks of `flock` and those of `fcntl` do not see each other.
    fn competes_with(self, other: Self) -> bool {
        self != other && matches!(self, Self::WholeFile(_)) == matches!(other, Self::WholeFile(_))
    }
}

#[derive(Clone)]
struct Lock {
    owner: Owner,
    kind: LockKind,
    range: Range<u64>,
}

#[derive(Default)]
pub(super) struct Locks(Vec<Lock>);

impl Locks {
    fn obstacle(&self, wanted: &Lock) -> Option<&Lock> {
        self.0.iter().find(|held| {
            held.owner.competes_with(wanted.owner)
                && [held.kind, wanted.kind].contains(&LockKind::Exclusive)
                && held.range.start < wanted.range.end
                && wanted.range.start < held.range.end
        })
    }

    fn release(&mut self, owner: Owner, range: &Range<u64>) {
        for held in std::mem::take(&mut self.0) {
            if held.owner != owner {
                self.0.push(held);
                continue;
            }
            let Range { start, end } = held.range;
            let rest = [start..end.min(range.start), start.max(range.end)..end].into_iter();
            self.0.extend(rest.filter(|it| !it.is_empty()).map(|range| Lock { range, ..held }));
        }
    }

    pub(super) fn release_all(&mut self, owner: Owner) {
        self.0.retain(|held| held.owner != owner);
    }
}

impl World {
    /// With no `kind` it unlocks.
    pub(crate) fn lock_file(
        &self,
        id: HandleId,
        locker: Locker,
        kind: Option<LockKind>,
        range: Range<u64>,
        may_wait: bool,
    ) -> Answer {
        self.file_point();
        let owner = Owner::of(locker, id);
        loop {
            let mut disks = self.disks();
            let handle = disks.handle(id)?;
            let locks = &mut disks.node_of(&handle).locks;
            match (locker, kind) {
                // `flock` gives up the lock that it has before it tries for another.
                (Locker::WholeFile, _) => locks.release_all(owner),
                (_, Some(LockKind::Shared)) if !handle.may_read() => return Err(libc::EBADF),
                (_, Some(LockKind::Exclusive)) if !handle.may_write() => return Err(libc::EBADF),
                _ => {}
            }
            let wanted = kind.map(|kind| Lock { owner, kind, range: range.clone() });
            if wanted.as_ref().is_none_or(|wanted| locks.obstacle(wanted).is_none()) {
                locks.release(owner, &range);
                locks.0.extend(wanted);
                drop(disks);
                self.wake_lock_waiters();
                return Ok(0);
            }
            let Some(me) = self.lock().current.filter(|_| may_wait) else {
                return Err(libc::EAGAIN);
            };
            disks.store.lock_waiters.push(me);
            drop(disks);
            self.note_blocking_call("a wait for a file lock");
            if !self.block(Blocked::Descriptor, None) {
                return Err(libc::EINTR);
            }
        }
    }

    /// `F_GETLK`: a lock that stands in the way.
    pub(crate) fn test_file_lock(
        &self,
        id: HandleId,
        locker: Locker,
        kind: LockKind,
        range: Range<u64>,
    ) -> Result<Option<(LockKind, Range<u64>)>, i32> {
        self.file_point();
        let mut disks = self.disks();
        let (handle, wanted) =
            (disks.handle(id)?, Lock { owner: Owner::of(locker, id), kind, range });
        Ok(disks.node_of(&handle).locks.obstacle(&wanted).map(|it| (it.kind, it.range.clone())))
    }

    pub(super) fn wake_lock_waiters(&self) {
        let waiters = std::mem::take(&mut self.disks().store.lock_waiters);
        waiters.into_iter().for_each(|thread| self.lock().unblock(thread));
    }
}
