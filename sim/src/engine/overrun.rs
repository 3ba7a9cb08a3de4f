//! The stack of the call in which a handler used up its loop's budget.

use super::World;
use crate::failure;
use reloop_model::{Event, Kind, ThreadId};

impl World {
    /// For a run that is being explained: the calling thread, `me`, is still inside a wait that it
    /// began at `since`.
    #[cold]
    pub(super) fn note_overrun(&self, me: ThreadId, since: u64) {
        let (at, budget) = (self.now(), self.plan.config.hazard_limits().loop_budget);
        let Some(budget) = budget.filter(|_| at > since) else { return };
        let mut state = self.lock();
        let trace = &mut state.recording.trace;
        if reloop_model::has_just_overrun(trace, me, at, budget) {
            // Not through `record`, since a wait that never ends is left only at teardown.
            let kind = Kind::Overran { callers: failure::callers() };
            trace.events.push(Event { at, thread: me, kind });
        }
    }
}
