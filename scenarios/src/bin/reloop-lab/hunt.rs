//! `reloop-lab hunt`.

use crate::output::{say, say_json};
use crate::{Verdict, scenario_named};
use reloop_scenarios::{Kind, Scenario};
use serde::Serialize;

const SEEDS_PER_TRIAL: u64 = 10_000;
/// Trial `n` starts at `n` times this. Neighbouring seeds have nothing in common anyway.
const TRIAL_SPACING: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// The bugs; by default all of them
    #[arg(value_name = "NAME", value_parser = scenario_named)]
    scenarios: Vec<Scenario>,
    /// How many starting seeds to try for each
    #[arg(long, value_name = "T", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    trials: u64,
}

#[derive(Serialize)]
struct Item {
    name: &'static str,
    trials: u64,
    found: u64,
    /// `None` if the median trial missed.
    median_seeds: Option<f64>,
    first_failing_seed: Option<u64>,
    /// The most that any trial needed.
    switches_after_shrinking: Option<usize>,
}

fn measure(bug: &Scenario, trials: u64) -> Item {
    let mut finds = Vec::new();
    for start in (0..trials).map(|trial| trial * TRIAL_SPACING) {
        let sim =
            bug.sim().native(false).ignore_variables().seed_range(start..start + SEEDS_PER_TRIAL);
        match bug.run(sim) {
            Err(failure) if bug.is_planted(&failure) => finds.push(failure),
            Err(failure) => eprintln!("This is not the planted bug. {failure}"),
            Ok(_) => {}
        }
    }
    let mut counts = Vec::from_iter(finds.iter().map(|failure| failure.runs()));
    counts.sort_unstable();
    let middle = counts.get((trials as usize - 1) / 2).zip(counts.get(trials as usize / 2));
    Item {
        name: bug.name,
        trials,
        found: finds.len() as u64,
        median_seeds: middle.map(|(lower, upper)| (lower + upper) as f64 / 2.0),
        first_failing_seed: finds.first().and_then(|failure| failure.seed()),
        switches_after_shrinking: finds
            .iter()
            .filter_map(|failure| failure.forced_switches())
            .max(),
    }
}

/// `None` if a median is missing.
fn geometric_mean(items: &[Item]) -> Option<f64> {
    let logarithms: Option<f64> = items.iter().map(|item| item.median_seeds.map(f64::ln)).sum();
    Some((logarithms? / items.len() as f64).exp())
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn hunt(Arguments { mut scenarios, trials }: Arguments, json: bool) -> Verdict {
    if let Some(rule) = scenarios.iter().find(|scenario| scenario.kind == Kind::Rule) {
        return Err(format!("`{}` has no planted bug; use `run` for it", rule.name));
    }
    if scenarios.is_empty() {
        scenarios = reloop_scenarios::all();
        scenarios.retain(|scenario| scenario.kind != Kind::Rule);
    }
    let width = scenarios.iter().map(|bug| bug.name.len()).max().unwrap_or(0);
    let row = |cells: [String; 5]| {
        let [name, found, median, first, switches] = cells;
        if !json {
            say(format_args!(
                "{name:width$}  {found:>7}  {median:>12}  {first:>10}  {switches:>15}"
            ));
        }
    };
    row(["bug", "found", "median seeds", "first seed", "forced switches"].map(String::from));
    let items = Vec::from_iter(scenarios.iter().map(|bug| {
        let item = measure(bug, trials);
        row([
            item.name.into(),
            format!("{}/{trials}", item.found),
            or_dash(item.median_seeds),
            or_dash(item.first_failing_seed),
            or_dash(item.switches_after_shrinking),
        ]);
        item
    }));
    if json {
        say_json(&items);
    } else if let Some(mean) = geometric_mean(&items) {
        say(format_args!("geometric mean of the medians: {mean:.1}"));
    }
    Ok(items.iter().all(|item| item.found == trials))
}
