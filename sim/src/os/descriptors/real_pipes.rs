//! Pipes and Unix sockets, which are Linux's own. We only add switch points, and keep a wait on
//! one from holding up the whole run.
//!
//! While both ends are in the run, what Linux answers follows from what the run did. Once the run
//! has started a process or connected to an outside socket, it has an *outside peer*, whose answers
//! take real time.

use crate::os::{Answer, World, real};
use crate::schedule::{Blocked, Points};
use libc::pollfd;
use reloop_model::ThreadId;
use rustc_hash::FxHashSet;
use std::time::Duration;

/// How long an outside peer may hold up the whole run before the other threads get a turn. A wait
/// that it ends in this time leaves no mark on the schedule.
const PEERS_TIME: Duration = Duration::from_secs(5);
/// The most real time that one run spends on children that it polls.
const POLLED_TIME: Duration = Duration::from_secs(1);

struct Waiter {
    thread: ThreadId,
    wanted: pollfd,
    is_own: bool,
}

#[derive(Default)]
pub(super) struct RealPipes {
    /// The pipes and sockets that this run made.
    own: FxHashSet<i32>,
    /// Those that name `/dev/urandom`, and so are read from the seed.
    random: Vec<i32>,
    /// The addresses that this run's Unix sockets are bound to.
    addresses: Vec<Vec<u8>>,
    waiters: Vec<Waiter>,
    /// The threads that have let the others go first, and those of them that are still waiting.
    deferred: FxHashSet<ThreadId>,
    deferring: Vec<ThreadId>,
    /// When the run first had a peer or last polled a child, and the real time that it has given those.
    polled_at: Option<u64>,
    given: Duration,
}

impl RealPipes {
    pub(super) fn is_own(&self, descriptor: i32) -> bool {
        self.own.contains(&descriptor)
    }

    pub(super) fn add_waiter(&mut self, thread: ThreadId, wanted: &[(pollfd, bool)]) {
        let waiters = wanted.iter().map(|&(wanted, is_own)| Waiter { thread, wanted, is_own });
        self.waiters.extend(waiters);
    }

    pub(super) fn remove_waiter(&mut self, thread: ThreadId) {
        self.waiters.retain(|waiter| waiter.thread != thread);
    }
}

impl World {
    pub(crate) fn adopt_real(&self, descriptor: i32) {
        self.open().real.own.insert(descriptor);
    }

    pub(crate) fn adopt_random(&self, descriptor: i32) {
        self.open().real.random.push(descriptor);
    }

    pub(crate) fn is_own_real(&self, descriptor: i32) -> bool {
        self.open().real.is_own(descriptor)
    }

    pub(crate) fn is_random(&self, descriptor: i32) -> bool {
        self.open().real.random.contains(&descriptor)
    }

    pub(crate) fn note_real_close(&self, descriptor: i32) {
        let mut open = self.open();
        open.real.random.retain(|other| *other != descriptor);
        let was_own = open.real.own.remove(&descriptor);
        drop(open);
        // Only a process's first run owns what a library keeps in a static, so a close that wakes
        // nobody must be no step.
        if was_own && !self.lock().has_outside_peer && self.wake_real_waiters(Duration::ZERO) {
            self.file_point();
        }
    }

    pub(crate) fn note_bound(&self, address: &[u8]) {
        self.open().real.addresses.push(address.into());
    }

    pub(crate) fn note_connecting(&self, address: &[u8]) {
        if !self.open().real.addresses.iter().any(|bound| bound == address) {
            self.note_outside_peer();
        }
    }

    pub(crate) fn note_outside_peer(&self) {
        self.lock().has_outside_peer = true;
        self.open().real.polled_at.get_or_insert(self.now());
    }

    /// The run has used one of its pipes or sockets, which may have made another ready. With an
    /// outside peer, how many calls that takes is not up to the seed, so none is a switch point.
    pub(crate) fn note_real_change(&self) {
        if !self.lock().has_outside_peer {
            self.wake_real_waiters(Duration::ZERO);
            self.file_point();
        }
    }

    /// Asks whether a child has ended, with a `call` that gives 0 if not. The child first gets as much
    /// real time as the run has let pass since it began or was asked, or a loop of polls would outrun it.
    pub(crate) fn poll_child(&self, call: impl Fn() -> Answer) -> Answer {
        let previous = self.open().real.polled_at.replace(self.now());
        let mut owed = Duration::from_nanos(self.now() - previous.unwrap_or(self.now()));
        loop {
            let answer = call();
            if answer != Ok(0) || owed.is_zero() || self.open().real.given >= POLLED_TIME {
                return answer;
            }
            let nap = owed.min(Duration::from_millis(1));
            real::poll(&mut [], nap);
            owed -= nap;
            self.open().real.given += nap;
        }
    }

    /// Returns whether any was ready within `limit` of real time.
    fn wake_real_waiters(&self, limit: Duration) -> bool {
        let mut open = self.open();
        let mut wanted = Vec::from_iter(open.real.waiters.iter().map(|waiter| waiter.wanted));
        if wanted.is_empty() || !real::poll(&mut wanted, limit) {
            return false;
        }
        let mut answers = wanted.iter();
        open.real.waiters.retain(|waiter| {
            let is_ready = answers.next().is_some_and(|answer| answer.revents != 0);
            if is_ready {
                self.lock().unblock(waiter.thread);
            }
            !is_ready
        });
        true
    }

    /// For the driver, when no thread can run: waits for an outside peer, for as long in real time
    /// as it is until the next `deadline`. Returns whether a thread can run now.
    pub(crate) fn look_outside(&self, deadline: Option<u64>) -> bool {
        let deferring = self.open().real.deferring.pop();
        if let Some(thread) = deferring {
            self.lock().unblock(thread);
            return true;
        }
        let has_peer = self.lock().has_outside_peer;
        if !has_peer && deadline.is_some() {
            return false;
        }
        let longest = self.setting.config.wall_limit / 2;
        let limit = match deadline {
            _ if !self.open().real.waiters.iter().any(|waiter| waiter.is_own) => Duration::ZERO,
            Some(deadline) => Duration::from_nanos(deadline - self.now()).min(longest),
            None if has_peer => longest,
            // Another thread of the test may have been handed the other end.
            None if !self.setting.is_sealed => longest.min(Duration::from_secs(1)),
            None => Duration::ZERO,
        };
        self.wake_real_waiters(limit)
    }

    /// Before a thread first waits for an outside peer, all others run until they wait too. One of
    /// them may be feeding that peer.
    fn let_others_go_first(&self) {
        let state = self.lock();
        let Some(me) = state.current.filter(|_| state.has_outside_peer) else { return };
        drop(state);
        if self.open().real.deferred.insert(me) {
            self.open().real.deferring.push(me);
            self.block(Blocked::Descriptor, None);
        }
    }

    pub(super) fn give_outside_peer_time(&self, wanted: &mut [pollfd], limit: Option<Duration>) {
        self.let_others_go_first();
        if self.lock().has_outside_peer {
            real::poll(wanted, limit.map_or(PEERS_TIME, |limit| limit.min(PEERS_TIME)));
        }
    }

    /// Makes a call on one of the run's own pipes or sockets, which does not wait.
    pub(crate) fn call_at_once(&self, call: impl FnOnce() -> Answer) -> Answer {
        let answer = call();
        match answer {
            Ok(_) => self.note_real_change(),
            Err(libc::EAGAIN) => self.note_fruitless_call(),
            Err(_) => {}
        }
        answer
    }

    /// Makes a call on one of the run's own pipes or sockets. If it would block until `events`
    /// come, only the calling thread waits, for at most `limit`.
    pub(crate) fn call_when_ready(
        &self,
        descriptor: i32,
        events: i16,
        limit: impl FnOnce() -> Option<Duration>,
        mut call: impl FnMut() -> Answer,
    ) -> Answer {
        if self.plan.points < Points::Calls || !real::is_blocking(descriptor) {
            return self.call_at_once(call);
        }
        self.let_others_go_first();
        let until = limit().map(|limit| self.after(limit));
        loop {
            let answer = real::without_blocking(descriptor, &mut call);
            if answer != Err(libc::EAGAIN) {
                return answer.inspect(|_| self.note_real_change());
            }
            let left = until.map(|until| Duration::from_nanos(until.saturating_sub(self.now())));
            if self.poll(&mut [pollfd { fd: descriptor, events, revents: 0 }], left)? == 0 {
                return answer;
            }
        }
    }
}
