//! The exhaustive search skips schedules that only reorder independent steps. It must lose nothing.

use crate::support::simulated;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use reloop::sync::atomic::{AtomicU32, Ordering::SeqCst};
use reloop::sync::{Arc, Mutex, RwLock, mpsc};
use reloop::{Reactor, probe, thread};
use reloop_sim::{Exhaustive, Mode};
use std::collections::BTreeSet;

/// The runs made, and everything that any of them noted.
fn explore<F>(
    search: Exhaustive,
    body: impl Fn(Reactor) -> F + Send + Sync + 'static,
) -> (u64, BTreeSet<String>)
where
    F: Future<Output = ()> + 'static,
{
    let report = simulated().mode(Mode::Sealed).exhaustive(search).try_run(body).unwrap();
    (report.runs(), report.summary().noted("seen").into_iter().map(Into::into).collect())
}

/// The runs with the reduction and without, and the number of outcomes, which must be the same.
fn compare<F>(bound: usize, body: impl Fn(Reactor) -> F + Clone + Send + Sync + 'static) -> [u64; 3]
where
    F: Future<Output = ()> + 'static,
{
    let search = Exhaustive::preemptions(bound);
    let (reduced, full) =
        (explore(search, body.clone()), explore(search.without_reduction(), body));
    assert_eq!(reduced.1, full.1);
    [reduced.0, full.0, full.1.len() as u64]
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Load(usize),
    Add(usize),
    Lock,
    TryLock,
    Share,
    Alter,
}

#[derive(Default)]
struct Shared {
    atomics: [AtomicU32; 2],
    mutex: Mutex<u32>,
    rwlock: RwLock<u32>,
}

fn perform(step: Step, shared: &Shared) -> u32 {
    let bump = |value: &mut u32| std::mem::replace(value, *value + 1);
    match step {
        Step::Load(atomic) => shared.atomics[atomic].load(SeqCst),
        Step::Add(atomic) => shared.atomics[atomic].fetch_add(1, SeqCst),
        Step::Lock => bump(&mut shared.mutex.lock().unwrap()),
        Step::TryLock => shared.mutex.try_lock().map_or(9, |mut value| bump(&mut value)),
        Step::Share => *shared.rwlock.read().unwrap(),
        Step::Alter => bump(&mut shared.rwlock.write().unwrap()),
    }
}

/// Each thread's steps.
type Program = Vec<Vec<Step>>;

/// It draws on only three kinds of step, so that its threads meet.
fn program(seed: u64, threads: usize, steps: &[Step]) -> Program {
    let mut random = StdRng::seed_from_u64(seed);
    let steps = Vec::from_iter(steps.sample(&mut random, 3).copied());
    let thread = |_| {
        (0..random.random_range(1..=6 - threads))
            .map(|_| *steps.choose(&mut random).unwrap())
            .collect()
    };
    (0..threads).map(thread).collect()
}

async fn run(program: Program) {
    let shared = Arc::new(Shared::default());
    let threads = Vec::from_iter(program.into_iter().map(|steps| {
        let shared = shared.clone();
        thread::spawn(move || Vec::from_iter(steps.into_iter().map(|step| perform(step, &shared))))
    }));
    let seen = Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()));
    probe::note("seen", format_args!("{seen:?}"));
}

#[test]
fn random_programs_have_the_same_outcomes_in_fewer_runs() {
    use Step::*;
    let mut totals = [0; 3];
    for seed in 0..10 {
        let (threads, bound) = if seed % 5 == 0 { (3, 1) } else { (2, 2) };
        let program =
            program(seed, threads, &[Load(0), Add(0), Add(1), Lock, TryLock, Share, Alter]);
        let counts = compare(bound, move |_| run(program.clone()));
        totals = [0, 1, 2].map(|index| totals[index] + counts[index]);
    }
    let [reduced, full, outcomes] = totals;
    assert!(reduced < full && outcomes > 20, "{totals:?}");
}

/// It takes a run to learn that a state is not new, so the gain comes with a second preemption.
#[test]
fn threads_that_only_read_are_mostly_skipped() {
    let [reduced, full, _] = compare(2, |_| run(vec![vec![Step::Load(0); 3]; 3]));
    assert!(reduced * 2 < full, "{reduced} against {full}");
}

/// What any interleaving gives, worked out with no scheduler.
fn interleave(program: &Program, atomics: [u32; 2], seen: &[Vec<u32>], all: &mut BTreeSet<String>) {
    let next = Vec::from_iter(program.iter().zip(seen).map(|(steps, seen)| steps.get(seen.len())));
    if next.iter().all(Option::is_none) {
        all.insert(format!("{seen:?}"));
    }
    for (thread, step) in next.into_iter().enumerate() {
        if let Some(&step @ (Step::Load(atomic) | Step::Add(atomic))) = step {
            let (mut atomics, mut seen) = (atomics, seen.to_vec());
            seen[thread].push(atomics[atomic]);
            atomics[atomic] += u32::from(matches!(step, Step::Add(_)));
            interleave(program, atomics, &seen, all);
        }
    }
}

#[test]
fn with_room_enough_it_finds_what_any_interleaving_gives() {
    for seed in 0..6 {
        let threads = if seed % 3 == 0 { 3 } else { 2 };
        let program =
            program(seed, threads, &[Step::Load(0), Step::Add(0), Step::Load(1), Step::Add(1)]);
        let mut expected = BTreeSet::new();
        interleave(&program, [0, 0], &vec![Vec::new(); threads], &mut expected);
        assert_eq!(explore(Exhaustive::preemptions(9), move |_| run(program.clone())).1, expected);
    }
}

/// Has `look` race with a thread that takes one unrelated step and then drops `owned`.
fn race_with_drop(
    owned: impl Send + 'static,
    look: impl FnOnce(&thread::JoinHandle<()>) -> bool + Send + 'static,
) {
    let owner = thread::spawn(move || {
        AtomicU32::new(0).store(1, SeqCst);
        drop(owned);
    });
    let looker = thread::spawn(move || (look(&owner), owner));
    let (has_happened, owner) = looker.join().unwrap();
    owner.join().unwrap();
    probe::note("seen", has_happened);
}

#[test]
fn changes_that_are_no_switch_points_keep_their_order() {
    let thread_ends = async |_| race_with_drop((), |owner| owner.is_finished());
    let sender_goes = async |_| {
        let (sender, receiver) = mpsc::channel::<()>();
        race_with_drop(sender, move |_| {
            receiver.try_recv() == Err(mpsc::TryRecvError::Disconnected)
        });
    };
    let receiver_goes = async |_| {
        let (sender, receiver) = mpsc::channel();
        race_with_drop(receiver, move |_| sender.send(()).is_err());
    };
    let promise_goes = async |reactor: Reactor| {
        let (promise, completion) = reactor.context().promise::<()>();
        race_with_drop(promise, move |_| completion.is_complete());
    };
    let counts = [
        compare(1, thread_ends),
        compare(1, sender_goes),
        compare(1, receiver_goes),
        compare(1, promise_goes),
    ];
    assert_eq!(counts.map(|[_, _, outcomes]| outcomes), [2; 4]);
}

#[test]
fn blocking_tasks_have_the_same_outcomes() {
    let [_, _, outcomes] = compare(1, async |reactor: Reactor| {
        let (context, shared) = (reactor.context(), Arc::new(Shared::default()));
        let own = shared.clone();
        let task = context.execute_blocking(move || {
            [Step::Add(0), Step::Load(0)].map(|step| perform(step, &own))
        });
        let on_loop = perform(Step::Add(0), &shared);
        probe::note("seen", format_args!("{on_loop} {:?}", task.await));
    });
    assert!(outcomes >= 2);
}
