//! The switch points before and after each atomic operation, in a build that has the hooks.
//!
//! All of them are counted, so that a stored schedule can name any. Most are *quiet*, and pass
//! with no decision.

use super::scheduler::Locked;
use super::state::State;
use super::{Guide, Next, Plan, Points, Scheduler};
use crate::search::attention::Attention;
use crate::search::random::mix;
use crate::search::{Op, Point};
use crate::threads::Stack;
use reloop_model::{Access, ThreadId};
use std::panic::Location;

/// A thread that has changed nothing for this many operations may be spinning, and yields.
const IDLE_PER_YIELD: u32 = 64;
/// However quiet they are, one in this many operations is a step, so that no spin goes unseen.
const MOST_QUIET: u32 = 1_024;
/// What that step counts towards the belief that its thread spins: if the thread has changed
/// nothing, time passes after about a million operations, and otherwise after 16 million.
const SPIN_WEIGHTS: [u32; 2] = [16 * 16, 16];
/// In a run that does not count atomics, a thread is left alone for this many.
const MOST_UNCOUNTED: u32 = 1 << 16;
/// After each so many steps at atomics, the gap between two grows by one.
const STEPS_PER_THINNING: u32 = 20_000;

/// What a hook knows.
#[derive(Clone, Copy)]
pub(crate) struct Atomic {
    /// Only if it is the same whenever the run is repeated.
    pub(crate) address: Option<usize>,
    pub(crate) is_static: bool,
    /// The return address, from the start of the program.
    pub(crate) caller: usize,
    pub(crate) stack_pointer: usize,
    pub(crate) writes: bool,
    /// Whether it is what `Arc` does when it is cloned or dropped.
    pub(crate) counts_references: bool,
    pub(crate) is_done: bool,
    pub(crate) has_changed: bool,
}

/// One thread's counts.
#[derive(Default)]
pub(super) struct Counts {
    /// Its quiet switch points.
    pub(super) quiet: u32,
    /// Its switch points and waits as of its latest atomic, which tells whether it has done more.
    points: u32,
    /// Since it last did anything else: its operations, and those since one changed a value.
    in_a_row: u32,
    idle: u32,
}

/// One run's.
pub(super) struct Atomics {
    attention: Attention,
    offered: u32,
    steps: u32,
}

impl Atomics {
    pub(super) fn new(plan: &Plan) -> Self {
        let attention = match plan.guide {
            Guide::Profile => Attention::EVERYTHING,
            _ => Attention::of_seed(plan.seed),
        };
        Self { attention, offered: 0, steps: 0 }
    }

    /// A long run would otherwise be too slow to repeat and too large to record.
    fn takes_offer(&mut self) -> bool {
        self.offered += 1;
        let is_taken = self.offered > self.steps / STEPS_PER_THINNING;
        if is_taken {
            (self.offered, self.steps) = (0, self.steps + 1);
        }
        is_taken
    }
}

impl Scheduler {
    /// Nearly all calls end in this function, so it does as little as it can.
    #[inline(always)]
    pub(crate) fn atomic_point(&self, atomic: Atomic) {
        let Some((mut state, me)) = self.caller() else { return };
        // Outside a seal, what a static holds depends on earlier runs and on other jobs.
        let is_counted = self.plan.points == Points::Atomics
            && (self.setting.is_sealed || !atomic.is_static)
            && !state.has_stopped();
        if state.watch_for_spin(me, atomic, is_counted) {
            let code = state.code_of(me, atomic);
            self.yield_at_atomic(state, me, code);
        } else if is_counted && self.is_step(&mut state, me, atomic) {
            let identity = atomic.address.map(|address| address as u64 | 1 << 63);
            let object = identity.map_or(0, |identity| state.locks.number(identity));
            let access = if atomic.writes { Access::Write } else { Access::Read };
            let code = state.code_of(me, atomic);
            state.decider.allow_another_step();
            self.step_at_atomic(state, me, access, object, code);
        } else if is_counted {
            let thread = state.thread(me);
            thread.atomics.quiet += 1;
            thread.trail.skip();
        }
    }

    #[inline(always)]
    fn is_step(&self, state: &mut State, me: ThreadId, atomic: Atomic) -> bool {
        let (attention, profile) = (state.atomics.attention, self.plan.profile.as_deref());
        let is_heeded = attention.heeds_kind(atomic.is_done, atomic.counts_references)
            && attention.heeds_place(state.code_of(me, atomic), profile);
        if !is_heeded && !matches!(self.plan.guide, Guide::Script(_)) {
            return false;
        }
        let thread = state.thread(me);
        let (point, process) = (Point { thread: me, nth: thread.all_points() + 1 }, thread.process);
        if thread.is_frozen || state.is_settling(process) {
            return false;
        }
        (is_heeded && state.atomics.takes_offer()) || state.decider.strategy.has_move_at(point)
    }

    #[cold]
    fn yield_at_atomic<'a>(&'a self, state: Locked<'a>, me: ThreadId, code: u16) {
        if state.has_stopped() {
            drop(self.follow(state, me, Next::Stop));
        } else {
            self.step_at_atomic(state, me, Access::Yield, 0, code);
        }
    }

    fn step_at_atomic<'a>(
        &'a self,
        mut state: Locked<'a>,
        me: ThreadId,
        access: Access,
        object: u32,
        code: u16,
    ) {
        let op = Op { is_foreign: true, code, ..Op::at(access, object, Location::caller()) };
        if self.plan.wants_story && (state.has_ready_thread() || op.access == Access::Yield) {
            state.thread(me).foreign_stack = Stack::here();
        }
        let thread = state.thread(me);
        thread.keep_streaks();
        thread.atomics.points += 1;
        drop(self.offer_turn(state, me, op));
    }
}

impl State {
    /// See [`Op::code`]. A debug build has one copy of each operation, so the depth must tell its
    /// callers apart. That is not known on an OS thread.
    #[inline(always)]
    fn code_of(&mut self, me: ThreadId, atomic: Atomic) -> u16 {
        let stack = &self.thread(me).stack;
        let is_known = stack.contains(&atomic.stack_pointer);
        let depth = if is_known { stack.end - atomic.stack_pointer } else { 0 };
        (mix(atomic.caller as u64, depth as u64) as u16).max(1)
    }

    /// Returns whether the thread should yield.
    #[inline(always)]
    fn watch_for_spin(&mut self, me: ThreadId, atomic: Atomic, is_counted: bool) -> bool {
        if !atomic.is_done {
            return false;
        }
        let thread = self.thread(me);
        let counts = &mut thread.atomics;
        if counts.points != thread.points {
            (counts.points, counts.in_a_row, counts.idle) = (thread.points, 0, 0);
        }
        counts.in_a_row = counts.in_a_row.wrapping_add(1);
        counts.idle = if atomic.has_changed { 0 } else { counts.idle.wrapping_add(1) };
        if !is_counted && counts.in_a_row < MOST_UNCOUNTED {
            return false;
        }
        if counts.in_a_row.is_multiple_of(MOST_QUIET) {
            thread.spin += SPIN_WEIGHTS[usize::from(counts.idle < MOST_QUIET)];
            return true;
        }
        counts.idle > 0 && counts.idle.is_multiple_of(IDLE_PER_YIELD) && self.has_ready_thread()
    }
}
