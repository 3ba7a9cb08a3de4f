//! Which of the optional switch points a strategy heeds. The rest pass with no decision.

use super::IS_PLAIN_RANDOM;
use super::points::{Classes, Numbering, PointClass};
use super::profile::Profile;
use super::random::mix;
use reloop::platform::Odds;
use std::sync::Arc;

/// After each so many decisions at atomics, the gap between two grows by one. A long run would
/// otherwise be too slow to repeat and too large to record.
const DECISIONS_PER_THINNING: u32 = 20_000;

/// What a hook knows of an atomic operation.
#[derive(Clone, Copy, Default)]
pub(crate) struct AtomicUse {
    /// Whether the point is just after the operation, and not just before.
    pub(crate) is_done: bool,
    pub(crate) has_changed: bool,
    /// Whether it is what `Arc` does when it is cloned or dropped.
    pub(crate) counts_references: bool,
}

#[derive(Default)]
pub(crate) struct Attention {
    classes: Classes,
    /// The two differ where what follows has no hooks: plain memory, or the parts of std that come
    /// compiled.
    is_after: bool,
    heeds_reference_counts: bool,
    /// If set, the places at which it saw nothing that threads share are left out.
    profile: Option<Arc<Profile>>,
    offered: u32,
    taken: u32,
    /// Whether it heeds each point at which its strategy has a move.
    pub(crate) follows_script: bool,
    /// The odds that threads wait in their probes for each other, if they may.
    pub(crate) overlaps_probes: Option<Odds>,
}

impl Attention {
    /// For a strategy that heeds the points at which it has a move. Where wakes are counted, they
    /// order the waiting threads, so it heeds those too if its seed did.
    pub(crate) fn of_script(seed: u64, numbering: Numbering) -> Self {
        let counts_wakes = numbering.counted.has(PointClass::Wake);
        let heeds_wakes = counts_wakes && Self::of_seed(seed, None).heeds(PointClass::Wake);
        let classes = Classes::of(if heeds_wakes { &[PointClass::Wake] } else { &[] });
        Self {
            classes,
            follows_script: true,
            overlaps_probes: Some(Odds::Fault),
            ..Self::default()
        }
    }

    pub(crate) fn of_profile() -> Self {
        let classes = Classes::of(&[PointClass::Atomic]);
        Self { classes, heeds_reference_counts: true, ..Self::default() }
    }

    /// Each class is left out of some seeds, so that it does not thin out the search of the others.
    pub(crate) fn of_seed(seed: u64, profile: Option<&Arc<Profile>>) -> Self {
        if IS_PLAIN_RANDOM {
            return Self::of_profile();
        }
        // Seed 0 stands for the exhaustive search too, and is the plainest.
        let one_in = |count: u64, salt| seed != 0 && mix(seed, salt).is_multiple_of(count);
        let atomics: &[_] = if one_in(5, 4) { &[] } else { &[PointClass::Atomic] };
        let others: &[_] = match seed % 4 {
            1 => &[PointClass::Wake],
            2 => &[PointClass::Clock],
            _ => &[],
        };
        Self {
            classes: Classes::of(atomics).with(Classes::of(others)),
            is_after: one_in(4, 1),
            heeds_reference_counts: one_in(4, 2),
            profile: profile.filter(|_| !one_in(6, 3)).cloned(),
            overlaps_probes: (seed % 4 == 3).then_some(Odds::Chance(1.0)),
            ..Self::default()
        }
    }

    /// For a strategy that makes a seed's run again in another order.
    pub(crate) fn of_edit(seed: u64, profile: Option<&Arc<Profile>>) -> Self {
        Self { overlaps_probes: Some(Odds::Fault), ..Self::of_seed(seed, profile) }
    }

    /// Wakes would multiply the schedules, and the step after one is a switch point anyway.
    pub(crate) fn of_exhaustive_search(seed: u64, profile: Option<&Arc<Profile>>) -> Self {
        let classes = Classes::of(&[PointClass::Atomic, PointClass::Clock]);
        Self { classes, ..Self::of_edit(seed, profile) }
    }

    #[inline(always)]
    pub(crate) fn heeds(&self, class: PointClass) -> bool {
        self.classes.has(class)
    }

    /// `code` gives the operation's place; see [`Op::code`](super::Op::code).
    #[inline(always)]
    pub(crate) fn heeds_atomic(&mut self, atomic: AtomicUse, code: impl FnOnce() -> u16) -> bool {
        let is_wanted = self.heeds(PointClass::Atomic)
            && atomic.is_done == self.is_after
            && (self.heeds_reference_counts || !atomic.counts_references)
            && self.profile.as_ref().is_none_or(|profile| !profile.private.contains(code()));
        self.offered += u32::from(is_wanted);
        let is_taken = is_wanted && self.offered > self.taken / DECISIONS_PER_THINNING;
        if is_taken {
            (self.offered, self.taken) = (0, self.taken + 1);
        }
        is_taken
    }
}
