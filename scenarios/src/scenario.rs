//! One entry of the catalogue.

use futures_util::future::LocalBoxFuture;
use reloop::Reactor;
use reloop_sim::{Failure, Outcome, Report, Sim};
use std::sync::Arc;

type Body = dyn Fn(Reactor) -> LocalBoxFuture<'static, Result<String, String>> + Send + Sync;

/// Whether a scenario should pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It passes every seed, and its native run has the same summary.
    Rule,
    /// Some seed fails, with a cause that contains this text.
    Bug(&'static str),
}

/// A named test body, with its settings.
#[derive(Clone)]
pub struct Scenario {
    /// Its name in the lab, and that of its snapshot.
    pub name: &'static str,
    /// Whether it should pass.
    pub kind: Kind,
    /// The ids of the rules that it shows.
    pub rules: &'static [&'static str],
    sim: Sim,
    body: Arc<Body>,
}

impl Scenario {
    pub(crate) fn rule<F>(
        name: &'static str,
        rules: &'static [&'static str],
        body: impl Fn(Reactor) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Outcome> + 'static,
    {
        let body: Arc<Body> = Arc::new(move |reactor| {
            let running = body(reactor);
            Box::pin(async { running.await.into_outcome() })
        });
        let sim = Sim::new().named(name, format!("cargo run --release -- run {name}"));
        Self { name, kind: Kind::Rule, rules, sim, body }
    }

    pub(crate) fn bug<F>(
        name: &'static str,
        cause: &'static str,
        rules: &'static [&'static str],
        body: impl Fn(Reactor) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Outcome> + 'static,
    {
        Self { kind: Kind::Bug(cause), ..Self::rule(name, rules, body) }
    }

    pub(crate) fn with(self, change: impl FnOnce(Sim) -> Sim) -> Self {
        Self { sim: change(self.sim), ..self }
    }

    /// Its own settings, to change and pass to [`run`](Self::run).
    pub fn sim(&self) -> Sim {
        self.sim.clone()
    }

    /// As [`Sim::try_run`].
    pub fn run(&self, sim: Sim) -> Result<Report, Failure> {
        let body = self.body.clone();
        sim.try_run(move |reactor| body(reactor))
    }

    /// As [`Sim::try_run_natively`].
    pub fn run_natively(&self) -> Result<Report, Failure> {
        let body = self.body.clone();
        self.sim.try_run_natively(move |reactor| body(reactor))
    }

    /// As [`Sim::timeline`].
    pub fn timeline(&self, seed: u64) -> String {
        let body = self.body.clone();
        self.sim.timeline(seed, move |reactor| body(reactor))
    }

    /// Whether `failure` is the bug that was planted here.
    pub fn is_planted(&self, failure: &Failure) -> bool {
        matches!(self.kind, Kind::Bug(cause) if failure.cause().contains(cause))
    }
}
