//! A panic anywhere gives one report, and the process lives.

use super::{LONG, assert_says, both_modes, sim};
use crate::support::ms;
use reloop::sync::Mutex;
use reloop::{Error, Reactor, Result, thread, time};
use reloop_sim::FailureKind;
use std::sync::Arc;

struct OnDrop(fn());

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}

/// `start` sets off something that panics with "first", which nothing awaits.
#[track_caller]
fn assert_reported(start: fn(&Reactor)) {
    for sim in both_modes() {
        let failure = sim.try_run(move |reactor| async move {
            start(&reactor);
            time::sleep(LONG).await;
        });
        let failure = failure.unwrap_err();
        assert_eq!(failure.kind(), FailureKind::Panic, "{failure}");
        assert_says(failure.cause(), &["first", "panics.rs"]);
        assert!(!failure.cause().contains("second"), "{failure}");
    }
}

#[test]
fn on_any_kind_of_thread() {
    assert_reported(|_| panic!("first"));
    assert_reported(|reactor| _ = reactor.new_context().spawn(async { panic!("first") }));
    assert_reported(|reactor| _ = reactor.context().set_timer(ms(1), || panic!("first")));
    assert_reported(|reactor| _ = reactor.context().execute_blocking(|| panic!("first")));
    assert_reported(|reactor| _ = reactor.context().execute_virtual(|| panic!("first")));
    assert_reported(|_| _ = thread::spawn(|| panic!("first")));
}

#[test]
fn in_a_destructor() {
    assert_reported(|reactor| {
        _ = reactor.context().execute_blocking(|| OnDrop(|| panic!("first")))
    });
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn in_a_destructor_during_another_panic() {
    assert_reported(|reactor| {
        reactor.context().execute_blocking(|| {
            let _bomb = OnDrop(|| panic!("second"));
            panic!("first");
        });
    });
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn the_process_still_ends_after_a_panic_during_another() {
    let mut test =
        crate::support::this_binary("ordinary::panics::in_a_destructor_during_another_panic");
    let mut child = test
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let ended = (0..6_000).any(|_| {
        std::thread::sleep(ms(10));
        child.try_wait().unwrap().is_some()
    });
    _ = child.kill();
    assert!(child.wait().unwrap().success() && ended);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn with_a_destructor_that_panics_at_teardown() {
    assert_reported(|reactor| {
        thread::spawn(|| {
            let _bomb = OnDrop(|| panic!("second"));
            thread::sleep(LONG);
        });
        _ = reactor.context().set_timer(ms(1), || panic!("first"));
    });
}

#[test]
fn with_a_lock_held_that_others_wait_for() {
    assert_reported(|reactor| {
        let lock = Arc::new(Mutex::new(()));
        for lock in [lock.clone(), lock.clone(), lock] {
            reactor.context().execute_blocking_unordered(move || {
                let _held = lock.lock().expect("second");
                thread::sleep(ms(1));
                panic!("first");
            });
        }
    });
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn with_a_std_lock_held_that_others_wait_for() {
    assert_reported(|reactor| {
        let lock = Arc::new(std::sync::Mutex::new(()));
        for lock in [lock.clone(), lock.clone(), lock] {
            reactor.context().execute_blocking_unordered(move || {
                let _held = lock.lock().expect("second");
                std::thread::sleep(ms(1));
                panic!("first");
            });
        }
    });
}

#[test]
fn an_expected_panic_poisons_no_bystanders_lock() {
    sim().expect_panic("planned").run(async |reactor: Reactor| {
        let (lock, context) = (Arc::new(std::sync::Mutex::new(())), reactor.context());
        let held = lock.clone();
        let bystander = context.execute_blocking_unordered(move || {
            let _held = held.lock();
            thread::sleep(ms(5));
        });
        let panicking = context.execute_blocking_unordered(|| {
            let _slow = OnDrop(|| thread::sleep(ms(10)));
            thread::sleep(ms(1));
            panic!("planned");
        });
        assert!(matches!(panicking.await, Err(Error::Panicked(_))));
        bystander.await?;
        assert!(!lock.is_poisoned());
        Result::<_>::Ok(())
    });
}
