//! The simulated part of a test: a sweep, an exhaustive search or a replay.

use super::hooks::UNEXPLORED;
use super::identity::Identity;
use super::investigate::Finding;
use super::report::{Extent, Pass, announce};
use super::sweep::Seeds;
use super::totals::Totals;
use super::variables::Variables;
use super::venue::{Job, Venue};
use super::{Call, Options};
use crate::failure::{Cause, FailureKind, Origin, count, timeline};
use crate::schedule::{Guide, Pacing, Plan, Points};
use crate::search::profile::{MORE_PROFILED_SEEDS, PROFILED_SEED, Profile};
use crate::{Failure, Mode, Summary};
use std::sync::Arc;

/// A call whose venue is open.
pub(super) struct Test<'a> {
    call: &'a Call,
    pub(super) options: &'a Options,
    pub(super) variables: &'a Variables,
    pub(super) identity: &'a Identity,
    pub(super) venue: Venue,
    pub(super) jobs: usize,
    /// Each run is this plan, with another seed or guide.
    pub(super) plan: Plan,
}

pub(super) fn simulate(call: &Call) -> Result<Pass, Failure> {
    if let Some(seed) = call.variables.seed {
        return Test::open(call, 2).checked()?.replay(seed);
    }
    let seeds = Seeds::choose(&call.options.seeds, &call.variables);
    let most_jobs = if call.options.exhaustive.is_some() { 1 } else { seeds.count().max(1) };
    let mut test = Test::open(call, most_jobs.min(call.jobs() as u64) as usize).checked()?;
    test.make_profile()?;
    let mut notes = test.run_regressions()?;
    let (totals, extent) = match call.options.exhaustive {
        Some(search) => {
            (test.explore_twice(search, &mut notes)?, Extent::Everything(search.preemptions))
        }
        None => {
            if call.variables.time.is_some() {
                announce(&call.identity.name, &format!("taking seeds from {}", seeds.first()));
            }
            let extent = call.variables.shard.map_or(Extent::Seeds, |_| Extent::Shard);
            (test.sweep_twice(&seeds)?, extent)
        }
    };
    test.judge_sweep(totals, extent, notes)
}

/// The summary of the seeds that the test's code names.
pub(super) fn summarise(call: &Call, jobs: usize) -> Result<Summary, Failure> {
    let mut test = Test::open(call, jobs);
    test.make_profile()?;
    Ok(test.sweep_twice(&Seeds::choose(&call.options.seeds, &call.variables))?.summary)
}

impl<'a> Test<'a> {
    pub(super) fn open(call: &'a Call, jobs: usize) -> Self {
        let Call { options, variables, identity, booking } = call;
        let venue = booking.open(jobs, variables.seed.is_some());
        let uses_hooks = !variables.ignores_hooks && venue.obstacle_to_hooks().is_none();
        let points = if uses_hooks { Points::Atomics } else { venue.plain_points() };
        // The hooks see a spin, and switch away from it.
        let is_careful = variables.careful == Some(true) && !uses_hooks;
        let plan = Plan { is_careful, ..Plan::of_seed(0, points, venue.config()) };
        Self { call, options, variables, identity, venue, jobs, plan }
    }

    /// For the runs that are no part of a sweep. A replay keeps job 0 for the one run that it
    /// shows, so that a debugger which follows that job sees no other.
    pub(super) fn job(&self) -> Job<'_> {
        self.venue.job(self.variables.seed.is_some().into())
    }

    pub(super) fn is_unsealed_against_its_wish(&self) -> bool {
        self.call.booking.mode == Mode::Sealed && self.venue.ran.mode == Mode::Coroutines
    }

    pub(super) fn fails(&self, cause: Cause) -> Failure {
        Failure::new(&self.identity.name, cause, Origin::NoRun)
    }

    /// In the test's own process, this run also lets libraries do their one-time start-up before
    /// any run that counts, in a sweep and in a replay alike.
    pub(super) fn make_profile(&mut self) -> Result<(), Failure> {
        let seeded = Plan {
            seed: PROFILED_SEED,
            pacing: Pacing::Nothing,
            profile: None,
            ..self.plan.clone()
        };
        let mut plan = Plan { guide: Guide::Profile, explain: true, ..seeded.clone() };
        let origin = Origin::Seed { seed: PROFILED_SEED, tried: 1 };
        let mut run = self.job().run(&plan);
        // Each further run would cost the wall-clock limit again. A panic can be stuck unwinding.
        let is_stuck = run.cause().is_some_and(|cause| match cause.kind {
            FailureKind::Stuck => true,
            FailureKind::Panic => run.course.signs.was_cut_off,
            _ => false,
        });
        if is_stuck {
            return Err(self.investigate(Finding::failed(seeded, run, origin)));
        }
        // Each seed would otherwise spend all its steps before it is paced.
        plan.pacing = run.course.signs.pacing;
        // Each would otherwise read the clock for long before it moves.
        if run.course.signs.spun_on_clock && !run.course.signs.was_cut_off {
            plan.pacing = Pacing::Clock;
            if self.venue.is_sealed() {
                run = self.job().run(&plan);
            }
        }
        self.plan.pacing = plan.pacing;
        if !self.venue.is_sealed() && !run.course.signs.was_cut_off {
            // Its start-up may have shaped it, or a static may hide its failure from all later runs.
            let first = self.confirmed(self.job(), &plan, run);
            run = self.job().run(&plan);
            if first.verdict.is_err() && run.verdict.is_ok() {
                let finding = Finding::failed(seeded, first, origin);
                return Err(self.investigate(Finding { repeat: Some(run), ..finding }));
            }
        }
        let wants_more = plan.points == Points::Atomics && !run.course.signs.was_cut_off;
        let more = MORE_PROFILED_SEEDS.into_iter().filter(|_| wants_more);
        let more = more.map(|seed| self.job().run(&Plan { seed, ..plan.clone() }));
        let turns = Vec::from_iter([run].into_iter().chain(more).map(|run| run.course.turns));
        self.plan.profile = Some(Arc::new(Profile::of(&turns)));
        Ok(())
    }

    /// The plan of one seed, as a sweep would have it.
    fn plan_alone(&mut self, seed: u64) -> Result<Plan, Failure> {
        self.make_profile()?;
        Ok(Plan { seed, wants_story: true, ..self.plan.clone() })
    }

    pub(super) fn timeline(mut self, seed: u64) -> Result<String, Failure> {
        let plan = self.plan_alone(seed)?;
        let mut run = self.job().run(&plan);
        if run.course.signs.may_be_spin_lock {
            let origin = Origin::Seed { seed, tried: 1 };
            return Err(self.investigate(Finding::failed(plan, run, origin)));
        }
        let story = run.tell(self.venue.config());
        let ending = run.verdict.unwrap_or_else(|cause| format!("failed: {}", cause.signature));
        Ok(format!("{}outcome: {ending}\n", timeline::whole(&story.trace, false)))
    }

    fn replay(mut self, seed: u64) -> Result<Pass, Failure> {
        let plan = Plan { explain: true, shows_output: true, ..self.plan_alone(seed)? };
        let mut run = self.venue.job(0).run(&plan);
        let story = run.tell(self.venue.config());
        eprintln!("The timeline of seed {seed}:\n{}", timeline::whole(&story.trace, true));
        run.story = Some(story.into());
        let expected = self.variables.digest.filter(|(_, nth)| *nth == self.identity.nth);
        let mismatch = expected.filter(|(digest, _)| *digest != run.digest).map(|(digest, _)| {
            format!(
                "the replay took another course: its digest is {:016x}, not {digest:016x}",
                run.digest
            )
        });
        let reason = match run.course.signs.had_outside_peer {
            true => "It talks to another process, whose timing no seed controls.",
            false => {
                "The code, its settings, the OS or the version of Reloop differs from that run's."
            }
        };
        if run.verdict.is_err() {
            let origin = Origin::Seed { seed, tried: 1 };
            let mut failure = self.investigate(Finding::failed(plan, run, origin));
            failure.0.notes.extend(mismatch.map(|it| format!("Note that {it}.\n{reason}")));
            return Err(failure);
        }
        if let Some(mismatch) = mismatch {
            let verdict = "The seed passes now, but it is no longer the schedule that failed.";
            let mut failure = self
                .fails(Cause::new(FailureKind::ReplayMismatch, mismatch).with([reason, verdict]));
            failure.0.sweep = Some(self.identity.sweep_command());
            return Err(failure);
        }
        let mut totals = Totals::default();
        totals.add(run, 0, false);
        Ok(self.call.pass(totals, Extent::Replay, self.venue.ran.clone()))
    }

    /// The checks that need the whole sweep.
    fn judge_sweep(
        &self,
        totals: Totals,
        extent: Extent,
        mut warnings: Vec<String>,
    ) -> Result<Pass, Failure> {
        let never = totals.sometimes.iter().filter(|(_, (held, _))| !held);
        let never = Vec::from_iter(never.map(|(label, (_, site))| format!("{label:?} at {site}")));
        let is_unexplored = totals.could_overlap && self.plan.points != Points::Atomics;
        let mut pass = self.call.pass(totals, extent, self.venue.ran.clone());
        warnings.append(&mut pass.warnings);
        if pass.summary.is_none() && !never.is_empty() {
            warnings.push(
                "`sometimes!` is not judged, since not all of the test's own seeds ran".into(),
            );
        } else if !never.is_empty() {
            let headline = format!("a `sometimes!` held in none of {}", count(pass.runs, "run"));
            return Err(self.fails(Cause::new(FailureKind::NeverHeld, headline).with(never)));
        }
        if self.is_unsealed_against_its_wish() {
            warnings.extend(self.venue.ran.caveat.iter().map(|it| it.replace('\n', " ")));
        }
        if pass.runs == 0 {
            warnings.push("this shard has none of the seeds, so nothing was simulated".into());
        }
        if is_unexplored {
            warnings.push(format!("{UNEXPLORED}: {}", self.identity.built(true)));
        }
        if pass.leaked > 0 {
            let threads = count(pass.leaked, "thread");
            warnings.push(format!(
                "{threads} could not be freed, being stuck inside std or another crate"
            ));
        }
        if let (Some(summary), None) = (&pass.summary, self.options.exhaustive) {
            let rarities = summary.0.rarities().into_iter();
            warnings.extend(rarities.map(|it| format!("the summary rests on a rare value: {it}")));
        }
        Ok(Pass { warnings, ..pass })
    }
}
