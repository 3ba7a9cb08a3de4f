//! When a seed ends, all that it owned is dropped.

use super::{LONG, both_modes};
use crate::support::ms;
use reloop::sync::mpsc;
use reloop::{Reactor, Result, thread, time};
use std::future::pending;
use std::sync::Arc;

/// Leaves a clone of `token` with everything that can outlive a body.
async fn leave_things_running(reactor: Reactor, token: Arc<()>) -> Result<()> {
    let context = reactor.context();
    let [a, b, c, d, e, f, g] = [(); 7].map(|()| token.clone());
    let (sender, receiver) = mpsc::channel::<()>();
    thread::spawn(move || (a, receiver.recv(), sender));
    context.execute_blocking(move || (b, thread::sleep(LONG)));
    context.execute_blocking(move || c);
    context.execute_virtual(move || (d, thread::sleep(LONG)));
    context.spawn(async { (e, pending::<()>().await) });
    context.spawn(async { (f, tokio::time::sleep(LONG).await) });
    context.set_periodic(LONG, move |_| _ = g.clone())?;
    time::sleep(ms(1)).await;
    Ok(())
}

#[test]
fn parked_threads_tasks_and_timers_are_dropped() {
    for sim in both_modes() {
        let token = Arc::new(());
        let lent = Arc::downgrade(&token);
        let report = sim.run(move |reactor| leave_things_running(reactor, lent.upgrade().unwrap()));
        assert_eq!((report.leaked_threads(), Arc::strong_count(&token)), (0, 1));
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_std_sleep_is_let_expire() {
    for sim in both_modes() {
        let report = sim.run(async |_| {
            thread::spawn(|| std::thread::sleep(LONG));
            time::sleep(ms(1)).await;
        });
        assert_eq!(report.leaked_threads(), 0);
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_thread_stuck_inside_std_is_counted() {
    for sim in both_modes() {
        let report = sim.seeds(3).try_run(async |_| {
            thread::spawn(|| std::sync::Barrier::new(2).wait());
            time::sleep(ms(1)).await;
        });
        let report = report.unwrap();
        assert_eq!(report.leaked_threads(), 3);
        super::assert_says(report.warnings().concat(), &["3 threads could not be freed"]);
    }
}

/// The peak is the process's, so this runs in one of its own.
#[cfg(target_os = "linux")]
#[test]
fn memory_is_flat() {
    crate::support::assert_passes_alone("ordinary::teardown::peak_memory_of_a_long_sweep");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "`memory_is_flat` runs it; RELOOP_SEEDS=100000 makes it longer"]
fn peak_memory_of_a_long_sweep() {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static PEAK_KIB: AtomicU64 = AtomicU64::new(0);
    let scenario = |reactor| {
        // Heap and stacks alone: the executable is paged in by the megabyte, at any time.
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon")).unwrap();
        PEAK_KIB.fetch_max(line.split_whitespace().nth(1).unwrap().parse().unwrap(), Relaxed);
        leave_things_running(reactor, Arc::new(()))
    };
    let sim = reloop_sim::Sim::new().native(false).jobs(1);
    sim.clone().ignore_variables().run(scenario);
    let before = PEAK_KIB.load(Relaxed);
    let seeds = sim.seeds(3_000).run(scenario).runs();
    let growth = PEAK_KIB.load(Relaxed) - before;
    println!("{seeds} seeds: {before} KiB, and then {growth} KiB more");
    // Counting distinct schedules takes up to 64 bytes for each.
    assert!(growth < 512 + seeds * 64 / 1_024);
}
