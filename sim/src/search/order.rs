//! A schedule written as the order of its threads' steps, and the strategy that follows it.
//!
//! Shrinking edits this form, since here a thread can be moved or left out and the others keep
//! their order.

use super::script::{Move, Script};
use super::{CLOCK, Candidate, Step, Strategy, View};
use reloop::platform::Odds;
use reloop_model::{Access, ThreadId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// Steps of one thread with no other's in between, or a stall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stretch {
    pub(crate) thread: ThreadId,
    /// The position of the thread's last step in it, or the time at which the stall ends.
    pub(crate) last: u64,
}

impl Stretch {
    /// The order in which a run took these turns.
    pub(crate) fn all(turns: &[Step]) -> Vec<Self> {
        let runs = turns.chunk_by(|a, b| a.thread == b.thread && a.thread != CLOCK);
        runs.filter_map(|run| run.last().map(Self::through)).collect()
    }

    /// Has no steps, and keeps a thread that has no other stretch from starting.
    pub(crate) fn unstarted(thread: ThreadId) -> Self {
        Self { thread, last: 0 }
    }

    fn through(step: &Step) -> Self {
        Self { thread: step.thread, last: step.position }
    }
}

/// Runs the step that comes first in the order, and takes the default if none of those that can run is in it.
pub(crate) struct Order {
    /// Each thread's stretches: their last steps, and their places in the order.
    stretches: FxHashMap<ThreadId, Vec<(u64, usize)>>,
    choices: Script,
}

impl Order {
    pub(crate) fn new(order: &[Stretch], moves: &[Move]) -> Self {
        let mut stretches = FxHashMap::<_, Vec<(u64, usize)>>::default();
        for (place, stretch) in order.iter().enumerate() {
            let own = stretches.entry(stretch.thread).or_default();
            if own.last().is_none_or(|(last, _)| *last < stretch.last) {
                own.push((stretch.last, place));
            }
        }
        Self { stretches, choices: Script::new(moves) }
    }

    fn place(&self, candidate: &Candidate) -> Option<usize> {
        let own = self.stretches.get(&candidate.thread)?;
        let step = Stretch::through(&Step::of(candidate));
        let (last, place) = own.get(own.partition_point(|(last, _)| *last < step.last))?;
        (step.thread != CLOCK || *last == step.last).then_some(*place)
    }
}

impl Strategy for Order {
    fn pick(&mut self, view: &View) -> ThreadId {
        // Keeping a thread from even starting would fill the schedule with moves that do nothing.
        let usual = view.default_pick();
        let is_left_out = !self.stretches.contains_key(&usual);
        if is_left_out && view.candidates.of(usual).op.access == Access::Start {
            return usual;
        }
        let places = view.candidates.iter().filter_map(|it| Some((self.place(it)?, it.thread)));
        places.min().map_or(usual, |(_, thread)| thread)
    }

    fn choose(&mut self, label: &'static str, nth: u32, odds: Odds) -> u64 {
        self.choices.choose(label, nth, odds)
    }
}
