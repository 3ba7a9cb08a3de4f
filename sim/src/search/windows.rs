//! The places in a profile that look like the gap between a check and an act.

use super::Step;
use super::attention::AtomicUse;
use super::holding::Hold;
use super::random::Random;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// How many of a thread's atomic operations a window may span.
const LONGEST: usize = 6;

/// A visit at which a thread came back to an atomic that it had just used twice, as one does who
/// takes a lock again.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Window {
    place: u64,
    pub(super) code: u16,
    /// In the run that showed it: the visits there before that one, and in all.
    earlier_visits: usize,
    visits: usize,
    pub(super) weight: usize,
}

impl Window {
    pub(super) fn hold(&self, random: &mut Random) -> Hold {
        let visits =
            if random.chance(0.8) { self.earlier_visits } else { random.below(self.visits) };
        Hold::at(self.place, visits as u32)
    }
}

pub(super) fn find(runs: &[Vec<Step>]) -> Vec<Window> {
    let (mut windows, mut index_of_place) = (Vec::<Window>::new(), FxHashMap::default());
    for turns in runs {
        let is_of_state = |it: &&Step| it.code != 0 && !AtomicUse::is_code_of_count(it.code);
        let atomics = || turns.iter().filter(is_of_state).filter(|it| it.object != 0);
        let (mut visits, mut so_far) = (FxHashMap::default(), FxHashMap::default());
        atomics().for_each(|turn| *visits.entry(turn.place).or_insert(0_usize) += 1);
        let mut by_thread = FxHashMap::<_, Vec<&Step>>::default();
        for turn in atomics() {
            let earlier_visits = *so_far.entry(turn.place).and_modify(|it| *it += 1).or_insert(0);
            let own = by_thread.entry(turn.thread).or_default();
            let recent = || own.iter().rev().take(LONGEST);
            let earlier = || recent().filter(|it| it.object == turn.object);
            let is_third_use = earlier().count() >= 2;
            let is_direct = recent().take(2).all(|it| it.object == turn.object);
            // A debug build has one place for both uses of a lock. Elsewhere the act is the rarer.
            let follows_check = earlier()
                .any(|it| it.place == turn.place || visits[&it.place] > visits[&turn.place]);
            own.push(turn);
            if !is_third_use {
                continue;
            }
            let (place, code, visits) = (turn.place, turn.code, visits[&turn.place]);
            let likeness = 1_024 << (3 * u32::from(follows_check) + 2 * u32::from(is_direct));
            // A runtime's own places come round again and again.
            let weight = (likeness / visits.max(4).pow(2)).max(1);
            let window = Window { place, code, earlier_visits, visits, weight };
            let index = *index_of_place.entry(place).or_insert(windows.len());
            match windows.get_mut(index) {
                Some(known) if known.weight < weight => *known = window,
                Some(_) => {}
                None => windows.push(window),
            }
        }
    }
    windows
}
