//! One test for each scenario of the catalogue.

use libtest_mimic::{Arguments, Failed, Trial};
use reloop_scenarios::{Kind, Scenario};
use reloop_sim::Sim;

fn main() {
    let trial = |scenario: Scenario| Trial::test(scenario.name, move || test(&scenario));
    let trials = reloop_scenarios::all().into_iter().map(trial).collect();
    let mut arguments = Arguments::from_args();
    // Each sweep uses every core, but a native run mostly waits.
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials).exit();
}

fn test(scenario: &Scenario) -> Result<(), Failed> {
    let command = format!("cargo test --test catalogue -- --exact {}", scenario.name);
    let sim = scenario.sim().named(scenario.name, command).regressions("../snapshots/regressions");
    match scenario.kind {
        Kind::Rule => holds_both_ways(scenario, sim),
        Kind::Bug(_) => is_found(scenario, sim),
    }
}

fn holds_both_ways(scenario: &Scenario, sim: Sim) -> Result<(), Failed> {
    let report = scenario.run(sim).map_err(|failure| failure.with_files())?;
    if let (Some(native), Some(simulated)) = (report.native_summary(), report.summary_to_compare())
        && native.to_string() != simulated
    {
        return Err(format!("natively:\n{native}\nin simulation:\n{simulated}").into());
    }
    insta::with_settings!({
        snapshot_path => "../../snapshots/summaries",
        prepend_module_to_snapshot => false,
    }, {
        reloop_sim::assert_summary!(scenario.name, report);
    });
    Ok(())
}

fn is_found(scenario: &Scenario, sim: Sim) -> Result<(), Failed> {
    match scenario.run(sim.ignore_variables().native(false).seeds(10_000)) {
        Err(failure) if scenario.is_planted(&failure) => Ok(()),
        Err(failure) => Err(format!("This is not the planted bug. {failure}").into()),
        Ok(report) => Err(format!("The planted bug was missed: {report}").into()),
    }
}
