//! Files on the real disk. Linux answers, and each call is followed by a switch point.
//!
//! That begins with the run's first change to a file. Reads alone cannot race, and those that set up
//! a library happen only in a process's first run, so they must not shift its schedule.

use crate::os::net::HostId;
use crate::os::{Answer, World, real};
use crate::schedule::{Blocked, Points};
use reloop_model::{Access, ThreadId};
use rustc_hash::FxHashMap;

/// libc reads these while it holds locks of its own, and no scenario writes them.
const SYSTEM: [&[u8]; 7] =
    [b"/proc/", b"/sys/", b"/dev/", b"/etc/", b"/usr/", b"/lib/", b"/lib64/"];
/// Projects and their files are often kept in these.
const NOT_SYSTEM: [&[u8]; 3] = [b"/dev/shm/", b"/usr/src/", b"/usr/local/src/"];

#[derive(Default)]
pub(super) struct RealFiles {
    /// The descriptors of the files that this run has opened, each with its host.
    own: FxHashMap<i32, HostId>,
    has_changed_one: bool,
    lock_waiters: Vec<ThreadId>,
}

pub(crate) fn is_system_path(path: &[u8]) -> bool {
    let is_in = |folders: &[&[u8]]| folders.iter().any(|folder| path.starts_with(folder));
    is_in(&SYSTEM) && !is_in(&NOT_SYSTEM)
}

impl World {
    /// The switch point of a file call at which its host does not end.
    pub(crate) fn file_point(&self) {
        self.passing_point(Access::Write);
    }

    pub(crate) fn adopt_real_file(&self, descriptor: i32) {
        self.open().real_files.own.insert(descriptor, self.own_host());
    }

    pub(crate) fn is_own_real_file(&self, descriptor: i32) -> bool {
        self.open().real_files.own.contains_key(&descriptor)
    }

    pub(crate) fn on_real_file(&self, is_change: bool, call: impl FnOnce() -> Answer) -> Answer {
        if is_change && !std::mem::replace(&mut self.open().real_files.has_changed_one, true) {
            self.real_file_point();
        }
        let answer = call();
        // A temporary name may be taken by another job that runs the same seed, and is tried again.
        if answer != Err(libc::EEXIST) && self.open().real_files.has_changed_one {
            self.real_file_point();
        }
        answer
    }

    fn real_file_point(&self) {
        if self.plan.points >= Points::Calls && !self.plan.is_careful {
            let mut state = self.lock();
            state.signs.switched_at_real_files = true;
            state.allow_free_call();
            drop(state);
            self.file_point();
        }
    }

    /// Takes or gives up a lock through `descriptor`. `call` is told whether it may wait for real.
    pub(crate) fn lock_real_file(
        &self,
        descriptor: i32,
        may_wait: bool,
        call: impl Fn(bool) -> Answer,
    ) -> Answer {
        loop {
            let answer = call(false);
            let me = self.lock().current;
            let mut open = self.open();
            let files = &mut open.real_files;
            let Some(me) = me.filter(|_| may_wait && answer == Err(libc::EAGAIN)) else {
                drop(open);
                return answer.inspect(|_| self.wake_real_lock_waiters());
            };
            let is_rival =
                |other: i32| other != descriptor && real::is_same_file(other, descriptor);
            let is_held_in_run = files.own.keys().any(|it| is_rival(*it) && real::holds_lock(*it));
            if !is_held_in_run || self.plan.points < Points::Calls {
                drop(open);
                call(true)?;
                continue;
            }
            files.lock_waiters.push(me);
            drop(open);
            self.note_blocking_call("a wait for a file lock");
            if !self.block(Blocked::Descriptor, None) {
                return Err(libc::EINTR);
            }
        }
    }

    fn wake_real_lock_waiters(&self) {
        let waiters = std::mem::take(&mut self.open().real_files.lock_waiters);
        waiters.into_iter().for_each(|thread| self.lock().unblock(thread));
    }

    pub(crate) fn forget_real_file(&self, descriptor: i32) {
        self.open().real_files.own.remove(&descriptor);
        self.wake_real_lock_waiters();
    }

    /// The process of `host` has ended.
    pub(crate) fn release_real_locks(&self, host: HostId) {
        let open = self.open();
        let of_host = open.real_files.own.iter().filter(|(_, own)| **own == host);
        of_host.for_each(|(descriptor, _)| real::unlock(*descriptor));
        drop(open);
        self.wake_real_lock_waiters();
    }
}
