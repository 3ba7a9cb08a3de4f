//! Whether a run gave plain locks and atomics any chance to race.

use crate::schedule::MAIN;
use reloop_model::{Act, Kind, Landmark, Trace};

/// Whether two threads were free to run the scenario's code side by side. A body that is alone
/// with one queue of ordered tasks is taken to wait for them.
pub(super) fn could_overlap(trace: &Trace) -> bool {
    if trace.threads.iter().skip(MAIN.0 as usize + 1).any(|thread| thread.is_programs()) {
        return true;
    }
    // The blocking tasks that have not ended, and the root whose ordered queue holds them all.
    let (mut outstanding, mut queue) = (0_usize, None);
    // What can run on a loop: the body, and each task, callback, timer or consumer since.
    let (mut handlers, mut first_thread) = (0_usize, None);
    for event in &trace.events {
        match &event.kind {
            Kind::Entered { .. } if *first_thread.get_or_insert(event.thread) != event.thread => {
                return true;
            }
            Kind::Posted { .. } | Kind::TimerSet { .. } | Kind::ConsumerRegistered { .. } => {
                handlers += 1;
            }
            Kind::Submitted { context, ordered, .. } => {
                let own = ordered.then_some(context.root);
                if outstanding > 0 && (own.is_none() || own != queue) {
                    return true;
                }
                (outstanding, queue) = (outstanding + 1, own);
            }
            Kind::Finished { .. } | Kind::Discarded { .. } => {
                outstanding = outstanding.saturating_sub(1);
            }
            // Closing posts handlers of its own.
            Kind::Landmark(Landmark { act: Act::ReactorCloses, .. }) if event.thread == MAIN => {
                break;
            }
            _ => {}
        }
        if outstanding > 0 && handlers > 1 {
            return true;
        }
    }
    false
}
