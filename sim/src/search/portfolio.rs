//! The default search: each seed draws one of several strategies, and its settings.
//!
//! Two of them work on *classes*, threads that are about to do the same thing at the same place.
//! Fifty identical writers then weigh as much as the one reader that races with them.

use super::{CLOCK, Candidate, Strategy, View};
use crate::random::{Random, Stream, mix, mix_text};
use reloop::platform::Odds;
use reloop_model::{Access, ThreadId};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
enum Plan {
    /// Any thread, except that the running one goes on with this probability.
    Walk { stay: f64 },
    /// Any class, then any thread of it.
    ClassWalk,
    /// PCT: threads have fixed priorities, and the running one drops to the lowest at this rate.
    Pct { demotions: f64 },
    /// POS: each step has a priority, drawn again whenever its object is touched.
    Pos,
    /// POS over classes. Only this share of the steps draws priorities again, so that a class can
    /// be held back while all the others run to their end.
    ClassPos { redraws: f64 },
}

/// Of each this many decisions the last quarter is fair, so that spin and retry loops end.
const FAIRNESS_WINDOW: u64 = 1_024;

pub(crate) struct Portfolio {
    random: Random,
    choices: Random,
    salt: u64,
    plan: Plan,
    /// Whether new threads run to their first real step at once, which shows their class.
    eager_starts: bool,
    /// Whether a thread hands out all its work before any of it runs.
    eager_posts: bool,
    stall_rate: f64,
    decisions: u64,
    /// How often each object's priorities were drawn again.
    versions: Vec<u64>,
    demoted: FxHashMap<ThreadId, u64>,
    eligible: Vec<usize>,
}

impl Portfolio {
    pub(crate) fn new(seed: u64) -> Self {
        let mut random = Random::new(seed, Stream::Schedule);
        let plan = match random.below(20) {
            0..3 => Plan::Walk { stay: random.one_of(&[0.0, 0.0, 0.6, 0.9]) },
            3..6 => Plan::ClassWalk,
            6..9 => Plan::Pct { demotions: 0.25 / f64::from(1 << random.below(6)) },
            9..13 => Plan::Pos,
            _ => Plan::ClassPos { redraws: random.one_of(&[0.0, 0.0, 0.1, 1.0]) },
        };
        Self {
            salt: random.next(),
            plan,
            eager_starts: random.chance(0.85),
            eager_posts: random.chance(0.7),
            stall_rate: random.one_of(&[0.0, 0.0, 1.0, 1.0, 0.3, 0.05]),
            random,
            choices: Random::new(seed, Stream::Choices),
            decisions: 0,
            versions: Vec::new(),
            demoted: FxHashMap::default(),
            eligible: Vec::new(),
        }
    }

    fn narrow(&mut self, view: &View) {
        let all = 0..view.candidates.len();
        let access = |index: &usize| view.candidates[*index].op.access;
        self.eligible.clear();
        if self.eager_posts && view.can_continue && access(&0) == Access::Post {
            return self.eligible.push(0);
        }
        if self.eager_starts {
            self.eligible.extend(all.clone().filter(|index| access(index) == Access::Start));
        }
        if self.eligible.is_empty() {
            let yields = view.can_continue && access(&0) == Access::Yield;
            self.eligible.extend(all.skip(yields.into()));
        }
    }

    fn version(&self, candidate: &Candidate) -> u64 {
        self.versions.get(candidate.op.object as usize).copied().unwrap_or(0)
    }

    fn redraw(&mut self, candidate: &Candidate) {
        let object = candidate.op.object as usize;
        if self.versions.len() <= object {
            self.versions.resize(object + 1, 0);
        }
        self.versions[object] += 1;
    }

    fn highest<P: Ord>(&self, view: &View, priority: impl Fn(&Candidate) -> P) -> usize {
        let eligible = self.eligible.iter().copied();
        eligible.max_by_key(|&index| priority(&view.candidates[index])).unwrap_or(0)
    }

    fn follow_plan(&mut self, view: &View) -> usize {
        let (salt, fresh) = (self.salt, mix(self.salt, self.decisions));
        let own = |c: &Candidate| mix(c.since, c.thread.0.into());
        // The clock has no lasting identity: each deadline is a new chance to stall.
        let class = |c: &Candidate| if c.thread == CLOCK { own(c) } else { c.op.class() };
        match self.plan {
            Plan::Walk { stay } => {
                let can_stay = view.can_continue && self.eligible[0] == 0 && stay > 0.0;
                if can_stay && self.random.chance(stay) {
                    0
                } else {
                    self.random.one_of(&self.eligible)
                }
            }
            Plan::ClassWalk => self.highest(view, |c| (mix(fresh, class(c)), mix(fresh, own(c)))),
            Plan::Pct { demotions } => {
                if view.can_continue && self.random.chance(demotions) {
                    self.demoted.insert(view.candidates[0].thread, u64::MAX / 2 - self.decisions);
                }
                self.highest(view, |c| {
                    let identity = if c.thread == CLOCK { own(c) } else { c.thread.0.into() };
                    self.demoted.get(&c.thread).copied().unwrap_or(mix(salt, identity) | 1 << 63)
                })
            }
            Plan::Pos => {
                let pick = self.highest(view, |c| mix(salt ^ own(c), self.version(c)));
                if view.candidates[pick].op.object != 0 {
                    self.redraw(&view.candidates[pick]);
                }
                pick
            }
            Plan::ClassPos { redraws } => {
                let pick = self
                    .highest(view, |c| (mix(salt ^ class(c), self.version(c)), mix(fresh, own(c))));
                if redraws > 0.0 && self.random.chance(redraws) {
                    self.redraw(&view.candidates[pick]);
                }
                pick
            }
        }
    }
}

impl Strategy for Portfolio {
    fn pick(&mut self, view: &View) -> usize {
        self.decisions += 1;
        if self.decisions % FAIRNESS_WINDOW >= FAIRNESS_WINDOW / 4 * 3 {
            return self.random.below(view.candidates.len());
        }
        self.narrow(view);
        match self.eligible[..] {
            [only] => only,
            _ => self.follow_plan(view),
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
        self.stall_rate > 0.0 && self.random.chance(self.stall_rate)
    }

    fn sample_offset(&mut self) -> Option<usize> {
        Some(self.random.below(1 << 30))
    }
}
