//! The default search: each seed stands for one of several strategies, and draws its settings.
//!
//! Most of them work on [classes](super::class) and not on threads, so that fifty identical
//! writers weigh as much as the one reader that races with them.

use super::class::Grain;
use super::conflicts::Conflicts;
use super::profile::{Focus, Profile};
use super::random::{Random, Stream, mix, mix_text};
use super::ranks::Ranks;
use super::recipe::{Method, Recipe, needs_foci};
use super::{CLOCK, Candidate, IS_PLAIN_RANDOM, Strategy, View};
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
    eligible: Vec<usize>,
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
                Some(Conflicts::new(*leaning, profile.cloned(), &mut random))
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
            eligible: Vec::new(),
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
            _ if view.point.nth < YOUNG => 1,
            Some(Access::Post) => 1,
            Some(Access::Yield) => 256,
            _ => 16,
        };
        if self.impatience >= FULL_IMPATIENCE {
            (self.impatience, self.fair_left, self.ranks) = (0, FAIR_DECISIONS, Ranks::default());
        }
        false
    }

    fn narrow(&mut self, view: &View) {
        let all = 0..view.candidates.len();
        self.eligible.clear();
        if self.recipe.eager_posts && view.next_access() == Some(Access::Post) {
            return self.eligible.push(0);
        }
        if self.recipe.eager_starts {
            let starts = |index: &usize| view.candidates[*index].op.access == Access::Start;
            self.eligible.extend(all.clone().filter(starts));
        }
        if self.eligible.is_empty() {
            let leaves = match (view.next_access(), self.recipe.method) {
                // A thread that yields to Linux often goes straight on.
                (Some(Access::Yield), _) if view.candidates[0].op.is_foreign => {
                    self.random.chance(0.5)
                }
                (Some(Access::Yield), _) => true,
                (Some(_), Method::ClassWalk { leave }) => self.random.chance(leave),
                _ => false,
            };
            self.eligible.extend(all.skip(leaves.into()));
        }
    }

    fn follow_method(&mut self, view: &View) -> usize {
        let Self { random, ranks, conflicts, demoted, eligible, focus, target, .. } = self;
        let (salt, fresh) = (self.salt, mix(self.salt, self.decisions));
        let step = |c: &Candidate| mix(c.since, c.thread.0.into());
        // The clock has no lasting identity: each deadline is a new chance to stall.
        let identity = |c: &Candidate| if c.thread == CLOCK { step(c) } else { c.thread.0.into() };
        let mut by_class = |holds, random: &mut Random, salt| {
            view.highest(eligible, |c| {
                let rank = ranks.of(c, holds, random);
                let rank = Option::map_or(salt, rank, |salt| mix(salt, rank));
                match *target {
                    Some((thread, stop)) if thread == c.thread => {
                        if c.position < stop {
                            u128::MAX
                        } else {
                            0
                        }
                    }
                    _ => u128::from(rank) << 64 | u128::from(mix(fresh, step(c))),
                }
            })
        };
        let Recipe { method, stay, demotions, .. } = self.recipe;
        match method {
            Method::Walk => {
                let stays = view.can_continue && eligible[0] == 0 && random.chance(stay);
                if stays { 0 } else { random.one_of(eligible) }
            }
            Method::Surw => {
                let Some(focus) = focus else { return random.one_of(eligible) };
                let is_in_focus = |index: &usize| focus.includes(&view.candidates[*index]);
                let other = random.weighted(eligible, |index| usize::from(!is_in_focus(index)));
                let steps_left = |index: &usize| focus.steps_left(&view.candidates[*index]);
                other.or_else(|| random.weighted(eligible, steps_left)).map_or(0, |index| *index)
            }
            Method::Pct => {
                if view.can_continue && random.chance(demotions) {
                    demoted.insert(view.candidates[0].thread, u64::MAX / 2 - self.decisions);
                }
                view.highest(eligible, |c| {
                    demoted.get(&c.thread).copied().unwrap_or(mix(salt, identity(c)) | 1 << 63)
                })
            }
            Method::Conflicts(_) => {
                conflicts.as_mut().map_or(0, |it| it.pick(view, eligible, random))
            }
            Method::ClassWalk { .. } => by_class(None, random, Some(fresh)),
            Method::ClassPos | Method::Aimed => by_class(None, random, None),
            Method::ClassPct(holds) => by_class(Some(holds), random, None),
        }
    }
}

impl Strategy for Portfolio {
    fn pick(&mut self, view: &View) -> usize {
        self.decisions += 1;
        if IS_PLAIN_RANDOM || self.is_fair_now(view) {
            return self.random.below(view.candidates.len());
        }
        if view.next_access() == Some(Access::Post) {
            self.ranks.renew_holds();
        }
        self.narrow(view);
        match self.eligible[..] {
            [only] => only,
            _ => self.follow_method(view),
        }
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
