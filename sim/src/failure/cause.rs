//! Why one run failed.

use super::source::user_place;
use super::timeline;
use reloop_model::{Kind, Limits, ThreadId, Trace, Violation};
use std::collections::BTreeSet;
use std::time::Duration;
use std::{fmt, io};

/// What sort of failure a [`Failure`](crate::Failure) is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// The trace breaks a rule, or shows a [`Hazard`](crate::Hazard).
    Rule,
    /// A thread panicked, as a failed assertion does.
    Panic,
    /// The body returned an `Err`.
    Error,
    /// Nothing can run, and nothing ever will.
    Deadlock,
    /// The run used up its steps.
    StepBudget,
    /// The wall-clock limit passed.
    Stuck,
    /// The scenario reached for something that no seed controls.
    Uncontrolled,
    /// One seed gave two different runs.
    Nondeterministic,
    /// A `sometimes!` held in no seed.
    NeverHeld,
    /// The native run showed something that no seed did.
    NativeMismatch,
    /// The exhaustive search ran out of its budget before it had seen every schedule.
    SearchBudget,
    /// A replay took another course than the run that it was copied from.
    ReplayMismatch,
    /// A setting or a regression file cannot be used, or a resource ran out.
    Setup,
}

#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub(crate) kind: FailureKind,
    pub(crate) headline: String,
    pub(crate) details: Vec<String>,
    /// Equal for two runs that fail in the same way.
    pub(crate) signature: String,
    /// For a deadlock, where the threads of its cycle wait. Shrinking must keep this too.
    pub(crate) places: BTreeSet<String>,
    pub(crate) rule: Option<&'static str>,
    /// The index of the event at fault, if that is not the last.
    pub(crate) event: Option<usize>,
    pub(crate) marks: Vec<Mark>,
}

/// A last row for the timeline, which states a failure that is no event of the trace.
#[derive(Clone, Debug)]
pub(crate) struct Mark {
    /// `None` for the thread that ran last.
    pub(crate) thread: Option<ThreadId>,
    pub(crate) text: &'static str,
    pub(crate) site: Option<String>,
}

impl Cause {
    pub(crate) fn new(kind: FailureKind, headline: impl Into<String>) -> Self {
        let headline = headline.into();
        // Ids and counts change as a schedule shrinks.
        let signature = headline.chars().filter(|c| !c.is_ascii_digit()).collect();
        let (details, places, marks) = Default::default();
        Self { kind, headline, details, signature, places, rule: None, event: None, marks }
    }

    pub(crate) fn with(mut self, details: impl IntoIterator<Item: Into<String>>) -> Self {
        self.details.extend(details.into_iter().map(Into::into));
        self
    }

    pub(crate) fn returned(error: String) -> Self {
        let mut cause =
            Self::new(FailureKind::Error, format!("the body returned an error: {error}"));
        // An error may quote a path, which must not reach the digest.
        cause.signature =
            cause.signature.split(' ').filter(|word| !word.contains(".rs:")).collect();
        cause.marks.push(Mark { thread: None, text: "returns the ERROR", site: None });
        cause
    }

    /// Marks the calling thread as the one that panics at `site`.
    pub(crate) fn mark_panic(&mut self, site: &str) {
        let thread = Some(reloop::platform::current_thread());
        self.marks.push(Mark { thread, text: "PANICS", site: user_place(site) });
    }

    pub(crate) fn out_of_threads(error: &io::Error) -> Self {
        Self::new(FailureKind::Setup, format!("a simulated thread could not be started: {error}"))
    }

    pub(crate) fn stuck(thread: &str, limit: Duration) -> Self {
        let headline = format!("{thread} spun or blocked for {limit:?} of real time");
        Self::new(FailureKind::Stuck, headline).with([
            "It reached no switch point. A spin on a std atomic or on the clock does that, and so",
            "does real I/O. Use `reloop::sync`, or call `reloop::thread::yield_now` in the loop.",
            "If the work is only slow, raise `wall_limit`.",
        ])
    }

    /// A broken rule comes first, since whatever else went wrong came later. So does a hazard,
    /// unless the run could not end, which has a report of its own.
    pub(crate) fn judge(
        trace: &Trace,
        limits: &Limits,
        verdict: Result<String, Box<Self>>,
    ) -> Result<String, Box<Self>> {
        let broken = |violation| Box::new(Self::broken(trace, &violation));
        reloop_model::check(trace).map_err(broken)?;
        let kind = verdict.as_ref().err().map(|cause| cause.kind);
        if matches!(kind, None | Some(FailureKind::Panic | FailureKind::Error)) {
            reloop_model::find_hazard(trace, limits).map_err(broken)?;
        }
        verdict
    }

    fn broken(trace: &Trace, violation: &Violation) -> Self {
        let events = violation.earlier.into_iter().chain([violation.event]);
        let mut cause = Self::new(FailureKind::Rule, violation.to_string())
            .with(events.map(|index| timeline::sentence(trace, &trace.events[index])));
        cause.details.extend(violation.earlier.into_iter().flat_map(|at| overrun(trace, at)));
        cause.signature = violation.rule.into();
        (cause.rule, cause.event) = (Some(violation.rule), Some(violation.event));
        cause
    }
}

/// The stack with which the handler that began at event `entered` overran its budget, if it did.
fn overrun(trace: &Trace, entered: usize) -> Vec<String> {
    let thread = trace.events[entered].thread;
    let own = trace.events[entered..].iter().filter(|event| event.thread == thread);
    let mut handler = own.take_while(|event| !matches!(event.kind, Kind::Exited { .. }));
    let callers = handler.find_map(|event| match &event.kind {
        Kind::Overran { callers } if !callers.is_empty() => Some(callers.iter().cloned()),
        _ => None,
    });
    let heading = "the budget ran out in a blocking call,".to_owned();
    callers.map_or(Vec::new(), |callers| [heading].into_iter().chain(callers).collect())
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.headline)?;
        self.details.iter().try_for_each(|line| writeln!(f, "    {line}"))
    }
}
