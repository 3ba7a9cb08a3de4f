//! The checkers. Each sees only the trace, and shares no logic with the reactor.

mod blocking;
mod bus;
mod connections;
mod handlers;
mod locals;
mod requests;
mod timers;
mod verticles;
mod websockets;
mod writes;

use crate::{Event, Kind, Trace};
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

/// The event that a checker is looking at, with its index and its trace.
pub(crate) struct At<'a> {
    pub(crate) trace: &'a Trace,
    pub(crate) index: usize,
    pub(crate) event: &'a Event,
}

/// The violation is boxed so that the usual result, for every event and checker, is one word.
pub(crate) type Verdict = Result<(), Box<Violation>>;

impl<'a> At<'a> {
    pub(crate) fn each(trace: &'a Trace) -> impl DoubleEndedIterator<Item = Self> {
        trace.events.iter().enumerate().map(move |(index, event)| At { trace, index, event })
    }

    /// The verdict that this event breaks `rule`. `earlier` is an event that it conflicts with.
    #[cold]
    pub(crate) fn broke(
        &self,
        rule: &'static str,
        earlier: Option<usize>,
        message: String,
    ) -> Verdict {
        Err(Box::new(Violation { rule, message, event: self.index, earlier }))
    }

    pub(crate) fn thread_name(&self) -> &str {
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
    let mut bus = bus::Bus::default();
    let mut verticles = verticles::Verticles::default();
    let mut writes = writes::Writes::default();
    let mut requests = requests::Requests::default();
    let mut websockets = websockets::WebSockets::default();
    let verdict = At::each(trace).try_for_each(|at| {
        let at = &at;
        handlers.observe(at)?;
        // Half of all events are these, and no other rule is about them.
        if matches!(at.event.kind, Kind::Entered { .. } | Kind::Exited { .. }) {
            return verticles.observe(at);
        }
        connections.observe(at)?;
        blocking.observe(at)?;
        locals.observe(at)?;
        timers.observe(at)?;
        bus.observe(at)?;
        verticles.observe(at)?;
        requests.observe(at)?;
        websockets.observe(at)?;
        writes.observe(at)
    });
    verdict.map_err(|violation| *violation)
}
