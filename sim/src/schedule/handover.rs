//! The switch point just after a thread has woken or started another.
//!
//! Reloop's own switch points come before its operations. Without this one, the other thread could
//! never get ahead of plain code that follows. Few races need it, so in most seeds it is
//! [quiet](super::atomics).

use super::scheduler::Locked;
use super::{Phase, Plan, Points, Scheduler, Setting};
use crate::search::Point;
use crate::threads::Engine;
use reloop_model::Access;

const ONE_SEED_IN: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Handovers {
    Uncounted,
    Quiet,
    Heeded,
}

impl Handovers {
    pub(super) fn of(plan: &Plan, setting: &Setting) -> Self {
        // Elsewhere a waker could hold a lock or a thread-local that the next thread really needs.
        let is_safe = cfg!(captures) && setting.engine != Engine::SharedLocals;
        // The hooks put switch points into that plain code.
        if !is_safe || plan.is_careful || !matches!(plan.points, Points::Calls | Points::Yields) {
            return Self::Uncounted;
        }
        let is_heeded = plan.may_heed_handovers && plan.seed % ONE_SEED_IN == 1;
        if is_heeded { Self::Heeded } else { Self::Quiet }
    }
}

impl Scheduler {
    /// The running thread has just made another ready.
    #[inline]
    pub(crate) fn after_handover(&self, mut state: Locked<'_>) {
        let Some(me) = state.current else { return };
        if state.handovers == Handovers::Uncounted || state.phase != Phase::Running {
            return;
        }
        let point = Point { thread: me, nth: state.thread(me).all_points() + 1 };
        if state.handovers == Handovers::Heeded || state.decider.strategy.has_move_at(point) {
            self.step_at_handover(state);
        } else {
            state.thread(me).atomics.quiet += 1;
        }
    }

    fn step_at_handover(&self, mut state: Locked<'_>) {
        let process = state.own_process();
        if state.is_settling(process) {
            return;
        }
        state.decider.allow_another_step();
        drop(state);
        self.passing_point(Access::Resume);
    }
}
