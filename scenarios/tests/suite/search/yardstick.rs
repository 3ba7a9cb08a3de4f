//! The targets that the benchmarks page reports on.

use reloop_scenarios::{Scenario, find};
use reloop_sim::Mode;
use std::time::Duration;

/// The seeds to the first failure, from five unrelated starts.
fn median_seeds(bug: &Scenario) -> u64 {
    let mut counts = [0, 1, 2, 3, 4].map(|trial| {
        let seeds = trial * 1_000_000..trial * 1_000_000 + 10_000;
        let sim = bug.sim().native(false).ignore_variables().shrink_limit(Duration::ZERO);
        let failure = bug.run(sim.mode(Mode::Sealed).seed_range(seeds)).expect_err(bug.name);
        assert!(bug.is_planted(&failure), "{failure}");
        failure.runs()
    });
    counts.sort_unstable();
    counts[2]
}

#[test]
fn the_classic_races_take_half_the_seeds_of_the_best_peer() {
    let names = "reorder-3 reorder-10 reorder-20 reorder-50 twostage-20 twostage-100 wronglock \
                 account bluetooth-driver deadlock01";
    // One more for the profiling run.
    let counts =
        Vec::from_iter(names.split(' ').map(|name| median_seeds(&find(name).unwrap()) + 1));
    let geometric_mean = counts.iter().map(|count| *count as f64).product::<f64>().powf(0.1);
    assert!(geometric_mean <= 14.8, "{geometric_mean} from {counts:?}");
}

#[test]
fn each_reported_bug_takes_few_seeds_and_few_switches() {
    let mut bugs = reloop_scenarios::all();
    bugs.retain(|bug| find(&format!("{}-fixed", bug.name)).is_some());
    assert!(bugs.len() >= 14);
    for bug in bugs {
        assert!(median_seeds(&bug) <= 100, "{}", bug.name);
        let sim = bug.sim().native(false).ignore_variables().seeds(10_000);
        let failure = bug.run(sim).expect_err(bug.name);
        assert!(matches!(failure.forced_switches(), Some(..=5)), "{failure}");
    }
}
