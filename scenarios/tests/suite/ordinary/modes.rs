//! Coroutines, OS threads, and the choice between them.

use super::{assert_says, sim};
use crate::support::ms;
use reloop::{Reactor, Result};
use reloop_sim::Mode;
use std::backtrace::Backtrace;
use std::cell::Cell;

std::thread_local!(static TAG: Cell<u8> = const { Cell::new(0) });

async fn overlapping_sleeps(reactor: Reactor) -> Result<()> {
    let (context, nap) = (reactor.context(), || reloop::thread::sleep(ms(5)));
    context.all([nap; 3].map(|nap| context.execute_blocking_unordered(nap))).await.map(drop)
}

async fn tag_after_a_hop(reactor: Reactor) -> Result<&'static str> {
    TAG.set(1);
    let on_worker = reactor.context().execute_blocking(|| TAG.get()).await?;
    Ok(if on_worker == 1 { "shared" } else { "lost" })
}

#[test]
fn a_scenario_that_cannot_tell_runs_on_coroutines_and_alike_on_threads() {
    let (auto, threads) = (sim(), sim().mode(Mode::Threads));
    let (auto, threads) = (auto.run(overlapping_sleeps), threads.run(overlapping_sleeps));
    assert_eq!((auto.mode(), threads.mode()), (Mode::Coroutines, Mode::Threads));
    assert_eq!(auto.digest(), threads.digest());
}

#[test]
fn a_std_thread_local_selects_threads_and_the_report_says_why() {
    let report = sim().native(true).run(tag_after_a_hop);
    assert_eq!(report.mode(), Mode::Threads);
    assert_says(report.summary(), &["lost"]);
    assert_says(report, &["OS threads because", "thread-locals"]);
}

#[test]
fn the_user_may_insist_on_coroutines() {
    let report = sim().mode(Mode::Coroutines).run(tag_after_a_hop);
    assert_eq!(report.mode(), Mode::Coroutines);
    assert_says(report.summary(), &["shared"]);
}

#[test]
fn a_failure_that_only_coroutines_show_is_no_failure() {
    // The trial seeds all but surely miss the rare branch, so the sweep meets it first.
    let report = sim().seeds(200).run(async |reactor| {
        if reloop::chance::below(40) == 0 {
            assert_eq!(tag_after_a_hop(reactor).await?, "lost");
        }
        Result::<_>::Ok(())
    });
    assert_eq!(report.mode(), Mode::Threads);
}

#[test]
fn on_threads_names_and_backtraces_are_as_in_production() {
    #[inline(never)]
    fn my_query() -> (String, String) {
        (std::thread::current().name().unwrap().into(), Backtrace::force_capture().to_string())
    }
    sim().seeds(1).mode(Mode::Threads).native(true).run(async |reactor: Reactor| {
        assert_eq!(std::thread::current().name(), Some(reloop::thread::current().name()));
        let (name, stack) = reactor.context().execute_blocking(my_query).await?;
        assert_says(name, &["worker-0"]);
        assert_says(stack, &["my_query"]);
        Result::<_>::Ok(())
    });
}
