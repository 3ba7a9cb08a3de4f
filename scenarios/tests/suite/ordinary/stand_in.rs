//! The stand-in for a blocking dependency.

use super::{LONG, assert_says, outcomes, sim};
use crate::support::ms;
use reloop::{Reactor, Result, time};
use reloop_sim::{FailureKind, StandIn, StandInError};

/// How one call ends, and after how long.
async fn call(reactor: Reactor, database: StandIn) -> Result<String> {
    let start = time::now();
    let ending = reactor.context().execute_blocking(move || database.call(|| "a row")).await?;
    let ending = ending.map_or_else(|error| error.to_string(), String::from);
    Ok(format!("{ending} after {:?}", time::now() - start))
}

#[test]
fn latency_covers_its_range_and_stays_in_it() {
    let database = |reactor| call(reactor, StandIn::new("db").latency(ms(10)..=ms(26)));
    let allowed = (10..=26).map(|millis| format!("a row after {millis}ms")).collect();
    assert_eq!(outcomes(sim().seeds(256), database), allowed);
}

#[test]
fn errors_and_hangs_come_from_the_seed() {
    let database = |reactor| call(reactor, StandIn::new("db").errors(0.3).hangs(0.3, LONG));
    let endings = ["a row after 1ms", "db did not answer after 10s", "db failed after 1ms"];
    assert_eq!(Vec::from_iter(outcomes(sim(), database)), endings);
}

#[test]
fn a_hang_with_no_end_is_reported() {
    let database = StandIn::new("db").hangs(1.0, std::time::Duration::MAX);
    let failure = sim().try_run(move |reactor| call(reactor, database.clone())).unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Deadlock, "{failure}");
}

#[test]
fn calls_wait_for_a_connection() {
    let report = sim().run(async |reactor: Reactor| {
        let (database, context) = (StandIn::new("db").connections(3), reactor.context());
        let start = time::now();
        let calls = [(); 9].map(|()| database.clone());
        let calls = calls.map(|db| context.execute_blocking_unordered(move || db.call(|| ())));
        assert!(context.all(calls).await?.iter().all(|call| call.is_ok()));
        assert_eq!(time::now() - start, ms(3));
        Result::<_>::Ok(())
    });
    assert_eq!(report.summary().peak("db"), Some(3));
}

#[reloop_sim::test(seeds = 1)]
async fn a_call_on_a_loop_is_refused() {
    let error = StandIn::new("db").call(|| ()).unwrap_err();
    assert!(matches!(error, StandInError::Refused(_)));
    assert_says(error, &["cannot be blocked"]);
}
