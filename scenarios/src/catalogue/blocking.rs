//! Blocking work, in order and out of it.

use crate::Scenario;
use reloop::sync::{Arc, Barrier};
use reloop::{Reactor, Result, probe, thread};
use std::time::Duration;

const QUERY: Duration = Duration::from_millis(200);

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::rule(
            "ordered-blocking",
            &["ordered-by-default", "ordered-blocking-serial"],
            ordered,
        ),
        Scenario::rule("unordered-blocking", &["ordered-blocking-serial"], unordered),
    ]
}

async fn ordered(reactor: Reactor) -> Result<()> {
    let query = || {
        let busy = probe::track("query");
        thread::sleep(QUERY);
        busy.peak()
    };
    let context = reactor.context();
    let (a, b) = (context.execute_blocking(query), context.execute_blocking(query));
    assert_eq!((a.await?, b.await?), (1, 1));
    Ok(())
}

async fn unordered(reactor: Reactor) -> Result<()> {
    let both_began = Arc::new(Barrier::new(2));
    let query = move || {
        let busy = probe::track("query");
        both_began.wait();
        thread::sleep(QUERY);
        busy.peak()
    };
    let context = reactor.context();
    let a = context.execute_blocking_unordered(query.clone());
    let b = context.execute_blocking_unordered(query);
    assert_eq!((a.await?, b.await?), (2, 2));
    Ok(())
}
