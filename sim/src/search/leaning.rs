//! The weights by which [`conflicts`](super::conflicts) holds steps back.
//!
//! They were fitted on the tuning set of `scenarios/benchmarks/races`.

use super::Op;
use super::profile::Place;
use super::random::Random;
use reloop_model::Access;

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
    /// A thread's next step keeps the delay of its last.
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

/// What one run makes of a [`Leaning`].
pub(super) struct Weights {
    /// Factors, in the order in which [`of_step`](Self::of_step) tests for them.
    features: [f32; 6],
    pub(super) after_conflict: f32,
    // These are still logarithms.
    pub(super) first_visit: f64,
    favoured: f64,
    private: f64,
    frequent: f64,
    // These are probabilities.
    pub(super) keeps: f64,
    pub(super) feels_conflict: f64,
    pub(super) feels_read: f64,
    pub(super) wanders: f64,
}

impl Weights {
    pub(super) fn draw(from: &Leaning, random: &mut Random) -> Self {
        let mut signs = random.next();
        let mut nudge = || {
            signs >>= 1;
            if signs & 1 == 0 { SPREAD } else { -SPREAD }
        };
        let probability = |odds: f64| 1.0 / (1.0 + (-odds).exp());
        let features = [
            from.write,
            from.lock,
            from.idle,
            from.after_read,
            from.same_object,
            from.recent_object,
        ];
        Self {
            features: features.map(|weight| (weight + nudge()).exp() as f32),
            after_conflict: (from.after_conflict + nudge()).exp() as f32,
            first_visit: from.first_visit + nudge(),
            favoured: from.favoured + nudge(),
            private: from.private + nudge(),
            frequent: from.frequent + nudge(),
            keeps: probability(from.keeps + 2.0 * nudge()),
            feels_conflict: probability(from.feels_conflict + 2.0 * nudge()),
            feels_read: probability(from.feels_read + 2.0 * nudge()),
            wanders: probability(from.wanders + 2.0 * nudge()),
        }
    }

    /// The logarithm of a place's factor, given what the profile saw there.
    pub(super) fn of_place(&self, seen: Option<Place>, random: &mut Random) -> f64 {
        let learnt = seen.map_or(0.0, |Place { visits, is_shared }| {
            self.frequent * f64::from(visits + 1).ln() + if is_shared { 0.0 } else { self.private }
        });
        learnt + self.favoured * if random.chance(FAVOURED) { 1.0 } else { -0.4 }
    }

    /// The factor of `op`, but for its place's.
    #[inline(always)]
    pub(super) fn of_step(&self, op: Op, past: &Past) -> f32 {
        let holds = [
            op.access == Access::Write,
            op.access == Access::Lock,
            op.access == Access::Unlock || op.object == 0,
            !past.has_written,
            op.object != 0 && op.object == past.objects[0],
            op.object != 0 && past.objects.contains(&op.object),
        ];
        let factors = holds.into_iter().zip(self.features);
        factors.map(|(holds, factor)| if holds { factor } else { 1.0 }).product()
    }
}

/// What a thread did last.
#[derive(Clone, Copy, Default)]
pub(super) struct Past {
    /// Those of its last steps, latest first.
    pub(super) objects: [u32; 4],
    pub(super) has_written: bool,
}
