//! Partial order sampling that leans towards the orders in which races hide.
//!
//! Each step that waits has a random priority, and the highest runs. A step that is likely to be
//! the second half of a race draws a lower one, so its thread stops there. A conflicting step of
//! another thread makes it draw again, a higher one, so it tends to go on just after that.
//!
//! The weights were fitted on the tuning set of `scenarios/benchmarks/races`.

use super::profile::{Place, Profile};
use super::random::Random;
use super::{CLOCK, Candidate, Op, View};
use reloop_model::Access;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// How far each run's weights lie from those of its leaning, in either direction.
const SPREAD: f64 = 0.6;
/// The share of places at which one run likes to stop.
const FAVOURED: f64 = 0.3;

/// Each weight is the logarithm of a factor on the likelihood of stopping before such a step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Leaning {
    write: f64,
    lock: f64,
    /// An unlock, or a step on no object.
    idle: f64,
    after_read: f64,
    same_object: f64,
    recent_object: f64,
    first_visit: f64,
    favoured: f64,
    /// The profile saw no conflict at its place.
    private: f64,
    /// For each factor of e in how often the profile saw its place.
    frequent: f64,
    after_conflict: f64,
    // The rest are logarithms of odds.
    /// A thread's next step keeps the priority of its last.
    keeps: f64,
    /// A step draws again when another writes its object, or reads what it would write.
    feels_conflict: f64,
    feels_read: f64,
    /// A step draws again for no reason.
    wanders: f64,
}

/// Stops between a read and what depends on it.
pub(super) const WINDOWS: Leaning = Leaning {
    write: 0.4,
    lock: 1.6,
    idle: -0.6,
    after_read: 2.3,
    same_object: 0.9,
    recent_object: 1.1,
    first_visit: 0.9,
    favoured: 0.1,
    private: -0.8,
    frequent: -0.4,
    after_conflict: -1.4,
    keeps: -3.0,
    feels_conflict: 3.4,
    feels_read: 2.0,
    wanders: -5.8,
};

/// Interleaves finely.
pub(super) const BRAIDS: Leaning = Leaning {
    write: 0.7,
    lock: 0.6,
    idle: -0.4,
    after_read: 0.9,
    same_object: 0.2,
    recent_object: 0.9,
    first_visit: 0.9,
    favoured: 0.6,
    private: 0.0,
    frequent: 0.4,
    after_conflict: -0.6,
    keeps: -2.6,
    feels_conflict: 2.8,
    feels_read: 0.4,
    wanders: -4.6,
};

/// Lets threads run on, and stops them at a few places in each round of their loops.
pub(super) const STRETCHES: Leaning = Leaning {
    write: 0.0,
    lock: 0.7,
    idle: -0.4,
    after_read: 1.2,
    same_object: 0.1,
    recent_object: 1.2,
    first_visit: 0.1,
    favoured: 1.1,
    private: 0.0,
    frequent: 0.7,
    after_conflict: -1.1,
    keeps: 1.0,
    feels_conflict: 2.6,
    feels_read: -0.2,
    wanders: -5.4,
};

impl Leaning {
    /// One run's. Its odds are turned into probabilities, and the weights that each step needs into
    /// their factors.
    fn vary(mut self, random: &mut Random) -> Self {
        let mut signs = random.next();
        let mut nudge = || {
            signs >>= 1;
            if signs & 1 == 0 { SPREAD } else { -SPREAD }
        };
        let mut factor = |weight: &mut f64| *weight = (*weight + nudge()).exp();
        [
            &mut self.write,
            &mut self.lock,
            &mut self.idle,
            &mut self.after_read,
            &mut self.same_object,
            &mut self.recent_object,
        ]
        .into_iter()
        .for_each(&mut factor);
        for weight in
            [&mut self.first_visit, &mut self.favoured, &mut self.private, &mut self.frequent]
        {
            *weight += nudge();
        }
        self.after_conflict = (self.after_conflict + nudge()).exp();
        for odds in
            [&mut self.keeps, &mut self.feels_conflict, &mut self.feels_read, &mut self.wanders]
        {
            *odds = 1.0 / (1.0 + (-*odds - 2.0 * nudge()).exp());
        }
        self
    }

    /// The weight of a place, given what the profile saw there.
    fn of_place(&self, seen: Option<Place>, random: &mut Random) -> f64 {
        let learnt = seen.map_or(0.0, |Place { visits, is_shared }| {
            self.frequent * f64::from(visits + 1).ln() + if is_shared { 0.0 } else { self.private }
        });
        learnt + self.favoured * if random.chance(FAVOURED) { 1.0 } else { -0.4 }
    }

    /// The factor of a step, but for its place's.
    #[inline]
    fn of_step(&self, op: Op, own: &Standing) -> f64 {
        let features = [
            (op.access == Access::Write, self.write),
            (op.access == Access::Lock, self.lock),
            (op.access == Access::Unlock || op.object == 0, self.idle),
            (!own.has_written, self.after_read),
            (op.object != 0 && op.object == own.recent[0], self.same_object),
            (op.object != 0 && own.recent.contains(&op.object), self.recent_object),
        ];
        features.into_iter().map(|(holds, factor)| if holds { factor } else { 1.0 }).product()
    }
}

#[derive(Clone, Copy, Default)]
struct Standing {
    /// Tells the step that has this priority from the thread's others.
    since: Option<u64>,
    /// At most 0.
    priority: f32,
    /// The objects of its last steps, latest first.
    recent: [u32; 4],
    has_written: bool,
}

pub(super) struct Conflicts {
    leaning: Leaning,
    profile: Option<Arc<Profile>>,
    /// The factor of each place that has been visited.
    places: FxHashMap<u64, f64>,
    /// By thread, the clock included.
    threads: Vec<Standing>,
}

fn writes(op: Op) -> bool {
    !matches!(op.access, Access::Read | Access::LockShared)
}

#[inline]
fn draw(factor: f64, random: &mut Random) -> f32 {
    random.fraction().ln() * factor as f32
}

impl Conflicts {
    pub(super) fn new(
        leaning: Leaning,
        profile: Option<Arc<Profile>>,
        random: &mut Random,
    ) -> Self {
        let (places, threads) = Default::default();
        Self { leaning: leaning.vary(random), profile, places, threads }
    }

    pub(super) fn pick(&mut self, view: &View, eligible: &[usize], random: &mut Random) -> usize {
        if self.threads.len() < view.candidates.by_thread.len() {
            self.threads.resize(view.candidates.by_thread.len(), Standing::default());
        }
        let best = view.highest(eligible, |it| {
            // As the priority is at most 0, its bits fall as it rises.
            !self.priority(it, random).to_bits()
        });
        self.take(view, &view.candidates[best], random);
        best
    }

    #[inline(always)]
    fn priority(&mut self, of: &Candidate, random: &mut Random) -> f32 {
        let own = &mut self.threads[of.thread.0 as usize];
        if own.since != Some(of.since) {
            let is_first = own.since.replace(of.since).is_none();
            if is_first || of.thread == CLOCK || !random.chance(self.leaning.keeps) {
                let of_place = match self.places.get(&of.op.place()) {
                    Some(factor) => *factor,
                    None => {
                        let seen = self.profile.as_ref().and_then(|it| it.place(of.op));
                        let weight = self.leaning.of_place(seen, random);
                        self.places.insert(of.op.place(), weight.exp());
                        (weight + self.leaning.first_visit).exp()
                    }
                };
                own.priority = draw(of_place * self.leaning.of_step(of.op, own), random);
            }
        } else if random.chance(self.leaning.wanders) {
            own.priority = draw(self.leaning.after_conflict, random);
        }
        own.priority
    }

    fn take(&mut self, view: &View, taken: &Candidate, random: &mut Random) {
        if taken.op.object == 0 {
            return;
        }
        let (own, leaning) = (&mut self.threads[taken.thread.0 as usize], &self.leaning);
        let [second, third, fourth, _] = own.recent;
        own.recent = [taken.op.object, second, third, fourth];
        own.has_written = writes(taken.op);
        let is_rival =
            |it: &&Candidate| it.op.object == taken.op.object && it.thread != taken.thread;
        for rival in view.candidates.iter().filter(is_rival) {
            let conflicts = writes(taken.op) || writes(rival.op);
            if random.chance(if conflicts { leaning.feels_conflict } else { leaning.feels_read }) {
                self.threads[rival.thread.0 as usize].priority =
                    draw(leaning.after_conflict, random);
            }
        }
    }
}
