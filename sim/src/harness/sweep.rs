//! Running many seeds side by side, with a verdict that does not depend on how many at once.

use super::investigate::{Finding, Halt};
use super::variables::Variables;
use super::{Test, repeat};
use crate::engine::{self, Guide, Plan, Run};
use crate::failure::{Cause, FailureKind, Origin};
use crate::random::mix;
use crate::report::count;
use crate::search::exhaustive::Explorer;
use crate::{Exhaustive, Summary};
use reloop_model::{Kind, Site, Text};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{IsTerminal, Write, stderr};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const MOST_SCHEDULES_COUNTED: usize = 1 << 20;
/// Each leaked thread keeps its stack, so a long sweep would end in running out of them.
const MOST_LEAKED_THREADS: usize = 2_000;
const PROGRESS_AFTER: Duration = Duration::from_secs(2);
const PROGRESS_EVERY: Duration = Duration::from_millis(250);

/// The seeds of one sweep, by their place in it.
pub(super) struct Seeds {
    all: Range<u64>,
    /// This machine's number and the number of machines.
    shard: (u64, u64),
    limit: Option<Duration>,
    /// Those that the test's code names, which make the summary.
    named: Range<u64>,
}

impl Seeds {
    pub(super) fn choose(named: &Range<u64>, variables: &Variables) -> Self {
        let fresh = variables.time.map(|_| RandomState::new().hash_one(()) >> 16..u64::MAX);
        let all = fresh.or(variables.seeds.clone()).unwrap_or(named.clone());
        Self {
            all,
            shard: variables.shard.unwrap_or((0, 1)),
            limit: variables.time,
            named: named.clone(),
        }
    }

    pub(super) fn first(&self) -> u64 {
        self.all.start.saturating_add(self.shard.0)
    }

    fn get(&self, place: u64) -> Option<u64> {
        place
            .checked_mul(self.shard.1)?
            .checked_add(self.first())
            .filter(|seed| self.all.contains(seed))
    }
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

    fn merge(mut self, other: Self) -> Self {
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
    fn take(
        &mut self,
        plan: Plan,
        place: u64,
        origin: Origin,
        summarise: bool,
    ) -> Result<(), Box<Finding>> {
        let mut run = repeat::confirmed(&plan, engine::run(&plan));
        if run.verdict.is_ok() && self.leaked + run.signs.leaked > MOST_LEAKED_THREADS {
            let headline = "too many threads were left stuck inside std or another crate";
            let advice = "Let them end before the body does, or have them wait on `reloop::sync`.";
            run.verdict = Err(Cause::new(FailureKind::Setup, headline).with([advice]).into());
        }
        let is_checked = place < 16 || place.is_power_of_two() || place.is_multiple_of(500);
        let differs =
            (is_checked && run.verdict.is_ok()).then(|| repeat::repeat(&plan, &mut run).err());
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

/// Shows a long sweep's progress on a terminal.
struct Progress<'a> {
    name: &'a str,
    next: Option<Duration>,
}

impl Progress<'_> {
    fn show(&mut self, place: u64, elapsed: Duration) {
        if self.next.is_some_and(|next| elapsed >= next) {
            self.next = Some(elapsed + PROGRESS_EVERY);
            _ = write!(
                stderr(),
                "\r\x1b[K`{}`: {place} seeds in {}s",
                self.name,
                elapsed.as_secs()
            );
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        if self.next.is_some_and(|next| next > PROGRESS_AFTER) {
            _ = write!(stderr(), "\r\x1b[K");
        }
    }
}

/// The error is the first seed, in order, that fails. Every seed before it is run to its end.
pub(super) fn sweep(
    plan: &Plan,
    seeds: &Seeds,
    jobs: usize,
    name: &str,
) -> Result<Totals, Box<Finding>> {
    let (next, first_failure, started) =
        (AtomicU64::new(0), AtomicU64::new(u64::MAX), Instant::now());
    let job = |shows_progress: bool| {
        let mut progress = Progress { name, next: shows_progress.then_some(PROGRESS_AFTER) };
        let mut totals = Totals::default();
        while seeds.limit.is_none_or(|limit| totals.runs == 0 || started.elapsed() < limit) {
            let place = next.fetch_add(1, Relaxed);
            let Some(seed) = seeds.get(place).filter(|_| place < first_failure.load(Relaxed))
            else {
                break;
            };
            progress.show(place, started.elapsed());
            let (plan, origin) =
                (Plan { seed, ..plan.clone() }, Origin::Seed { seed, tried: place + 1 });
            if let Err(finding) = totals.take(plan, place, origin, seeds.named.contains(&seed)) {
                first_failure.fetch_min(place, Relaxed);
                return (totals, Some((place, finding)));
            }
        }
        (totals, None)
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        let others: Vec<_> = (1..jobs).map(|_| scope.spawn(|| job(false))).collect();
        let own = job(stderr().is_terminal());
        let others = others
            .into_iter()
            .map(|job| job.join().unwrap_or_else(|p| std::panic::resume_unwind(p)));
        others.chain([own]).collect()
    });
    let (mut totals, mut findings) = (Totals::default(), Vec::new());
    for (part, finding) in results {
        totals = totals.merge(part);
        findings.extend(finding);
    }
    let Some((place, mut finding)) = findings.into_iter().min_by_key(|(place, _)| *place) else {
        return Ok(totals);
    };
    finding.distinct_schedules =
        totals.schedules.values().filter(|first| **first <= place).count() as u64;
    Err(finding)
}

impl Test<'_> {
    pub(super) fn explore(&self, search: Exhaustive) -> Result<Totals, Halt> {
        let explorer = Explorer::new(search);
        let guide = Guide::Explorer(explorer.clone());
        let plan = Plan { seed: self.options.seeds.start, guide, ..self.plan.clone() };
        let mut totals = Totals::default();
        for place in 0..search.budget {
            let origin = Origin::Schedule { tried: place + 1 };
            totals
                .take(plan.clone(), place, origin, true)
                .map_err(|finding| self.investigate(*finding))?;
            if !explorer.advance() {
                return Ok(totals);
            }
        }
        let headline =
            format!("budget spent: {} passed, and more remain", count(totals.runs, "schedule"));
        let advice =
            "Raise the budget, lower the bound on preemptions, or make the scenario smaller.";
        Err(self.fails(Cause::new(FailureKind::SearchBudget, headline).with([advice])).into())
    }
}
