//! The modes in the test's own process.

use super::{assert_says, both_modes, sim};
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
fn a_scenario_that_cannot_tell_runs_alike_in_both_modes() {
    let (auto, threads) = (sim(), sim().mode(Mode::Threads));
    let (auto, threads) = (auto.run(overlapping_sleeps), threads.run(overlapping_sleeps));
    assert_eq!((auto.mode(), threads.mode()), (Mode::Sealed, Mode::Threads));
    assert_eq!(auto.digest(), threads.digest());
}

#[test]
fn each_thread_has_its_own_std_thread_locals() {
    for mode in [Mode::Sealed, Mode::Threads] {
        let report = sim().mode(mode).native(true).run(tag_after_a_hop);
        assert_eq!(report.mode(), mode);
        assert_eq!(report.summary().to_string(), "outcome  lost\n");
    }
}

#[test]
fn names_and_backtraces_are_as_in_production() {
    #[inline(never)]
    fn my_query() -> (String, String) {
        (std::thread::current().name().unwrap().into(), Backtrace::force_capture().to_string())
    }
    for sim in both_modes() {
        sim.seeds(1).native(true).run(async |reactor: Reactor| {
            assert_eq!(std::thread::current().name(), Some(reloop::thread::current().name()));
            let (name, stack) = reactor.context().execute_blocking(my_query).await?;
            assert_says(name, &["worker-0"]);
            assert_says(stack, &["my_query"]);
            Result::<_>::Ok(())
        });
    }
}
