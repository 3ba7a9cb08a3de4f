//! The `RELOOP_*` variables, as a test run sees them.

use crate::support::{assert_says, run, this_binary};
use reloop::{Reactor, probe};

#[reloop_sim::test(seeds = 10, snapshot = "../../../snapshots/attribute")]
async fn subject(reactor: Reactor) -> reloop::Result<()> {
    reactor.context().execute_blocking(|| probe::mark("query")).await
}

#[track_caller]
fn output(settings: &[(&str, &str)], should_pass: bool) -> String {
    let (passed, output) = run(this_binary("variables::subject").envs(settings.iter().copied()));
    assert_eq!(passed, should_pass, "{output}");
    output
}

#[test]
fn by_default_the_seeds_run_and_then_the_native_run() {
    assert_says(output(&[], true), &["passed 10 seeds", "and natively"]);
}

#[test]
fn other_seeds_look_for_failures_and_the_snapshot_is_still_compared() {
    for (seeds, count) in [("25", "25 seeds"), ("100..103", "3 seeds")] {
        let output = output(&[("RELOOP_SEEDS", seeds)], true);
        assert!(output.contains(count) && !output.contains("not compared"), "{output}");
    }
}

#[test]
fn a_replay_prints_its_timeline_and_skips_the_snapshot_and_the_native_run() {
    let output = output(&[("RELOOP_SEED", "7")], true);
    assert_says(&output, &["timeline of seed 7", "query", "not compared under RELOOP_SEED"]);
    assert!(!output.contains("natively"), "{output}");
}

#[test]
fn shards_share_the_seeds_out() {
    for (shard, count) in [("1/3", "4 seeds"), ("2/3", "3 seeds"), ("3/3", "3 seeds")] {
        let output = output(&[("RELOOP_SHARD", shard)], true);
        assert_says(output, &[count, "not compared under RELOOP_SHARD"]);
    }
}

#[test]
fn a_timed_sweep_prints_a_fresh_start() {
    let start = || {
        let output = output(&[("RELOOP_TIME", "20ms")], true);
        output.lines().find(|line| line.contains("taking seeds from")).unwrap().to_owned()
    };
    assert_ne!(start(), start());
}

#[test]
fn the_native_run_and_the_mode_can_be_chosen() {
    assert!(!output(&[("RELOOP_NATIVE", "0")], true).contains("natively"));
    assert_says(output(&[("RELOOP_NATIVE", "only")], true), &["nothing was simulated"]);
    assert_says(output(&[("RELOOP_MODE", "threads")], true), &["on threads"]);
}

#[test]
fn a_bad_value_stops_the_run_and_an_unknown_name_draws_a_warning() {
    assert_says(output(&[("RELOOP_SEED", "7x")], false), &["RELOOP_SEED=\"7x\" cannot be read"]);
    assert_says(output(&[("RELOOP_SEDS", "7")], true), &["RELOOP_SEDS is ignored"]);
}
