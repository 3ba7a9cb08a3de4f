//! A whole test: its mode, its regressions, its sweep, its native run and its verdict.

mod identity;
mod investigate;
mod mode;
mod regression;
mod regression_file;
mod repeat;
mod shrink;
mod sweep;
mod totals;
mod variables;

pub(crate) use identity::file_name;
pub(crate) use totals::Totals;

use crate::engine::{self, Engine, Guide, Plan};
use crate::failure::{Cause, FailureKind, Origin, timeline};
use crate::report::{Extent, announce, count};
use crate::scenario::Scenario;
use crate::{Exhaustive, Failure, Mode, Report, Sim, Summary, native};
use identity::Identity;
use investigate::{Finding, Halt};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use sweep::Seeds;
use variables::{Native, Variables};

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

struct Test<'a> {
    options: &'a Options,
    variables: Variables,
    identity: Identity,
    /// Each run is this plan, with another seed or guide.
    plan: Plan,
    mode: Mode,
    mode_reason: Option<String>,
    /// Whether a failure changed the mode, so that a replay must be told.
    mode_was_changed: bool,
}

pub(crate) fn test(sim: &Sim, scenario: Scenario) -> Result<Report, Failure> {
    let mut test = Test::new(sim, scenario)?;
    if test.variables.native == Some(Native::Only) {
        return test.natively_only();
    }
    let mut simulated = test.choose_engine().and_then(|()| test.simulate());
    if let Err(Halt::OnlyOnCoroutines(reason)) = simulated {
        (test.plan.engine, test.mode_reason, test.mode_was_changed) =
            (Engine::Threads, Some(reason), true);
        simulated = test.simulate();
    }
    let mut report = simulated.map_err(|halt| halt.into_failure(&test))?;
    let is_replay = test.variables.seed.is_some();
    if test.options.native && test.variables.native != Some(Native::Never) && !is_replay {
        report.native_summary = Some(test.run_natively(report.summary.get())?.0);
    }
    Ok(report)
}

pub(crate) fn test_natively(sim: &Sim, scenario: Scenario) -> Result<Report, Failure> {
    Test::new(sim, scenario)?.natively_only()
}

pub(crate) fn timeline(sim: &Sim, seed: u64, scenario: Scenario) -> String {
    let sim = sim.clone().ignore_variables();
    let mut test = match Test::new(&sim, scenario) {
        Ok(test) => test,
        Err(failure) => return failure.to_string(),
    };
    if let Err(halt) = test.choose_engine() {
        return halt.into_failure(&test).to_string();
    }
    let run = engine::run(&Plan { seed, ..test.plan });
    let ending = run.verdict.unwrap_or_else(|cause| format!("failed: {}", cause.signature));
    format!("{}outcome: {ending}\n", timeline::whole(&run.trace, false))
}

impl<'a> Test<'a> {
    fn new(sim: &'a Sim, scenario: Scenario) -> Result<Self, Failure> {
        let (options, identity) = (&sim.options, Identity::find(&sim.options));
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
        let plan = Plan {
            config: Arc::new(config),
            scenario,
            seed: 0,
            guide: Guide::Seed,
            engine: Engine::Coroutines,
            explain: false,
            patience: Duration::ZERO,
            profiles: Arc::default(),
        };
        let mode = variables.mode.unwrap_or(options.mode);
        Ok(Self {
            options,
            variables,
            identity,
            plan,
            mode,
            mode_reason: None,
            mode_was_changed: false,
        })
    }

    fn fails(&self, cause: Cause) -> Failure {
        Failure::new(&self.identity.name, cause, Origin::NoRun)
    }

    fn jobs(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.variables.jobs.or(self.options.jobs).unwrap_or_else(cores)
    }

    fn simulate(&self) -> Result<Report, Halt> {
        if let Some(seed) = self.variables.seed {
            return self.replay(seed);
        }
        let notes = self.run_regressions()?;
        let (totals, extent) = match self.options.exhaustive {
            Some(search) => (self.explore(search)?, Extent::Everything(search.preemptions)),
            None => {
                let seeds = Seeds::choose(&self.options.seeds, &self.variables);
                if self.variables.time.is_some() {
                    announce(&self.identity.name, &format!("taking seeds from {}", seeds.first()));
                }
                let totals = sweep::sweep(&self.plan, &seeds, self.jobs(), &self.identity.name);
                let sharded = self.variables.shard.map(|_| Extent::Part("RELOOP_SHARD"));
                (
                    totals.map_err(|finding| self.investigate(*finding))?,
                    sharded.unwrap_or(Extent::Seeds),
                )
            }
        };
        let mut report = self.report(totals, extent);
        report.warnings.extend(notes);
        self.judge_sweep(&mut report)?;
        Ok(report)
    }

    fn replay(&self, seed: u64) -> Result<Report, Halt> {
        let plan = Plan { seed, explain: true, ..self.plan.clone() };
        let run = engine::run(&plan);
        eprintln!("The timeline of seed {seed}:\n{}", timeline::whole(&run.trace, true));
        let expected = self.variables.digest.filter(|(_, nth)| *nth == self.identity.nth);
        let mismatch = expected.filter(|(digest, _)| *digest != run.digest).map(|(digest, _)| {
            format!(
                "the replay took another course: its digest is {:016x}, not {digest:016x}",
                run.digest
            )
        });
        let reason =
            "The code, its settings, the OS or the version of Reloop differs from that run's.";
        if run.verdict.is_err() {
            let mut halt =
                self.investigate(Finding::failed(plan, run, Origin::Seed { seed, tried: 1 }));
            if let (Halt::Failed(failure), Some(mismatch)) = (&mut halt, mismatch) {
                failure.0.notes.push(format!("Note that {mismatch}.\n{reason}"));
            }
            return Err(halt);
        }
        if let Some(mismatch) = mismatch {
            let verdict = "The seed passes now, but it is no longer the schedule that failed.";
            let mut failure = self
                .fails(Cause::new(FailureKind::ReplayMismatch, mismatch).with([reason, verdict]));
            failure.0.sweep = Some(self.identity.sweep_command());
            return Err(failure.into());
        }
        let mut totals = Totals::default();
        totals.add(&run, 0, false);
        Ok(self.report(totals, Extent::Part("RELOOP_SEED")))
    }

    fn report(&self, mut totals: Totals, extent: Extent) -> Report {
        let named = self.options.seeds.clone();
        let is_whole =
            totals.summarised == named.end - named.start || matches!(extent, Extent::Everything(_));
        let summary =
            if is_whole { std::mem::take(&mut totals.summary).into() } else { OnceLock::new() };
        let (plan, jobs, name) = (self.plan.clone(), self.jobs(), self.identity.name.clone());
        let summarise = move || {
            let seeds = Seeds::choose(&named, &Variables::default());
            match sweep::sweep(&plan, &seeds, jobs, &name) {
                Ok(totals) => totals.summary,
                Err(finding) => {
                    panic!("`{name}` has no summary, since seed {} fails", finding.plan.seed)
                }
            }
        };
        Report {
            name: self.identity.name.clone(),
            extent,
            totals,
            mode: if self.plan.engine == Engine::Coroutines {
                Mode::Coroutines
            } else {
                Mode::Threads
            },
            mode_reason: self.mode_reason.clone(),
            warnings: Vec::new(),
            summary,
            summarise: Box::new(summarise),
            native_summary: None,
        }
    }

    /// The checks that need the whole sweep.
    fn judge_sweep(&self, report: &mut Report) -> Result<(), Failure> {
        let Report { totals, warnings, summary, .. } = report;
        let never = totals.sometimes.iter().filter(|(_, (held, _))| !held);
        let never: Vec<_> =
            never.map(|(label, (_, site))| format!("{label:?} at {site}")).collect();
        if summary.get().is_none() && !never.is_empty() {
            warnings.push(
                "`sometimes!` is not judged, since not all of the test's own seeds ran".into(),
            );
        } else if !never.is_empty() {
            let headline = format!("a `sometimes!` held in none of {}", count(totals.runs, "run"));
            return Err(self.fails(Cause::new(FailureKind::NeverHeld, headline).with(never)));
        }
        if totals.tasks_could_overlap && !totals.switched_inside_task {
            warnings.push(
                "blocking tasks could overlap, but none holds a switch point, so no race between \
                 them was explored; use `reloop::sync` or `reloop::thread::switch_point`"
                    .into(),
            );
        }
        if totals.leaked > 0 {
            let threads = count(totals.leaked, "thread");
            warnings.push(format!(
                "{threads} could not be freed, being stuck inside std or another crate"
            ));
        }
        let rarities =
            summary.get().filter(|_| self.options.exhaustive.is_none()).map(Summary::rarities);
        let rarities = rarities.into_iter().flatten();
        warnings
            .extend(rarities.map(|rarity| format!("the summary rests on a rare value: {rarity}")));
        Ok(())
    }

    /// Returns its summary and its digest.
    fn run_natively(&self, simulated: Option<&Summary>) -> Result<(Summary, u64), Failure> {
        let Plan { config, scenario, .. } = &self.plan;
        let (trace, verdict) = native::run(config, scenario, config.wall_limit);
        let cause = match verdict.map(|outcome| Summary::of(&trace, &outcome)) {
            Err(cause) => *cause,
            Ok(summary) => match simulated.map(|simulated| summary.beyond(simulated)) {
                Some(extra) if !extra.is_empty() => {
                    let headline = "the native run showed what no seed did";
                    Cause::new(FailureKind::NativeMismatch, headline).with(extra)
                }
                _ => return Ok((summary, trace.digest())),
            },
        };
        let mut failure = Failure::new(&self.identity.name, cause, Origin::Native);
        failure.0.trace = trace;
        failure
            .0
            .notes
            .push(format!("Run it again:\n    {}", self.identity.command("RELOOP_NATIVE=only")));
        Err(failure)
    }

    fn natively_only(&self) -> Result<Report, Failure> {
        let mut report = self.report(Totals::default(), Extent::NativeOnly);
        report.mode = self.mode;
        if self.options.native {
            let (summary, digest) = self.run_natively(None)?;
            (report.native_summary, report.totals.digest) = (Some(summary), digest);
        } else {
            report.warnings.push("nothing ran, since this test is for simulation only".into());
        }
        Ok(report)
    }
}
