//! Virtual threads of one carrier share nothing that std keeps for each thread.

use crate::support::{assert_says, ms, run, this_binary};
use reloop::{Reactor, Result, thread};
use reloop_sim::{Mode, Sim};
use std::cell::Cell;
use std::sync::{Arc, Mutex};

/// In each engine that has thread-locals, and natively.
fn everywhere<F: Future<Output = Result<()>> + 'static>(body: fn(Reactor) -> F) {
    for mode in [Mode::Auto, Mode::Threads] {
        Sim::new().cores(1).seeds(16).mode(mode).expect_panic("on purpose").run(body);
    }
}

/// Scopes that interleave, which with `scoped-tls` would leave a dangling reference.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn each_has_its_own_std_thread_locals() {
    std::thread_local!(static SCOPE: Cell<u64> = const { Cell::new(0) });
    everywhere(|reactor| async move {
        let scoped = |own: u64| {
            reactor.context().execute_virtual(move || {
                assert_eq!(SCOPE.replace(own), 0);
                thread::sleep(ms(own));
                assert_eq!(SCOPE.replace(0), own);
                assert!(std::thread::current().name().unwrap().starts_with("virtual-thread"));
            })
        };
        reactor.context().all([scoped(2), scoped(5)]).await.map(drop)
    });
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn thread_locals_are_fresh_and_are_dropped_before_the_carrier_goes_on() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    struct SlowToDrop(Arc<AtomicUsize>);
    impl Drop for SlowToDrop {
        fn drop(&mut self) {
            std::thread::sleep(ms(2));
            self.0.fetch_add(1, SeqCst);
        }
    }
    std::thread_local!(static OWN: Cell<Option<SlowToDrop>> = const { Cell::new(None) });
    everywhere(|reactor| async move {
        let dropped = Arc::new(AtomicUsize::new(0));
        for earlier in 0..5 {
            let dropped = dropped.clone();
            let task = move || {
                assert_eq!(dropped.load(SeqCst), earlier);
                assert!(OWN.replace(Some(SlowToDrop(dropped))).is_none());
            };
            reactor.context().execute_virtual(task).await?;
        }
        Ok(())
    });
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_panic_of_one_poisons_no_lock_of_another() {
    struct SlowToDrop;
    impl Drop for SlowToDrop {
        fn drop(&mut self) {
            thread::sleep(ms(60));
        }
    }
    everywhere(|reactor| async move {
        let lock = Arc::new(Mutex::new(()));
        let own = lock.clone();
        let holder = reactor.context().execute_virtual(move || {
            let _held = own.lock();
            thread::sleep(ms(30));
        });
        let panicker = reactor.context().execute_virtual(|| {
            let _slow = SlowToDrop;
            panic!("on purpose");
        });
        holder.await?;
        assert!(panicker.await.is_err() && !lock.is_poisoned());
        Ok(())
    });
}

#[test]
#[ignore = "the test below runs it, since it aborts"]
fn overflow() {
    fn descend(depth: u64) -> u64 {
        if depth == u64::MAX { 0 } else { std::hint::black_box(descend(depth + 1)) + 1 }
    }
    _ = Reactor::new().unwrap().context().execute_virtual(|| descend(0)).wait();
}

#[test]
fn an_overflow_names_its_thread() {
    let (passed, output) = run(&mut this_binary("runtime::virtual_isolation::overflow"));
    assert!(!passed);
    assert_says(output, &["virtual-thread-0", "has overflowed its stack"]);
}
