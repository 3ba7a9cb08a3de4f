//! Small races that are usual for comparing schedulers, written from the descriptions of SCTBench's.
//!
//! Each read and each write of a shared variable is one switch point.

use crate::Scenario;
use reloop::sync::atomic::{AtomicI32, Ordering::SeqCst};
use reloop::sync::{Arc, Mutex};
use reloop::{Reactor, thread};

pub(super) fn scenarios() -> Vec<Scenario> {
    let race = |name, cause, program: fn()| {
        Scenario::bug(name, cause, &[], move |reactor: Reactor| {
            reactor.context().execute_blocking(program)
        })
    };
    let (torn, half_done) = ("saw half of a write", "saw only the first stage");
    vec![
        race("reorder-3", torn, || reorder(3)),
        race("reorder-10", torn, || reorder(10)),
        race("reorder-20", torn, || reorder(20)),
        race("reorder-50", torn, || reorder(50)),
        race("twostage-20", half_done, || twostage(20)),
        race("twostage-100", half_done, || twostage(100)),
        race("wronglock", "changed under its lock", wronglock),
        race("account", "the balance is off", account),
        race("bluetooth-driver", "used after it stopped", bluetooth_driver),
        race("deadlock01", "the cycle", deadlock01),
    ]
}

type Lock = Mutex<()>;
/// How many threads run a function.
type Role<S> = (usize, fn(&S));

/// Starts every thread in the order listed, and joins them in that order.
fn fork_join<S: Send + Sync + 'static>(state: S, roles: &[Role<S>]) {
    let state = Arc::new(state);
    let bodies = roles.iter().flat_map(|&(count, body)| std::iter::repeat_n(body, count));
    let threads = Vec::from_iter(bodies.map(|body| {
        let state = state.clone();
        thread::spawn(move || body(&state))
    }));
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

fn reorder(setters: usize) {
    fn setter((a, b): &(AtomicI32, AtomicI32)) {
        a.store(1, SeqCst);
        b.store(-1, SeqCst);
    }
    fn checker((a, b): &(AtomicI32, AtomicI32)) {
        let is_before = || a.load(SeqCst) == 0 && b.load(SeqCst) == 0;
        let is_after = || a.load(SeqCst) == 1 && b.load(SeqCst) == -1;
        assert!(is_before() || is_after(), "the checker saw half of a write");
    }
    fork_join(Default::default(), &[(setters, setter), (1, checker)]);
}

fn twostage(writers: usize) {
    type State = (Lock, Lock, AtomicI32, AtomicI32);
    fn writer((first_lock, second_lock, first, second): &State) {
        let held = first_lock.lock().unwrap();
        first.store(1, SeqCst);
        drop(held);
        let _held = second_lock.lock().unwrap();
        second.store(first.load(SeqCst) + 1, SeqCst);
    }
    fn reader((first_lock, second_lock, first, second): &State) {
        let held = first_lock.lock().unwrap();
        let first = first.load(SeqCst);
        drop(held);
        if first == 0 {
            return;
        }
        let held = second_lock.lock().unwrap();
        let second = second.load(SeqCst);
        drop(held);
        assert!(second == first + 1, "the reader saw only the first stage");
    }
    fork_join(State::default(), &[(writers, writer), (1, reader)]);
}

fn wronglock() {
    type State = (Lock, Lock, AtomicI32);
    fn checker((right, _, data): &State) {
        let held = right.lock().unwrap();
        let before = data.load(SeqCst);
        data.store(data.load(SeqCst) + 1, SeqCst);
        let after = data.load(SeqCst);
        drop(held);
        assert!(after == before + 1, "the data changed under its lock");
    }
    fn intruder((_, wrong, data): &State) {
        let _held = wrong.lock().unwrap();
        data.store(data.load(SeqCst) + 1, SeqCst);
    }
    fork_join(State::default(), &[(1, checker), (7, intruder)]);
}

fn account() {
    /// The balance, and how many of the two payments are done.
    type State = Mutex<(i32, u8)>;
    fn pay(account: &State, amount: i32) {
        let mut account = account.lock().unwrap();
        *account = (account.0 + amount, account.1 + 1);
    }
    fn checker(account: &State) {
        let (balance, done) = *account.lock().unwrap();
        assert!(done < 2 || balance == 1 - 2 - 4, "the balance is off");
    }
    fork_join(Mutex::new((1, 0)), &[(1, checker), (1, |a| pay(a, 2)), (1, |a| pay(a, -4))]);
}

fn bluetooth_driver() {
    #[derive(Default)]
    struct Device {
        pending: AtomicI32,
        stopping: AtomicI32,
        event: AtomicI32,
        stopped: AtomicI32,
    }
    fn release(device: &Device) {
        if device.pending.fetch_sub(1, SeqCst) == 1 {
            device.event.store(1, SeqCst);
        }
    }
    let device = Arc::new(Device { pending: AtomicI32::new(1), ..Device::default() });
    let shared = device.clone();
    let stopper = thread::spawn(move || {
        shared.stopping.store(1, SeqCst);
        release(&shared);
        if shared.event.load(SeqCst) == 1 {
            shared.stopped.store(1, SeqCst);
        }
    });
    if device.stopping.load(SeqCst) == 0 {
        device.pending.fetch_add(1, SeqCst);
        assert!(device.stopped.load(SeqCst) == 0, "the device was used after it stopped");
        release(&device);
    }
    stopper.join().unwrap();
}

fn deadlock01() {
    type State = (Lock, Lock, AtomicI32);
    fn nested(outer: &Lock, inner: &Lock, counter: &AtomicI32, change: i32) {
        let _outer = outer.lock().unwrap();
        let _inner = inner.lock().unwrap();
        counter.store(counter.load(SeqCst) + change, SeqCst);
    }
    let roles: [Role<State>; 2] =
        [(1, |(a, b, c)| nested(a, b, c, 1)), (1, |(a, b, c)| nested(b, a, c, -1))];
    fork_join(State::default(), &roles);
}
