//! What a simulated thread calls to give way, to block and to end.

use super::deadlines::{Alarm, AlarmKey};
use super::state::{Blocked, Phase, State, Status};
use super::{Course, MAIN, Mishap, Next, Plan, Points, Setting, Story, membership};
use crate::search::Op;
use crate::threads::{self, Engine, Gate, Guard, Lock, Stack, captures};
use reloop::platform::{Object, Teardown};
use reloop_model::{Access, Event, Kind, ObjectKind, ThreadId};
use std::ops::{Deref, DerefMut};
use std::panic::{Location, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;
use std::thread::panicking;

/// A thread that still asks for things this often after the run has stopped is given up on.
const LATE_CALLS: u32 = 100_000;
/// One step may record as many events as a run may take steps, and at least this many.
pub(super) const LEAST_EVENT_BUDGET: u64 = 1_000_000;

pub(crate) struct Scheduler {
    pub(crate) plan: Plan,
    pub(crate) setting: Setting,
    state: Lock<State>,
    now: AtomicU64,
    ids: AtomicU64,
    /// Where the driver waits while an OS thread has the turn.
    pub(crate) driver_gate: Gate,
}

/// The state, with the captures off so that this lock is never itself simulated (invariant 4).
pub(crate) struct Locked<'a> {
    state: Guard<'a, State>,
    _captures: captures::Restore,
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

impl Scheduler {
    pub(crate) fn new(plan: Plan, setting: Setting) -> Self {
        Self {
            state: Lock::new(State::new(&plan, &setting)),
            plan,
            setting,
            now: AtomicU64::new(0),
            ids: AtomicU64::new(1),
            driver_gate: Gate::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Locked<'_> {
        let _captures = captures::off();
        Locked { state: self.state.lock(), _captures }
    }

    /// For a caller that may have interrupted the scheduler itself.
    pub(crate) fn try_lock(&self) -> Option<Locked<'_>> {
        let _captures = captures::off();
        Some(Locked { state: self.state.try_lock()?, _captures })
    }

    #[inline]
    pub(crate) fn now(&self) -> u64 {
        self.now.load(Relaxed)
    }

    /// An earlier time changes nothing (invariant 3).
    pub(crate) fn move_clock_to(&self, time: u64) {
        self.now.store(time.max(self.now()), Relaxed);
    }

    #[inline]
    pub(crate) fn next_id(&self) -> u64 {
        self.ids.fetch_add(1, Relaxed)
    }

    /// Wakes `waker` when the clock reads `time`.
    pub(crate) fn wake_at(&self, time: u64, waker: Waker) -> AlarmKey {
        self.lock().deadlines.set(time, Alarm::Wake(waker), true)
    }

    /// The state and the running thread, unless the caller is the driver or an outside thread.
    #[inline(always)]
    pub(super) fn caller(&self) -> Option<(Locked<'_>, ThreadId)> {
        let mut state = self.lock();
        if !membership::is_in(self) {
            state.signs.disturbed = true;
            return None;
        }
        let me = state.current?;
        // Coroutines may share a panic count, so `panicking` alone could be about another thread.
        state.thread(me).unwinding &= panicking();
        Some((state, me))
    }

    /// Adds an event of the scenario's to the trace.
    #[inline(always)]
    pub(crate) fn record(&self, thread: ThreadId, kind: Kind) {
        if let Some(mut state) = self.before_event() {
            state.recording.push(self.now(), thread, kind);
            self.after_event(state);
        }
    }

    /// The same, but faster, for an event that is no probe's.
    #[inline(always)]
    pub(crate) fn record_plain(&self, thread: ThreadId, kind: impl FnOnce() -> Kind) {
        if let Some(mut state) = self.before_event() {
            state.recording.build(self.now(), thread, kind);
            self.after_event(state);
        }
    }

    #[inline(always)]
    fn before_event(&self) -> Option<Locked<'_>> {
        let mut state = self.lock();
        if state.has_stopped() {
            self.after_event(state);
            return None;
        }
        state.note_effect(0);
        Some(state)
    }

    #[inline(always)]
    fn after_event(&self, state: Locked<'_>) {
        if state.recording.trace.events.len() as u64 > LEAST_EVENT_BUDGET {
            self.check_event_budget(state);
        }
    }

    #[cold]
    fn check_event_budget(&self, mut state: Locked<'_>) {
        let in_all = state.recording.trace.events.len();
        // A step adds up to three events to a run that is explained, which must not end sooner.
        let explaining = if self.plan.explain { 3 * state.steps() } else { 0 };
        let (counted, limit) = match self.setting.config.most_events() {
            most if in_all as u64 > most.saturating_add(explaining) => (in_all, most),
            _ => {
                let limit = self.plan.max_steps.max(LEAST_EVENT_BUDGET);
                (in_all.saturating_sub(state.events_before_step), limit)
            }
        };
        if counted as u64 > limit && state.current.is_some() && membership::is_in(self) {
            let name = state.running_name();
            state.fail(Mishap::EventBudget { name, limit });
            state.signs.was_cut_off = true;
            drop(state);
            self.abandon_thread();
        }
    }

    pub(crate) fn switch_point(
        &self,
        access: Access,
        object: Option<&Object>,
        site: &'static Location<'static>,
    ) -> bool {
        let Some((mut state, me)) = self.caller() else { return true };
        if object.is_some_and(|it| it.kind() == ObjectKind::Once) {
            if self.plan.points < Points::Calls || self.plan.is_careful {
                return true;
            }
            state.note_point_in_plain_code(me);
            state.allow_free_call();
        }
        let object = object.map_or(0, |object| state.number(object, access));
        // One value for all these uses would be kept in memory, which is slow to read back.
        let op = || Op::at(access, object, site);
        let points = state.thread(me).points;
        let needs_decision = if access == Access::Unlock {
            // Others have had their chance to find the lock taken, unless this is the first point.
            let mut holders = state.locks.holders(object).iter();
            !panicking() && holders.any(|holder| holder.thread == me && holder.taken_at == points)
        } else {
            !panicking() || !state.locks.allows(op())
        };
        if needs_decision && !state.has_stopped() {
            state = self.offer_turn(state, me, op());
        } else if !needs_decision {
            state.note_silent_step(me, op(), self.now());
        }
        if state.locks.joins_readers(op()) && state.meets_waiting_writer(me, op(), self.now()) {
            state = self.offer_turn(state, me, op());
        }
        // A guard's drop is no place to unwind from, so that waits for the next call.
        if state.has_stopped() && access != Access::Unlock {
            state = self.unwind_unless_unwinding(state, me);
            while !state.locks.allows(op()) {
                state = self.follow(state, me, Next::Stop);
            }
        }
        let points = state.thread(me).points;
        state.locks.perform(me, op(), points)
    }

    /// A switch point in code that does not know of Reloop, if this run has those of `since`.
    /// It never unwinds.
    #[track_caller]
    pub(crate) fn foreign_point(&self, access: Access, since: Points) {
        if access == Access::Yield {
            self.give_way_in_foreign_code(access, since, false);
        } else if !self.plan.is_careful {
            self.give_way_in_foreign_code(access, since, true);
        }
    }

    /// One at which the caller's host may crash, which even a careful run has.
    #[track_caller]
    pub(crate) fn crash_point(&self) {
        self.give_way_in_foreign_code(Access::Write, Points::Calls, false);
    }

    #[track_caller]
    fn give_way_in_foreign_code(&self, access: Access, since: Points, is_optional: bool) {
        if !self.setting.has_points(&self.plan, since) || panicking() {
            return;
        }
        let Some((mut state, me)) = self.caller() else { return };
        if state.has_stopped() {
            // A thread that spins here must not hold up the end of the run.
            return drop(self.follow(state, me, Next::Stop));
        }
        if access == Access::Yield {
            state.thread(me).keep_streaks();
        }
        if is_optional {
            state.note_point_in_plain_code(me);
        }
        if self.plan.wants_story {
            state.thread(me).foreign_stack = Stack::here();
        }
        let op = Op { is_foreign: true, ..Op::at(access, 0, Location::caller()) };
        drop(self.offer_turn(state, me, op));
    }

    #[inline(always)]
    pub(super) fn offer_turn<'a>(
        &'a self,
        mut state: Locked<'a>,
        me: ThreadId,
        op: Op,
    ) -> Locked<'a> {
        self.check_unwind(&mut state);
        let next = state.give_way(me, Some(op), self.now());
        self.follow(state, me, next)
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
            if self.plan.wants_story && !is_park && state.thread(me).idle_loop.is_none() {
                state.thread(me).foreign_stack = Stack::here();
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
        drop(state);
        self.move_clock_to(until.filter(|&until| until != u64::MAX).unwrap_or(0));
        false
    }

    /// What the driver would do with nobody able to run, in the plain case that needs no trip there.
    fn pass_time(&self, state: &mut State) -> Option<Next> {
        let (now, is_watched) = state.next_deadline(self.now());
        let now = now.filter(|now| {
            state.phase < Phase::Draining
                && !self.plan.explain
                && !self.setting.has_one_runtime(&self.plan)
                && !state.may_be_woken_from_outside()
                && !state.has_outside_peer
                && state.deadlines.wakes_only_threads(*now)
        })?;
        state.current = None;
        self.move_clock_to(now);
        while let Some(Alarm::Thread(id)) = state.deadlines.pop_due(now, is_watched) {
            state.unblock(id);
        }
        Some(state.decide(now))
    }

    /// If coroutines share a panic count, one that waited while it unwound would make all the
    /// others seem to be panicking.
    #[inline(always)]
    fn check_unwind(&self, state: &mut State) {
        #[cold]
        fn refuse(state: &mut State) {
            state.fail(Mishap::Uncontrolled {
                what: "waited in a destructor while its thread unwound".into(),
                advice: "Coroutines share a count of panics here. Use `Mode::Threads`.".into(),
                stack: Stack::here(),
            });
        }
        if self.setting.engine == Engine::SharedLocals && panicking() {
            refuse(state);
        }
    }

    #[cold]
    fn unwind_unless_unwinding<'a>(&'a self, mut state: Locked<'a>, me: ThreadId) -> Locked<'a> {
        let is_unwinding = match self.setting.engine {
            Engine::SharedLocals => state.thread(me).unwinding,
            Engine::Kernel | Engine::Threads => panicking(),
        };
        state.thread(me).late_calls += 1;
        // The driver of a sealed run never comes back to a thread once the run has stopped.
        while state.thread(me).late_calls > LATE_CALLS || (self.setting.is_sealed && !is_unwinding)
        {
            state = self.follow(state, me, Next::Stop);
        }
        if is_unwinding {
            return state;
        }
        state.thread(me).unwinding = true;
        drop(state);
        resume_unwind(Box::new(Teardown))
    }

    /// Unwinds the calling thread if the run has stopped. Otherwise nothing happens.
    pub(crate) fn unwind_if_stopped(&self) {
        if let Some((state, me)) = self.caller()
            && state.has_stopped()
        {
            drop(self.unwind_unless_unwinding(state, me));
        }
    }

    /// Does what was decided, and returns when the caller has the turn again.
    #[inline(always)]
    pub(super) fn follow<'a>(&'a self, state: Locked<'a>, me: ThreadId, next: Next) -> Locked<'a> {
        match next {
            Next::Run(thread) if thread == me => state,
            _ => self.leave_turn(state, me, next),
        }
    }

    fn leave_turn<'a>(&'a self, mut state: Locked<'a>, me: ThreadId, next: Next) -> Locked<'a> {
        let since = self.now();
        match state.thread(me).gate.clone() {
            Some(gate) => {
                self.pass_turn(state, next);
                gate.wait();
            }
            None => {
                state.next = next;
                drop(state);
                threads::suspend(if let Next::Run(id) = next { Some(id.0 as usize) } else { None });
            }
        }
        let mut state = self.lock();
        if state.phase == Phase::Released {
            drop(state);
            membership::leave();
            return self.lock();
        }
        debug_assert_eq!(state.current, Some(me), "invariant 1: only the chosen thread runs");
        if self.plan.wants_story {
            self.note_overrun(&mut state, me, since);
        }
        state
    }

    /// Among OS threads: gives the turn straight to the next one, or else to the driver.
    pub(crate) fn pass_turn(&self, mut state: Locked<'_>, next: Next) {
        let gate = match next {
            Next::Run(id) => state.thread(id).gate.clone(),
            _ => {
                state.current = None;
                None
            }
        };
        state.next = next;
        drop(state);
        gate.as_deref().unwrap_or(&self.driver_gate).open();
    }

    /// Records the stack of the call in which a handler used up its loop's budget, if `me` is still
    /// inside such a call, which it began at `since`.
    #[cold]
    fn note_overrun(&self, state: &mut State, me: ThreadId, since: u64) {
        let (at, recording) = (self.now(), &mut state.recording);
        let budget = self.setting.config.hazard_limits().loop_budget;
        let Some(budget) = budget.filter(|_| at > since) else { return };
        if reloop_model::has_just_overrun(&recording.trace, me, at, budget) {
            // Not through `record`, since a wait that never ends is left only at teardown.
            let kind = Kind::Overran { callers: vec![recording.keep_stack(Stack::here())] };
            recording.trace.events.push(Event { at, thread: me, kind });
        }
    }

    /// The calling thread's body has returned or unwound. Returns who goes on.
    pub(crate) fn end_thread(&self, me: ThreadId) -> (Locked<'_>, Next) {
        let mut state = self.lock();
        state.thread(me).status = Status::Done;
        if let Some(joiner) = state.thread(me).guest.as_ref().and_then(|guest| guest.joiner) {
            state.unblock(joiner);
        }
        if me == MAIN && state.phase < Phase::Draining {
            state.phase = Phase::Draining;
            state.decider.start_draining();
        }
        let next = state.give_way(me, None, self.now());
        (state, next)
    }

    /// Ends the running thread where it stands, with no unwinding.
    pub(crate) fn abandon_thread(&self) -> ! {
        captures::set(false);
        let Some(me) = self.lock().current else { std::process::abort() };
        let (mut state, next) = self.end_thread(me);
        state.signs.leaked += usize::from(!self.setting.is_sealed);
        if self.setting.engine == Engine::SharedLocals && panicking() {
            // No other coroutine can unwind on an OS thread that is in the midst of a panic.
            state.signs.was_cut_off = true;
        }
        loop {
            state = self.follow(state, me, next);
        }
    }

    pub(crate) fn body_ended(&self, ending: Result<String, Mishap>) {
        let mut state = self.lock();
        match ending {
            Ok(outcome) if state.phase == Phase::Running => {
                (state.ending, state.phase) = (Some(Ok(outcome)), Phase::Closing);
                state.body_ended_at = Some(self.now());
            }
            Ok(_) => {}
            Err(mishap) => state.fail(mishap),
        }
    }

    /// From the panic hook. With no `mishap` the panic is an expected one.
    ///
    /// False if the state is not to be had, as when the scheduler itself panics while it holds it.
    pub(crate) fn on_panic(&self, mishap: Option<Mishap>) -> bool {
        for _ in 0..1_000 {
            let Some(mut state) = self.try_lock() else {
                std::thread::sleep(std::time::Duration::from_millis(1));
                continue;
            };
            if let Some(thread) = state.running_thread() {
                thread.unwinding = true;
            }
            if let Some(mishap) = mishap {
                state.fail(mishap);
            }
            return true;
        }
        false
    }

    pub(crate) fn conclude(&self) -> (Course, Story) {
        self.lock().conclude(self.now())
    }
}
