//! Every choice of a run goes through one [`Strategy`]. Replay is just another strategy.

pub(crate) mod exhaustive;
pub(crate) mod history;
pub(crate) mod portfolio;
pub(crate) mod script;

use crate::random::mix;
use reloop::platform::Odds;
use reloop_model::{Access, ThreadId};
use std::panic::Location;

/// Stands for the clock among the candidates. Picking it is a stall.
pub(crate) const CLOCK: ThreadId = ThreadId::OUTSIDE;

/// What a thread will do when it next runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Op {
    pub(crate) access: Access,
    /// Numbered from 1 in order of first use; 0 is none in particular.
    pub(crate) object: u32,
    pub(crate) site: &'static Location<'static>,
}

impl Op {
    /// Equal for threads that are about to do the same thing at the same place.
    #[inline]
    pub(crate) fn class(&self) -> u64 {
        let place = u64::from(self.site.line()) << 32 | u64::from(self.site.column());
        // The length of the file's own name, since the rest of its path varies between machines.
        let file =
            self.site.file().bytes().rev().take_while(|b| !matches!(b, b'/' | b'\\')).count();
        mix(place, u64::from(self.object) << 32 | (file as u64) << 8 | self.access as u64)
    }
}

/// A thread that could run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub(crate) thread: ThreadId,
    pub(crate) op: Op,
    /// The step at which it became ready.
    pub(crate) since: u64,
}

/// Where a decision falls: after this many switch points and waits of the thread that ran last.
///
/// Unlike a step number, it stays put when other threads are reordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Point {
    pub(crate) thread: ThreadId,
    pub(crate) nth: u32,
}

/// One decision, among at least two candidates.
pub(crate) struct View<'a> {
    /// The clock, if offered, is last.
    pub(crate) candidates: &'a [Candidate],
    /// Whether the first candidate is the thread that was running.
    pub(crate) can_continue: bool,
    pub(crate) point: Point,
    /// The decisions in a row that the running thread has won.
    pub(crate) streak: u32,
    /// See [`history`]; 0 unless the strategy asks for it.
    pub(crate) history: u64,
    pub(crate) body_has_ended: bool,
}

/// How long a thread may keep others waiting when nobody forces a switch.
const LONGEST_STREAK: u32 = 1_000;

impl View<'_> {
    /// Whether leaving the running thread now is a forced switch.
    pub(crate) fn would_preempt(&self) -> bool {
        self.can_continue
            && self.candidates[0].op.access != Access::Yield
            && self.streak < LONGEST_STREAK
    }

    /// What happens when nothing is forced: the running thread goes on, or else the one that has
    /// waited longest runs.
    pub(crate) fn calm_pick(&self) -> usize {
        if self.would_preempt() {
            return 0;
        }
        let others = self.candidates.iter().enumerate().skip(self.can_continue.into());
        let threads = others.filter(|(_, candidate)| candidate.thread != CLOCK);
        threads.min_by_key(|(_, c)| (c.since, c.thread)).map_or(0, |(index, _)| index)
    }
}

pub(crate) trait Strategy: Send {
    /// The index of the candidate to run.
    fn pick(&mut self, view: &View) -> usize;
    /// The value of the `nth` choice with this label.
    fn choose(&mut self, label: &'static str, nth: u32, odds: Odds) -> u64;
    /// Asked once for each deadline within reach: may it come while a thread can still run?
    fn offers_stall(&mut self) -> bool;
    /// Where to start a sample of many ready threads; `None` to be shown all of them.
    fn sample_offset(&mut self) -> Option<usize>;
}
