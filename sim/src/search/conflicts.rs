//! Partial order sampling that leans towards the orders in which races hide.
//!
//! Each step that waits has a random delay, and the one with the shortest runs. A step that is likely
//! to be the second half of a race draws a longer one, so its thread stops there. A conflicting step
//! of another thread makes it draw again, a shorter one, so it tends to go on just after that.

use super::leaning::{Leaning, Past, Weights};
use super::profile::Profile;
use super::random::Random;
use super::{CLOCK, Candidate, Candidates, Op};
use reloop_model::{Access, ThreadId};
use rustc_hash::FxHashMap;
use std::hint::select_unpredictable;
use std::sync::Arc;

#[derive(Clone, Copy, Default)]
struct Standing {
    /// Tells the step that has this delay from the thread's others.
    since: Option<u64>,
    delay: f32,
    past: Past,
}

pub(super) struct Conflicts {
    weights: Weights,
    profile: Option<Arc<Profile>>,
    /// The factor of each place that has been visited.
    places: FxHashMap<u64, f32>,
    /// By thread, the clock included.
    threads: Vec<Standing>,
}

fn writes(op: Op) -> bool {
    !matches!(op.access, Access::Read | Access::LockShared)
}

impl Conflicts {
    pub(super) fn new(
        leaning: &Leaning,
        profile: Option<Arc<Profile>>,
        random: &mut Random,
    ) -> Self {
        let (places, threads) = Default::default();
        Self { weights: Weights::draw(leaning, random), profile, places, threads }
    }

    pub(super) fn pick(
        &mut self,
        all: Candidates,
        eligible: Candidates,
        random: &mut Random,
    ) -> ThreadId {
        if self.threads.len() < all.by_thread.len() {
            self.threads.resize(all.by_thread.len(), Standing::default());
        }
        // The bits of positive floats are in the same order as they are.
        let best = eligible.highest(|it| (!self.delay(it, random).to_bits()).into());
        self.take(all, all.of(best), random);
        best
    }

    #[inline(always)]
    fn delay(&mut self, of: &Candidate, random: &mut Random) -> f32 {
        let (own, weights) = (&mut self.threads[of.thread.0 as usize], &self.weights);
        if own.since != Some(of.since) {
            let is_first = own.since.replace(of.since).is_none();
            if is_first || of.thread == CLOCK || !random.chance(weights.keeps) {
                let of_place = self.places.get(&of.op.place()).copied().unwrap_or_else(|| {
                    let seen = self.profile.as_ref().and_then(|profile| profile.place(of.op));
                    let weight = weights.of_place(seen, random);
                    self.places.insert(of.op.place(), weight.exp() as f32);
                    (weight + weights.first_visit).exp() as f32
                });
                own.delay = random.waiting_time() * of_place * weights.of_step(of.op, &own.past);
            }
        } else if random.chance(weights.wanders) {
            own.delay = random.waiting_time() * weights.after_conflict;
        }
        own.delay
    }

    fn take(&mut self, all: Candidates, taken: &Candidate, random: &mut Random) {
        if taken.op.object == 0 {
            return;
        }
        let Standing { past, delay, .. } = &mut self.threads[taken.thread.0 as usize];
        let [second, third, fourth, _] = past.objects;
        past.objects = [taken.op.object, second, third, fourth];
        past.has_written = writes(taken.op);
        // It is no rival of its own, but to put its delay back is quicker than to leave it out.
        let (own_delay, weights) = (*delay, &self.weights);
        for rival in all.iter().filter(|it| it.op.object == taken.op.object) {
            let conflicts = writes(taken.op) || writes(rival.op);
            let feels =
                random.chance(if conflicts { weights.feels_conflict } else { weights.feels_read });
            let delay = &mut self.threads[rival.thread.0 as usize].delay;
            *delay =
                select_unpredictable(feels, random.waiting_time() * weights.after_conflict, *delay);
        }
        self.threads[taken.thread.0 as usize].delay = own_delay;
    }
}
