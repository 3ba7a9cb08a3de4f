//! The one run on real threads, and how it compares with the seeds.

use super::report::{Extent, Pass};
use super::run::Carried;
use super::totals::Totals;
use super::venue::{Booking, Ran};
use super::{Call, real_cores};
use crate::failure::stacks::Lines;
use crate::failure::{Cause, FailureKind, Origin, judge};
use crate::run::native;
use crate::{Failure, Summary};
use reloop_model::Trace;

const OTHER_CORES: &str = "the native run showed what no seed did, perhaps since the scenario asks \
    for the count of cores, and this machine's is not the setting `cores`";

impl Call {
    /// For a test whose seeds have given `pass`.
    pub(super) fn add_native_run(&self, pass: &mut Pass) -> Result<(), Failure> {
        let (summary, trace) = self.run_natively()?;
        let extra = pass.summary.as_ref().map_or(Vec::new(), |seeds| summary.beyond(&seeds.0));
        if !extra.is_empty() {
            if !pass.counted_cores || real_cores() == self.booking.config.visible_cores() {
                let headline = "the native run showed what no seed did";
                let cause = Cause::new(FailureKind::NativeMismatch, headline).with(extra);
                return Err(self.native_failure(cause, trace));
            }
            pass.warnings.push(format!("{OTHER_CORES}: {}", extra.join("; ")));
        }
        pass.native_summary = Some(Carried(summary));
        Ok(())
    }

    pub(super) fn natively_only(&self) -> Result<Pass, Failure> {
        let ran = Ran { mode: self.variables.mode.unwrap_or(self.options.mode), caveat: None };
        let mut pass = self.pass(Totals::default(), Extent::NativeOnly, ran);
        if self.options.native {
            let (summary, trace) = self.run_natively()?;
            (pass.native_summary, pass.digest) = (Some(Carried(summary)), trace.digest());
        } else {
            pass.warnings.push("nothing ran, since this test is for simulation only".into());
        }
        Ok(pass)
    }

    fn run_natively(&self) -> Result<(Summary, Trace), Failure> {
        let Booking { config, scenario, .. } = &self.booking;
        let story = native::run(config, scenario);
        match judge(&story, &config.hazard_limits().timeless(), Lines::Wanted) {
            Ok(outcome) => Ok((Summary::of(&story.trace, &outcome), story.trace)),
            Err(cause) => Err(self.native_failure(*cause, story.trace)),
        }
    }

    fn native_failure(&self, cause: Cause, trace: Trace) -> Failure {
        // A mismatch needs the seeds to compare with.
        let is_mismatch = cause.kind == FailureKind::NativeMismatch;
        let again = self.identity.command(if is_mismatch { "" } else { "RELOOP_NATIVE=only" });
        let mut failure = Failure::new(&self.identity.name, cause, Origin::Native);
        failure.0.trace = trace;
        failure.0.notes.push(format!("Run it again:\n    {again}"));
        failure
    }
}
