//! The default search: each seed stands for one of several strategies, and draws its settings.
//!
//! Most of them work on [classes](super::class) and not on threads, so that fifty identical
//! writers weigh as much as the one reader that races with them.

use super::class::Grain;
use super::conflicts::Conflicts;
use super::profile::{Focus, Profile};
use super::random::{Random, Stream, mix, mix_text, scramble};
use super::ranks::{Ranks, WITHIN_CLASS};
use super::recipe::{Method, Recipe, needs_foci};
use super::{CLOCK, Candidates, IS_PLAIN_RANDOM, PointClass, Strategy, View};
use reloop::platform::Odds;
use reloop_model::{Access, ThreadId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Spin and retry loops end because this many decisions are fair, whenever impatience is full.
const FAIR_DECISIONS: u32 = 256;
const FULL_IMPATIENCE: u32 = 16_384;
/// A thread that has passed fewer switch points than this is not suspected of spinning.
const YOUNG: u32 = 32;

pub(crate) struct Portfolio {
    recipe: Recipe,
    random: Random,
    choices: Random,
    salt: u64,
    decisions: u64,
    impatience: u32,
    fair_left: u32,
    ranks: Ranks,
    focus: Option<Arc<Focus>>,
    /// A thread, and the step before which it is held back.
    target: Option<(ThreadId, u64)>,
    conflicts: Option<Conflicts>,
    demoted: FxHashMap<ThreadId, u64>,
    starting: Vec<ThreadId>,
}

impl Portfolio {
    pub(crate) fn new(seed: u64, profile: Option<&Arc<Profile>>) -> Self {
        let mut random = Random::new(seed, Stream::Schedule);
        let recipe = Recipe::draw(seed, profile.map(Arc::as_ref), &mut random);
        let focus =
            profile.filter(|it| needs_foci(seed, it)).map(|profile| profile.focus(&mut random));
        let aim = focus.as_ref().filter(|_| matches!(recipe.method, Method::Aimed));
        let conflicts = match recipe.method {
            Method::Conflicts(leaning) => {
                Some(Conflicts::new(leaning, profile.cloned(), &mut random))
            }
            _ => None,
        };
        Self {
            recipe,
            target: aim.and_then(|focus| focus.later_step(&mut random)),
            focus,
            salt: random.next(),
            random,
            choices: Random::new(seed, Stream::Choices),
            decisions: 0,
            impatience: 0,
            fair_left: 0,
            ranks: Ranks::default(),
            conflicts,
            demoted: FxHashMap::default(),
            starting: Vec::with_capacity(16),
        }
    }

    /// Impatience grows slowly while threads are short-lived, so that a class can be held back
    /// while a thousand threads run to their end.
    fn is_fair_now(&mut self, view: &View) -> bool {
        if self.fair_left > 0 {
            self.fair_left -= 1;
            return true;
        }
        self.impatience += match view.next_access() {
            _ if view.age < YOUNG => 1,
            Some(Access::Post) => 1,
            Some(Access::Yield) => 256,
            _ => 16,
        };
        if self.impatience >= FULL_IMPATIENCE {
            (self.impatience, self.fair_left, self.ranks) = (0, FAIR_DECISIONS, Ranks::default());
        }
        false
    }

    /// Whether the running thread is left out of this decision.
    fn leaves(&mut self, view: &View) -> bool {
        let Some(running) = view.running() else { return false };
        match (running.op.access, self.recipe.method) {
            // A thread that yields to Linux often goes straight on.
            (Access::Yield, _) if running.op.is_external() => self.random.chance(0.5),
            (Access::Yield, _) => true,
            (_, Method::ClassWalk { leave }) => self.random.chance(leave),
            _ => false,
        }
    }

    fn follow_method(&mut self, view: &View) -> ThreadId {
        self.starting.clear();
        if self.recipe.eager_starts {
            let starting = view.candidates.iter().filter(|it| it.op.access == Access::Start);
            self.starting.extend(starting.map(|it| it.thread));
        }
        let threads = match self.starting.is_empty() {
            true => &view.candidates.threads[self.leaves(view).into()..],
            false => &self.starting[..],
        };
        if let [only] = threads {
            return *only;
        }
        let (eligible, random) = (Candidates { threads, ..view.candidates }, &mut self.random);
        let Recipe { method, stay, demotions, .. } = self.recipe;
        match method {
            Method::Walk => {
                let may_stay = view.can_continue && threads[0] == view.point.thread;
                if may_stay && random.chance(stay) { threads[0] } else { random.one_of(threads) }
            }
            Method::Surw => {
                let Some(focus) = &self.focus else { return random.one_of(threads) };
                let is_other =
                    |thread: &ThreadId| usize::from(!focus.includes(eligible.of(*thread)));
                let steps_left = |thread: &ThreadId| focus.steps_left(eligible.of(*thread));
                let other = random.weighted(threads, is_other);
                *other.or_else(|| random.weighted(threads, steps_left)).unwrap_or(&threads[0])
            }
            Method::Pct => {
                if view.can_continue && random.chance(demotions) {
                    self.demoted.insert(view.point.thread, u64::MAX / 2 - self.decisions);
                }
                eligible.highest(|it| {
                    // The clock has no lasting identity: each deadline is a new chance to stall.
                    let identity = if it.thread == CLOCK { !it.since } else { it.thread.0.into() };
                    let demoted = self.demoted.get(&it.thread).copied();
                    demoted.unwrap_or(mix(self.salt, identity) | 1 << 63)
                })
            }
            Method::Conflicts(_) => {
                let Some(conflicts) = &mut self.conflicts else { return threads[0] };
                conflicts.pick(view.candidates, eligible, random)
            }
            Method::ClassWalk { .. } => {
                let fresh = random.next();
                eligible.highest(|it| {
                    rank_then_thread(scramble(fresh ^ self.ranks.of(it, None, random)), random)
                })
            }
            Method::ClassPos | Method::Aimed => eligible.highest(|it| match self.target {
                Some((thread, stop)) if thread == it.thread && it.position < stop => u64::MAX,
                Some((thread, _)) if thread == it.thread => 0,
                _ => rank_then_thread(self.ranks.of(it, None, random), random),
            }),
            Method::ClassPct(holds) => eligible
                .highest(|it| rank_then_thread(self.ranks.of(it, Some(holds), random), random)),
        }
    }
}

/// A priority that goes by the high bits of `rank`, and within a class by chance.
#[inline(always)]
fn rank_then_thread(rank: u64, random: &mut Random) -> u64 {
    rank & !WITHIN_CLASS | random.next() & WITHIN_CLASS
}

impl Strategy for Portfolio {
    fn pick(&mut self, view: &View) -> ThreadId {
        if view.running().is_some_and(|running| running.op.class == PointClass::Clock) {
            // One such stall uses up the run's allowance, so some seeds must keep it for late.
            let rate = [0.5, 0.1, 0.01][(self.salt % 3) as usize];
            return if self.random.chance(rate) { CLOCK } else { view.point.thread };
        }
        self.decisions += 1;
        if IS_PLAIN_RANDOM || self.is_fair_now(view) {
            return self.random.one_of(view.candidates.threads);
        }
        if view.next_access() == Some(Access::Post) {
            self.ranks.renew_holds();
            if self.recipe.eager_posts {
                return view.point.thread;
            }
        }
        self.follow_method(view)
    }

    fn choose(&mut self, label: &'static str, _: u32, odds: Odds) -> u64 {
        match odds {
            Odds::Explored(options) | Odds::Fair(options) => {
                ((u128::from(self.choices.next()) * u128::from(options)) >> 64) as u64
            }
            Odds::Fault => {
                // Leaving a kind of fault out of a whole run lets the others reach further.
                const RATES: [f64; 5] = [0.0, 0.0, 0.02, 0.15, 0.5];
                let rate = RATES[(mix_text(self.salt, label) % RATES.len() as u64) as usize];
                self.choices.chance(rate).into()
            }
            Odds::Chance(probability) => self.choices.chance(probability).into(),
        }
    }

    fn offers_stall(&mut self) -> bool {
        self.random.chance(self.recipe.stall_rate)
    }

    fn sample_offset(&mut self) -> Option<usize> {
        Some(self.random.below(1 << 30))
    }

    fn grain(&self) -> Grain {
        self.recipe.grain
    }
}
