//! Seeded choices, fault points and `sometimes!`.

use crate::support::simulated;
use reloop::{chance, probe, sometimes};
use reloop_sim::FailureKind;

async fn choices(_: reloop::Reactor) {
    probe::note("choice", chance::choose("replica", 4));
    probe::note("fault", chance::fault("disk full"));
    probe::note("never", chance::fault_with("never", 0.0));
    probe::note("always", chance::fault_with("always", 1.0));
}

#[test]
fn a_sweep_takes_every_value() {
    let report = simulated().try_run(choices).unwrap();
    let noted = ["choice", "fault", "never", "always"].map(|label| report.summary().noted(label));
    assert_eq!(noted, [&["0", "1", "2", "3"][..], &["false", "true"], &["false"], &["true"]]);
}

#[test]
fn natively_they_are_inert() {
    let report = simulated().native(true).try_run_natively(choices).unwrap();
    let summary = report.native_summary().unwrap();
    let noted = ["choice", "fault", "never", "always"].map(|label| summary.noted(label));
    assert_eq!(noted, [["0"], ["false"], ["false"], ["false"]]);
}

#[test]
fn a_seed_always_chooses_alike_and_seeds_differ() {
    let body = async |_| probe::note("drawn", chance::choose("number", 1 << 30));
    let [once, again, other] = [7, 7, 8].map(|seed| simulated().timeline(seed, body));
    assert_eq!(once, again);
    assert_ne!(once, other);
}

#[test]
fn some_seeds_have_no_fault_and_some_many() {
    let report = simulated().try_run(async |_| {
        let faults = (0..100).filter(|_| chance::fault("packet lost")).count();
        sometimes!(faults == 0);
        sometimes!(faults > 30);
    });
    assert_eq!(report.unwrap().warnings(), [""; 0]);
}

#[test]
fn a_sometimes_that_never_holds_fails_the_sweep() {
    let line = line!() + 4;
    let body = async |_| {
        let retries = chance::choose("retries", 3);
        sometimes!(retries == 2, "the last retry is reached");
        sometimes!(retries > 2, "the retries run out");
    };
    let failure = simulated().seeds(64).try_run(body).unwrap_err();
    assert_eq!(failure.kind(), FailureKind::NeverHeld);
    let place = format!("\"the retries run out\" at {}:{line}", file!());
    assert_eq!(failure.cause(), format!("a `sometimes!` held in none of 64 runs\n    {place}\n"));
}

#[test]
fn one_seed_is_enough_for_a_sometimes_at_any_job_count() {
    let body = async |_| sometimes!(chance::choose("rare", 100) == 42);
    let passes = |seeds, jobs| simulated().seeds(seeds).jobs(jobs).try_run(body).is_ok();
    let is_hit = |seed: &u64| simulated().timeline(*seed, body).contains("\"rare\" = 42");
    let first = (0..).find(is_hit).unwrap();
    for jobs in [1, 3] {
        assert!(passes(first + 1, jobs));
        assert!(first == 0 || !passes(first, jobs));
    }
}
