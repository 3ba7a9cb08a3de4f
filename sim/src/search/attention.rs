//! Which atomic operations a seed spends its switches on.

use super::IS_PLAIN_RANDOM;
use super::profile::Profile;
use super::random::mix;

#[derive(Clone, Copy)]
pub(crate) struct Attention {
    /// Whether it switches just after an operation, and not just before. The two differ where what
    /// follows has no hooks: plain memory, or the parts of std that come compiled.
    is_after: bool,
    heeds_reference_counts: bool,
    /// Whether it heeds places at which the profile saw nothing that threads share.
    heeds_private_places: bool,
}

impl Attention {
    pub(crate) const EVERYTHING: Self =
        Self { is_after: false, heeds_reference_counts: true, heeds_private_places: true };

    pub(crate) fn of_seed(seed: u64) -> Self {
        if IS_PLAIN_RANDOM {
            return Self::EVERYTHING;
        }
        // Seed 0 stands for the exhaustive search too, and is the plainest.
        let one_in = |count: u64, salt| seed != 0 && mix(seed, salt).is_multiple_of(count);
        Self {
            is_after: one_in(4, 1),
            heeds_reference_counts: one_in(4, 2),
            heeds_private_places: one_in(6, 3),
        }
    }

    #[inline]
    pub(crate) fn heeds_kind(self, is_done: bool, counts_references: bool) -> bool {
        is_done == self.is_after && (self.heeds_reference_counts || !counts_references)
    }

    #[inline]
    pub(crate) fn heeds_place(self, code: u16, profile: Option<&Profile>) -> bool {
        self.heeds_private_places || !profile.is_some_and(|it| it.private.contains(code))
    }
}
