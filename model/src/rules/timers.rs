//! `timer-order`, `timer-cancel` and `timer-context`.

use super::{At, Verdict};
use crate::{ContextRef, Id, Kind};
use rustc_hash::FxHashMap;
use std::time::Duration;

struct Timer {
    context: ContextRef,
    deadline: u64,
    period: Option<u64>,
    set: usize,
    /// The event that cancelled it, or fired it for the only time.
    ended: Option<usize>,
}

#[derive(Default)]
pub(super) struct Timers {
    timers: FxHashMap<Id, Timer>,
}

impl Timers {
    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        match at.event.kind {
            Kind::TimerSet { timer, context, deadline, period, .. } => {
                let (set, ended) = (at.index, None);
                self.timers.insert(timer, Timer { context, deadline, period, set, ended });
            }
            Kind::TimerFired { timer, context } => return self.fire(at, timer, context),
            Kind::TimerCancelled { timer: id } => {
                let ended = self.timers.get_mut(&id).and_then(|t| t.ended.replace(at.index));
                if ended.is_some() {
                    let message = format!("timer {id} was cancelled when it was no longer live");
                    return at.broke("timer-cancel", ended, message);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn fire(&mut self, at: &At, id: Id, context: ContextRef) -> Verdict {
        let Some(timer) = self.timers.get_mut(&id) else { return Ok(()) };
        if timer.ended.is_some() {
            let message = format!("timer {id} fired when it was no longer live");
            return at.broke("timer-cancel", timer.ended, message);
        }
        if at.event.at < timer.deadline {
            let early = Duration::from_nanos(timer.deadline - at.event.at);
            return at.broke(
                "timer-order",
                Some(timer.set),
                format!("timer {id} fired {early:?} early"),
            );
        }
        let is_right_context = match timer.period {
            None => context == timer.context,
            Some(_) => {
                context.root == timer.context.root
                    && context.is_duplicate()
                    && context != timer.context
            }
        };
        if !is_right_context {
            let message =
                format!("timer {id} was set on {}, and fired on {context}", timer.context);
            return at.broke("timer-context", Some(timer.set), message);
        }
        match timer.period {
            Some(period) => timer.deadline = timer.deadline.saturating_add(period),
            None => timer.ended = Some(at.index),
        }
        Ok(())
    }
}
