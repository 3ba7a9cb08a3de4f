//! A test body, and the main thread that runs it, natively or in simulation.

use crate::config::Config;
use crate::failure::{Cause, FailureKind};
use futures_util::future::LocalBoxFuture;
use reloop::Reactor;
use reloop::platform::{self, Platform};
use reloop_model::{ThreadInfo, ThreadKind};
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// How long running blocking tasks get to finish once the body has returned.
const CLOSE_LIMIT: Duration = Duration::from_secs(5);

/// What a scenario may return: `()`, a word for how it went, or a `Result` of either.
///
/// The summary lists every word that any seed gave. An `Err` fails the test.
pub trait Outcome {
    /// The word, or the error's text.
    fn into_outcome(self) -> Result<String, String>;
}

impl Outcome for () {
    fn into_outcome(self) -> Result<String, String> {
        Ok("ok".into())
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
}

type Body = dyn Fn(Reactor) -> LocalBoxFuture<'static, Result<String, String>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Scenario(Arc<Body>);

impl Scenario {
    pub(crate) fn new<F>(body: impl Fn(Reactor) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Outcome> + 'static,
    {
        Self(Arc::new(move |reactor| {
            let running = body(reactor);
            Box::pin(async { running.await.into_outcome() })
        }))
    }

    /// Starts the main thread, which builds a reactor, runs the body on loop 0, tells `report`
    /// how it ended, and closes the reactor.
    pub(crate) fn start(
        &self,
        config: &Config,
        platform: Arc<dyn Platform>,
        report: impl Fn(Result<String, Cause>) + Clone + Send + 'static,
    ) -> io::Result<()> {
        let (body, builder) = (self.0.clone(), config.reactor.clone());
        let main = move || {
            let reactor = match builder.build() {
                Ok(reactor) => reactor,
                Err(error) => {
                    return report(Err(Cause::new(FailureKind::Setup, error.to_string())));
                }
            };
            let (own_reactor, own_report) = (reactor.clone(), report.clone());
            let task = reactor.new_context().launch(|| async move {
                own_report(body(own_reactor).await.map_err(Cause::returned));
            });
            match task.into_completion().wait() {
                Ok(()) => {}
                Err(reloop::Error::Panicked(text)) => {
                    let why = "a panic ended the body, so the rest of its checks did not run";
                    report(Err(Cause::new(FailureKind::Panic, why).with(text.lines())));
                }
                Err(error) => report(Err(Cause::returned(format!("it was cut short: {error}")))),
            }
            let closing = reactor.close();
            crate::hosts::close_all(CLOSE_LIMIT);
            _ = closing.wait_timeout(CLOSE_LIMIT);
        };
        let info = Arc::new(ThreadInfo::new("main", ThreadKind::Other));
        let id = platform.register_thread(&info);
        let (own_platform, own_info) = (platform.clone(), info.clone());
        platform.spawn(
            id,
            &info,
            Box::new(move || platform::run_as(own_platform, id, own_info, main)),
        )
    }
}
