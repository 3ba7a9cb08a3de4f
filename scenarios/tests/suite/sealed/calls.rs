//! Wherever and however often a test calls `Sim`, its one child follows it.

use super::sealed;
use crate::support::{assert_says, ms};
use reloop_sim::{FailureKind, Value};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;

#[test]
fn many_calls_share_one_child_which_makes_each_once() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let children = (1..=100).map(|call| {
        CALLS.fetch_add(1, SeqCst);
        let child = std::process::id();
        let report = sealed().seeds(1).run_fn(move || Value((child, CALLS.load(SeqCst))));
        let (child, calls): (u32, u32) = report.results()[0];
        assert_eq!(calls, call);
        child
    });
    let children = std::collections::BTreeSet::from_iter(children);
    assert!(children.len() == 1 && !children.contains(&std::process::id()), "{children:?}");
}

#[test]
fn threads_of_a_test_may_call_side_by_side() {
    let call = |number: u32| sealed().seeds(2).run_fn(move || Value(number)).results::<u32>();
    let results = thread::scope(|scope| {
        [1, 2, 3].map(|it| scope.spawn(move || call(it))).map(|it| it.join().unwrap())
    });
    assert_eq!(results, [[1, 1], [2, 2], [3, 3]]);
}

#[test]
fn a_wait_for_a_thread_of_the_set_up_fails_and_says_that_runs_lack_it() {
    let (requests, received) = mpsc::channel::<mpsc::Sender<()>>();
    thread::spawn(move || received.iter().for_each(|reply| _ = reply.send(())));
    let result = sealed().allow_captured_changes(true).try_run_fn(move || {
        let (reply, answer) = mpsc::channel();
        requests.send(reply).unwrap();
        answer.recv()
    });
    let failure = result.unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Deadlock);
    assert_says(failure, &["before this call"]);
}

#[test]
fn a_set_up_that_takes_another_way_the_second_time_fails() {
    let is_child = std::env::args().any(|it| it == "--include-ignored") && {
        let parent = std::os::unix::process::parent_id();
        std::fs::read_link(format!("/proc/{parent}/exe")).ok() == std::env::current_exe().ok()
    };
    let sim = sealed().wall_limit(ms(20_000));
    let result = if is_child { sim.try_run_fn(|| "one") } else { sim.try_run_fn(|| "another") };
    assert_says(result.unwrap_err(), &["it cannot be sealed", "another call"]);
}

#[test]
fn the_child_draws_the_random_inputs_that_the_test_drew() {
    let check = |input: u64| {
        let report = sealed().seeds(1).native(true).run_fn(move || Value(input));
        assert_eq!(report.results::<u64>(), [input]);
    };
    for _ in 0..3 {
        std::collections::HashSet::<_>::from_iter(0..6).into_iter().for_each(check);
        check(rand::random());
        check(thread::spawn(|| uuid::Uuid::new_v4().as_u64_pair().1).join().unwrap());
    }
}

#[test]
fn threads_of_one_name_draw_different_bytes() {
    let draw = || {
        let thread = thread::Builder::new().name("twin".into());
        thread.spawn(rand::random::<u128>).unwrap().join().unwrap()
    };
    assert_ne!(draw(), draw());
}
