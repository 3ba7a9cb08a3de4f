//! `blocked-loop`: one handler holds an event loop for longer than its budget.

use crate::rules::{At, Verdict};
use crate::{Kind, ThreadId, ThreadKind, Trace};
use std::time::Duration;

/// A handler that has begun and not returned.
struct Running {
    thread: ThreadId,
    /// The index of the event that began it.
    entered: usize,
    /// When it began, plus the length of each stall and spell of work since. Time that the scheduler lets
    /// pass is not the handler's fault.
    since: u64,
}

pub(super) struct BlockedLoops {
    budget: Duration,
    running: Vec<Running>,
}

impl BlockedLoops {
    pub(super) fn new(budget: Duration) -> Self {
        Self { budget, running: Vec::new() }
    }

    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        let thread = at.event.thread;
        match &at.event.kind {
            Kind::Entered { .. } if at.trace.thread(thread).kind == ThreadKind::EventLoop => {
                self.running.push(Running { thread, entered: at.index, since: at.event.at });
            }
            Kind::Stalled { duration } | Kind::Worked { duration } => {
                for handler in &mut self.running {
                    handler.since += duration;
                }
            }
            Kind::Frozen { .. } => self.running.retain(|one| one.thread != thread),
            Kind::Exited { .. } => {
                if let Some(place) = self.running.iter().position(|one| one.thread == thread) {
                    let ended = self.running.swap_remove(place);
                    self.judge(at, &ended)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn finish(&self, last: &At) -> Verdict {
        for unfinished in &self.running {
            self.judge(last, unfinished)?;
        }
        Ok(())
    }

    #[inline]
    fn judge(&self, at: &At, handler: &Running) -> Verdict {
        let held = at.event.at.saturating_sub(handler.since);
        if held == 0 { Ok(()) } else { self.judge_time(at, handler, Duration::from_nanos(held)) }
    }

    fn judge_time(&self, at: &At, handler: &Running, held: Duration) -> Verdict {
        if held < self.budget {
            return Ok(());
        }
        let (name, budget) = (&at.trace.thread(handler.thread).name, self.budget);
        let text = format!(
            "a handler held {name} for {held:?}, and the budget is {budget:?}; \
             move the work to `execute_blocking`"
        );
        at.broke("blocked-loop", Some(handler.entered), text)
    }
}

/// Whether `thread` is a loop whose running handler has used up `budget` by the time `now`, with no
/// [`Kind::Overran`] for it yet.
pub fn has_just_overrun(trace: &Trace, thread: ThreadId, now: u64, budget: Duration) -> bool {
    if trace.thread(thread).kind != ThreadKind::EventLoop {
        return false;
    }
    let mut stalled = 0;
    for event in trace.events.iter().rev() {
        match event.kind {
            Kind::Stalled { duration } | Kind::Worked { duration } => stalled += duration,
            Kind::Exited { .. } | Kind::Overran { .. } | Kind::Frozen { .. }
                if event.thread == thread =>
            {
                break;
            }
            Kind::Entered { .. } if event.thread == thread => {
                let held = now.saturating_sub(event.at + stalled);
                return held > 0 && Duration::from_nanos(held) >= budget;
            }
            _ => {}
        }
    }
    false
}
