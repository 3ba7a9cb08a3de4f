//! All that a run knows about its threads, and the changes that need no switch.

use super::atomics::{Atomics, Counts};
use super::deadlines::{Alarm, AlarmKey, Deadlines};
use super::decide::{Decider, Next};
use super::freeze::{Process, Processes};
use super::futexes::FutexWaiter;
use super::handover::Handovers;
use super::locks::Locks;
use super::pulse::Pulse;
use super::unused_runtimes::UnusedRuntimes;
use super::{Ending, Hold, MAIN, Mishap, Plan, Recording, Remark, Setting, Signs};
use crate::search::Op;
use crate::search::class::Trail;
use crate::search::random::ScenarioRandom;
use crate::threads::{Gate, Stack, ThreadMemory};
use reloop::platform::{ThreadBody, Wait};
use reloop_model::{Access, Kind, Site, ThreadId, ThreadInfo};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

/// Why a thread is not ready.
#[derive(Clone, Copy)]
pub(crate) enum Blocked {
    /// In one of Reloop's own waits, which alone can be unwound.
    Parked(Wait),
    /// A loop with nothing to do, inside its tokio runtime.
    IdleLoop,
    Sleep,
    /// It has yielded or read the clock so often that it is made to pause.
    Spin,
    Join(ThreadId),
    Futex,
    Descriptor,
    /// For a simulated disk.
    Disk,
}

impl Blocked {
    fn is_idle(self) -> bool {
        matches!(self, Self::Parked(Wait::Idle | Wait::Watching) | Self::IdleLoop)
    }

    fn holds_up(self, thread: ThreadId) -> bool {
        thread != MAIN && !self.is_idle()
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Status {
    /// Only registered. A virtual thread stays so, since its carrier takes the turns.
    #[default]
    Unborn,
    Ready,
    Running,
    Blocked(Blocked),
    Done,
}

/// A thread that the scenario started through libc, as `std::thread::spawn` does.
#[derive(Default)]
pub(crate) struct Guest {
    pub(crate) joiner: Option<ThreadId>,
    pub(crate) exit_value: usize,
    /// Whether it has been joined or detached, so that its handle may be used again.
    pub(crate) is_let_go: bool,
}

/// An event loop between two turns, while tokio's own wait has its thread.
#[derive(Clone)]
pub(crate) struct IdleLoop {
    /// Gives it its next turn.
    pub(crate) waker: Waker,
    pub(crate) until: Option<u64>,
}

/// How often a thread has done something that a spin loop does, with no other step in between.
#[derive(Default)]
pub(crate) struct Streak {
    points: u32,
    count: u64,
}

#[derive(Default)]
pub(crate) struct SimThread {
    pub(crate) status: Status,
    /// Until its first turn.
    pub(crate) body: Option<ThreadBody>,
    /// For a coroutine: before its first turn, and after its end while its handle is in use.
    pub(crate) memory: Option<ThreadMemory>,
    pub(crate) stack: Range<usize>,
    /// For an OS thread.
    pub(crate) gate: Option<Arc<Gate>>,
    pub(crate) guest: Option<Guest>,
    pub(crate) waker: Option<Waker>,
    /// Stays set if the run stops meanwhile.
    pub(crate) waits_on_descriptor: bool,
    pub(crate) idle_loop: Option<IdleLoop>,
    /// A wake that came while it was not parked.
    pub(super) token: bool,
    alarm: Option<AlarmKey>,
    /// Its switch points and waits so far.
    pub(super) points: u32,
    /// The latest of those that a [careful](super::careful) run would not have had.
    pub(super) point_in_plain_code: Option<u32>,
    /// Its switch points since it last waited or handed out work.
    pub(super) spin: u32,
    pub(super) trail: Trail,
    pub(super) atomics: Counts,
    yields: Streak,
    clock_reads: Streak,
    /// Where it last gave way in foreign code, if a report is being made.
    pub(super) foreign_stack: Stack,
    pub(super) unwinding: bool,
    /// How often it has asked for something since the run stopped.
    pub(super) late_calls: u32,
    pub(super) process: Process,
    /// It gave way at a switch point that is no place for its host to end.
    pub(super) is_passing: bool,
    /// Its host is paused or has crashed. It may be ready, but is no candidate.
    pub(super) is_frozen: bool,
}

impl Streak {
    fn extend(&mut self, points: u32) -> u64 {
        let count = if self.points == points { self.count + 1 } else { 1 };
        *self = Self { points, count };
        count
    }
}

impl SimThread {
    pub(crate) fn is_done(&self) -> bool {
        matches!(self.status, Status::Done)
    }

    /// As a stored schedule counts them, which includes the quiet ones.
    pub(super) fn all_points(&self) -> u32 {
        self.points.wrapping_add(self.atomics.quiet)
    }

    /// Its yields in a row, this one included.
    pub(crate) fn count_yield(&mut self) -> u64 {
        self.yields.extend(self.points)
    }

    /// Its readings of the clock in a row, this one included.
    pub(crate) fn count_clock_read(&mut self) -> u64 {
        self.clock_reads.extend(self.points)
    }

    /// Its next step is a part of its spin, and ends no streak.
    pub(super) fn keep_streaks(&mut self) {
        self.yields.points += 1;
        self.clock_reads.points += 1;
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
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
    pub(crate) phase: Phase,
    /// `None` while the driver runs.
    pub(crate) current: Option<ThreadId>,
    /// What a thread that gave way leaves for the driver.
    pub(crate) next: Next,
    pub(crate) stall_end: u64,
    pub(super) threads: Vec<SimThread>,
    /// By libc's handle.
    pub(crate) guests: FxHashMap<usize, ThreadId>,
    pub(crate) guests_started: usize,
    pub(super) processes: Processes,
    pub(super) decider: Decider,
    pub(crate) pulse: Pulse,
    pub(super) atomics: Atomics,
    pub(super) handovers: Handovers,
    pub(super) locks: Locks,
    pub(crate) deadlines: Deadlines,
    /// Threads that are blocked in the middle of their work, which a watcher could notice.
    held_up: usize,
    pub(super) futex_waiters: Vec<FutexWaiter>,
    pub(super) unused_runtimes: UnusedRuntimes,
    /// Whether the run talks to another process, so that time may pass only once the driver has
    /// looked for its answer.
    pub(crate) has_outside_peer: bool,
    /// Set while tokio's clock moves, so that a wake can stop it.
    pub(crate) interrupt: Option<Waker>,
    pub(crate) recording: Recording,
    /// The count of events at the latest step.
    pub(super) events_before_step: usize,
    pub(crate) ending: Option<Ending>,
    pub(super) body_ended_at: Option<u64>,
    pub(crate) signs: Signs,
    pub(super) remarks: Vec<Remark>,
    /// Made on first use.
    pub(crate) user_random: Option<Box<ScenarioRandom>>,
    /// How often each thread has asked the system for so many random bytes.
    pub(crate) system_requests: FxHashMap<(Option<ThreadId>, usize), u64>,
    pub(super) is_sealed: bool,
}

/// Room in a sealed heap costs nothing until it is used, and growing would mean copying.
pub(crate) fn room_for_threads(setting: &Setting) -> usize {
    if setting.is_sealed { 128 } else { 8 }
}

impl State {
    pub(super) fn new(plan: &Plan, setting: &Setting) -> Self {
        let mut threads = Vec::with_capacity(room_for_threads(setting));
        threads.push(SimThread::default());
        let mut recording = Recording::default();
        recording.trace.events.reserve(if setting.is_sealed { 1 << 16 } else { 64 });
        Self {
            phase: Phase::Running,
            current: None,
            next: Next::Stop,
            stall_end: 0,
            threads,
            guests: FxHashMap::default(),
            guests_started: 0,
            processes: Processes::default(),
            decider: Decider::new(plan, setting),
            pulse: Pulse::new(setting.pulse),
            atomics: Atomics::new(plan),
            handovers: Handovers::of(plan, setting),
            locks: Locks::new(),
            deadlines: Deadlines::default(),
            held_up: 0,
            futex_waiters: Vec::new(),
            unused_runtimes: UnusedRuntimes::default(),
            has_outside_peer: false,
            interrupt: None,
            recording,
            events_before_step: 0,
            ending: None,
            body_ended_at: None,
            signs: Signs {
                has_no_native_form: setting.config.date.is_some(),
                pacing: plan.pacing,
                ..Signs::default()
            },
            remarks: Vec::new(),
            user_random: None,
            system_requests: FxHashMap::default(),
            is_sealed: setting.is_sealed,
        }
    }

    #[inline]
    pub(crate) fn thread(&mut self, id: ThreadId) -> &mut SimThread {
        &mut self.threads[id.0 as usize]
    }

    /// `None` for the driver.
    #[inline]
    pub(crate) fn running_thread(&mut self) -> Option<&mut SimThread> {
        self.current.map(|id| self.thread(id))
    }

    pub(crate) fn running_name(&self) -> String {
        let thread = self.current.map(|id| self.recording.trace.thread(id));
        thread.map_or("the scheduler".into(), |thread| thread.name.clone())
    }

    /// Whether a thread other than the running one could run.
    pub(crate) fn has_ready_thread(&self) -> bool {
        !self.decider.ready.is_empty()
    }

    /// How often a thread has become ready.
    pub(crate) fn readied(&self) -> u64 {
        self.decider.readied
    }

    pub(crate) fn steps(&self) -> u64 {
        self.decider.steps
    }

    #[inline]
    pub(crate) fn has_stopped(&self) -> bool {
        self.phase >= Phase::Stopped
    }

    pub(crate) fn stop(&mut self) {
        self.phase = self.phase.max(Phase::Stopped);
    }

    /// Stops the run. Only its first failure counts.
    pub(crate) fn fail(&mut self, mishap: Mishap) {
        if !self.has_stopped() {
            (self.ending, self.body_ended_at) = (Some(Err(Box::new(mishap))), None);
            self.stop();
        }
    }

    /// As [`fail`](Self::fail), for a run that cannot go on to its end. Unless it has failed
    /// already, this counts even after it has stopped.
    pub(crate) fn cut_off(&mut self, mishap: Mishap) {
        if !matches!(self.ending, Some(Err(_))) {
            self.signs.may_be_spin_lock =
                matches!(mishap, Mishap::Stuck { .. }) && self.is_any_stopped_in_plain_code();
            self.ending = Some(Err(Box::new(mishap)));
        }
        self.stop();
    }

    /// Stops a run whose main thread has ended, and whose other threads can do no more.
    pub(crate) fn finish_draining(&mut self) {
        let holds = self.holds();
        if let (false, Some(Ok(outcome))) = (holds.is_empty(), &mut self.ending) {
            let outcome = std::mem::take(outcome);
            self.ending = Some(Err(Box::new(Mishap::LeftWaiting { outcome, holds })));
        }
        self.stop();
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, now: u64, thread: ThreadId, kind: Kind) {
        if self.has_stopped() {
            return;
        }
        self.note_effect(0);
        self.recording.push(now, thread, kind);
    }

    pub(crate) fn register(&mut self, info: &Arc<ThreadInfo>) -> ThreadId {
        self.threads.push(SimThread::default());
        self.decider.ready.register_thread();
        self.recording.trace.add_thread(info.clone())
    }

    /// Makes a registered thread ready for its first turn. An OS thread needs no `memory`, and one
    /// that is already waiting at its gate no `body`.
    pub(crate) fn begin(
        &mut self,
        id: ThreadId,
        body: Option<ThreadBody>,
        memory: Option<ThreadMemory>,
    ) {
        let thread = self.thread(id);
        debug_assert!(matches!(thread.status, Status::Unborn), "a thread begins once");
        thread.stack = memory.as_ref().map_or(0..0, ThreadMemory::stack);
        (thread.body, thread.memory) = (body, memory);
        self.make_ready(id, Access::Start, Location::caller());
    }

    fn make_ready(&mut self, id: ThreadId, access: Access, site: &'static Location<'static>) {
        self.nominate(id, Op::at(access, 0, site));
        if self.thread(id).is_frozen {
            return;
        }
        self.decider.add_ready(id);
        self.note_effect(id.0.into());
        if let Some(interrupt) = self.interrupt.take() {
            interrupt.wake();
        }
    }

    pub(super) fn block(&mut self, id: ThreadId, why: Blocked, until: Option<u64>) {
        debug_assert_eq!(self.current, Some(id), "invariant 1: only the running thread can wait");
        let is_live = !matches!(why, Blocked::Parked(Wait::Watching));
        let until = until.filter(|&until| until != u64::MAX);
        let alarm = until.map(|until| self.deadlines.set(until, Alarm::Thread(id), is_live));
        self.held_up += usize::from(why.holds_up(id));
        let thread = self.thread(id);
        if matches!(why, Blocked::Spin) {
            thread.keep_streaks();
        }
        (thread.status, thread.alarm, thread.spin) = (Status::Blocked(why), alarm, 0);
    }

    pub(crate) fn unblock(&mut self, id: ThreadId) {
        let Status::Blocked(why) = self.thread(id).status else { return };
        self.held_up -= usize::from(why.holds_up(id));
        if let Some(alarm) = self.thread(id).alarm.take() {
            self.deadlines.cancel(alarm);
        }
        let (access, site) = match why {
            _ if why.is_idle() => (Access::Start, Location::caller()),
            Blocked::Parked(
                Wait::Sleep(site) | Wait::Join(_, site) | Wait::Future(site) | Wait::For(_, site),
            ) => (Access::Resume, site),
            Blocked::Futex => {
                self.end_futex_wait(id);
                (Access::Resume, Location::caller())
            }
            _ => (Access::Resume, Location::caller()),
        };
        self.make_ready(id, access, site);
    }

    /// With no thread able to run: the time to go to, and whether watchers have anything to see.
    pub(crate) fn next_deadline(&self, now: u64) -> (Option<u64>, bool) {
        let is_watched = self.held_up > 0;
        let next =
            if is_watched { self.deadlines.next_with_watchers() } else { self.deadlines.next() };
        (next.map(|next| next.max(now)), is_watched)
    }

    /// What a thread's waker does. Returns whether that made it ready, and it does more than watch.
    pub(crate) fn unpark(&mut self, id: ThreadId) -> bool {
        let Status::Blocked(Blocked::Parked(wait)) = self.thread(id).status else {
            self.thread(id).token = true;
            return false;
        };
        self.unblock(id);
        !matches!(wait, Wait::Watching)
    }

    pub(crate) fn thread_ids(&self) -> impl Iterator<Item = ThreadId> + use<> {
        (0..self.threads.len() as u32).map(ThreadId)
    }

    /// The threads that have begun and not ended.
    pub(crate) fn unfinished(&self) -> impl Iterator<Item = ThreadId> {
        let threads = self.thread_ids().zip(&self.threads);
        threads
            .filter(|(_, t)| !matches!(t.status, Status::Unborn | Status::Done))
            .map(|(id, _)| id)
    }

    /// What each thread that is neither idle nor done is waiting for.
    pub(crate) fn holds(&self) -> Vec<(ThreadId, Hold)> {
        let threads = self.thread_ids().zip(&self.threads).filter(|(_, thread)| !thread.is_frozen);
        threads.filter_map(|(id, thread)| Some((id, self.hold(id, thread)?))).collect()
    }

    fn hold(&self, id: ThreadId, thread: &SimThread) -> Option<Hold> {
        let op = self.decider.ready.candidate(id).op;
        let foreign = |does: &str, until_end_of| Hold::Foreign {
            does: does.into(),
            until_end_of,
            stack: thread.foreign_stack.clone(),
        };
        Some(match thread.status {
            Status::Unborn | Status::Running | Status::Done => return None,
            Status::Ready if !self.locks.allows(op) => {
                let holders = self.locks.holders(op.object).iter();
                let explanation = self.decider.explanation.as_ref();
                Hold::Lock {
                    object: explanation.map_or(op.object, |it| it.name(op.object).1),
                    site: op.site.into(),
                    holders: holders.map(|it| (it.thread, Site::from(it.site))).collect(),
                }
            }
            Status::Ready if op.is_foreign => foreign("is running", None),
            Status::Ready => Hold::Busy(op.site.into()),
            Status::Blocked(why) => match why {
                Blocked::Parked(Wait::Idle | Wait::Watching) | Blocked::IdleLoop => return None,
                Blocked::Futex if thread.idle_loop.is_some() => return None,
                Blocked::Parked(Wait::Future(site)) => Hold::Future(site.into()),
                Blocked::Parked(Wait::Join(other, site)) => Hold::Join(other, site.into()),
                Blocked::Parked(Wait::Sleep(site)) => Hold::Sleep(site.into()),
                Blocked::Parked(Wait::For(what, site)) => Hold::For(what.into(), site.into()),
                Blocked::Sleep => foreign("sleeps", None),
                Blocked::Disk => foreign("waits for the disk", None),
                Blocked::Spin => foreign("spins", None),
                Blocked::Join(other) => foreign("waits", Some(other)),
                Blocked::Futex | Blocked::Descriptor => foreign("waits", None),
            },
        })
    }
}
