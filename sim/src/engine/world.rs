//! What a simulated thread calls to give way, to block and to end.

use super::clock::Alarm;
use super::decide::Next;
use super::os_threads::{self, Gate};
use super::state::{Blocked, Phase, State, Status};
use super::{Engine, Plan, SimPlatform, coroutines, here};
use crate::capture;
use crate::failure::Cause;
use crate::hosts::Roster;
use crate::net::Net;
use crate::search::Op;
use reloop::platform::{Object, Platform, Teardown};
use reloop_model::{Access, ThreadId};
use std::ops::{Deref, DerefMut};
use std::panic::{Location, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Waker;
use std::thread::panicking;

/// A thread that still asks for things this often after the run has stopped is given up on.
const LATE_CALLS: u32 = 100_000;

pub(crate) struct World {
    pub(crate) plan: Plan,
    pub(crate) net: Net,
    pub(crate) hosts: Roster,
    state: Mutex<State>,
    now: AtomicU64,
    ids: AtomicU64,
    /// The runtime that keeps tokio's timers, unless each loop has its own.
    pub(super) runtime: OnceLock<tokio::runtime::Handle>,
    pub(super) runtime_metrics: OnceLock<tokio::runtime::RuntimeMetrics>,
    /// Set when the scenario reads the clock from which such a timer would be made.
    pub(crate) may_have_tokio_timers: AtomicBool,
    pub(super) driver_gate: Gate,
    /// Opened when there is a result to collect.
    pub(super) finished: Arc<Gate>,
}

/// The state, with the captures off so that this lock is never itself simulated.
pub(crate) struct Locked<'a> {
    state: MutexGuard<'a, State>,
    _captures: capture::Restore,
}

impl Deref for Locked<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl World {
    pub(super) fn new(plan: Plan, finished: Arc<Gate>) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State::new(&plan)),
            net: Net::default(),
            hosts: Roster::default(),
            plan,
            now: AtomicU64::new(0),
            ids: AtomicU64::new(1),
            runtime: OnceLock::new(),
            runtime_metrics: OnceLock::new(),
            driver_gate: Gate::default(),
            may_have_tokio_timers: AtomicBool::new(false),
            finished,
        })
    }

    #[inline]
    pub(crate) fn lock(&self) -> Locked<'_> {
        let _captures = capture::off();
        Locked { state: self.state.lock().unwrap_or_else(PoisonError::into_inner), _captures }
    }

    pub(crate) fn platform(self: &Arc<Self>) -> Arc<dyn Platform> {
        Arc::new(SimPlatform::new(self.clone()))
    }

    #[inline]
    pub(crate) fn now(&self) -> u64 {
        self.now.load(Relaxed)
    }

    pub(super) fn move_clock_to(&self, time: u64) {
        self.now.store(time.max(self.now()), Relaxed);
    }

    #[inline]
    pub(super) fn next_id(&self) -> u64 {
        self.ids.fetch_add(1, Relaxed)
    }

    /// Wakes `waker` when the clock reads `time`.
    pub(crate) fn wake_at(&self, time: u64, waker: Waker) {
        self.lock().deadlines.set(time, Alarm::Wake(waker), true);
    }

    /// The state and the running thread, unless the caller is the driver or an outside thread.
    #[inline(always)]
    fn caller(&self) -> Option<(Locked<'_>, ThreadId)> {
        let mut state = self.lock();
        if !here::is_in(self) {
            state.signs.disturbed = true;
            return None;
        }
        let me = state.current?;
        // Coroutines share a panic count, so `panicking` alone could be about another thread.
        state.thread(me).unwinding &= panicking();
        Some((state, me))
    }

    pub(crate) fn switch_point(
        &self,
        access: Access,
        object: Option<&Object>,
        site: &'static Location<'static>,
    ) -> bool {
        let Some((mut state, me)) = self.caller() else { return true };
        let object = object.map_or(0, |object| state.number(object, access));
        let op = Op { access, object, site };
        let points = state.thread(me).points;
        let needs_decision = if access == Access::Unlock {
            // Others have had their chance to find the lock taken, unless this is the first point.
            let mut holders = state.locks.holders(object).iter();
            !panicking() && holders.any(|holder| holder.thread == me && holder.taken_at == points)
        } else {
            !panicking() || !state.locks.allows(op)
        };
        if needs_decision && !state.has_stopped() {
            self.check_unwind(&mut state);
            if !state.goes_on_alone(me, op, self.now()) {
                let next = state.give_way(me, Some(op), self.now());
                state = self.follow(state, me, next);
            }
        } else if !needs_decision {
            state.note_silent_step(me, op, self.now());
        }
        // A guard's drop is no place to unwind from, so that waits for the next call.
        if state.has_stopped() && access != Access::Unlock {
            state = self.unwind_unless_unwinding(state, me);
            while !state.locks.allows(op) {
                state = self.follow(state, me, Next::Stop);
            }
        }
        let points = state.thread(me).points;
        state.locks.perform(me, op, points)
    }

    /// Blocks until a wake or `until`, and may return early. False if the run has stopped.
    ///
    /// Only a park unwinds then: the other waits are inside libc's frames, which cannot be unwound.
    pub(crate) fn block(&self, why: Blocked, until: Option<u64>) -> bool {
        let Some((mut state, me)) = self.caller() else { return false };
        let is_park = matches!(why, Blocked::Parked(_));
        if !state.has_stopped() {
            let is_late = until.is_some_and(|until| until <= self.now());
            if (is_park && std::mem::take(&mut state.thread(me).token)) || is_late {
                return true;
            }
            self.check_unwind(&mut state);
            state.block(me, why, until);
            let mut next = state.give_way(me, None, self.now());
            if matches!(next, Next::Idle) {
                next = self.pass_time(&mut state).unwrap_or(next);
            }
            state = self.follow(state, me, next);
            if !state.has_stopped() {
                return true;
            }
        } else if !is_park || state.thread(me).unwinding {
            state = self.follow(state, me, Next::Stop);
        }
        if is_park {
            state = self.unwind_unless_unwinding(state, me);
        }
        let is_released = state.phase == Phase::Released;
        drop(state);
        if is_released {
            here::leave();
        }
        self.move_clock_to(until.filter(|&until| until != u64::MAX).unwrap_or(0));
        false
    }

    /// A task there would run on no loop of ours.
    pub(super) fn has_tokio_tasks(&self) -> bool {
        self.runtime_metrics.get().is_some_and(|metrics| metrics.num_alive_tasks() > 0)
    }

    /// What the driver would do with nobody able to run, in the plain case that needs no trip there.
    fn pass_time(&self, state: &mut State) -> Option<Next> {
        let (now, is_watched) = state.next_deadline(self.now());
        let now = now.filter(|now| {
            state.phase < Phase::Draining
                && !self.plan.explain
                && !self.may_have_tokio_timers.load(Relaxed)
                && !state.has_futex_waiter()
                && state.deadlines.wakes_only_threads(*now)
                && !self.has_tokio_tasks()
        })?;
        state.current = None;
        self.move_clock_to(now);
        while let Some(Alarm::Thread(id)) = state.deadlines.pop_due(now, is_watched) {
            state.unblock(id);
        }
        Some(state.decide(now))
    }

    /// A coroutine that waits while it unwinds would make every other one seem to be panicking.
    #[inline]
    fn check_unwind(&self, state: &mut State) {
        if panicking() && self.plan.engine == Engine::Coroutines {
            state.need(Engine::Threads, "a destructor waits while its thread unwinds");
        }
    }

    #[cold]
    fn unwind_unless_unwinding<'a>(&'a self, mut state: Locked<'a>, me: ThreadId) -> Locked<'a> {
        state.thread(me).late_calls += 1;
        while state.thread(me).late_calls > LATE_CALLS {
            state = self.follow(state, me, Next::Stop);
        }
        let is_unwinding = match self.plan.engine {
            Engine::Coroutines => state.thread(me).unwinding,
            Engine::Threads | Engine::Runtimes => panicking(),
        };
        if is_unwinding {
            return state;
        }
        state.thread(me).unwinding = true;
        drop(state);
        resume_unwind(Box::new(Teardown))
    }

    /// Unwinds the calling thread if the run has stopped. Otherwise nothing happens.
    pub(super) fn unwind_if_stopped(&self) {
        if let Some((state, me)) = self.caller()
            && state.has_stopped()
        {
            drop(self.unwind_unless_unwinding(state, me));
        }
    }

    /// Does what was decided, and returns when the caller has the turn again.
    #[inline]
    fn follow<'a>(&'a self, mut state: Locked<'a>, me: ThreadId, next: Next) -> Locked<'a> {
        if matches!(next, Next::Run(thread) if thread == me) {
            return state;
        }
        let since = self.now();
        match state.thread(me).gate.clone() {
            Some(gate) => {
                os_threads::pass_turn(self, state, next);
                gate.wait();
            }
            None => {
                state.next = next;
                drop(state);
                coroutines::suspend();
            }
        }
        if self.plan.explain {
            self.note_overrun(me, since);
        }
        self.lock()
    }

    /// The calling thread's body has returned or unwound. Returns who goes on.
    pub(super) fn end_thread(&self, me: ThreadId) -> (Locked<'_>, Next) {
        let mut state = self.lock();
        state.thread(me).status = Status::Done;
        if let Some(joiner) = state.thread(me).joiner {
            state.unblock(joiner);
        }
        if me == super::driver::MAIN && state.phase < Phase::Draining {
            state.phase = Phase::Draining;
            state.scheduler.start_draining();
        }
        let next = state.give_way(me, None, self.now());
        (state, next)
    }

    pub(super) fn body_ended(&self, outcome: Result<String, Cause>) {
        let mut state = self.lock();
        match outcome {
            Ok(outcome) if state.phase == Phase::Running => {
                (state.verdict, state.phase) = (Some(Ok(outcome)), Phase::Closing);
                state.ended_at = self.now();
            }
            Ok(_) => {}
            Err(cause) => state.fail(cause),
        }
    }

    /// From the panic hook. With no `cause` the panic is an expected one.
    ///
    /// False if the state is not to be had, as when the scheduler itself panics while it holds it.
    pub(crate) fn on_panic(&self, cause: Option<Cause>) -> bool {
        let mut tries = (0..1_000).map(|_| self.state.try_lock().ok());
        let locked = tries.find_map(|state| {
            state.or_else(|| {
                std::thread::sleep(std::time::Duration::from_millis(1));
                None
            })
        });
        let Some(mut state) = locked else { return false };
        if let Some(me) = state.current {
            state.thread(me).unwinding = true;
        }
        cause.into_iter().for_each(|cause| state.fail(cause));
        true
    }

    /// All that can be said of a run when the process is about to abort.
    pub(crate) fn print_failure(&self) {
        if let Some(Err(cause)) = &self.lock().verdict {
            let text = format!("reloop: seed {} failed: {cause}", self.plan.seed);
            _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
        }
    }

    /// For a thread whose panic would abort the process.
    pub(crate) fn abandon_thread(&self) -> ! {
        here::leave();
        let mut state = self.lock();
        state.stop();
        match state.current.filter(|_| self.plan.engine != Engine::Coroutines) {
            Some(me) => {
                state.signs.leaked += 1;
                state.thread(me).status = Status::Done;
                os_threads::pass_turn(self, state, Next::Stop);
            }
            // No other coroutine can unwind on an OS thread that is in the midst of a panic.
            None => {
                state.signs.leaked += state.unfinished().count().max(1);
                drop(state);
                self.finished.open();
            }
        }
        os_threads::sleep_for_ever()
    }
}
