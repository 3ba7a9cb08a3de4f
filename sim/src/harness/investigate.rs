//! From a run that failed to a report: repeat it, confirm it on OS threads, shrink it, save it.

use super::{Test, mode, repeat, shrink};
use crate::engine::{self, Engine, Guide, Plan, Run};
use crate::failure::{Cause, FailureKind, Origin, hang};
use crate::search::script::Cost;
use crate::{Failure, Mode};
use reloop_model::{Kind, Trace};

/// A spin leaves a million steps, which would make the failure's files too large to open.
const EVENTS_WITH_STEPS: usize = 50_000;

/// A run that failed, or did not repeat.
pub(super) struct Finding {
    pub(super) plan: Plan,
    pub(super) run: Run,
    /// Another run of the same plan that differs.
    pub(super) repeat: Option<Run>,
    pub(super) origin: Origin,
    /// Among the runs up to this one.
    pub(super) distinct_schedules: u64,
}

impl Finding {
    pub(super) fn failed(plan: Plan, run: Run, origin: Origin) -> Self {
        Self { plan, run, repeat: None, origin, distinct_schedules: 1 }
    }
}

/// Why simulation stopped.
pub(super) enum Halt {
    Failed(Failure),
    /// The failure may be the coroutines' own, so the test must start again on OS threads.
    OnlyOnCoroutines(String),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Halt {
    pub(super) fn into_failure(self, test: &Test) -> Failure {
        match self {
            Self::Failed(failure) => failure,
            Self::OnlyOnCoroutines(reason) => test.fails(Cause::new(FailureKind::Setup, reason)),
        }
    }
}

fn drop_early_steps(trace: &mut Trace) {
    let mut left = trace.events.len();
    trace.events.retain(|event| {
        left -= 1;
        left < EVENTS_WITH_STEPS || !matches!(event.kind, Kind::Stepped { .. })
    });
}

impl Test<'_> {
    pub(super) fn investigate(&self, finding: Finding) -> Halt {
        let Finding { plan, mut run, repeat, origin, distinct_schedules } = finding;
        let plan = Plan { explain: true, ..plan };
        let kind = run.cause().map(|cause| cause.kind);
        if matches!(kind, Some(FailureKind::Stuck | FailureKind::Setup)) {
            return self.describe(&plan, run, origin).into();
        }
        let repeated =
            repeat.map_or_else(|| repeat::repeat(&plan, &mut run), |other| Err(other.into()));
        let explained = match repeated {
            Ok(explained) if explained.verdict.is_err() => explained,
            Ok(other) => return self.nondeterministic(run, &other, origin).into(),
            Err(other) => return self.nondeterministic(run, &other, origin).into(),
        };

        let may_change_mode = self.mode == Mode::Auto && self.plan.engine == Engine::Coroutines;
        if may_change_mode
            && explained.engine == Engine::Coroutines
            && kind != Some(FailureKind::StepBudget)
        {
            let on_threads = engine::run(&Plan { engine: Engine::Threads, ..plan.clone() });
            let signature = |run: &Run| run.cause().map(|cause| cause.signature.clone());
            if signature(&on_threads) != signature(&explained) {
                return Halt::OnlyOnCoroutines(mode::difference(
                    plan.seed,
                    &explained,
                    &on_threads,
                ));
            }
        }

        let (digest, before) = (explained.digest, Cost::of(&explained.moves));
        let plan = Plan { engine: explained.engine, ..plan };
        let mut smallest = shrink::shrink(&plan, explained, self.options.shrink_limit);
        let saved = self.variables.save.then(|| self.save_regression(&plan, &smallest));
        let after = Cost::of(&smallest.moves);
        smallest.digest = digest;
        let mut failure = self.describe(&plan, smallest, origin);
        failure.0.cost = Some((before, after));
        failure.0.distinct_schedules = distinct_schedules;
        failure.0.notes.extend(saved);
        failure.into()
    }

    fn describe(&self, plan: &Plan, mut run: Run, origin: Origin) -> Failure {
        let cause = run.verdict.err().map(|cause| *cause);
        let cause = cause.unwrap_or_else(|| Cause::new(FailureKind::Setup, "the failure was lost"));
        let waits = hang::behind_timeout(&cause, &run.trace);
        let cause = cause.with(waits);
        if cause.event.is_none() {
            drop_early_steps(&mut run.trace);
        }
        let has_digest = cause.kind != FailureKind::Stuck;
        let mut failure = Failure::new(&self.identity.name, cause, origin);
        let mode = match self.variables.mode {
            _ if self.mode_was_changed => format!(" RELOOP_MODE={}", Mode::Threads),
            Some(mode) => format!(" RELOOP_MODE={mode}"),
            None => String::new(),
        };
        failure.0.replay = Some(match plan.guide {
            Guide::Seed if has_digest => self.identity.replay_command(plan.seed, run.digest, &mode),
            Guide::Seed => self.identity.command(&format!("RELOOP_SEED={}{mode}", plan.seed)),
            _ => self.identity.command(&mode),
        });
        failure.0.sweep = self.options.exhaustive.is_none().then(|| self.identity.sweep_command());
        failure.0.notes.extend(
            self.mode_reason.iter().map(|why| format!("It ran on OS threads because {why}")),
        );
        (failure.0.trace, failure.0.digest) = (run.trace, run.digest);
        failure
    }

    fn nondeterministic(&self, first: Run, second: &Run, origin: Origin) -> Failure {
        let mut failure =
            Failure::new(&self.identity.name, repeat::nondeterminism(&first, second), origin);
        failure.0.trace = first.trace;
        failure
    }
}
