//! A std mutex that a thread outside the simulation holds for long, as a descheduled one does.

use crate::support::ms;
use reloop::{Reactor, time};
use reloop_sim::{Mode, Sim};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

fn one_seed() -> Sim {
    Sim::new().ignore_variables().native(false).mode(Mode::Coroutines).seeds(1)
}

#[test]
fn a_seed_that_fails_only_while_the_mutex_is_held_passes() {
    static SHARED: Mutex<()> = Mutex::new(());
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let scenario = async |reactor: Reactor| {
        // Two runs time out alike, which makes the failure look like the scenario's own.
        if RUNS.fetch_add(1, SeqCst) == 2 {
            while SHARED.try_lock().is_err() {
                std::hint::spin_loop();
            }
        }
        time::timeout(ms(1000), reactor.context().execute_blocking(|| drop(SHARED.lock()))).await?
    };
    let held = SHARED.lock();
    let sweep = std::thread::spawn(move || one_seed().try_run(scenario));
    while RUNS.load(SeqCst) < 3 && !sweep.is_finished() {
        std::thread::sleep(ms(1));
    }
    drop(held);
    assert_eq!(sweep.join().unwrap().unwrap().runs(), 1);
}

/// An attempt that is thrown away still logs, so its checker must have no long wait to warn of.
#[test]
fn no_time_passes_while_the_holder_is_waited_for() {
    static SHARED: Mutex<()> = Mutex::new(());
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    static LONGEST_SECONDS: AtomicU64 = AtomicU64::new(0);
    let scenario = async |reactor: Reactor| {
        let is_first = RUNS.fetch_add(1, SeqCst) == 0;
        while !is_first && SHARED.try_lock().is_err() {
            std::hint::spin_loop();
        }
        let began = time::now();
        reactor.context().execute_blocking(|| drop(SHARED.lock())).await?;
        time::sleep(ms(1)).await;
        LONGEST_SECONDS.fetch_max(began.elapsed().as_secs(), SeqCst);
        reloop::Result::<_>::Ok(())
    };
    let held = SHARED.lock();
    let sweep = std::thread::spawn(move || one_seed().try_run(scenario));
    while RUNS.load(SeqCst) == 0 {
        std::thread::sleep(ms(1));
    }
    std::thread::sleep(ms(10));
    drop(held);
    sweep.join().unwrap().unwrap();
    assert_eq!(LONGEST_SECONDS.load(SeqCst), 0);
}

/// A holder frees a mutex in two steps, and a run can end between the release and the wake.
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
#[test]
fn a_wait_counts_for_nothing_if_its_wake_is_still_to_come() {
    use reloop::thread;
    use rustix::thread::futex;
    use std::sync::atomic::AtomicU32;

    const CONTENDED: u32 = 2;
    static WORD: AtomicU32 = AtomicU32::new(0);
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    struct ReleaseWithNoWake;
    impl Drop for ReleaseWithNoWake {
        fn drop(&mut self) {
            WORD.store(0, SeqCst);
        }
    }
    let steps = |held_in_run: Option<usize>| {
        RUNS.store(0, SeqCst);
        let report = one_seed().run(move |_| async move {
            if Some(RUNS.fetch_add(1, SeqCst)) == held_in_run {
                WORD.store(CONTENDED, SeqCst);
            }
            thread::spawn(|| (ReleaseWithNoWake, thread::sleep(ms(1000))));
            thread::spawn(|| futex::wait(&WORD, futex::Flags::PRIVATE, CONTENDED, None));
            time::sleep(ms(1)).await;
        });
        report.steps()
    };
    let undisturbed = steps(None);
    for run in 0..RUNS.load(SeqCst) {
        assert_eq!(steps(Some(run)), undisturbed, "the mutex was held in run {run}");
    }
}
