//! Checking that a run repeats.

use super::Test;
use super::run::Run;
use super::venue::Job;
use crate::failure::{Cause, FailureKind, stacks, timeline};
use crate::schedule::{Plan, Remark, Topic};
use std::time::Duration;

/// How many more runs are made in the hope that two with their traces differ too.
const TRIES_FOR_A_DIFFERENCE: usize = 8;

impl Test<'_> {
    /// Runs `plan`, which gave `first`, again. The error is a run that differs from it.
    pub(super) fn repeat(&self, job: Job, plan: &Plan, first: &mut Run) -> Result<Run, Box<Run>> {
        let mut again = job.run(plan);
        // A wait for a std mutex that an outside thread held is a difference that is no fault.
        let has_waited = first.course.signs.waited_in_libc || again.course.signs.waited_in_libc;
        if again.digest != first.digest && has_waited && !self.venue.is_sealed() {
            let patient = Plan { patience: Duration::from_millis(200), ..plan.clone() };
            (*first, again) = (job.run(&patient), job.run(&patient));
        }
        if again.digest == first.digest {
            return Ok(again);
        }
        // No seed controls when another process answers, so then only the endings must agree.
        if !first.course.signs.had_outside_peer || first.ending() != again.ending() {
            return Err(Box::new(again));
        }
        let (subject, stack) = Default::default();
        let remark = Remark { topic: Topic::OutsidePeer, subject, stack };
        first.course.remarks.push(remark.clone());
        again.course.remarks.push(remark);
        Ok(again)
    }

    /// An outside holder of a std mutex can fail a run and leave no sign of itself, so such a
    /// failure counts only if it comes again with patience for that holder.
    pub(super) fn confirmed(&self, job: Job, plan: &Plan, run: Run) -> Run {
        let signs = run.course.signs;
        let may_be_outside = signs.waited_in_libc && !signs.was_cut_off && !self.venue.is_sealed();
        if run.verdict.is_err() && may_be_outside {
            job.run(&Plan { patience: Duration::from_millis(50), ..plan.clone() })
        } else {
            run
        }
    }

    /// `first` and `second` are runs of `plan` that differ.
    pub(super) fn nondeterminism(&self, plan: &Plan, first: &Run, second: &Run) -> Cause {
        let failed = first.cause().or(second.cause());
        let failed = failed.map(|cause| format!("One run failed: {}", cause.headline));

        // A sweep keeps no traces.
        let plan = Plan { wants_story: true, shows_output: false, ..plan.clone() };
        let mut told = self.job().run(&plan);
        let others = (0..TRIES_FOR_A_DIFFERENCE).map(|_| self.job().run(&plan));
        let mut other = others.into_iter().find(|other| other.digest != told.digest);
        let story = told.tell(self.venue.config());
        let other_story = other.as_mut().map(|other| other.tell(self.venue.config()));
        let difference = other_story.as_ref().and_then(|other| {
            timeline::first_difference([("first run", &story.trace), ("second run", &other.trace)])
        });
        let difference = difference.unwrap_or_else(|| endings(first, second));

        let calls = stacks::unknown_calls(&story);
        let heading = (!calls.is_empty()).then_some("It made system calls that no seed controls:");
        let headline = "it is nondeterministic: one seed gave two different runs";
        Cause::new(FailureKind::Nondeterministic, headline)
            .with(["They first differ here:"])
            .with(difference.map(|line| format!("  {line}")))
            .with(failed)
            .with(heading)
            .with(calls.iter().map(|call| format!("  {call}")))
            .with(["The likely causes:"])
            .with(self.likely_causes())
    }

    fn likely_causes(&self) -> Vec<&'static str> {
        let mut causes = Vec::new();
        if !self.venue.is_sealed() {
            causes.push(
                "- a static that carries state from seed to seed, as those behind `select!` and \
                 thread ids do: use `#[reloop_sim::test]` or `Mode::Sealed`, which makes them fresh",
            );
        }
        causes.push("- a real file that changes, another process, or a thread outside the run");
        if !cfg!(captures) {
            causes.push(
                "- `HashMap` order, `Instant`, `SystemTime` or `rand`, which this build does not capture",
            );
        }
        causes
    }
}

fn endings(first: &Run, second: &Run) -> [String; 2] {
    [("first", first), ("second", second)].map(|(name, run)| match &run.verdict {
        Ok(outcome) => {
            format!("{name} run: the outcome is {outcome:?}, after {} steps", run.course.steps)
        }
        Err(cause) => format!("{name} run: {}", cause.headline),
    })
}
