//! What goes wrong after the body has returned.

use super::{assert_fails, simulated};
use crate::support::ms;
use reloop::sync::{Arc, Mutex, mpsc};
use reloop_sim::{FailureKind, StandIn};
use std::time::Duration;
use std::{future, io, thread};

#[test]
fn a_worker_that_keeps_the_reactor_from_closing_fails() {
    let result = simulated().try_run(async |reactor| {
        let (sender, receiver) = mpsc::channel::<()>();
        reactor.context().execute_blocking(move || (receiver.recv(), sender));
        reloop::time::sleep(ms(50)).await;
    });
    assert_fails(result, FailureKind::Deadlock, "close");
}

#[test]
fn a_close_hook_that_hangs_or_fails_fails() {
    let hangs =
        simulated().try_run(async |it| it.context().on_close(async || future::pending().await));
    assert_fails(hangs, FailureKind::Deadlock, "close");
    let fails = simulated().try_run(async |reactor| {
        reactor.context().on_close(async || Err(io::Error::other("not flushed").into()))
    });
    assert_fails(fails, FailureKind::Error, "not flushed");
}

#[test]
fn a_stand_ins_planned_hang_ends_at_the_close() {
    simulated().seeds(16).run(async |reactor| {
        let database = StandIn::new("database").hangs(1.0, Duration::MAX);
        let query = reactor.context().execute_blocking(move || database.call(|| ()));
        assert!(query.timeout(ms(100)).await.is_err());
    });
}

#[test]
fn a_lock_cycle_behind_a_plain_functions_back_fails() {
    let result = simulated().try_run_fn(|| {
        let locks = Arc::new([(); 2].map(Mutex::new));
        for (locks, own) in [(locks.clone(), 0), (locks, 1)] {
            thread::spawn(move || {
                let _own = locks[own].lock();
                thread::sleep(ms(30));
                drop(locks[1 - own].lock());
            });
        }
        thread::sleep(ms(1_000));
    });
    assert_fails(result, FailureKind::Deadlock, "the cycle");
}

#[test]
fn a_thread_that_waits_for_more_work_is_no_cycle() {
    simulated().seeds(8).run_fn(|| {
        let (sender, receiver) = mpsc::channel::<()>();
        thread::spawn(move || (receiver.recv(), sender));
        thread::sleep(ms(50));
    });
}
