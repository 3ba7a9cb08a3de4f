//! Checking that a run repeats.

use super::Test;
use super::jobs::Job;
use super::run::Run;
use crate::failure::{Cause, FailureKind, stacks, timeline};
use crate::schedule::{Plan, Remark, Topic};

/// How many more runs are made in the hope that two with their traces differ too.
const TRIES_FOR_A_DIFFERENCE: usize = 8;

const LIKELY_CAUSES: &str = match cfg!(interposing) {
    true => "The likely causes are a real file that changes, and another process.",
    false => {
        "The likely causes are a real file that changes, and `HashMap` order, `Instant`, `SystemTime` \
         or `rand`, which this build does not capture."
    }
};

impl Test<'_> {
    /// Runs `plan`, which gave `first`, again. The error is a run that differs from it.
    pub(super) fn repeat(&self, job: Job, plan: &Plan, first: &mut Run) -> Result<Run, Box<Run>> {
        let mut again = job.run(plan);
        if again.digest == first.digest {
            return Ok(again);
        }
        // No seed controls when another process answers, so then only the endings must agree.
        if !first.schedule.had_outside_peer || first.ending() != again.ending() {
            return Err(Box::new(again));
        }
        let (subject, stack) = Default::default();
        let remark = Remark { topic: Topic::OutsidePeer, subject, stack };
        first.schedule.remarks.push(remark.clone());
        again.schedule.remarks.push(remark);
        Ok(again)
    }

    /// `first` and `second` are runs of `plan` that differ.
    pub(super) fn nondeterminism(&self, plan: &Plan, first: &Run, second: &Run) -> Cause {
        let failed = first.cause().or(second.cause());
        let failed = failed.map(|cause| format!("One run failed: {}", cause.headline));

        // A sweep keeps no traces.
        let plan = plan.with(first.detail_to_report());
        let mut told = self.job().run(&plan);
        let others = (0..TRIES_FOR_A_DIFFERENCE).map(|_| self.job().run(&plan));
        let mut other = others.into_iter().find(|other| other.digest != told.digest);
        let record = told.tell(self.config);
        let other_record = other.as_mut().map(|other| other.tell(self.config));
        let difference = other_record.as_ref().and_then(|other| {
            timeline::first_difference([("first run", &record.trace), ("second run", &other.trace)])
        });
        let difference = difference.unwrap_or_else(|| endings(first, second));

        let calls = stacks::unknown_calls(&record);
        let heading = (!calls.is_empty()).then_some("It made system calls that no seed controls:");
        let headline = "it is nondeterministic: one seed gave two different runs";
        Cause::new(FailureKind::Nondeterministic, headline)
            .with(["They first differ here:"])
            .with(difference.map(|line| format!("  {line}")))
            .with(failed)
            .with(heading)
            .with(calls.iter().map(|call| format!("  {call}")))
            .with([LIKELY_CAUSES])
    }
}

fn endings(first: &Run, second: &Run) -> [String; 2] {
    [("first", first), ("second", second)].map(|(name, run)| match &run.verdict {
        Ok(outcome) => {
            format!("{name} run: the outcome is {outcome:?}, after {} steps", run.schedule.steps)
        }
        Err(cause) => format!("{name} run: {}", cause.headline),
    })
}
