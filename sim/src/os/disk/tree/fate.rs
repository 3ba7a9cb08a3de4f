//! What a crash keeps of one file's unsynced edits.
//!
//! A disk may write the sectors in any order, and the file's length apart from them. Even odds for
//! each sector would hardly ever keep a header and lose all of a large write, so whole calls and
//! the length have choices of their own.

use crate::search::random::mix;

/// Picks a number below the given one. 0 is the calm choice, and the label names it in a stored schedule.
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
        let seed = mix(drawn, 0);
        let first = Kept::FirstEdits(match drawn % 4 {
            0 | 1 => 0,
            2 => seed % edits,
            _ => seed % (2 * edits),
        });
        let sectors = if drawn % 4 == 3 { Kept::HalfOfEdits } else { first };
        // The first and the last are the likeliest to be a header or a commit record.
        let one_of =
            |count: u64| [0, count - 1, count - 1, mix(seed, 1) % count][seed as usize % 4];
        let sectors = match choose("crash: which writes", 12) {
            0..4 => sectors,
            4 => Kept::FirstCalls(1 + one_of(calls)),
            5 => Kept::HalfOfCalls,
            6 | 7 => Kept::OnlyCall(one_of(calls)),
            8 | 9 => Kept::AllButCall(calls - 1 - one_of(calls)),
            10 => Kept::OnlyEdit(one_of(edits)),
            _ => Kept::AllButEdit(one_of(edits)),
        };
        let length = match choose("crash: length", 5) {
            0 => first,
            1 => Kept::FirstCalls(0),
            2 => Kept::FirstCalls(1 + mix(seed, 2) % calls),
            _ => Kept::FirstCalls(calls),
        };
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
