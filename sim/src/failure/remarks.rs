//! The words for what a user should hear of.

use super::stacks::Lines;
use super::{Cause, FailureKind};
use crate::schedule::{Remark, Topic};
use crate::threads::Stack;

const MOVE_IT: &str = "move it to `execute_blocking`";

/// One line, with the user's source line.
pub(crate) fn sentence(remark: &Remark) -> String {
    let place = Lines::Wanted.place(&remark.stack);
    let place = place.map_or(String::new(), |place| format!(", at {place}"));
    let subject = &remark.subject;
    match remark.topic {
        Topic::Unmodelled => format!("{subject} is not simulated, and was refused{place}"),
        Topic::Unreachable => format!("no simulated host has {subject}, asked for{place}"),
        Topic::BlockingCall => format!("{subject} blocked an event loop{place}; {MOVE_IT}"),
        Topic::OutsidePeer => {
            "the schedule depends on when another process answers, so a replay may differ".into()
        }
    }
}

pub(super) fn blocking_call(call: &str, thread: &str, stack: &Stack, lines: Lines) -> Cause {
    let headline = format!("{call} blocked {thread}; {MOVE_IT}");
    let mut cause = Cause::new(FailureKind::Rule, headline).at(stack, lines);
    (cause.signature, cause.rule) = ("blocking-call".into(), Some("blocking-call"));
    cause
}
