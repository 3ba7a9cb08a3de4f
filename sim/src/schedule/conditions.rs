//! Parked threads that wait for something which comes with no wake, so that the scheduler must look.

use reloop_model::ThreadId;
use std::sync::Arc;

pub(crate) trait Condition: Send + Sync {
    fn holds(&self) -> bool;
    /// It is looked at no more. Returns the thread to unpark, if any.
    fn end(&self) -> Option<ThreadId>;
}

#[derive(Default)]
pub(super) struct Conditions {
    all: Vec<Arc<dyn Condition>>,
    /// The one that was looked at last.
    latest: usize,
}

impl Conditions {
    pub(super) fn add(&mut self, condition: Arc<dyn Condition>) {
        self.all.push(condition);
    }

    /// For each step. Looking at all would make a step's cost grow with their number.
    #[inline]
    pub(super) fn look_at_next(&mut self) -> Option<ThreadId> {
        self.latest = if self.latest + 1 < self.all.len() { self.latest + 1 } else { 0 };
        self.look_at(self.latest)
    }

    #[inline]
    pub(super) fn look_at(&mut self, index: usize) -> Option<ThreadId> {
        if self.all.get(index)?.holds() { self.all.swap_remove(index).end() } else { None }
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }
}
