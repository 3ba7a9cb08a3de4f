//! A run in which nothing is forced, but for one short stretch of the default search.
//!
//! A long run that failed has thousands of moves, each of which counts on those before it. To look
//! for the failure again in a burst is cheaper than to take them away.

use super::portfolio::Portfolio;
use super::script::{Move, Script};
use super::{Step, Strategy, View};
use reloop::platform::Odds;
use reloop_model::ThreadId;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

/// The decisions that a burst lasts.
const LENGTH: u32 = 64;

/// Where a burst begins.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Trigger {
    /// When a thread first comes to this place.
    Place(u64),
    Step(u64),
}

impl Trigger {
    /// Places that `turns` came to late, where its own code begins after the set-up, and then steps
    /// near the end of an unforced run of `default_steps`.
    pub(crate) fn all(turns: &[Step], default_steps: u64) -> Vec<Self> {
        let mut seen = FxHashSet::default();
        let places =
            Vec::from_iter(turns.iter().map(|turn| turn.place).filter(|it| seen.insert(*it)));
        let back = [2, 3, 5, 8, 12, 18, 27].into_iter();
        let late = back.filter_map(|back| places.iter().nth_back(back)).map(|it| Self::Place(*it));
        late.chain([60, 100, 200].map(|back| Self::Step(default_steps.saturating_sub(back))))
            .collect()
    }
}

pub(crate) struct Burst {
    /// `None` once it has begun.
    trigger: Option<Trigger>,
    decisions_left: u32,
    search: Portfolio,
    choices: Script,
}

impl Burst {
    pub(crate) fn new(trigger: Trigger, seed: u64, choices: &[Move]) -> Self {
        let (search, choices) = (Portfolio::new(seed, None), Script::new(choices));
        Self { trigger: Some(trigger), decisions_left: LENGTH, search, choices }
    }
}

impl Strategy for Burst {
    fn pick(&mut self, view: &View) -> ThreadId {
        let threads = || view.candidates.iter().filter(|it| it.thread != super::CLOCK);
        self.trigger.take_if(|trigger| match *trigger {
            Trigger::Place(place) => threads().any(|it| it.op.place() == place),
            Trigger::Step(step) => threads().any(|it| it.since >= step),
        });
        if self.trigger.is_some() || self.decisions_left == 0 {
            return view.default_pick();
        }
        self.decisions_left -= 1;
        self.search.pick(view)
    }

    fn choose(&mut self, label: &'static str, nth: u32, odds: Odds) -> u64 {
        self.choices.choose(label, nth, odds)
    }
}
