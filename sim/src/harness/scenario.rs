//! A test body, and the main thread that runs it, natively or in simulation.

use crate::os::Config;
use crate::run::{Reporter, Scenario};
use crate::schedule::{Returned, RunError};
use futures_util::future::LocalBoxFuture;
use reloop::Reactor;
use serde::Serialize;
use std::any::type_name_of_val;
use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// What a scenario may return: `()`, a word for how it went, a [`Value`], or a `Result` of one.
///
/// The summary lists every word that any seed gave. An `Err` fails the test.
pub trait Outcome {
    /// The word, or the error's text.
    fn into_outcome(self) -> Result<String, String>;

    /// That, and the result for the report.
    #[doc(hidden)]
    fn into_outcome_and_result(self) -> Result<(String, Option<Vec<u8>>), String>
    where
        Self: Sized,
    {
        let word = self.into_outcome()?;
        Ok((word.clone(), Some(serialise(&word)?)))
    }
}

/// A result that a scenario hands to its test, through serde. [`Report::results`](crate::Report::results)
/// gives that of each run. Its word in the summary is `ok`.
///
/// ```
/// use reloop::chance;
/// use reloop_sim::{Sim, Value};
///
/// let report = Sim::new().run_fn(|| Value(chance::choose("a die", 6) + 1));
/// assert_eq!(report.results::<usize>().into_iter().max(), Some(6));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<T>(pub T);

fn serialise(value: &impl Serialize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let written = ciborium::into_writer(value, &mut bytes);
    written.map(|()| bytes).map_err(|error| format!("its result cannot be serialised: {error}"))
}

impl<T: Serialize> Outcome for Value<T> {
    fn into_outcome(self) -> Result<String, String> {
        ().into_outcome()
    }

    fn into_outcome_and_result(self) -> Result<(String, Option<Vec<u8>>), String> {
        Ok((().into_outcome()?, Some(serialise(&self.0)?)))
    }
}

impl Outcome for () {
    fn into_outcome(self) -> Result<String, String> {
        Ok("ok".into())
    }

    fn into_outcome_and_result(self) -> Result<(String, Option<Vec<u8>>), String> {
        Ok((self.into_outcome()?, None))
    }
}

impl Outcome for &str {
    fn into_outcome(self) -> Result<String, String> {
        Ok(self.into())
    }
}

impl Outcome for String {
    fn into_outcome(self) -> Result<String, String> {
        Ok(self)
    }
}

impl<T: Outcome, E: Display> Outcome for Result<T, E> {
    fn into_outcome(self) -> Result<String, String> {
        self.map_err(|error| format!("{error:#}"))?.into_outcome()
    }

    fn into_outcome_and_result(self) -> Result<(String, Option<Vec<u8>>), String> {
        self.map_err(|error| format!("{error:#}"))?.into_outcome_and_result()
    }
}

fn returned(output: impl Outcome) -> Result<Returned, RunError> {
    let (outcome, value) = output.into_outcome_and_result().map_err(RunError::Returned)?;
    Ok(Returned { outcome, value })
}

fn addresses_of<T: ?Sized>(value: &T) -> Range<usize> {
    let start = std::ptr::from_ref(value).addr();
    start..start + size_of_val(value)
}

/// A main thread that calls `body`.
pub(super) fn plain<T: Outcome>(body: impl Fn() -> T + Send + Sync + 'static) -> Scenario {
    let (type_name, body) = (type_name_of_val(&body), Box::new(body));
    let captured = addresses_of(&*body);
    let main = move |_: &Config, report: Reporter| {
        report(match catch_unwind(AssertUnwindSafe(|| returned(body()))) {
            Ok(outcome) => outcome,
            Err(payload) => {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                let text = text.or(payload.downcast_ref::<&str>().copied());
                Err(RunError::BodyPanicked(text.unwrap_or_default().into()))
            }
        });
    };
    Scenario { main: Arc::new(main), is_plain: true, type_name, captured }
}

type Body = dyn Fn(Reactor) -> LocalBoxFuture<'static, Result<Returned, RunError>> + Send + Sync;

/// A main thread that builds a reactor, runs `body` on loop 0, and closes the reactor.
pub(super) fn on_reactor<F>(body: impl Fn(Reactor) -> F + Send + Sync + 'static) -> Scenario
where
    F: Future<Output: Outcome> + 'static,
{
    let type_name = type_name_of_val(&body);
    let body: Arc<Body> = Arc::new(move |reactor| {
        let running = body(reactor);
        Box::pin(async { returned(running.await) })
    });
    let captured = addresses_of(&*body);
    let main = move |config: &Config, report| run_reactor(body.clone(), config, report);
    Scenario { main: Arc::new(main), is_plain: false, type_name, captured }
}

fn run_reactor(body: Arc<Body>, config: &Config, report: Reporter) {
    let reactor = match config.reactor.clone().build() {
        Ok(reactor) => reactor,
        Err(error) => return report(Err(RunError::Setup(error.to_string()))),
    };
    let (own_reactor, own_report) = (reactor.clone(), report.clone());
    let task = reactor.new_context().launch(|| async move {
        own_report(body(own_reactor).await);
    });
    match task.into_completion().wait() {
        Ok(()) => {}
        Err(reloop::Error::Panicked(text)) => report(Err(RunError::BodyPanicked(text.to_string()))),
        Err(error) => report(Err(RunError::Returned(format!("it was cut short: {error}")))),
    }
    // In production a close that never ends keeps the program from ending, so there is no limit.
    let closing = reactor.close();
    crate::hosts::close_all();
    _ = closing.wait();
}
