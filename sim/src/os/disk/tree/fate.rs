//! What a crash keeps of one file's unsynced edits.
//!
//! A disk may write the sectors in any order, and the file's length apart from them. Even odds for
//! each sector would hardly ever keep a header and lose all of a large write, so whole calls and
//! the length are mostly drawn apart.

use crate::search::random::mix;

/// Picks a number below the given one. 0 is the default choice, and the label names it in a stored schedule.
pub(crate) type Choose<'a> = &'a mut dyn FnMut(&'static str, u64) -> u64;

/// Which edits reach the disk. They and their calls are counted from the oldest.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    FirstEdits(u64),
    FirstCalls(u64),
    HalfOfEdits,
    HalfOfCalls,
    OnlyCall(u64),
    AllButCall(u64),
    OnlyEdit(u64),
    AllButEdit(u64),
}

pub(super) struct Fate {
    sectors: Kept,
    /// The changes of length reach the disk in order, so this is always some first ones.
    length: Kept,
    seed: u64,
}

impl Fate {
    pub(super) const KEEPS_ALL: Self =
        Self { sectors: Kept::FirstEdits(u64::MAX), length: Kept::FirstEdits(u64::MAX), seed: 0 };

    /// `label` names the first choice, which alone can lose anything.
    pub(super) fn draw(label: &'static str, (edits, calls): (u64, u64), choose: Choose) -> Self {
        let drawn = choose(label, 1 << 12);
        if drawn == 0 {
            return Self::KEEPS_ALL;
        }
        match choose("crash: by whole calls", 4) {
            0 => Self::by_sectors(drawn, edits),
            other => Self::by_calls(mix(drawn, other), edits, calls),
        }
    }

    /// Stored schedules rely on what each number means here.
    fn by_sectors(drawn: u64, edits: u64) -> Self {
        let seed = mix(drawn, 0);
        let length = Kept::FirstEdits(match drawn % 4 {
            0 | 1 => 0,
            2 => seed % edits,
            _ => seed % (2 * edits),
        });
        Self { sectors: if drawn % 4 == 3 { Kept::HalfOfEdits } else { length }, length, seed }
    }

    fn by_calls(seed: u64, edits: u64, calls: u64) -> Self {
        let below = |count: u64, purpose: u64| mix(seed, u64::MAX - purpose) % count;
        // The first and the last are the likeliest to be a header or a commit record.
        let one_of = |count: u64| [0, count - 1, below(count, 0)][below(3, 1) as usize];
        let sectors = match below(12, 2) {
            0 => Kept::FirstCalls(below(calls, 0)),
            1..4 => Kept::FirstCalls(calls),
            4 => Kept::HalfOfCalls,
            5..8 => Kept::OnlyCall(one_of(calls)),
            8..10 => Kept::AllButCall(one_of(calls)),
            10 => Kept::OnlyEdit(one_of(edits)),
            _ => Kept::AllButEdit(one_of(edits)),
        };
        let length =
            Kept::FirstCalls([0, 0, 1 + below(calls, 3), calls, calls][below(5, 4) as usize]);
        Self { sectors, length, seed }
    }

    pub(super) fn keeps_sector(&self, edit: u64, call: u64) -> bool {
        self.has(self.sectors, edit, call)
    }

    pub(super) fn keeps_length(&self, edit: u64, call: u64) -> bool {
        self.has(self.length, edit, call)
    }

    pub(super) fn keeps_nothing(&self) -> bool {
        let is_nothing = |kept| matches!(kept, Kept::FirstEdits(0) | Kept::FirstCalls(0));
        is_nothing(self.sectors) && is_nothing(self.length)
    }

    fn has(&self, kept: Kept, edit: u64, call: u64) -> bool {
        match kept {
            Kept::FirstEdits(count) => edit < count,
            Kept::FirstCalls(count) => call < count,
            Kept::HalfOfEdits => mix(self.seed, edit).is_multiple_of(2),
            Kept::HalfOfCalls => mix(self.seed, call).is_multiple_of(2),
            Kept::OnlyCall(one) => call == one,
            Kept::AllButCall(one) => call != one,
            Kept::OnlyEdit(one) => edit == one,
            Kept::AllButEdit(one) => edit != one,
        }
    }
}
