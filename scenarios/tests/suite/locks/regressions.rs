//! Saved schedules with switches at locked instructions.

use super::{buy, twice};
use crate::support::{assert_says, run, simulated, this_binary};
use std::hint::black_box;
use std::sync::{Arc, Mutex};
use std::{env, fs};

/// `CLONES` stands for an edit that adds locked instructions before the race.
#[test]
#[ignore = "expected to fail"]
fn sale() {
    let variable = |name| env::var(name).unwrap();
    let clones: usize = variable("CLONES").parse().unwrap();
    let sim = reloop_sim::Sim::new().native(false).seeds(variable("SEEDS").parse().unwrap());
    sim.regressions(variable("SAVED_IN")).run_fn(move || {
        let seats = Arc::new(Mutex::new(1));
        twice(|| {
            (0..clones).for_each(|_| drop(black_box(seats.clone())));
            buy(&seats);
        });
        assert_eq!(*seats.lock().unwrap(), 0, "sold twice");
    });
}

#[test]
fn one_outlives_edits_before_its_switch() {
    let folder = tempfile::tempdir().unwrap();
    let sale = |variables: [(&str, &str); 3]| {
        let mut command = this_binary("locks::regressions::sale");
        run(command.env_remove("CI").env("SAVED_IN", folder.path()).envs(variables)).1
    };
    assert_says(sale([("CLONES", "0"), ("SEEDS", "256"), ("RELOOP_SAVE", "1")]), &["Saved as"]);
    let own = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let file = fs::read_dir(own).unwrap().next().unwrap().unwrap().path();
    assert_says(fs::read_to_string(file).unwrap(), &[" locked "]);
    for clones in ["0", "1", "40"] {
        let output = sale([("CLONES", clones), ("SEEDS", "1"), ("RELOOP_SAVE", "0")]);
        assert_says(output, &["sold twice", ".regression"]);
    }
}

/// The program is that of the test which saved the file, in `scenarios/hooked`.
#[test]
fn one_that_was_saved_under_the_hooks_is_tried() {
    let sim =
        simulated().seeds(1).named("hooked-std-locks", "").regressions("../snapshots/released");
    let failure = sim.try_run_fn(|| {
        let word = Mutex::new(String::new());
        let write = |letter| (0..3).for_each(|_| word.lock().unwrap().push(letter));
        std::thread::scope(|scope| drop((scope.spawn(|| write('a')), scope.spawn(|| write('b')))));
        assert_ne!(*word.lock().unwrap(), "abbaab", "the saved order");
    });
    assert_says(failure.unwrap_err(), &["the saved order", ".regression"]);
}
