//! `reloop-lab`'s tour, `list`, `run` and `hunt`, and its exit status.

use crate::support::{assert_says, without_variables};
use serde_json::{Value, json};
use std::process::Command;

/// The exit status, and all that it prints.
fn lab(arguments: &[&str]) -> (i32, String) {
    let mut lab = without_variables(Command::new(env!("CARGO_BIN_EXE_reloop-lab")));
    let output = lab.args(arguments).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

fn items(arguments: &[&str], expected_status: i32) -> Vec<Value> {
    let (status, text) = lab(arguments);
    assert_eq!(status, expected_status, "{text}");
    serde_json::from_str(&text).unwrap()
}

#[test]
fn the_tour_shows_both_ways_and_replays_a_bug() {
    let (status, text) = lab(&[]);
    assert_eq!(status, 0, "{text}");
    assert_says(text, &["simulated: 256 seeds", "native: 1 run", "sold twice", "the same run"]);
}

#[test]
fn list_gives_each_name_once_with_its_kind_and_rules() {
    let all = items(&["list", "--json"], 0);
    let named = |name| Vec::from_iter(all.iter().filter(move |item| item["name"] == name));
    assert!(all.iter().all(|item| named(item["name"].as_str().unwrap()).len() == 1));
    assert_eq!(named("lost-update")[0]["kind"], "bug");
    assert_eq!(named("root-context-refused")[0]["rules"], json!(["locals-refused-on-root"]));
}

#[test]
fn run_gives_one_summary_in_simulation_and_natively() {
    let simulated = &items(&["run", "context-hop", "--seeds", "5", "--json"], 0)[0];
    let native = &items(&["run", "context-hop", "--native", "--json"], 0)[0];
    assert_eq!((&simulated["runs"], &native["runs"]), (&json!(5), &json!(1)));
    assert_eq!(simulated["summary"], native["summary"]);
    assert_says(&native["summary"], &["endpoint", "worker"]);
}

#[test]
fn hunt_counts_seeds_as_run_does() {
    let hunts = items(&["hunt", "reorder-3", "bluetooth-driver", "--trials", "1", "--json"], 0);
    let runs = items(&["run", "reorder-3", "bluetooth-driver", "--json"], 1);
    let mut product = 1.0;
    for (hunt, run) in hunts.iter().zip(&runs) {
        assert_eq!(hunt["first_failing_seed"], run["failing_seed"]);
        assert_eq!(hunt["median_seeds"].as_f64(), run["runs"].as_f64());
        product *= run["runs"].as_f64().unwrap();
    }
    let (_, table) = lab(&["hunt", "reorder-3", "bluetooth-driver", "--trials", "1"]);
    assert_says(table, &["1/1", &format!("mean of the medians: {:.1}", product.sqrt())]);
}

#[test]
fn a_failure_exits_with_1_and_bad_usage_with_2() {
    assert_eq!(items(&["run", "lost-update", "--json"], 1)[0]["passed"], false);
    for arguments in
        [&["run", "no-such"][..], &["run", "--seeds", "0"], &["hunt", "context-hop"], &["dance"]]
    {
        assert_eq!(lab(arguments).0, 2, "{arguments:?}");
    }
}

/// A sweep skips decisions and trips to the driver where they can change nothing. A replay makes
/// them all.
#[test]
fn each_scenario_takes_the_same_course_in_a_replay_as_in_a_sweep() {
    let digests = |variable: &str, value: String| {
        let mut lab = without_variables(Command::new(env!("CARGO_BIN_EXE_reloop-lab")));
        let output = lab.args(["run", "--seeds", "1", "--json"]).env(variable, value).output();
        let items: Vec<Value> = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        Vec::from_iter(items.iter().map(|item| format!("{} {}", item["name"], item["digest"])))
    };
    for seed in 1..4 {
        let swept = digests("RELOOP_SEEDS", format!("{seed}..{}", seed + 1));
        assert!(swept.len() > 50, "{swept:?}");
        assert_eq!(digests("RELOOP_SEED", seed.to_string()), swept);
    }
}
