//! All that a run knows about its threads, and the changes that need no switch.

use super::clock::{Alarm, AlarmKey, Deadlines};
use super::decide::{Next, Scheduler};
use super::driver::MAIN;
use super::freeze::{Process, Processes};
use super::locks::Locks;
use super::os_threads::Gate;
use super::{Engine, Plan, Signs};
use crate::capture::Word;
use crate::failure::{Cause, hang};
use crate::random::{Random, Stream, mix};
use crate::recording::Recording;
use crate::search::class::Trail;
use crate::search::{Candidate, Op};
use reloop::platform::{ThreadBody, Wait};
use reloop_model::{Access, Kind, ThreadId, ThreadInfo};
use rustc_hash::FxHashMap;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

/// Why a thread is not ready.
#[derive(Clone, Copy)]
#[cfg_attr(
    not(all(feature = "capture", target_os = "linux", target_env = "gnu")),
    expect(dead_code, reason = "only the captures see a wait inside std")
)]
pub(crate) enum Blocked {
    Parked(Wait),
    StdSleep,
    StdYield,
    StdJoin(ThreadId),
    Futex(Word),
}

impl Blocked {
    fn holds_up(self, thread: ThreadId) -> bool {
        thread != MAIN && !matches!(self, Self::Parked(Wait::Idle | Wait::Watching))
    }
}

#[derive(Clone, Copy, Default)]
pub(super) enum Status {
    /// Only registered. A virtual thread stays so, since its carrier takes the turns.
    #[default]
    Unborn,
    Ready(Candidate),
    Running,
    Blocked(Blocked),
    Done,
}

#[derive(Default)]
pub(crate) struct SimThread {
    pub(super) status: Status,
    /// Until its first turn.
    pub(super) body: Option<ThreadBody>,
    pub(crate) gate: Option<Arc<Gate>>,
    pub(crate) joiner: Option<ThreadId>,
    pub(super) waker: Option<Waker>,
    /// Gets a loop out of tokio's own wait, which cannot be unwound.
    pub(super) ejector: Option<Waker>,
    /// A wake that came while it was not parked.
    pub(super) token: bool,
    alarm: Option<AlarmKey>,
    /// Its switch points and waits so far.
    pub(super) points: u32,
    /// Its switch points since it last waited or handed out work.
    pub(super) spin: u32,
    pub(super) trail: Trail,
    /// A count of `points`, and the calls of std's `yield_now` with nothing else since.
    std_yields: (u32, u64),
    pub(super) in_task: bool,
    pub(super) unwinding: bool,
    /// How often it has asked for something since the run stopped.
    pub(super) late_calls: u32,
    pub(super) process: Process,
    /// Its host is paused or has crashed. It may be ready, but is no candidate.
    pub(super) is_frozen: bool,
}

impl SimThread {
    pub(crate) fn is_done(&self) -> bool {
        matches!(self.status, Status::Done)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Running,
    /// The body has returned, and its reactor is closing.
    Closing,
    /// The main thread has ended. Others may finish, but time stands still.
    Draining,
    /// Nothing more is scheduled or recorded.
    Stopped,
    /// Threads that the scenario started through libc are let go into the real world.
    Released,
}

pub(crate) struct State {
    pub(super) phase: Phase,
    /// `None` while the driver runs.
    pub(crate) current: Option<ThreadId>,
    /// What a thread that gave way leaves for the driver.
    pub(super) next: Next,
    pub(super) threads: Vec<SimThread>,
    /// The libc handles of the threads that the scenario started through libc.
    pub(crate) guests: Vec<(usize, ThreadId)>,
    pub(super) processes: Processes,
    pub(super) scheduler: Scheduler,
    pub(super) locks: Locks,
    pub(super) deadlines: Deadlines,
    /// Threads that are blocked in the middle of their work, which a watcher could notice.
    held_up: usize,
    /// Those blocked on a futex, and whether a simulated thread has since woken that word.
    futex_waiters: Vec<(ThreadId, Word, bool)>,
    /// Set while tokio's clock moves, so that a wake can stop it.
    pub(super) interrupt: Option<Waker>,
    pub(super) recording: Recording,
    pub(super) verdict: Option<Result<String, Box<Cause>>>,
    pub(super) ended_at: u64,
    pub(super) signs: Signs,
    pub(super) user_random: Random,
    seed: u64,
    system_requests: FxHashMap<(Option<ThreadId>, usize), u64>,
}

impl State {
    pub(super) fn new(plan: &Plan) -> Self {
        let mut threads = Vec::with_capacity(16);
        threads.push(SimThread::default());
        let mut recording = Recording::default();
        recording.trace.events.reserve(64);
        Self {
            phase: Phase::Running,
            current: None,
            next: Next::Stop,
            threads,
            guests: Vec::new(),
            processes: Processes::default(),
            scheduler: Scheduler::new(plan),
            locks: Locks::new(),
            deadlines: Deadlines::default(),
            held_up: 0,
            futex_waiters: Vec::new(),
            interrupt: None,
            recording,
            verdict: None,
            ended_at: 0,
            signs: Signs::default(),
            user_random: Random::new(plan.seed, Stream::User),
            seed: plan.seed,
            system_requests: FxHashMap::default(),
        }
    }

    #[inline]
    pub(crate) fn thread(&mut self, id: ThreadId) -> &mut SimThread {
        &mut self.threads[id.0 as usize]
    }

    #[inline]
    pub(crate) fn has_stopped(&self) -> bool {
        self.phase >= Phase::Stopped
    }

    pub(super) fn stop(&mut self) {
        self.phase = self.phase.max(Phase::Stopped);
    }

    /// Stops the run. Only its first failure counts.
    pub(crate) fn fail(&mut self, cause: Cause) {
        if !self.has_stopped() {
            self.verdict = Some(Err(Box::new(cause)));
            self.stop();
        }
    }

    /// Stops the run, to be repeated on a more faithful engine.
    pub(crate) fn need(&mut self, engine: Engine, why: &'static str) {
        if self.signs.needs.is_none_or(|(needed, _)| needed < engine) {
            self.signs.needs = Some((engine, why));
        }
        self.stop();
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, now: u64, thread: ThreadId, kind: Kind) {
        if self.has_stopped() {
            return;
        }
        if let Some(current) = self.current {
            match kind {
                Kind::Started { .. } => self.thread(current).in_task = true,
                Kind::Finished { .. } => self.thread(current).in_task = false,
                _ => {}
            }
        }
        self.note_effect(0);
        self.recording.push(now, thread, kind);
    }

    pub(crate) fn register(&mut self, info: &Arc<ThreadInfo>) -> ThreadId {
        self.threads.push(SimThread::default());
        self.recording.trace.add_thread(info.clone())
    }

    /// Makes a registered thread ready for its first turn.
    pub(crate) fn begin(&mut self, id: ThreadId, body: Option<ThreadBody>) {
        self.thread(id).body = body;
        self.make_ready(id, Access::Start, Location::caller());
    }

    fn make_ready(&mut self, id: ThreadId, access: Access, site: &'static Location<'static>) {
        let candidate = self.nominate(id, Op { access, object: 0, site });
        if self.thread(id).is_frozen {
            return;
        }
        self.scheduler.add_ready(candidate);
        self.note_effect(id.0.into());
        if let Some(interrupt) = self.interrupt.take() {
            interrupt.wake();
        }
    }

    pub(super) fn block(&mut self, id: ThreadId, why: Blocked, until: Option<u64>) {
        let is_live = !matches!(why, Blocked::Parked(Wait::Watching));
        let until = until.filter(|&until| until != u64::MAX);
        let alarm = until.map(|until| self.deadlines.set(until, Alarm::Thread(id), is_live));
        self.held_up += usize::from(why.holds_up(id));
        if let Blocked::Futex(word) = why {
            self.signs.waited_in_libc = true;
            self.futex_waiters.push((id, word, false));
        }
        let thread = self.thread(id);
        thread.std_yields.0 += u32::from(matches!(why, Blocked::StdYield));
        (thread.status, thread.alarm, thread.spin) = (Status::Blocked(why), alarm, 0);
    }

    pub(super) fn unblock(&mut self, id: ThreadId) {
        let Status::Blocked(why) = self.thread(id).status else { return };
        self.held_up -= usize::from(why.holds_up(id));
        if let Some(alarm) = self.thread(id).alarm.take() {
            self.deadlines.cancel(alarm);
        }
        let (access, site) = match why {
            Blocked::Parked(Wait::Idle | Wait::Watching) => (Access::Start, Location::caller()),
            Blocked::Parked(
                Wait::Sleep(site) | Wait::Join(_, site) | Wait::Future(site) | Wait::For(_, site),
            ) => (Access::Resume, site),
            Blocked::StdSleep | Blocked::StdYield | Blocked::StdJoin(_) => {
                (Access::Resume, Location::caller())
            }
            Blocked::Futex(_) => {
                let ended = self.futex_waiters.extract_if(.., |waiter| waiter.0 == id);
                self.signs.disturbed |= ended.filter(|w| w.1.was_woken_from_outside()).count() > 0;
                (Access::Resume, Location::caller())
            }
        };
        self.make_ready(id, access, site);
    }

    /// With no thread able to run: the time to go to, and whether watchers have anything to see.
    pub(super) fn next_deadline(&self, now: u64) -> (Option<u64>, bool) {
        let is_watched = self.held_up > 0;
        let next =
            if is_watched { self.deadlines.next_with_watchers() } else { self.deadlines.next() };
        (next.map(|next| next.max(now)), is_watched)
    }

    pub(super) fn has_futex_waiter(&self) -> bool {
        !self.futex_waiters.is_empty()
    }

    /// What a thread's waker does.
    pub(super) fn unpark(&mut self, id: ThreadId) {
        match self.thread(id).status {
            Status::Blocked(Blocked::Parked(_)) => self.unblock(id),
            _ => self.thread(id).token = true,
        }
    }

    #[cfg_attr(not(all(feature = "capture", target_os = "linux")), allow(dead_code))]
    pub(crate) fn wake_futex(&mut self, address: usize, count: usize) -> usize {
        let mut woken = Vec::new();
        let waiters = self.futex_waiters.iter_mut();
        for (id, word, explained) in waiters.filter(|waiter| waiter.1.address == address) {
            word.count_own_wake();
            *explained = true;
            woken.extend((woken.len() < count).then_some(*id));
        }
        woken.iter().for_each(|id| self.unblock(*id));
        woken.len()
    }

    /// The running thread's yields in a row, this one included. 0 for the scheduler's own.
    #[cfg_attr(not(all(feature = "capture", target_os = "linux")), allow(dead_code))]
    pub(crate) fn count_std_yield(&mut self) -> u64 {
        let Some(thread) = self.current.map(|id| self.thread(id)) else { return 0 };
        let (points, yields) = thread.std_yields;
        thread.std_yields = (thread.points, if points == thread.points { yields + 1 } else { 1 });
        thread.std_yields.1
    }

    /// Wakes those whose futex word changed with no wake from inside. Returns whether there were any.
    pub(super) fn wake_changed_futexes(&mut self) -> bool {
        let waiters = self.futex_waiters.iter();
        let changed: Vec<_> = waiters.filter(|w| !w.2 && w.1.has_changed()).map(|w| w.0).collect();
        changed.iter().for_each(|id| self.unblock(*id));
        self.signs.disturbed |= !changed.is_empty();
        !changed.is_empty()
    }

    pub(super) fn has_mutex_waiter(&self) -> bool {
        self.futex_waiters.iter().any(|(_, word, _)| word.is_mutex())
    }

    /// Each thread and length has its own sequence, so that a library's one-time start-up, which
    /// only the first run of a process sees, shifts nothing else.
    #[cfg_attr(not(all(feature = "capture", target_os = "linux")), allow(dead_code))]
    pub(crate) fn fill_system_random(&mut self, buffer: &mut [u8]) {
        let made = self.system_requests.entry((self.current, buffer.len())).or_default();
        *made += 1;
        let thread = self.current.map_or(0, |id| u64::from(id.0));
        let request = mix(thread << 32 | buffer.len() as u64, *made);
        Random::new(self.seed, Stream::System(request)).fill(buffer);
    }

    /// The threads that have begun and not ended.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = ThreadId> {
        let threads = (0..).map(ThreadId).zip(&self.threads);
        threads
            .filter(|(_, t)| !matches!(t.status, Status::Unborn | Status::Done))
            .map(|(id, _)| id)
    }

    /// What each thread that is neither idle nor done is waiting for.
    pub(super) fn stuck(&self) -> Vec<(ThreadId, hang::Stuck)> {
        let describe = |thread: &SimThread| match thread.status {
            _ if thread.is_frozen => None,
            Status::Ready(Candidate { op, .. }) if !self.locks.allows(op) => {
                let holders = self.locks.holders(op.object).iter().map(|h| (h.thread, h.site));
                let explanation = self.scheduler.explanation.as_ref();
                Some(hang::Stuck::Lock {
                    object: explanation.map_or(op.object, |it| it.name(op.object).1),
                    site: op.site,
                    holders: holders.collect(),
                })
            }
            Status::Ready(Candidate { op, .. }) => Some(hang::Stuck::Busy(op.site)),
            Status::Blocked(Blocked::Parked(Wait::Idle | Wait::Watching)) => None,
            // With a runtime of its own, an idle loop waits inside tokio.
            Status::Blocked(Blocked::Futex(_)) if thread.ejector.is_some() => None,
            Status::Blocked(why) => Some(hang::Stuck::Blocked(why)),
            Status::Unborn | Status::Running | Status::Done => None,
        };
        let threads = (0..).map(ThreadId).zip(&self.threads);
        threads.filter_map(|(id, thread)| Some((id, describe(thread)?))).collect()
    }
}
