//! `reloop-lab run`.

use crate::output::{say, say_json};
use crate::{Verdict, scenario_named};
use reloop_scenarios::{Kind, Scenario};
use reloop_sim::{Failure, FailureKind, Report};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Arguments {
    /// The scenarios; by default every one of kind `rule`
    #[arg(value_name = "NAME", value_parser = scenario_named)]
    scenarios: Vec<Scenario>,
    /// Run seeds 0 to N - 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,
    /// Run this seed alone
    #[arg(long, value_name = "S", conflicts_with = "seeds", value_parser = clap::value_parser!(u64).range(..u64::MAX))]
    seed: Option<u64>,
    /// Run once on real threads and sockets instead
    #[arg(long, conflicts_with_all = ["seeds", "seed"])]
    native: bool,
}

#[derive(Serialize)]
struct Item {
    name: &'static str,
    passed: bool,
    runs: u64,
    distinct_schedules: u64,
    digest: String,
    summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    failing_seed: Option<u64>,
    /// The line of a pass, or the report of a failure.
    report: String,
}

impl Item {
    fn passed(name: &'static str, report: &Report) -> Self {
        let is_replay = std::env::var_os("RELOOP_SEED").is_some_and(|seed| !seed.is_empty());
        let simulated = || (report.runs() > 0 && !is_replay).then(|| report.summary());
        let warnings = report.warnings().iter().map(|warning| format!("\nwarning: {warning}"));
        Self {
            name,
            passed: true,
            runs: report.runs() + u64::from(report.native_summary().is_some()),
            distinct_schedules: report.distinct_schedules(),
            digest: format!("{:016x}", report.digest()),
            summary: report
                .native_summary()
                .or_else(simulated)
                .map(ToString::to_string)
                .unwrap_or_default(),
            failing_seed: None,
            report: report.to_string() + &warnings.collect::<String>(),
        }
    }

    fn failed(name: &'static str, failure: &Failure) -> Self {
        Self {
            name,
            passed: false,
            runs: failure.runs().max(1),
            distinct_schedules: failure.distinct_schedules(),
            digest: format!("{:016x}", failure.digest()),
            summary: failure.cause(),
            failing_seed: failure.seed(),
            report: failure.with_files(),
        }
    }
}

pub fn run(Arguments { mut scenarios, seeds, seed, native }: Arguments, json: bool) -> Verdict {
    if scenarios.is_empty() {
        scenarios = reloop_scenarios::all();
        scenarios.retain(|scenario| scenario.kind == Kind::Rule);
    }
    let mut items = Vec::new();
    for scenario in scenarios {
        let sim = scenario.sim().native(false);
        let result = match (seeds, seed) {
            _ if native => scenario.run_natively(),
            (Some(count), _) => scenario.run(sim.seeds(count)),
            (_, Some(seed)) => scenario.run(sim.seed_range(seed..seed + 1)),
            (None, None) => scenario.run(sim),
        };
        let item = match &result {
            Ok(report) => Item::passed(scenario.name, report),
            Err(failure) if failure.kind() == FailureKind::Setup => return Err(failure.cause()),
            Err(failure) => Item::failed(scenario.name, failure),
        };
        if !json {
            say(format_args!("{}\n{}", item.report, if item.passed { &*item.summary } else { "" }));
        }
        items.push(item);
    }
    if json {
        say_json(&items);
    }
    Ok(items.iter().all(|item| item.passed))
}
