//! What virtual threads cost: many that wait at once, one that waits often, and empty ones.

use crate::empty_tasks;
use crate::process::mebibytes;
use reloop::sync::{Arc, Barrier};
use reloop::{Reactor, thread};
use std::time::Instant;

const WAITING: usize = 10_000;
const YIELDS: u32 = 20_000;

/// Measures once, since a second round would reuse the memory of the first.
pub fn measure() {
    let reactor = Reactor::builder().loops(1).cores(2).build().unwrap();
    let context = reactor.context();
    println!("| what | cost |\n|---|--:|");

    let memory = || {
        let in_linux = |field| mebibytes("/proc/meminfo", field);
        let resident = mebibytes("/proc/self/status", "VmRSS");
        (resident, in_linux("KernelStack") + in_linux("PageTables") + in_linux("SUnreclaim"))
    };
    let barrier = Arc::new(Barrier::new(WAITING + 1));
    let (arrived, all_arrived) = reloop::sync::mpsc::channel();
    let (before, start) = (memory(), Instant::now());
    let waiters = Vec::from_iter((0..WAITING).map(|_| {
        let (barrier, arrived) = (barrier.clone(), arrived.clone());
        context.execute_virtual(move || {
            arrived.send(()).unwrap();
            barrier.wait();
        })
    }));
    assert_eq!(all_arrived.iter().take(WAITING).count(), WAITING);
    println!("| start {WAITING}, until all wait | {} ms |", start.elapsed().as_millis());
    let (after, start) = (memory(), Instant::now());
    barrier.wait();
    context.all(waiters).wait().unwrap();
    println!("| wake them, until all have ended | {} ms |", start.elapsed().as_millis());
    println!("| their resident memory | {:.0} MiB |", after.0 - before.0);
    println!("| their memory inside Linux | {:.0} MiB |", after.1 - before.1);

    let start = Instant::now();
    context.execute_virtual(|| (0..YIELDS).for_each(|_| thread::yield_now())).wait().unwrap();
    println!("| suspend and resume | {:.1} µs |", micros_each(start, YIELDS as usize));

    empty_tasks::compare(&reactor);
}

fn micros_each(start: Instant, times: usize) -> f64 {
    start.elapsed().as_secs_f64() * 1e6 / times as f64
}
