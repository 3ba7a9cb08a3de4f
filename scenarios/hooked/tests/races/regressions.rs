//! Replays and saved schedules. These start this test binary again, with variables set.

use reloop_sim::FailureKind;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, thread};

#[test]
#[ignore = "expected to fail"]
fn sale() {
    let sim = crate::sealed().regressions(env::var("SAVED_IN").unwrap());
    sim.run_fn(|| {
        let seats = Mutex::new(1);
        let buy = || reloop_hooked::buy(&seats);
        thread::scope(|scope| drop((scope.spawn(buy), scope.spawn(buy))));
        assert_eq!(*seats.lock().unwrap(), 0, "sold twice");
    });
}

#[test]
fn a_seed_replays_and_its_schedule_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let run = |variables: &[(&str, &str)]| {
        let saved_in = ("SAVED_IN", folder.path().to_str().unwrap());
        crate::output_of("regressions::sale", &[variables, &[saved_in]].concat())
    };
    let first = run(&[]);
    let settings = first.split_whitespace().filter_map(|word| word.split_once('='));
    let replay = settings.filter(|(name, _)| ["RELOOP_SEED", "RELOOP_DIGEST"].contains(name));
    let replay = Vec::from_iter(replay.chain([("RELOOP_SAVE", "1")]));
    assert_eq!(replay.len(), 3, "{first}");

    let second = run(&replay);
    assert!(second.contains("sold twice") && !second.contains("another schedule"), "{second}");
    let third = run(&[]);
    assert!(third.contains("sold twice") && third.contains(".regression"), "{third}");
    let unhooked = run(&[("RELOOP_HOOKS", "0")]);
    assert!(unhooked.contains("sold twice") && unhooked.contains(".regression"), "{unhooked}");
}

/// A failing run is made again with a record of each step, which must not change its course.
#[test]
fn a_run_is_the_same_when_it_is_explained() {
    for seed in 0..48 {
        let sim = crate::sealed().seed_range(seed..seed + 1).shrink_limit(Duration::ZERO);
        let failure = sim.try_run_fn(|| {
            let seats = Mutex::new(1);
            let buy = || reloop_hooked::buy(&seats);
            thread::scope(|scope| [(); 3].map(|()| scope.spawn(buy)).map(drop));
            assert!(buy(), "no seat is left in any seed");
        });
        let failure = failure.unwrap_err();
        assert_eq!(failure.kind(), FailureKind::Panic, "{failure}");
    }
}
