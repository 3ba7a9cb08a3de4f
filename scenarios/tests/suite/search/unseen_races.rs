//! Races that are not in the catalogue, to show that the search is not fitted to those that are.
//!
//! All their threads start at one place, and all their steps go through a few helper functions, so
//! that source lines say next to nothing about which thread is the odd one.

use crate::support::{on_threads, simulated};
use reloop::sync::atomic::{AtomicI32, Ordering::SeqCst};
use reloop::sync::{Mutex, MutexGuard};
use reloop_sim::FailureKind;

#[derive(Default)]
struct Shared {
    variables: [AtomicI32; 8],
    locks: [Mutex<()>; 4],
}

impl Shared {
    fn get(&self, variable: usize) -> i32 {
        self.variables[variable].load(SeqCst)
    }

    fn set(&self, variable: usize, value: i32) {
        self.variables[variable].store(value, SeqCst);
    }

    fn add(&self, variable: usize) {
        self.variables[variable].fetch_add(1, SeqCst);
    }

    fn lock(&self, lock: usize) -> MutexGuard<'_, ()> {
        self.locks[lock].lock().unwrap()
    }
}

type Role = fn(&Shared);
type Program = Vec<(usize, Role)>;

const SETTER: Role = |s| (0..2).for_each(|variable| s.set(variable, 1));
const CHECKER: Role = |s| assert!((s.get(0) == 0 && s.get(1) == 0) || s.get(0) + s.get(1) == 2);
const WRITER: Role = |s| {
    for stage in 0..2 {
        let _held = s.lock(stage);
        s.set(stage, 1);
    }
};
const READER: Role = |s| {
    let read = |stage| (s.lock(stage), s.get(stage)).1;
    assert!(read(0) == 0 || read(1) == 1);
};

fn own_work(steps: usize) {
    let own = AtomicI32::new(0);
    (0..steps).for_each(|_| _ = own.fetch_add(1, SeqCst));
}

fn programs() -> Vec<(&'static str, Program)> {
    let bystander: Role = |s| (0..4).for_each(|_| s.add(7));
    let adder: Role = |s| s.add(0);
    vec![
        ("checker first", vec![(1, CHECKER), (35, SETTER)]),
        ("checker in the middle", vec![(17, SETTER), (1, CHECKER), (23, SETTER)]),
        ("several checkers", vec![(9, SETTER), (3, CHECKER)]),
        ("reader in the middle", vec![(12, WRITER), (1, READER), (18, WRITER)]),
        ("among bystanders", vec![(10, WRITER), (10, bystander), (1, READER)]),
        (
            "after work of their own",
            vec![(15, |s| (own_work(3), SETTER(s)).1), (1, |s| (own_work(2), CHECKER(s)).1)],
        ),
        (
            "late in a long update",
            vec![
                (12, |s| (0..6).for_each(|variable| s.set(variable, 1))),
                (1, |s| assert!(s.get(4) == 0 || s.get(5) == 1)),
            ],
        ),
        (
            "one takes the locks in the other order",
            vec![(20, |s| drop((s.lock(0), s.lock(1)))), (1, |s| drop((s.lock(1), s.lock(0))))],
        ),
        (
            "long after the start",
            vec![(1, |s| (own_work(50), WRITER(s)).1), (1, |s| (own_work(70), READER(s)).1)],
        ),
        (
            "between two rounds of a loop",
            vec![
                (1, |s| (0..60).for_each(|_| s.add(0))),
                (1, |s| assert_ne!([(); 3].map(|()| s.get(0)), [41; 3])),
            ],
        ),
        ("after all the others", vec![(1, |s| assert_ne!(s.get(0), 30)), (30, adder)]),
        ("before all the others", vec![(30, adder), (1, |s| assert_ne!(s.get(0), 0))]),
        ("after some of the others", vec![(20, adder), (1, |s| assert_ne!(s.get(0), 13))]),
        (
            "at one round of a loop",
            vec![(1, |s| (0..40).for_each(|_| s.add(0))), (1, |s| assert_ne!(s.get(0), 29))],
        ),
        (
            "three switches",
            vec![
                (1, |s| (1..=3).for_each(|value| s.set(0, value))),
                (1, |s| assert_ne!([s.get(0), s.get(0)], [1, 2])),
            ],
        ),
        (
            "three switches in a crowd",
            vec![
                (10, |s| (0..3).for_each(|variable| s.set(variable, 1))),
                (1, |s| assert_ne!([s.get(0), s.get(1), s.get(1), s.get(2)], [1, 0, 1, 0])),
            ],
        ),
        (
            "strict turns",
            vec![
                (1, |s| (1..=4).for_each(|value| s.set(0, value))),
                (1, |s| assert_ne!([(); 3].map(|()| s.get(0)), [1, 2, 3])),
            ],
        ),
        (
            "a ring of five",
            vec![
                (1, |s| s.set(0, 1)),
                (1, |s| s.set(1, s.get(0))),
                (1, |s| s.set(2, s.get(1))),
                (1, |s| s.set(3, s.get(2))),
                (1, |s| assert_eq!(s.get(3), 0)),
            ],
        ),
        (
            "four philosophers",
            vec![
                (1, |s| drop((s.lock(0), s.lock(1)))),
                (1, |s| drop((s.lock(1), s.lock(2)))),
                (1, |s| drop((s.lock(2), s.lock(3)))),
                (1, |s| drop((s.lock(3), s.lock(0)))),
            ],
        ),
        (
            "one of equals is overtaken by all",
            vec![(8, |s| {
                let before = s.get(0);
                s.add(0);
                assert!(s.get(0) - before < 8 || s.get(1) != 7);
                s.add(1);
            })],
        ),
    ]
}

/// The rarest is found about once in 500 seeds, so 10,000 do not rest on luck.
#[test]
fn each_is_found_and_shrunk() {
    for (name, program) in programs() {
        let roles = program.iter().flat_map(|&(count, role)| std::iter::repeat_n(role, count));
        let roles = Vec::from_iter(roles);
        let result =
            simulated().seeds(10_000).try_run(move |reactor| {
                let (roles, shared) = (roles.clone(), Shared::default());
                async move {
                    on_threads(&reactor, roles.len(), move |n| roles[n](&shared)).await.map(drop)
                }
            });
        let failure = result.expect_err(name);
        assert!(matches!(failure.kind(), FailureKind::Panic | FailureKind::Deadlock), "{failure}");
        assert!(matches!(failure.forced_switches(), Some(..=5)), "{name}: {failure}");
    }
}
