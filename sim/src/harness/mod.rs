//! A whole test: its settings, its regressions, its sweep, its native run and its verdict.
//!
//! This is the top folder, and may use all the others.

mod build;
mod careful;
mod hazards;
mod hooks;
mod identity;
mod in_process;
mod investigate;
mod native;
mod orphans;
mod regression;
mod regression_file;
mod repeat;
mod report;
mod run;
mod scenario;
#[cfg(kernel)]
mod sealed;
mod shrink;
mod sim;
mod simulate;
mod stand_in;
mod sweep;
mod totals;
mod variables;
mod venue;

pub use report::Report;
pub use scenario::Outcome;
pub use sim::{Mode, Sim};
pub use stand_in::{StandIn, StandInError};

use crate::failure::{Cause, Facts, FailureKind, Origin, remarks};
use crate::run::Scenario;
use crate::{Exhaustive, Failure};
use identity::Identity;
use report::{Extent, Pass};
use run::Carried;
use serde::Serialize;
use serde::de::DeserializeOwned;
use simulate::Test;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use totals::Totals;
use variables::{Native, Variables};
use venue::{Booking, Ran};

const SHARED_STATICS: &str = "The seeds ran in this process. If it fails only after them, they left \
    something in a static, such as a simulated `Instant`. `Mode::Sealed` prevents that.";

/// The settings that decide which runs are made, and never the course of one.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) seeds: Range<u64>,
    pub(crate) exhaustive: Option<Exhaustive>,
    pub(crate) jobs: Option<usize>,
    pub(crate) mode: Mode,
    pub(crate) native: bool,
    pub(crate) shrink_limit: Duration,
    pub(crate) regressions: PathBuf,
    pub(crate) named: Option<(String, String)>,
    pub(crate) test_path: Option<&'static str>,
    pub(crate) reads_variables: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seeds: 0..256,
            exhaustive: None,
            jobs: None,
            mode: Mode::Auto,
            native: true,
            shrink_limit: Duration::from_secs(10),
            regressions: "tests/regressions".into(),
            named: None,
            test_path: None,
            reads_variables: true,
        }
    }
}

/// One call of a [`Sim`], before anything has run.
#[derive(Clone)]
struct Call {
    options: Options,
    variables: Variables,
    identity: Identity,
    booking: Booking,
}

fn test(sim: &Sim, scenario: Scenario) -> Result<Report, Failure> {
    let mut call = Call::new(sim, scenario)?;
    let result = call.once(|call| call.test().map_err(|failure| failure.0));
    result.map(|pass| call.report(pass)).map_err(|facts: Box<Facts>| Failure(facts))
}

fn test_natively(sim: &Sim, scenario: Scenario) -> Result<Report, Failure> {
    let call = Call::new(sim, scenario)?;
    call.natively_only().map(|pass| call.report(pass))
}

fn timeline(sim: &Sim, seed: u64, scenario: Scenario) -> String {
    let tell = |call: &Call| Test::open(call, 1).timeline(seed);
    match Call::new(&sim.clone().ignore_variables(), scenario) {
        Ok(mut call) => call.once(|call| match call.carefully_if_needed(tell) {
            Ok((timeline, None)) => timeline,
            Ok((timeline, Some(warning))) => format!("{timeline}warning: {warning}\n"),
            Err(failure) => failure.to_string(),
        }),
        Err(failure) => failure.to_string(),
    }
}

fn real_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Call {
    fn new(sim: &Sim, scenario: Scenario) -> Result<Self, Failure> {
        let (options, identity) = (sim.options.clone(), Identity::find(&sim.options));
        let setup = |text| {
            Failure::new(&identity.name, Cause::new(FailureKind::Setup, text), Origin::NoRun)
        };
        let variables =
            if options.reads_variables { Variables::read() } else { Ok(Variables::default()) };
        let variables = variables.map_err(setup)?;
        if options.seeds.is_empty() {
            return Err(setup(format!(
                "the seeds {:?} are none, so nothing would be tested",
                options.seeds
            )));
        }
        let mut config = sim.config.clone();
        config.wall_limit = variables.wall_limit.unwrap_or(config.wall_limit);
        let mode = match variables.mode.unwrap_or(options.mode) {
            Mode::Auto if options.test_path.is_some() => Mode::Sealed,
            mode => mode,
        };
        let booking = Booking {
            config: Arc::new(config),
            scenario,
            mode,
            #[cfg(kernel)]
            restart: None,
        };
        Ok(Self { options, variables, identity, booking })
    }

    /// Does `work` in the test's own process, and not again in the child of a sealed test.
    fn once<T: Serialize + DeserializeOwned>(&mut self, work: impl FnOnce(&Self) -> T) -> T {
        #[cfg(kernel)]
        if let (Mode::Sealed, Some(test)) = (self.booking.mode, identity::test_name(&self.options))
        {
            let restart = sealed::Restart::next_of(test);
            self.booking.restart = Some(restart.clone());
            return restart.call(&self.booking, self.variables.fork, || work(self));
        }
        work(self)
    }

    fn jobs(&self) -> usize {
        self.variables.jobs.or(self.options.jobs).unwrap_or_else(real_cores)
    }

    fn test(&self) -> Result<Pass, Failure> {
        if self.variables.native == Some(Native::Only) {
            return self.natively_only();
        }
        let (mut pass, began_again) = self.carefully_if_needed(simulate::simulate)?;
        pass.warnings.extend(began_again.clone());
        let is_replay = self.variables.seed.is_some();
        let wants_native =
            self.options.native && self.variables.native != Some(Native::Never) && !is_replay;
        if wants_native && pass.has_no_native_form {
            let why = "the native run is left out, since the scenario's hosts, addresses, disks \
                       or dates exist only in simulation; give it `native = false`";
            pass.warnings.push(why.into());
        } else if wants_native {
            self.add_native_run(&mut pass).map_err(|mut failure| {
                failure.0.notes.extend(began_again.as_deref().map(careful::as_note));
                if pass.ran.mode != Mode::Sealed {
                    failure.0.notes.push(SHARED_STATICS.into());
                }
                failure
            })?;
        }
        Ok(pass)
    }

    fn pass(&self, totals: Totals, extent: Extent, ran: Ran) -> Pass {
        let named = &self.options.seeds;
        let is_whole =
            totals.summarised == named.end - named.start || matches!(extent, Extent::Everything(_));
        Pass {
            name: self.identity.name.clone(),
            extent,
            ran,
            runs: totals.runs,
            distinct_schedules: totals.schedules.len() as u64,
            steps: totals.steps,
            virtual_time: totals.virtual_time,
            digest: totals.digest,
            leaked: totals.leaked,
            has_no_native_form: totals.has_no_native_form,
            counted_cores: totals.counted_cores,
            warnings: totals.remarks.values().map(|(_, it)| remarks::sentence(it)).collect(),
            summary: is_whole.then_some(Carried(totals.summary)),
            native_summary: None,
        }
    }

    fn report(&self, pass: Pass) -> Report {
        let variables = Variables { careful: self.variables.careful, ..Variables::default() };
        let call = Self { variables, ..self.clone() };
        let jobs = self.variables.jobs;
        let sweep = move |call: &Self| simulate::summarise(call, jobs.unwrap_or(call.jobs()));
        let summarise = move || match call.carefully_if_needed(sweep) {
            Ok((summary, _)) => summary,
            Err(failure) => panic!("`{}` has no summary, since {failure}", call.identity.name),
        };
        Report { pass, summarise: Box::new(summarise), late_summary: OnceLock::new() }
    }
}
