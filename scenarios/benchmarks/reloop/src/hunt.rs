//! Runs to the first failure, for the programs that shuttle runs too.

use crate::races::{self, BUG};
use crate::{apart, sim};
use common::hunt::{CAP, geometric_mean, hunt};
use reloop_sim::FailureKind;
use std::time::Duration;

/// Trial `n` starts at `n` times this seed.
const TRIAL_SPACING: u64 = 1_000_000;
/// Before its first seed, a sweep makes this many runs to learn from.
const RUNS_BEFORE_A_SWEEP: u64 = 1;

/// Returns the count of runs, or 0 if none failed.
fn trial(program: fn(), number: u64) -> u64 {
    let first = number * TRIAL_SPACING;
    let mut next = first;
    loop {
        let sim = sim().max_steps(10_000).shrink_limit(Duration::ZERO);
        let Err(failure) = sim.seed_range(next..first + CAP).try_run_fn(program) else { return 0 };
        let Some(seed) = failure.seed() else { return 0 };
        next = seed + 1;
        if failure.cause().contains(BUG) || failure.kind() == FailureKind::Deadlock {
            return next - first + RUNS_BEFORE_A_SWEEP;
        }
        // shuttle cannot tell an endless spin from a starved one, so that counts for neither tool.
        assert!(failure.cause().contains("had not ended"), "{failure}");
    }
}

pub fn offer_trials() {
    for (name, program) in [races::set("tuning"), races::set("test")].concat() {
        apart::offer(name, |[number, _]| trial(program, number));
    }
}

pub fn table(set: &str) {
    println!("| Reloop | runs | CPU ms |\n|---|--:|--:|");
    let rows = Vec::from_iter(races::set(set).into_iter().map(|(name, _)| {
        let trial = |number| Some(apart::run(name, [number, 0])).filter(|runs| *runs > 0);
        let row = hunt(races::TRIALS, trial);
        println!("| {name} | {row} | {:.1} |", row.cpu_millis);
        row
    }));
    println!(
        "geometric mean: {:.1} runs, {:.1} ms",
        geometric_mean(rows.iter().map(|row| row.runs)),
        geometric_mean(rows.iter().map(|row| row.cpu_millis)),
    );
}
