//! Running many seeds side by side, with a verdict that does not depend on how many at once.

use super::Test;
use super::investigate::{Finding, Halt};
use super::totals::{Totals, is_repeated};
use super::variables::Variables;
use crate::Exhaustive;
use crate::engine::{self, Engine, Feed, Guide, Leftover, Plan, Run};
use crate::failure::{Cause, FailureKind, Origin};
use crate::report::count;
use crate::search::exhaustive::Explorer;
use std::hash::{BuildHasher, RandomState};
use std::io::{IsTerminal, Write, stderr};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const PROGRESS_AFTER: Duration = Duration::from_secs(2);
const PROGRESS_EVERY: Duration = Duration::from_millis(250);

/// The seeds of one sweep, by their place in it.
#[derive(Clone)]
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

/// Shows a long sweep's progress on a terminal.
struct Progress<'a> {
    name: &'a str,
    next: Option<Duration>,
}

impl Progress<'_> {
    fn show(&mut self, place: u64, elapsed: Duration) {
        if self.next.is_some_and(|next| elapsed >= next) {
            self.next = Some(elapsed + PROGRESS_EVERY);
            _ = write!(stderr(), "\r\x1b[K`{}`: {place} runs in {}s", self.name, elapsed.as_secs());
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

/// What the jobs of a sweep share.
struct Supply {
    plan: Plan,
    seeds: Seeds,
    started: Instant,
    next: AtomicU64,
    first_failure: AtomicU64,
}

struct Job {
    supply: Arc<Supply>,
    totals: Totals,
    /// The place and the seed that it took last.
    taken: (u64, u64),
}

impl Job {
    fn plan(&self) -> Plan {
        Plan { seed: self.taken.1, ..self.supply.plan.clone() }
    }

    fn is_named(&self) -> bool {
        self.supply.seeds.named.contains(&self.taken.1)
    }

    fn work(mut self, mut progress: Progress) -> (Totals, Option<(u64, Box<Finding>)>) {
        let mut shares_threads = self.supply.plan.engine == Engine::Coroutines;
        while let Some(plan) = self.next() {
            progress.show(self.taken.0, self.supply.started.elapsed());
            let mut leftover = Leftover::Plan { needed_fresh_thread: false };
            if shares_threads && !is_repeated(self.taken.0) {
                (self, leftover) = engine::run_in_a_row(plan, self);
            }
            let ((place, seed), plan) = (self.taken, self.plan());
            let run = match leftover {
                Leftover::Nothing => continue,
                Leftover::Run(run) => engine::settle(&plan, *run),
                Leftover::Plan { needed_fresh_thread } => {
                    shares_threads &= !needed_fresh_thread;
                    engine::run(&plan)
                }
            };
            let (origin, is_named) = (Origin::Seed { seed, tried: place + 1 }, self.is_named());
            if let Err(finding) = self.totals.take(plan, run, place, origin, is_named) {
                self.supply.first_failure.fetch_min(place, Relaxed);
                return (self.totals, Some((place, finding)));
            }
        }
        (self.totals, None)
    }
}

impl Feed for Job {
    fn next(&mut self) -> Option<Plan> {
        let Supply { seeds, started, next, first_failure, .. } = &*self.supply;
        if seeds.limit.is_some_and(|limit| self.totals.runs > 0 && started.elapsed() >= limit) {
            return None;
        }
        let place = next.fetch_add(1, Relaxed);
        self.taken = (place, seeds.get(place).filter(|_| place < first_failure.load(Relaxed))?);
        Some(self.plan())
    }

    fn accept(&mut self, run: Run) -> Option<Run> {
        if is_repeated(self.taken.0) {
            return Some(run);
        }
        self.totals.add(&run, self.taken.0, self.is_named());
        None
    }
}

/// The error is the first seed, in order, that fails. Every seed before it is run to its end.
pub(super) fn sweep(
    plan: &Plan,
    seeds: &Seeds,
    jobs: usize,
    name: &str,
) -> Result<Totals, Box<Finding>> {
    let supply = Arc::new(Supply {
        plan: plan.clone(),
        seeds: seeds.clone(),
        started: Instant::now(),
        next: AtomicU64::new(0),
        first_failure: AtomicU64::new(u64::MAX),
    });
    let job = |shows_progress: bool| {
        let job = Job { supply: supply.clone(), totals: Totals::default(), taken: (0, 0) };
        job.work(Progress { name, next: shows_progress.then_some(PROGRESS_AFTER) })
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
        let next = stderr().is_terminal().then_some(PROGRESS_AFTER);
        let (mut progress, started) =
            (Progress { name: &self.identity.name, next }, Instant::now());
        for place in 0..search.budget {
            progress.show(place, started.elapsed());
            let origin = Origin::Schedule { tried: place + 1 };
            totals
                .take(plan.clone(), engine::run(&plan), place, origin, true)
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
