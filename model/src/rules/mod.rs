//! The checkers. Each sees only the trace, and shares no logic with the reactor.

mod blocking;
mod connections;
mod handlers;
mod locals;
mod timers;

use crate::{Event, Trace};
use std::fmt;

/// A broken rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The rule's id, such as `ordered-blocking-serial`.
    pub rule: &'static str,
    /// What went wrong.
    pub message: String,
    /// The index of the event that broke the rule.
    pub event: usize,
    /// The index of an earlier event that it conflicts with.
    pub earlier: Option<usize>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rule `{}` is broken: {}", self.rule, self.message)
    }
}

impl std::error::Error for Violation {}

/// The event that a checker is looking at.
#[derive(Clone, Copy)]
struct At<'a> {
    trace: &'a Trace,
    index: usize,
    event: &'a Event,
}

type Verdict = Result<(), Box<Violation>>;

impl At<'_> {
    #[cold]
    fn broke(self, rule: &'static str, earlier: Option<usize>, message: String) -> Verdict {
        Err(Box::new(Violation { rule, message, event: self.index, earlier }))
    }

    fn thread_name(&self) -> &str {
        &self.trace.thread(self.event.thread).name
    }
}

/// Judges a trace against every rule, and returns the first one broken.
pub fn check(trace: &Trace) -> Result<(), Violation> {
    let mut connections = connections::Connections::default();
    let mut handlers = handlers::Handlers::default();
    let mut blocking = blocking::Blocking::default();
    let mut locals = locals::Locals::default();
    let mut timers = timers::Timers::default();
    let verdict = trace.events.iter().enumerate().try_for_each(|(index, event)| {
        let at = At { trace, index, event };
        connections.observe(at)?;
        handlers.observe(at)?;
        blocking.observe(at)?;
        locals.observe(at)?;
        timers.observe(at)
    });
    verdict.map_err(|violation| *violation)
}
