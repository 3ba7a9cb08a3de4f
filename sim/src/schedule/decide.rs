//! Who runs next.

use super::explain::Explanation;
use super::pace::Pace;
use super::ready::Ready;
use super::state::{Phase, State, Status, room_for_threads};
use super::{Guide, Mishap, Plan, Points, Setting};
use crate::search::burst::Burst;
use crate::search::class::Grain;
use crate::search::exhaustive::Explorer;
use crate::search::history::History;
use crate::search::order::Order;
use crate::search::portfolio::Portfolio;
use crate::search::random::{mix, mix_text};
use crate::search::script::{Move, Script};
use crate::search::{CLOCK, Candidate, Op, Point, Strategy, View};
use reloop::platform::{Object, Odds};
use reloop_model::{Access, Kind, ThreadId};
use rustc_hash::FxHashMap;

/// A thread that passes this many switch points without waiting or handing out work is taken to be
/// spinning. When only such threads can run, time passes, or a spin on a sleeper would never end.
const SPIN: u32 = 250_000;
/// What one `yield_now` counts towards [`SPIN`].
const YIELD_WEIGHT: u32 = 1_000;
const SPIN_BETWEEN_TICKS: u32 = 2_000;
const FIRST_TICK: u64 = 10_000;
const LONGEST_TICK: u64 = 1_000_000_000;
/// How long threads may go on after the main one has ended.
const DRAINING_STEPS: u64 = 10_000;
/// So many calls on real files and uses of a `Once` do not count towards `max_steps`.
const FREE_CALLS: u32 = 1_000_000;

#[derive(Clone, Copy)]
pub(crate) enum Next {
    Run(ThreadId),
    /// Let time pass up to [`State::stall_end`], although threads are ready.
    Stall,
    /// Nobody can run.
    Idle,
    Stop,
}

/// A deadline within reach, and whether the strategy may stall up to it.
#[derive(Default)]
struct StallOffer {
    deadline: u64,
    allowed: bool,
}

pub(super) struct Decider {
    pub(super) strategy: Box<dyn Strategy>,
    grain: Grain,
    pub(super) ready: Ready,
    /// The thread that ran last, if it wants to go on. It is not in `ready`.
    pub(super) contender: Option<ThreadId>,
    last: ThreadId,
    streak: u32,
    candidates: Vec<ThreadId>,
    pub(super) steps: u64,
    pub(super) readied: u64,
    step_limit: u64,
    /// What a report gives as the limit.
    max_steps: u64,
    free_calls_left: u32,
    stall_left: u64,
    stall_offer: StallOffer,
    preempts_anywhere: bool,
    spin_tick: u64,
    pub(super) pace: Pace,
    choices_made: FxHashMap<&'static str, u32>,
    history: Option<History>,
    pub(super) hash: u64,
    /// Only when the run is being explained.
    pub(super) explanation: Option<Explanation>,
    /// Whether to record departures from the calm schedule. That costs a pass over the ready
    /// threads, so profile runs skip it.
    wants_moves: bool,
}

impl Decider {
    pub(super) fn new(plan: &Plan, setting: &Setting) -> Self {
        let strategy: Box<dyn Strategy> = match &plan.guide {
            Guide::Seed | Guide::Profile => {
                Box::new(Portfolio::new(plan.seed, plan.profile.as_ref()))
            }
            Guide::Script(moves) => Box::new(Script::new(moves)),
            Guide::Order(stretches, moves) => Box::new(Order::new(stretches, moves)),
            Guide::Burst(trigger, seed, moves) => Box::new(Burst::new(*trigger, *seed, moves)),
            Guide::Path(path) => Box::new(Explorer::new(path.clone())),
        };
        Self {
            grain: strategy.grain(),
            strategy,
            ready: Ready::new(room_for_threads(setting)),
            contender: None,
            last: ThreadId::OUTSIDE,
            streak: 0,
            candidates: Vec::with_capacity(16),
            steps: 0,
            readied: 0,
            step_limit: plan.max_steps,
            max_steps: plan.max_steps,
            free_calls_left: FREE_CALLS,
            stall_left: setting.config.max_stall.as_nanos().try_into().unwrap_or(u64::MAX),
            stall_offer: StallOffer::default(),
            preempts_anywhere: plan.points == Points::Atomics,
            spin_tick: FIRST_TICK,
            pace: Pace::new(plan),
            choices_made: FxHashMap::default(),
            history: matches!(plan.guide, Guide::Path(_)).then(History::default),
            hash: 0,
            explanation: plan.explain.then(Explanation::default),
            wants_moves: !matches!(plan.guide, Guide::Profile),
        }
    }

    pub(super) fn add_ready(&mut self, thread: ThreadId) {
        self.ready.insert(thread);
        self.readied += 1;
        self.spin_tick = FIRST_TICK;
    }

    /// For a step that only some runs take, so that all have one budget and one pace.
    pub(super) fn allow_another_step(&mut self) {
        self.step_limit = self.step_limit.saturating_add(1);
        self.pace.due = self.pace.due.saturating_add(1);
    }

    pub(super) fn start_draining(&mut self) {
        self.step_limit = self.steps + DRAINING_STEPS;
    }
}

impl State {
    /// The running thread has reached a switch point, a wait (no `op`) or its end.
    #[inline(always)]
    pub(super) fn give_way(&mut self, me: ThreadId, op: Option<Op>, now: u64) -> Next {
        self.count_step(me, op);
        if let Some(op) = op
            && self.is_alone(me, op, now)
        {
            self.threads[me.0 as usize].trail.extend(op, self.decider.grain);
            return Next::Run(me);
        }
        // An atomic may be in the midst of the reactor's own state, which asking would disturb.
        if let Some(explanation) = &mut self.decider.explanation
            && !op.is_some_and(Op::is_atomic)
        {
            explanation.note_actor(me, op.is_some(), &self.recording);
        }
        if let Some(op) = op {
            self.nominate(me, op);
            self.decider.contender = (!self.thread(me).is_frozen).then_some(me);
        } else if let Some(history) = &mut self.decider.history
            && self.threads[me.0 as usize].is_done()
        {
            // Another thread can ask whether this one has ended.
            history.touch(me, 0, false);
        }
        self.decide(now)
    }

    /// Whether a decision would plainly let `me` go on, and leave no other mark. The step must have
    /// been counted, since that can make a thread ready (invariant 5).
    #[inline(always)]
    fn is_alone(&self, me: ThreadId, op: Op, now: u64) -> bool {
        let (decider, thread) = (&self.decider, &self.threads[me.0 as usize]);
        decider.ready.is_plainly_stuck(&self.locks)
            && decider.steps <= decider.step_limit
            && decider.steps < decider.pace.due
            && decider.explanation.is_none()
            && decider.history.is_none()
            && self.phase < Phase::Stopped
            && !thread.is_frozen
            && thread.spin < SPIN
            && self.locks.allows(op)
            && self.deadline_within_reach(now).is_none()
    }

    #[inline(always)]
    fn count_step(&mut self, me: ThreadId, op: Option<Op>) {
        self.look_at_one_runtime();
        self.decider.steps += 1;
        self.decider.last = me;
        self.events_before_step = self.recording.trace.events.len();
        self.pulse.beat();
        let thread = &mut self.threads[me.0 as usize];
        thread.points += 1;
        thread.spin = match op.map(|op| op.access) {
            None => thread.spin,
            // These have weights of their own.
            Some(_) if op.is_some_and(Op::is_atomic) => thread.spin,
            Some(Access::Post) => 0,
            Some(Access::Yield) => thread.spin + YIELD_WEIGHT,
            Some(_) => thread.spin + 1,
        };
    }

    #[inline(always)]
    pub(super) fn number(&mut self, object: &Object, access: Access) -> u32 {
        let number = self.locks.number(object.identity());
        if let Some(explanation) = &mut self.decider.explanation {
            explanation.note_object(number, object.kind(), access);
        }
        number
    }

    /// Marks a thread as ready to do `op`.
    #[inline(always)]
    pub(super) fn nominate(&mut self, id: ThreadId, op: Op) {
        let thread = &mut self.threads[id.0 as usize];
        let (class, since) = (thread.trail.extend(op, self.decider.grain), self.decider.steps);
        let position = thread.trail.position();
        self.decider.ready.describe(Candidate { thread: id, position, op, since, class });
        thread.status = Status::Ready;
    }

    /// What a ready thread does next.
    pub(super) fn next_op(&self, id: ThreadId) -> Option<Op> {
        let is_ready = matches!(self.threads[id.0 as usize].status, Status::Ready);
        is_ready.then(|| self.decider.ready.candidate(id).op)
    }

    pub(crate) fn decide(&mut self, now: u64) -> Next {
        let contender = self.decider.contender;
        if self.decider.steps > self.decider.step_limit {
            self.spend_budget();
        }
        if self.has_stopped() {
            return Next::Stop;
        }
        if self.decider.ready.is_empty() && contender.is_none() {
            self.look_at_all_runtimes();
        }
        let decider = &mut self.decider;
        decider.candidates.clear();
        let mut can_continue = false;
        if let Some(contender) = contender
            && self.locks.allows(decider.ready.candidate(contender).op)
        {
            decider.candidates.push(contender);
            can_continue = true;
        }
        if !decider.ready.is_empty() {
            let crowded = decider.ready.is_crowded();
            let offset = if crowded { decider.strategy.sample_offset() } else { None };
            decider.ready.gather(&self.locks, offset, &mut decider.candidates);
        }
        if decider.candidates.is_empty() {
            return Next::Idle;
        }
        if can_continue
            && self.threads[decider.candidates[0].0 as usize].spin >= SPIN + SPIN_BETWEEN_TICKS
            && let Some(until) = self.tick_for_spinners(now)
        {
            self.stall_end = until;
            return Next::Stall;
        }
        if self.decider.steps >= self.decider.pace.due
            && self.phase == Phase::Running
            && let Some(next) = self.keep_pace(now)
        {
            return next;
        }
        self.offer_stall(now);
        let pick = match self.decider.candidates[..] {
            [only] => only,
            _ => self.consult(can_continue, now),
        };
        if pick == CLOCK {
            return self.stall(now);
        }
        self.give_turn(pick, now);
        Next::Run(pick)
    }

    #[cold]
    fn stall(&mut self, now: u64) -> Next {
        self.stall_end = self.decider.stall_offer.deadline;
        let duration = self.stall_end - now;
        self.decider.stall_left -= duration;
        self.record(now, self.decider.candidates[0], Kind::Stalled { duration });
        Next::Stall
    }

    /// For a step that an ordinary program takes by the thousand, with no thought of threads.
    pub(crate) fn allow_free_call(&mut self) {
        let decider = &mut self.decider;
        if decider.free_calls_left > 0 && self.phase == Phase::Running {
            decider.free_calls_left -= 1;
            decider.step_limit = decider.step_limit.saturating_add(1);
        }
    }

    #[cold]
    fn spend_budget(&mut self) {
        if self.phase == Phase::Running {
            let limit = self.decider.max_steps;
            self.fail(Mishap::StepBudget { limit, holds: self.holds() });
        }
        self.stop();
    }

    #[cold]
    fn tick_for_spinners(&mut self, now: u64) -> Option<u64> {
        let (decider, threads) = (&mut self.decider, &mut self.threads);
        threads[decider.last.0 as usize].spin = SPIN;
        if decider.candidates.iter().any(|id| threads[id.0 as usize].spin < SPIN) {
            return None;
        }
        decider.spin_tick = (decider.spin_tick * 2).min(LONGEST_TICK);
        Some(
            (now + decider.spin_tick)
                .min(self.deadlines.next_with_watchers().unwrap_or(u64::MAX))
                .max(now),
        )
    }

    /// The next deadline, if a stall could last until then.
    #[inline(always)]
    fn deadline_within_reach(&self, now: u64) -> Option<u64> {
        let reach = 1..=self.decider.stall_left;
        self.deadlines.next().filter(|deadline| reach.contains(&deadline.saturating_sub(now)))
    }

    #[inline]
    fn offer_stall(&mut self, now: u64) {
        let Some(deadline) = self.deadline_within_reach(now) else { return };
        let decider = &mut self.decider;
        if decider.stall_offer.deadline != deadline {
            // The driver calls wakers, and must not meet a lock that a preempted thread holds.
            let is_safe = !decider.preempts_anywhere || self.deadlines.wakes_only_threads(deadline);
            let allowed = is_safe && decider.strategy.offers_stall();
            decider.stall_offer = StallOffer { deadline, allowed };
        }
        if decider.stall_offer.allowed && self.phase == Phase::Running {
            decider.ready.describe(Candidate::clock(deadline));
            decider.candidates.push(CLOCK);
        }
    }

    #[inline(always)]
    fn consult(&mut self, can_continue: bool, now: u64) -> ThreadId {
        let decider = &mut self.decider;
        let last = decider.last;
        let mut view = View {
            candidates: decider.ready.candidates(&decider.candidates),
            can_continue,
            point: Point { thread: last, nth: self.threads[last.0 as usize].all_points() },
            streak: decider.streak,
            history: decider.history.as_ref().and_then(History::hash).map(|hash| mix(hash, now)),
            body_has_ended: self.phase > Phase::Running,
        };
        let pick = decider.strategy.pick(&view);
        debug_assert!(decider.candidates.contains(&pick), "a strategy picks a candidate");
        if let Some(explanation) = &mut decider.explanation
            && decider.wants_moves
        {
            // The strategy may have seen only a sample, and a script will see all.
            let mut all = Vec::from_iter(decider.contender.filter(|_| can_continue));
            decider.ready.gather(&self.locks, None, &mut all);
            view.candidates = decider.ready.candidates(&all);
            let stack = &self.threads[last.0 as usize].foreign_stack;
            let pick = decider.ready.candidate(pick);
            explanation.decided(&view, pick, stack, now, &mut self.recording);
        }
        // Only a rival thread counts: whether the clock is offered depends on the strategy.
        if decider.candidates[1] != CLOCK && pick != CLOCK {
            decider.streak = if can_continue && pick == last { decider.streak + 1 } else { 0 };
        }
        pick
    }

    #[inline(always)]
    pub(super) fn give_turn(&mut self, pick: ThreadId, now: u64) {
        let decider = &mut self.decider;
        let contender = decider.contender.take();
        if contender != Some(pick) {
            decider.ready.remove(pick);
            if let Some(contender) = contender {
                decider.ready.insert(contender);
            }
            if self.phase == Phase::Running {
                decider.hash = mix(decider.hash, decider.steps << 24 ^ u64::from(pick.0));
            }
        }
        if let Some(history) = &mut decider.history {
            let kind = self.recording.trace.thread(pick).kind;
            history.step(pick, kind, decider.ready.candidate(pick).op);
        }
        if let Some(explanation) = &mut decider.explanation {
            explanation.gave_turn(decider.ready.candidate(pick), now, &mut self.recording);
        }
        let thread = self.thread(pick);
        debug_assert!(matches!(thread.status, Status::Ready), "invariant 2: a pick was ready");
        debug_assert!(!thread.is_frozen, "invariant 2: a frozen thread is no candidate");
        thread.status = Status::Running;
        self.current = Some(pick);
    }

    /// Tells the exhaustive search that there is no reactor's start-up to pass over.
    pub(crate) fn begin_plain_body(&mut self) {
        if let Some(history) = &mut self.decider.history {
            history.begin_plain_body();
        }
    }

    /// Tells the exhaustive search that the running thread did something that others may notice.
    #[inline]
    pub(crate) fn note_effect(&mut self, detail: u64) {
        if let Some(history) = &mut self.decider.history {
            history.effect(self.current.unwrap_or(CLOCK), detail);
        }
    }

    pub(crate) fn choose(&mut self, label: &'static str, odds: Odds) -> u64 {
        if self.has_stopped() {
            return 0;
        }
        let decider = &mut self.decider;
        let made = decider.choices_made.entry(label).or_default();
        let nth = std::mem::replace(made, *made + 1);
        let value = decider.strategy.choose(label, nth, odds);
        if value != 0 {
            decider.hash = mix_text(mix(decider.hash ^ u64::from(nth), value), label);
            if let Some(explanation) = &mut decider.explanation {
                explanation.moves.push(Move::Choose { label: label.into(), nth, value });
            }
        }
        self.note_effect(value);
        value
    }

    /// An operation that passed with no decision still orders what the exhaustive search sees.
    #[inline]
    pub(super) fn note_silent_step(&mut self, me: ThreadId, op: Op, now: u64) {
        if let Some(history) = &mut self.decider.history {
            history.touch(me, op.object, true);
        }
        if let Some(explanation) = &mut self.decider.explanation
            && self.phase < Phase::Stopped
            && self.locks.holders(op.object).iter().any(|holder| holder.thread == me)
        {
            explanation.note_actor(me, true, &self.recording);
            explanation.stepped(me, op, now, &mut self.recording);
        }
    }
}
