//! The steps and events that a run has used, and may use.

use super::Limits;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How long threads may go on after the main one has ended.
const DRAINING_STEPS: u64 = 10_000;

pub(super) struct Budget {
    steps: u64,
    limit: u64,
    /// What a report gives as the limit.
    max_steps: u64,
    /// The count of events at the latest step.
    events_before_step: usize,
    /// Where a watcher in another process sees that the run goes on.
    pulse: &'static AtomicU64,
}

impl Budget {
    pub(super) fn new(
        max_steps: u64,
        gives_up_after: Option<u64>,
        pulse: &'static AtomicU64,
    ) -> Self {
        let limit = max_steps.min(gives_up_after.unwrap_or(u64::MAX));
        Self { steps: 0, limit, max_steps, events_before_step: 0, pulse }
    }

    #[inline(always)]
    pub(super) fn steps(&self) -> u64 {
        self.steps
    }

    pub(super) fn max_steps(&self) -> u64 {
        self.max_steps
    }

    #[inline(always)]
    pub(super) fn is_spent(&self) -> bool {
        self.steps > self.limit
    }

    #[inline(always)]
    pub(super) fn count_step(&mut self, events: usize) {
        (self.steps, self.events_before_step) = (self.steps + 1, events);
        self.beat();
    }

    /// Shows that the run is not stuck.
    #[inline(always)]
    pub(super) fn beat(&self) {
        self.pulse.store(self.pulse.load(Relaxed) + 1, Relaxed);
    }

    pub(super) fn begin_draining(&mut self) {
        self.limit = self.steps + DRAINING_STEPS;
    }

    /// The limit that so many `events` are past, if any. A step adds up to three to a run that
    /// `is_explained`, which must not end sooner.
    pub(super) fn spent_events(&self, events: usize, is_explained: bool) -> Option<u64> {
        let in_run = Limits::events_per_run(self.max_steps);
        let in_step = Limits::events_per_step(self.max_steps);
        let explaining = if is_explained { 3 * self.steps } else { 0 };
        let of_run = (events as u64 > in_run.saturating_add(explaining)).then_some(in_run);
        of_run.or(((events - self.events_before_step) as u64 > in_step).then_some(in_step))
    }
}
