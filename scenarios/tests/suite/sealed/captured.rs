//! Results leave a run through its report, and never through what the scenario has captured.

use super::sealed;
use crate::support::assert_says;
use reloop_sim::{Failure, FailureKind, Report, Value};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock, mpsc};

#[track_caller]
fn assert_refused(result: Result<Report, Failure>) {
    let failure = result.expect_err("the change was missed");
    assert_eq!(failure.kind(), FailureKind::Uncontrolled, "{failure}");
    assert_says(failure, &["captured", "Value", "Report::results", "allow_captured_changes"]);
}

fn change<T: Send + Sync + 'static>(data: T, change: fn(&T)) -> Result<Report, Failure> {
    let shared = Arc::new(data);
    let own = shared.clone();
    sealed().try_run_fn(move || change(&own))
}

#[test]
fn a_change_to_captured_data_fails() {
    assert_refused(change(Mutex::new(Vec::new()), |it| it.lock().unwrap().push(1)));
    assert_refused(change(Mutex::new(0_u8), |it| *it.lock().unwrap() += 1));
    assert_refused(change(AtomicU32::new(0), |it| _ = it.fetch_add(1, SeqCst)));
    assert_refused(change(AtomicBool::new(false), |it| it.store(true, SeqCst)));
    assert_refused(change(vec![vec![Mutex::new(0)]], |it| *it[0][0].lock().unwrap() = 1));
    let counts = Mutex::new(HashMap::from([(1, 0)]));
    assert_refused(change(counts, |it| *it.lock().unwrap().get_mut(&1).unwrap() += 1));
    let (sender, _receiver) = mpsc::channel();
    assert_refused(sealed().try_run_fn(move || sender.send(1)));
}

#[test]
fn so_does_one_in_a_rare_seed() {
    let rarely = |it: &AtomicBool| it.store(reloop::chance::choose("rare", 8) == 5, SeqCst);
    assert_refused(change(AtomicBool::new(false), rarely));
}

#[test]
fn reading_locking_and_cloning_are_no_change() {
    change(Arc::new(1), |it| std::mem::forget((it.clone(), Arc::downgrade(it)))).unwrap();
    change(RwLock::new(vec![1]), |it| assert_eq!(*it.read().unwrap(), [1])).unwrap();
    change(reloop::sync::Mutex::new(1), |it| assert_eq!(*it.lock().unwrap(), 1)).unwrap();
    change(parking_lot::Mutex::new(1), |it| assert_eq!(*it.lock(), 1)).unwrap();
    let contend = |it: &Mutex<u32>| {
        let hold = || (it.lock(), std::thread::sleep(crate::support::ms(1))).1;
        std::thread::scope(|scope| _ = [scope.spawn(hold), scope.spawn(hold)]);
    };
    change(Mutex::new(1), contend).unwrap();
}

#[test]
fn a_cache_can_be_allowed_and_each_run_finds_it_as_the_test_left_it() {
    let cache = Arc::new(Mutex::new(vec![1]));
    let own = cache.clone();
    let fill = move || {
        own.lock().unwrap().push(2);
        Value(own.lock().unwrap().len())
    };
    let report = sealed().allow_captured_changes(true).run_fn(fill);
    assert_eq!((report.results(), cache.lock().unwrap().len()), (vec![2; 32], 1));
}

#[test]
fn any_value_that_serde_can_carry_comes_back_from_each_run() {
    let value = || BTreeMap::from([((1_u8, "a".to_owned()), (Some(f64::INFINITY), u128::MAX))]);
    let report = sealed().seeds(3).native(true).run(move |_| async move { Value(value()) });
    assert_eq!((report.results(), report.native_result()), (vec![value(); 3], Some(value())));
}
