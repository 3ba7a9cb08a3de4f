//! Adding up the runs of a sweep.

use super::investigate::Finding;
use super::repeat;
use crate::Summary;
use crate::engine::{Plan, Run};
use crate::failure::{Cause, FailureKind, Origin};
use crate::random::mix;
use reloop_model::{Kind, Site, Text};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::time::Duration;

const MOST_SCHEDULES_COUNTED: usize = 1 << 20;
/// Each leaked thread keeps its stack, so a long sweep would end in running out of them.
const MOST_LEAKED_THREADS: usize = 2_000;

/// Whether the run at this place of a sweep is made twice, to see that it repeats.
pub(super) fn is_repeated(place: u64) -> bool {
    place < 16 || place.is_power_of_two() || place.is_multiple_of(500)
}

/// What the runs that passed add up to.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) runs: u64,
    pub(crate) steps: u64,
    pub(crate) virtual_time: Duration,
    /// Each schedule's hash, and the first place at which it was seen.
    pub(crate) schedules: FxHashMap<u64, u64>,
    pub(crate) digest: u64,
    pub(crate) leaked: usize,
    pub(super) summary: Summary,
    /// The runs in `summary`.
    pub(super) summarised: u64,
    pub(super) sometimes: BTreeMap<Text, (bool, Site)>,
    pub(super) tasks_could_overlap: bool,
    pub(super) switched_inside_task: bool,
}

impl Totals {
    pub(super) fn add(&mut self, run: &Run, place: u64, summarise: bool) {
        self.runs += 1;
        self.steps += run.steps;
        self.virtual_time = self.virtual_time.saturating_add(run.virtual_time);
        // A sum, so that the order in which runs end does not matter.
        self.digest = self.digest.wrapping_add(mix(place, run.digest));
        self.leaked += run.signs.leaked;
        self.tasks_could_overlap |= run.signs.tasks_could_overlap;
        self.switched_inside_task |= run.signs.switched_inside_task;
        self.note_schedule(run.schedule, place);
        for event in &run.trace.events {
            if let Kind::Sometimes { label, held, site } = &event.kind {
                self.note_sometimes(label, *held, site);
            }
        }
        if let (true, Ok(outcome)) = (summarise, &run.verdict) {
            self.summary.merge(Summary::of(&run.trace, outcome));
            self.summarised += 1;
        }
    }

    fn note_schedule(&mut self, schedule: u64, place: u64) {
        if self.schedules.len() < MOST_SCHEDULES_COUNTED {
            let first = self.schedules.entry(schedule).or_insert(place);
            *first = place.min(*first);
        }
    }

    fn note_sometimes(&mut self, label: &Text, held: bool, site: &Site) {
        self.sometimes.entry(label.clone()).or_insert_with(|| (held, site.clone())).0 |= held;
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        self.runs += other.runs;
        self.steps += other.steps;
        self.virtual_time = self.virtual_time.saturating_add(other.virtual_time);
        self.digest = self.digest.wrapping_add(other.digest);
        self.leaked += other.leaked;
        self.tasks_could_overlap |= other.tasks_could_overlap;
        self.switched_inside_task |= other.switched_inside_task;
        other
            .schedules
            .into_iter()
            .for_each(|(schedule, place)| self.note_schedule(schedule, place));
        other
            .sometimes
            .iter()
            .for_each(|(label, (held, site))| self.note_sometimes(label, *held, site));
        self.summary.merge(other.summary);
        self.summarised += other.summarised;
        self
    }

    /// Counts a run, unless it failed or, at the places where that is checked, does not repeat.
    pub(super) fn take(
        &mut self,
        plan: Plan,
        run: Run,
        place: u64,
        origin: Origin,
        summarise: bool,
    ) -> Result<(), Box<Finding>> {
        let mut run = repeat::confirmed(&plan, run);
        if run.verdict.is_ok() && self.leaked + run.signs.leaked > MOST_LEAKED_THREADS {
            let headline = "too many threads were left stuck inside std or another crate";
            let advice = "Let them end before the body does, or have them wait on `reloop::sync`.";
            run.verdict = Err(Cause::new(FailureKind::Setup, headline).with([advice]).into());
        }
        let differs = (is_repeated(place) && run.verdict.is_ok())
            .then(|| repeat::repeat(&plan, &mut run).err());
        let repeat = differs.flatten().map(|other| *other);
        if run.verdict.is_err() || repeat.is_some() {
            self.note_schedule(run.schedule, place);
            let distinct_schedules = self.schedules.len() as u64;
            return Err(Box::new(Finding { plan, run, repeat, origin, distinct_schedules }));
        }
        self.add(&run, place, summarise);
        Ok(())
    }
}
