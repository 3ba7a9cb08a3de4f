//! The ranks that a run's classes keep. Of the threads that can run, the highest ranked does.

use super::random::Random;
use super::{CLOCK, Candidate};
use reloop_model::Access;
use rustc_hash::FxHashMap;

/// Ranks below this are for classes that are held back.
const HELD: u64 = 1 << 63;
/// These bits of a rank do not count, so that a priority can use them for the threads of one class.
pub(super) const WITHIN_CLASS: u64 = (1 << 20) - 1;

/// When a thread's next class is held back, instead of keeping the rank of its last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holds {
    /// The chance at the first step. It falls with each step that passes, so that no length of run
    /// need be known.
    pub(super) rate: f64,
    /// The steps after which the chance has halved.
    pub(super) reach: f64,
    /// Since work was last handed out.
    pub(super) most: u32,
}

struct Standing {
    rank: u64,
    /// How many classes have had this rank before.
    age: u32,
    /// Whether it can still pass its rank on.
    is_last: bool,
}

#[derive(Default)]
pub(super) struct Ranks {
    by_class: FxHashMap<u64, Standing>,
    /// By thread: its class when it was last asked about, and that class's rank.
    by_thread: Vec<Option<(u64, u64)>>,
    holds: u64,
    recent_holds: u32,
}

impl Ranks {
    /// With no `holds`, each class draws a rank of its own.
    #[inline(always)]
    pub(super) fn of(&mut self, it: &Candidate, holds: Option<Holds>, random: &mut Random) -> u64 {
        match self.by_thread.get(it.thread.0 as usize) {
            Some(Some((last, rank))) if *last == it.class => *rank,
            _ => self.of_next_class(it, holds, random),
        }
    }

    fn of_next_class(&mut self, it: &Candidate, holds: Option<Holds>, random: &mut Random) -> u64 {
        let (thread, class) = (it.thread.0 as usize, it.class);
        if self.by_thread.len() <= thread {
            self.by_thread.resize((thread + 1).next_power_of_two().max(16), None);
        }
        let last = self.by_thread[thread].filter(|_| goes_on_with_its_work(it));
        let last = last.map(|(last, _)| last);
        let rank = self.by_class.get(&class).map(|standing| standing.rank).unwrap_or_else(|| {
            let heir = holds.zip(last).and_then(|(holds, last)| self.succeed(last, holds, random));
            let (rank, age) = heir.unwrap_or_else(|| (random.next() | HELD, 0));
            self.by_class
                .insert(class, Standing { rank, age, is_last: it.op.access != Access::Start });
            rank
        });
        self.by_thread[thread] = Some((class, rank));
        rank
    }

    /// The rank and age of the class that follows `last`. Where threads part ways, only the first
    /// way inherits, or they would tie.
    fn succeed(&mut self, last: u64, holds: Holds, random: &mut Random) -> Option<(u64, u32)> {
        let last = self.by_class.get_mut(&last).filter(|last| last.is_last)?;
        last.is_last = false;
        let chance = holds.rate * holds.reach / (holds.reach + f64::from(last.age));
        if self.recent_holds < holds.most && random.chance(chance) {
            (self.holds, self.recent_holds) = (self.holds + 1, self.recent_holds + 1);
            return Some((HELD - self.holds * (WITHIN_CLASS + 1), 0));
        }
        Some((last.rank, last.age + 1))
    }

    /// Holds that were spent on a program's set-up must not be missed in its races.
    pub(super) fn renew_holds(&mut self) {
        self.recent_holds = 0;
    }
}

fn goes_on_with_its_work(candidate: &Candidate) -> bool {
    candidate.thread != CLOCK && !matches!(candidate.op.access, Access::Start | Access::Dispatch)
}
