//! The files that are Linux's own. We keep a wait on one from holding up the whole run.
//!
//! Once a run has started a process or connected to a real socket, it has an *outside peer*, whose
//! answers take real time.

use super::{FileId, Open};
use crate::os::{Answer, World, real};
use crate::schedule::Blocked;
use libc::{epoll_event, pollfd};
use reloop_model::ThreadId;
use rustc_hash::FxHashSet;
use std::time::Duration;

/// How long an outside peer may hold up the whole run before the other threads get a turn. A wait
/// that it ends in this time leaves no mark on the schedule.
const PEERS_TIME: Duration = Duration::from_secs(5);
/// The same, while another thread waits for a peer too. That one may have to go on first.
const SHARED_TIME: Duration = Duration::from_millis(250);
/// The most real time that one run spends on children that it polls.
const POLLED_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The process had it before the run, and keeps it afterwards.
    Inherited,
    /// Calls on it are only passed on.
    Plain,
    /// It is `/dev/urandom`, and so is read from the seed.
    Random,
    /// A pipe, a socket or the like, on which a call may have to wait.
    Stream,
}

#[derive(Clone, Copy)]
pub(crate) struct Real {
    /// Linux's own.
    pub(crate) number: i32,
    pub(crate) role: Role,
}

impl Real {
    pub(super) fn readiness(self) -> u32 {
        let mut wanted = [pollfd { fd: self.number, events: !0, revents: 0 }];
        real::poll(&mut wanted, Duration::ZERO);
        u32::from(wanted[0].revents as u16)
    }
}

#[derive(Default)]
pub(super) struct Outside {
    /// It reports each change of a real file that has ever been waited for.
    epoll: Option<real::Epoll>,
    /// The addresses that this run's real sockets are bound to.
    addresses: Vec<Vec<u8>>,
    /// The threads that have let the others go first, and those of them that are still waiting.
    deferred: FxHashSet<ThreadId>,
    deferring: Vec<ThreadId>,
    /// When the run first had a peer or last polled a child, and the real time that it has given those.
    polled_at: Option<u64>,
    given: Duration,
}

impl Open<'_> {
    /// From now on the changes of `file` are announced, if it is real.
    pub(super) fn watch_real(&mut self, file: FileId) -> Result<(), i32> {
        let Some(Real { number, .. }) = self.files[file].real() else { return Ok(()) };
        let epoll = self.outside.epoll.take().map_or_else(real::Epoll::new, Ok)?;
        self.outside.epoll.insert(epoll).watch(number, file as u64)
    }

    /// Returns whether there was any.
    pub(super) fn announce_real_changes(&mut self) -> bool {
        let mut any = false;
        while let Some(epoll) = &self.outside.epoll {
            let mut events = [epoll_event { events: 0, u64: 0 }; 16];
            let count = epoll.take_events(&mut events);
            for event in &events[..count] {
                if self.files.contains(event.u64 as FileId) {
                    self.announce(event.u64 as FileId, event.events);
                }
            }
            any |= count > 0;
            if count < events.len() {
                break;
            }
        }
        any
    }

    fn has_blocked_stream(&self) -> bool {
        let mut awaited = self.files.iter().filter(|(_, file)| !file.waiters.is_empty());
        awaited.any(|(_, file)| file.real().is_some_and(|real| real.role == Role::Stream))
    }

    fn awaits_real_stream(&self) -> bool {
        self.files.iter().any(|(_, file)| {
            let is_awaited = !file.waiters.is_empty()
                || file.watchers.iter().any(|(epoll, _)| !self.files[*epoll].waiters.is_empty());
            is_awaited && file.real().is_some_and(|real| real.role == Role::Stream)
        })
    }
}

impl World {
    pub(super) fn close_real(&self, Real { number, role }: Real) -> Answer {
        let open = self.open();
        if let Some(epoll) = &open.outside.epoll {
            epoll.forget(number);
        }
        // The process's later runs need it too.
        if role == Role::Inherited && !open.table.shares_numbers() {
            return Ok(0);
        }
        drop(open);
        let answer = real::close(number);
        if role == Role::Stream && !self.lock().has_outside_peer() {
            self.closing(|| _ = self.open().announce_real_changes());
        }
        answer
    }

    pub(crate) fn note_bound(&self, address: &[u8]) {
        self.open().outside.addresses.push(address.into());
    }

    pub(crate) fn note_connecting(&self, address: &[u8]) {
        if !self.open().outside.addresses.iter().any(|bound| bound == address) {
            self.note_outside_peer();
        }
    }

    pub(crate) fn note_outside_peer(&self) {
        self.lock().note_outside_peer();
        self.open().outside.polled_at.get_or_insert(self.now());
    }

    /// The run has used one of its pipes or sockets, which may have made another ready. With an
    /// outside peer, how many calls that takes is not up to the seed, so none is a switch point.
    pub(crate) fn note_real_change(&self) {
        if !self.lock().has_outside_peer() {
            self.open().announce_real_changes();
            self.file_point();
        }
    }

    /// Asks whether a child has ended, with a `call` that gives 0 if not. The child first gets as much
    /// real time as the run has let pass since it began or was asked, or a loop of polls would outrun it.
    pub(crate) fn poll_child(&self, call: impl Fn() -> Answer) -> Answer {
        let previous = self.open().outside.polled_at.replace(self.now());
        let mut owed = Duration::from_nanos(self.now() - previous.unwrap_or(self.now()));
        loop {
            let answer = call();
            if answer != Ok(0) || owed.is_zero() || self.open().outside.given >= POLLED_TIME {
                return answer;
            }
            let nap = owed.min(Duration::from_millis(1));
            real::poll(&mut [], nap);
            owed -= nap;
            self.open().outside.given += nap;
        }
    }

    #[cfg(not(kernel))]
    fn handles_signals(&self) -> bool {
        false
    }

    #[cfg(not(kernel))]
    fn await_signal_or(&self, fd: i32, limit: Duration) -> bool {
        real::poll(&mut [pollfd { fd, events: libc::POLLIN, revents: 0 }], limit);
        false
    }

    /// For the driver, when no thread can run: waits for an outside peer, for as long in real time
    /// as it is until the next `deadline`. Returns whether a thread can run now.
    pub(crate) fn look_outside(&self, deadline: Option<u64>) -> bool {
        let deferring = self.open().outside.deferring.pop();
        if let Some(thread) = deferring {
            self.lock().unblock(thread);
            return true;
        }
        let has_peer = self.lock().has_outside_peer();
        if !has_peer && deadline.is_some() {
            return false;
        }
        let longest = self.setting.config.wall_limit / 2;
        let limit = match deadline {
            _ if !self.open().awaits_real_stream() && !self.handles_signals() => Duration::ZERO,
            Some(deadline) => Duration::from_nanos(deadline - self.now()).min(longest),
            None if has_peer => longest,
            None => Duration::ZERO,
        };
        let epoll = self.open().outside.epoll.as_ref().map_or(-1, real::Epoll::descriptor);
        let was_signalled = self.await_signal_or(epoll, limit);
        self.open().announce_real_changes() || was_signalled
    }

    /// Before a thread first waits for an outside peer, all others run until they wait too. One of
    /// them may be feeding that peer.
    fn let_others_go_first(&self) {
        let state = self.lock();
        let Some(me) = state.current().filter(|_| state.has_outside_peer()) else { return };
        drop(state);
        if self.open().outside.deferred.insert(me) {
            self.open().outside.deferring.push(me);
            self.block(Blocked::Descriptor, None);
        }
    }

    /// If all that is `wanted` is real, gives other processes their time. Returns whether that was
    /// the whole wait, as it is when the run has made none of these files.
    pub(super) fn wait_in_real_time(&self, wanted: &[pollfd], limit: Option<Duration>) -> bool {
        let (mut real, mut has_own) = (Vec::new(), false);
        for it in wanted.iter().filter(|it| it.fd >= 0) {
            let Ok(Some(Real { number, role })) = self.real_file(it.fd) else { return false };
            real.push(pollfd { fd: number, ..*it });
            has_own |= role == Role::Stream;
        }
        let limit = limit.unwrap_or(Duration::MAX);
        if !has_own && !real.is_empty() {
            real::poll(&mut real, limit);
            return true;
        }
        if has_own && self.lock().has_outside_peer() {
            self.let_others_go_first();
            // One that is yet to have its turn may be what the peer waits for.
            if self.open().outside.deferring.is_empty() {
                let longest =
                    if self.open().has_blocked_stream() { SHARED_TIME } else { PEERS_TIME };
                real::poll(&mut real, limit.min(longest).min(self.setting.config.wall_limit / 2));
            }
        }
        false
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
        (descriptor, number): (i32, i32),
        events: i16,
        limit: impl FnOnce() -> Option<Duration>,
        mut call: impl FnMut() -> Answer,
    ) -> Answer {
        if !real::is_blocking(number) {
            return self.call_at_once(call);
        }
        self.let_others_go_first();
        let until = limit().map(|limit| self.after(limit));
        loop {
            let answer = real::without_blocking(number, &mut call);
            if answer != Err(libc::EAGAIN) {
                return answer.inspect(|_| self.note_real_change());
            }
            let left = self.time_left(until);
            if self.poll(&mut [pollfd { fd: descriptor, events, revents: 0 }], left)? == 0 {
                return answer;
            }
        }
    }
}
