//! The one run on real threads, and how it compares with the seeds.

use super::Call;
use super::report::{Extent, Observed, Pass};
use super::run::Carried;
use super::server::Subject;
use super::totals::Totals;
use crate::failure::stacks::Lines;
use crate::failure::{Cause, FailureKind, Origin, judge};
use crate::run::native;
use crate::schedule::RunError;
use crate::{Failure, Summary};
use reloop_model::Trace;

impl Call {
    /// For a test whose seeds have given `pass`.
    pub(super) fn add_native_run(&self, pass: &mut Pass) -> Result<(), Failure> {
        let (native, trace) = self.run_natively()?;
        let beyond = |seeds: &Observed| native.summary.0.beyond(&seeds.summary.0);
        let extra = pass.named.as_ref().map_or(Vec::new(), beyond);
        if !extra.is_empty() {
            let headline = "the native run showed what no seed did";
            let cause = Cause::new(FailureKind::NativeMismatch, headline).with(extra);
            return Err(self.native_failure(cause, trace));
        }
        pass.native = Some(native);
        Ok(())
    }

    pub(super) fn natively_only(&self) -> Result<Pass, Failure> {
        let mut pass = self.pass(Totals::default(), Extent::NativeOnly, None);
        if self.options.native {
            let (native, trace) = self.run_natively()?;
            (pass.native, pass.digest) = (Some(native), trace.digest());
        } else {
            pass.warnings.push("nothing ran, since this test is for simulation only".into());
        }
        Ok(pass)
    }

    fn run_natively(&self) -> Result<(Observed, Trace), Failure> {
        let Subject { config, scenario, .. } = &self.subject;
        let record = native::run(config, scenario);
        match judge(&record, config, &config.hazard_limits().timeless(), Lines::Wanted) {
            Ok(outcome) => {
                let summary = Carried(Summary::of(&record.trace, &outcome));
                let result = RunError::returned(&record.ending).and_then(|it| it.value.clone());
                Ok((Observed { summary, results: Vec::from_iter(result) }, record.trace))
            }
            Err(cause) => Err(self.native_failure(*cause, record.trace)),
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
