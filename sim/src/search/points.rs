//! The classes of switch point, and how a stored move names one point.

use reloop_model::ThreadId;
use serde::{Deserialize, Serialize};

/// Where a switch point comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum PointClass {
    /// An operation of the reactor or of `reloop::sync`.
    Reloop,
    /// A thread blocks or ends.
    Wait,
    /// A use of a `reloop::sync::Once`.
    Once,
    /// A system call that another thread could notice.
    Call,
    /// A call on a file or a pipe.
    File,
    /// A place for a host to start, stop or crash.
    Host,
    /// `sched_yield`.
    Yield,
    /// A call that found nothing, and may not wait.
    Poll,
    /// Just after a thread has woken or started another.
    Wake,
    /// Just before the clock is read. Only a stall can happen there.
    Clock,
    /// Just before or after an atomic operation, under the hooks.
    Atomic,
    /// Just before or after a locked instruction, in a program that has been patched.
    Locked,
    /// Just after one in every so many of those and of `pause`. A thread yields there if it spins.
    Sample,
}

use PointClass::*;

impl PointClass {
    /// Each with its name in a regression file.
    pub(crate) const NAMED: [(Self, &str); 13] = [
        (Reloop, "reloop"),
        (Wait, "wait"),
        (Once, "once"),
        (Call, "call"),
        (File, "file"),
        (Host, "host"),
        (Yield, "yield"),
        (Poll, "poll"),
        (Wake, "wake"),
        (Clock, "clock"),
        (Atomic, "atomic"),
        (Locked, "locked"),
        (Sample, "sample"),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMED.into_iter().find(|(_, own)| *own == name).map(|(class, _)| class)
    }
}

/// A set of [`PointClass`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Classes(u16);

impl Classes {
    /// Every strategy decides at these, and each is a step that counts towards `max_steps`.
    pub(crate) const STEPS: Self = Self::of(&[Reloop, Wait, Once, Call, File, Host, Yield]);
    /// These come by the thousand, so a strategy picks among them.
    pub(crate) const OPTIONAL: Self = Self::of(&[Poll, Wake, Clock, Atomic, Locked, Sample]);

    pub(crate) const fn of(classes: &[PointClass]) -> Self {
        match classes {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u16 | Self::of(rest).0),
        }
    }

    #[inline(always)]
    pub(crate) const fn has(self, class: PointClass) -> bool {
        self.0 & 1 << class as u16 != 0
    }

    pub(crate) const fn with(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    pub(crate) const fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = PointClass> {
        PointClass::NAMED.into_iter().map(|(class, _)| class).filter(move |it| self.has(*it))
    }
}

/// Which switch points a run has, and how they are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Numbering {
    /// A thread's points of these classes are numbered in one series.
    pub(crate) counted: Classes,
    /// Those of each of these are numbered from the latest counted point. So such a class can be
    /// added, or be missing from a build, and no other point changes its name.
    pub(crate) between: Classes,
}

impl Numbering {
    pub(crate) const CURRENT: Self = Self { counted: Classes::STEPS, between: Classes::OPTIONAL };

    #[inline(always)]
    pub(crate) fn classes(self) -> Classes {
        self.counted.with(self.between)
    }
}

/// Where a decision falls. Unlike a step number, it stays put when other threads are reordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Point {
    pub(crate) thread: ThreadId,
    /// How many counted points the thread has come to.
    pub(crate) nth: u32,
    /// For a point between two of those: its class, and its number there.
    pub(crate) then: Option<(PointClass, u32)>,
}

/// The switch points that one thread has come to.
#[derive(Default)]
pub(crate) struct Tally {
    nth: u32,
    since: [u32; PointClass::NAMED.len()],
    latest: Option<PointClass>,
}

impl Tally {
    #[inline(always)]
    pub(crate) fn count(&mut self, class: PointClass, numbering: Numbering) {
        if numbering.counted.has(class) {
            *self = Self { nth: self.nth.wrapping_add(1), ..Self::default() };
        } else {
            self.since[class as usize] = self.since[class as usize].wrapping_add(1);
            self.latest = Some(class);
        }
    }

    /// The latest of them.
    #[inline(always)]
    pub(crate) fn point(&self, thread: ThreadId) -> Point {
        let then = self.latest.map(|class| (class, self.since[class as usize]));
        Point { thread, nth: self.nth, then }
    }
}
