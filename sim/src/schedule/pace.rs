//! Letting time pass for threads that keep each other busy.
//!
//! Work takes no virtual time, so threads that go on until a sleeper or the clock stops them would
//! never end. A run that spends its steps is therefore made again as a *paced* one, in which a long
//! stretch of work does take time.

use super::decide::Next;
use super::state::State;
use super::{Plan, Topic};
use serde::{Deserialize, Serialize};

/// Work takes time once it has gone on for this many steps at one instant.
const FREE_STEPS: u64 = 2_000;
const STEPS_PER_TICK: u64 = 64;
/// In nanoseconds.
const TICK: u64 = 1_000_000;

/// What takes virtual time, besides waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Pacing {
    #[default]
    Nothing,
    /// A stretch of readings of the clock, even if it is too short to be surely a spin.
    Clock,
    /// That, and a long stretch of steps.
    Work,
}

pub(super) struct Pace {
    /// The step from which a tick is due.
    pub(super) due: u64,
    /// The step of the latest tick.
    ticked: u64,
    /// What the clock shows, unless time has passed by itself.
    expected: u64,
}

impl Pace {
    pub(super) fn new(plan: &Plan) -> Self {
        Self {
            due: if plan.pacing == Pacing::Work { FREE_STEPS } else { u64::MAX },
            ticked: 0,
            expected: 0,
        }
    }
}

impl State {
    /// For a decision at which a tick is due. `None` leaves it to the strategy.
    #[cold]
    pub(super) fn keep_pace(&mut self, now: u64) -> Option<Next> {
        let decider = &mut self.decider;
        let (steps, pace) = (decider.steps, &mut decider.pace);
        if now != pace.expected {
            *pace = Pace { due: steps + FREE_STEPS, ticked: 0, expected: now };
            return None;
        }
        let mut ready = Vec::new();
        decider.ready.gather(&self.locks, None, &mut ready);
        let ready = Vec::from_iter(ready.iter().map(|thread| *decider.ready.candidate(*thread)));
        // A strategy may hold a thread back for many steps, which must not turn into a long time.
        if let Some(held_back) = ready.iter().find(|it| it.since < pace.ticked) {
            self.give_turn(held_back.thread, now);
            return Some(Next::Run(held_back.thread));
        }
        let deadline = self.deadlines.next_with_watchers().unwrap_or(u64::MAX);
        let until = deadline.clamp(now, now + TICK);
        // The driver calls wakers, and must not meet a lock that a preempted thread holds.
        let contender = decider.contender.map(|thread| decider.ready.candidate(thread));
        let is_preempted = ready.iter().chain(contender).any(|it| it.op.is_atomic());
        if is_preempted && !self.deadlines.wakes_only_threads(until) {
            return None;
        }
        *pace = Pace { due: steps + STEPS_PER_TICK, ticked: steps, expected: until };
        self.remark(Topic::Paced, "");
        self.stall_end = until;
        Some(Next::Stall)
    }
}
