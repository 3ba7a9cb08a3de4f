//! From a run that failed to a report: repeat it, shrink it, save it.

use super::run::Run;
use super::{Test, shrink};
use crate::Failure;
use crate::failure::{Cause, FailureKind, Origin, hang, remarks};
use crate::schedule::{Guide, Plan, Points, Remark, Topic};
use crate::search::script::Cost;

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

fn is_worth_repeating(run: &Run) -> bool {
    let is_setup = run.cause().is_some_and(|cause| cause.kind == FailureKind::Setup);
    !run.course.signs.was_cut_off && !is_setup
}

impl Test<'_> {
    pub(super) fn investigate(&self, finding: Finding) -> Failure {
        let Finding { plan, mut run, repeat, origin, distinct_schedules } = finding;
        let pacing = run.course.signs.pacing;
        let plan = Plan { pacing, explain: true, wants_story: false, shows_output: false, ..plan };
        if !is_worth_repeating(&run) {
            return self.describe(&plan, run, origin);
        }
        let repeated = match repeat {
            Some(other) => Err(other.into()),
            None => self.repeat(self.job(), &plan, &mut run),
        };
        let explained = match repeated {
            Ok(explained) if explained.verdict.is_err() => explained,
            Ok(other) => return self.nondeterministic(&plan, run, &other, origin),
            Err(other) => return self.nondeterministic(&plan, run, &other, origin),
        };
        if !is_worth_repeating(&explained) {
            return self.describe(&plan, explained, origin);
        }

        let (digest, before) = (explained.digest, Cost::of(&explained.course.moves));
        let is_about_peer = |remark: &&Remark| remark.topic == Topic::OutsidePeer;
        let about_peer = explained.course.remarks.iter().find(is_about_peer).cloned();
        let (plainest, mut smallest, is_spent) =
            shrink::shrink(self.job(), &plan, explained, self.options.shrink_limit);
        let told =
            self.job().run(&Plan { wants_story: true, max_steps: plan.max_steps, ..plainest });
        // It may have died in another way, and with less to show.
        smallest.story = if told.verdict.is_err() { told.story } else { run.story };
        let saved = self.variables.save.then(|| self.save_regression(&plan, &smallest));
        let after = Cost::of(&smallest.course.moves);
        if told.verdict.is_err() {
            smallest.verdict = told.verdict;
        }
        smallest.digest = digest;
        smallest.course.remarks.retain(|remark| !is_about_peer(&remark));
        smallest.course.remarks.extend(about_peer);
        let mut failure = self.describe(&plan, smallest, origin);
        failure.0.cost = Some((before, after));
        failure.0.distinct_schedules = distinct_schedules;
        if is_spent && after.switches + after.stalls + after.choices > 2 {
            let note = "Shrinking ran out of its budget, so a plainer schedule may exist. \
                        `shrink_limit` sets its time.";
            failure.0.notes.push(note.into());
        }
        failure.0.notes.extend(saved);
        failure
    }

    fn describe(&self, plan: &Plan, mut run: Run, origin: Origin) -> Failure {
        let story = run.tell(self.venue.config());
        let cause = run.verdict.err().map(|cause| *cause);
        let cause = cause.unwrap_or_else(|| Cause::new(FailureKind::Setup, "the failure was lost"));
        let waits = hang::behind_timeout(&cause, &story.trace);
        let has_digest = !run.course.signs.was_cut_off || cause.kind == FailureKind::Crash;
        let mut failure = Failure::new(&self.identity.name, cause.with(waits), origin);
        // Another start might be sealed, and take another course.
        let fallback = self.is_unsealed_against_its_wish().then_some(self.venue.ran.mode);
        let mut mode = fallback
            .or(self.variables.mode)
            .map_or(String::new(), |it| format!(" RELOOP_MODE={it}"));
        if plan.points != Points::Atomics && crate::capture::has_hooks() {
            mode += " RELOOP_HOOKS=0";
        }
        // The hooks would have seen such a spin.
        if run.course.signs.may_be_spin_lock && !crate::capture::has_hooks() {
            let headline = &failure.0.cause.headline;
            failure.0.case_for_care = Some(format!("{headline}, perhaps on a spin lock"));
        }
        if plan.is_careful || failure.0.case_for_care.is_some() {
            mode += &format!(" RELOOP_CAREFUL={}", u8::from(plan.is_careful));
        }
        failure.0.replay = Some(match plan.guide {
            Guide::Seed if has_digest => self.identity.replay_command(plan.seed, run.digest, &mode),
            Guide::Seed => self.identity.command(&format!("RELOOP_SEED={}{mode}", plan.seed)),
            _ => self.identity.command(&mode),
        });
        failure.0.sweep = self.options.exhaustive.is_none().then(|| self.identity.sweep_command());
        failure.0.notes.extend(self.venue.ran.caveat.clone());
        let remarks = run.course.remarks.iter().map(remarks::sentence);
        failure.0.notes.extend(remarks.map(|remark| format!("In this run, {remark}.")));
        (failure.0.trace, failure.0.digest) = (story.trace, run.digest);
        // A replay has printed its output already.
        if self.variables.seed.is_none() {
            failure.0.output = String::from_utf8_lossy(&story.output).into();
        }
        failure
    }

    fn nondeterministic(
        &self,
        plan: &Plan,
        mut first: Run,
        second: &Run,
        origin: Origin,
    ) -> Failure {
        let cause = self.nondeterminism(plan, &first, second);
        let mut failure = Failure::new(&self.identity.name, cause, origin);
        let is_same_pass = first.verdict.is_ok() && first.ending() == second.ending();
        if is_same_pass && first.course.signs.switched_at_real_files {
            let case = "one seed took two courses, perhaps since a real file or folder changes";
            failure.0.case_for_care = Some(case.into());
        }
        failure.0.trace = first.tell(self.venue.config()).trace;
        failure.0.notes.extend(self.venue.ran.caveat.clone());
        failure
    }
}
