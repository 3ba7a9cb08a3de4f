//! Checking that a run repeats.

use crate::engine::{self, Plan, Run};
use crate::failure::{Cause, FailureKind, timeline};
use std::time::Duration;

/// Runs `plan`, which gave `first`, again. The error is a run that differs from it.
pub(super) fn repeat(plan: &Plan, first: &mut Run) -> Result<Run, Box<Run>> {
    let mut again = engine::run(plan);
    // A wait for a std mutex that an outside thread held is the one difference that is no fault.
    if again.digest != first.digest && (first.signs.waited_in_libc || again.signs.waited_in_libc) {
        let patient = Plan { patience: Duration::from_millis(200), ..plan.clone() };
        (*first, again) = (engine::run(&patient), engine::run(&patient));
    }
    if again.digest == first.digest { Ok(again) } else { Err(Box::new(again)) }
}

/// An outside holder of a std mutex can fail a run and leave no sign of itself, so such a failure
/// counts only if it comes again with patience for that holder.
pub(super) fn confirmed(plan: &Plan, run: Run) -> Run {
    let may_be_outside = run.cause().is_some_and(|cause| cause.kind != FailureKind::Stuck);
    if may_be_outside && run.signs.waited_in_libc {
        engine::run(&Plan { patience: Duration::from_millis(50), ..plan.clone() })
    } else {
        run
    }
}

pub(super) fn nondeterminism(first: &Run, second: &Run) -> Cause {
    let endings = || {
        [("first", first), ("second", second)].map(|(name, run)| match &run.verdict {
            Ok(outcome) => {
                format!("{name} run: the outcome is {outcome:?}, after {} steps", run.steps)
            }
            Err(cause) => format!("{name} run: {}", cause.headline),
        })
    };
    let runs = [("first run", &first.trace), ("second run", &second.trace)];
    let difference = timeline::first_difference(runs).unwrap_or_else(endings);
    let failed =
        first.cause().or(second.cause()).map(|cause| format!("One run failed: {}", cause.headline));
    let select = if cfg!(tokio_unstable) {
        "- `futures::select!`: use `select_biased!`, `tokio::select!` or `reloop::chance::select`"
    } else {
        "- `tokio::select!`, `futures::select!` or several waiters on a tokio `watch`: add `biased;`, \
         use `reloop::chance::select`, or build with `--cfg tokio_unstable` to seed tokio's"
    };
    let uncaptured =
        "- `HashMap` order, `Instant`, `SystemTime` or `rand`, which this build does not capture";
    Cause::new(
        FailureKind::Nondeterministic,
        "it is nondeterministic: one seed gave two different runs",
    )
    .with(["They first differ here:"])
    .with(difference.map(|line| format!("  {line}")))
    .with(failed)
    .with(["The likely causes:"])
    .with([
        "- a static that carries state from seed to seed: make it in the scenario instead",
        select,
        "- a real socket, file, process or outside thread: use `reloop::net` or a `StandIn`",
    ])
    .with((!crate::capture::AVAILABLE).then_some(uncaptured))
}
