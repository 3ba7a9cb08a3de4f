//! A seed is the same run wherever it runs, and a report's command brings it back.

use crate::support::{assert_says, run, this_binary, without_variables};
use crate::terminal::as_in_a_terminal;
use reloop::sync::Mutex;
use reloop::{Reactor, Result};
use reloop_sim::Sim;
use std::process::Command;
use std::sync::Arc;

const FAILING_TEST: &str = "replay::fails_on_some_seeds";

#[reloop_sim::test]
#[ignore = "the tests below run it, and expect it to fail"]
async fn fails_on_some_seeds(reactor: Reactor) -> Result<()> {
    let (order, context) = (Arc::new(Mutex::new(String::new())), reactor.context());
    let write = |letter| {
        let order = order.clone();
        context.execute_blocking_unordered(move || order.lock().unwrap().push(letter))
    };
    context.all(['a', 'b', 'c', 'd'].map(write)).await?;
    assert_ne!(*order.lock().unwrap(), "cadb");
    Ok(())
}

/// The report of the failing test, from its cause to its replay command.
fn report_of(command: &mut Command) -> String {
    let (passed, output) = run(command);
    assert!(!passed, "{output}");
    let report = output.split_once(&format!("`{FAILING_TEST}` failed")).expect(&output).1;
    report.split_once("\nOne passing seed").expect(&output).0.into()
}

fn setting<'a>(report: &'a str, name: &str) -> &'a str {
    let mut words = report.split_whitespace();
    words.find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).expect(report)
}

#[cfg(unix)]
#[test]
fn the_command_in_a_report_gives_the_same_failure() {
    let first = report_of(&mut this_binary(FAILING_TEST));
    let mut shell = without_variables(as_in_a_terminal("sh"));
    let replayed = report_of(shell.args(["-c", first.lines().last().unwrap()]));

    let besides_the_count_of_seeds =
        |report: &str| report.lines().filter(|line| !line.contains(" tried)")).collect::<String>();
    assert_eq!(besides_the_count_of_seeds(&replayed), besides_the_count_of_seeds(&first));
    assert_says(replayed, &["cadb", "(1 seed tried)"]);
}

#[test]
fn a_replay_that_takes_another_course_never_just_passes() {
    let report = report_of(&mut this_binary(FAILING_TEST));
    let seed: u64 = setting(&report, "RELOOP_SEED").parse().unwrap();
    let passing = (0..).find(|other| {
        *other != seed && run(this_binary(FAILING_TEST).env("RELOOP_SEED", other.to_string())).0
    });
    let mut replay = this_binary(FAILING_TEST);
    replay.env("RELOOP_SEED", passing.unwrap().to_string());
    replay.env("RELOOP_DIGEST", setting(&report, "RELOOP_DIGEST"));
    assert_says(report_of(&mut replay), &["took another schedule", "passes now"]);
}

/// The `field` of each scenario in the output of `reloop-lab run`.
fn lab(field: &str, arguments: &str) -> Vec<serde_json::Value> {
    let mut lab = without_variables(Command::new(env!("CARGO_BIN_EXE_reloop-lab")));
    let output = lab.args(["run", "--json"]).args(arguments.split(' ')).output().unwrap();
    let items: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    items.iter().map(|item| item[field].clone()).collect()
}

#[test]
fn digests_are_the_same_in_another_process() {
    let names = ["connection-affinity", "std-thread-local-hop", "std-hash-order"];
    let names = names.into_iter().chain(["std-mutex-across-sleep"]);
    let runs = names.filter_map(reloop_scenarios::find).map(|scenario| {
        (scenario.run(scenario.sim().ignore_variables().native(false).seeds(8)), scenario)
    });
    // The lab starts after the last of them, so that the test's child does not start it again.
    for (here, scenario) in Vec::from_iter(runs) {
        let there = lab("digest", &format!("{} --seeds 8", scenario.name));
        assert_eq!(there, [format!("{:016x}", here.unwrap().digest())], "{}", scenario.name);
    }
}

#[test]
fn a_seed_alone_is_that_seed_in_a_sweep() {
    let scenario = reloop_scenarios::find("connection-affinity").unwrap();
    let sim = scenario.sim().ignore_variables().native(false);
    let steps = |sim: Sim| scenario.run(sim).unwrap().steps();
    let alone = (0..8).map(|seed| steps(sim.clone().seed_range(seed..seed + 1)));
    assert_eq!(alone.sum::<u64>(), steps(sim.seeds(8)));

    let seed = &lab("failing_seed", "check-then-act")[0];
    let alone = lab("digest", &format!("check-then-act --seed {seed}"));
    assert_eq!(alone, lab("digest", "check-then-act"));
}

#[test]
fn different_seeds_give_different_schedules() {
    assert_eq!(lab("distinct_schedules", "connection-affinity --seeds 16"), [16]);
}
