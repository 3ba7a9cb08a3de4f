//! Scenarios written with std, which the simulator brings under its control.

use super::contexts::hop_with;
use crate::Scenario;
use reloop::{Reactor, Result, probe};
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) fn scenarios() -> Vec<Scenario> {
    let mut scenarios = vec![
        Scenario::rule("std-thread-local-hop", &["locals-follow-context"], thread_local_hop),
        Scenario::bug("check-then-act", "the last seat was sold twice", &[], check_then_act),
    ];
    // These rest on the libc captures.
    if cfg!(all(target_os = "linux", target_env = "gnu")) {
        scenarios.push(Scenario::rule("std-hash-order", &[], hash_order));
        scenarios.push(Scenario::rule("std-mutex-across-sleep", &[], mutex_across_sleep));
    }
    scenarios
}

async fn thread_local_hop(reactor: Reactor) -> Result<()> {
    std::thread_local!(static THREAD_TAG: Cell<Option<&'static str>> = const { Cell::new(None) });
    hop_with(reactor, |tag| THREAD_TAG.set(Some(tag)), || THREAD_TAG.get()).await
}

/// The map's order decides the order of the tasks, and so the trace.
async fn hash_order(reactor: Reactor) -> Result<()> {
    let stock = HashMap::from([("apples", 3), ("pears", 4), ("plums", 5), ("quinces", 6)]);
    let count = |(fruit, count)| {
        reactor.context().execute_blocking(move || {
            probe::mark(fruit);
            count
        })
    };
    let counts = reactor.context().all(stock.into_iter().map(count)).await?;
    assert_eq!(counts.iter().sum::<u32>(), 18);
    Ok(())
}

async fn mutex_across_sleep(reactor: Reactor) -> Result<()> {
    const HOLD: Duration = Duration::from_millis(50);
    let (total, start) = (Arc::new(std::sync::Mutex::new(0)), Instant::now());
    let add = move || {
        let mut total = total.lock().unwrap();
        let (_holding, read) = (probe::track("holding the lock"), *total);
        std::thread::sleep(HOLD);
        *total = read + 1;
        *total
    };
    let context = reactor.context();
    let totals =
        context.all([(); 3].map(|()| context.execute_blocking_unordered(add.clone()))).await?;
    assert_eq!(totals.into_iter().max(), Some(3));
    assert!(start.elapsed() >= 3 * HOLD);
    Ok(())
}

/// With `std::sync::Mutex` in place of this import, every seed would pass.
async fn check_then_act(reactor: Reactor) -> Result<()> {
    use reloop::sync::Mutex;

    let seats = Arc::new(Mutex::new(1));
    let for_sale = seats.clone();
    let buy = move || {
        if *for_sale.lock().unwrap() > 0 {
            *for_sale.lock().unwrap() -= 1;
        }
    };
    let context = reactor.context();
    context.all([buy.clone(), buy].map(|buy| context.execute_blocking_unordered(buy))).await?;
    assert_eq!(*seats.lock().unwrap(), 0, "the last seat was sold twice");
    Ok(())
}
