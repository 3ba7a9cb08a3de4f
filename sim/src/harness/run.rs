//! A run that has been judged.

use crate::failure::stacks::{self, Lines};
use crate::failure::{Cause, FailureKind, Verdict, describe_again, judge};
use crate::schedule::{Config, Course, Story};
use crate::search::random::{mix, mix_text};
use reloop_model::{CarriedSummary, Kind, Site, Summary, Text, Trace};
use serde::{Deserialize, Serialize};

/// A spin leaves a million steps, which would make the failure's files too large to open.
const EVENTS_WITH_STEPS: usize = 50_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Carried(#[serde(with = "CarriedSummary")] pub(super) Summary);

/// Each `sometimes!` that a run met: its label, whether it held, and where it is.
type Sometimes = Vec<(Text, bool, Site)>;

#[derive(Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) verdict: Verdict,
    /// A hash of the trace, the schedule and the verdict.
    pub(super) digest: u64,
    pub(super) course: Course,
    pub(super) sometimes: Sometimes,
    pub(super) summary: Option<Carried>,
    /// If its plan asked for one, or there may be no other run to ask.
    pub(super) story: Option<Box<Story>>,
}

/// What is wanted of a run besides its verdict.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) summary: bool,
    pub(super) story: bool,
}

impl Run {
    /// Takes `story` only if it is to be told.
    pub(super) fn judge(
        course: Course,
        story: &mut Story,
        config: &Config,
        wanted: Wanted,
    ) -> Self {
        let verdict = judge(story, &config.hazard_limits(), Lines::Unwanted);
        let digest = match &verdict {
            // How far a stack or a heap gets before it is full depends on what the run records.
            Err(cause) if cause.kind == FailureKind::Crash => mix_text(0, &cause.signature),
            Err(cause) => mix_text(mix(story.trace.digest(), course.schedule), &cause.signature),
            Ok(outcome) => mix_text(mix(story.trace.digest(), course.schedule), outcome),
        };
        let outcome = verdict.as_ref().ok().filter(|_| wanted.summary);
        let summary = outcome.map(|outcome| Carried(Summary::of(&story.trace, outcome)));
        let sometimes = sometimes(&story.trace);
        let is_told = wanted.story || course.signs.was_cut_off;
        if is_told && verdict.as_ref().is_err_and(|cause| cause.event.is_none()) {
            drop_early_events(&mut story.trace, course.signs.was_cut_off);
        }
        let story = is_told.then(|| std::mem::replace(story, Story::of(Ok(String::new()))).into());
        Self { verdict, digest, course, sometimes, summary, story }
    }

    pub(super) fn cause(&self) -> Option<&Cause> {
        self.verdict.as_ref().err().map(Box::as_ref)
    }

    pub(super) fn has_spent_its_steps(&self) -> bool {
        let is_budget = self.cause().is_some_and(|cause| cause.kind == FailureKind::StepBudget);
        is_budget && !self.course.signs.was_cut_off
    }

    /// Its outcome, or the signature of its failure.
    pub(super) fn ending(&self) -> Result<&str, &str> {
        self.verdict.as_deref().map_err(|cause| cause.signature.as_str())
    }

    /// Whether it passed, with nothing to suggest that a thread outside it had a hand in that.
    pub(super) fn is_plain_pass(&self) -> bool {
        self.verdict.is_ok() && !self.course.signs.disturbed && !self.course.signs.left_waiting
    }

    /// Its story, with the user's lines looked up there and in its verdict.
    pub(super) fn tell(&mut self, config: &Config) -> Story {
        let Some(mut story) = self.story.take() else { return Story::of(Ok(String::new())) };
        stacks::look_up(&mut story);
        // A trace that has lost its start may seem to break rules, so they are not checked anew.
        let again = match self.cause().map(|cause| cause.kind) {
            Some(FailureKind::Rule) => judge(&story, &config.hazard_limits(), Lines::Wanted).err(),
            Some(_) => describe_again(&story),
            None => None,
        };
        if let Some(again) = again {
            self.verdict = Err(again);
        }
        *story
    }
}

fn sometimes(trace: &Trace) -> Sometimes {
    let mut met = Sometimes::new();
    for event in &trace.events {
        if let Kind::Sometimes { label, held, site } = &event.kind {
            match met.iter_mut().find(|(known, ..)| known == label) {
                Some((_, has_held, _)) => *has_held |= held,
                None => met.push((label.clone(), *held, site.clone())),
            }
        }
    }
    met
}

/// Keeps single steps only near the end. A run that was cut off loses all its early events.
fn drop_early_events(trace: &mut Trace, was_cut_off: bool) {
    let mut left = trace.events.len();
    trace.events.retain(|event| {
        left -= 1;
        left < EVENTS_WITH_STEPS || !(was_cut_off || matches!(event.kind, Kind::Stepped { .. }))
    });
}
