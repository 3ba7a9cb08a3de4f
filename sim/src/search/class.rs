//! Classes: threads that came the same way, and are about to do the same thing at the same place.
//!
//! Like a step's place, a class is only ever compared with another.

use super::random::scramble;
use super::{Op, PointClass};
use reloop_model::Access;

/// What two threads must share to be of one class, besides their next step's place.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Grain {
    /// The objects of their steps. Without this, threads that each have their own stay together.
    pub(crate) objects: bool,
    /// Every step since they took up their work, and not just the last one. With this, each round
    /// of a loop is another class.
    pub(crate) whole_path: bool,
}

/// What a switch point adds to a [position](Trail::position).
pub(crate) const SWITCH_POINT: u64 = 1 << 32;
/// Only some runs count locked instructions, so those must not move the other points.
const LOCKED_INSTRUCTION: u64 = 1 << 12;

/// The way that one thread came.
#[derive(Default)]
pub(crate) struct Trail {
    path: u64,
    position: u64,
}

impl Trail {
    /// Counts switch points, and in its low bits the wakes since the last. How often a thread waits
    /// depends on the schedule, so a plain count of steps would not carry over to another run.
    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// For a switch point that passes with no decision.
    #[inline(always)]
    pub(crate) fn skip(&mut self, class: PointClass) {
        let is_patched = matches!(class, PointClass::Locked | PointClass::Sample);
        let unit = if is_patched { LOCKED_INSTRUCTION } else { SWITCH_POINT };
        self.position = (self.position | (unit - 1)).wrapping_add(1);
    }

    /// Returns the thread's class while it waits to do `op`.
    #[inline(always)]
    pub(crate) fn extend(&mut self, op: Op, grain: Grain) -> u64 {
        let step = op.place() ^ scramble(if grain.objects { op.object.into() } else { 0 });
        let takes_up_work = matches!(op.access, Access::Start | Access::Dispatch);
        let class = if takes_up_work { step } else { scramble(self.path) ^ step };
        match op.access {
            Access::Start | Access::Resume => self.position += 1,
            _ => self.skip(op.class),
        }
        self.path = if grain.whole_path { class } else { step };
        class
    }
}
