//! The blocked-thread checker, in virtual time. `observability` has its message.

use super::*;
use crate::support::ms;
use futures_util::FutureExt;
use reloop::Reactor;
use reloop_model::Kind;
use reloop_sim::{Hazard, Sim};

/// Each warning of a run, as "thread, ms blocked, ms allowed".
fn warnings<F>(scenario: impl Fn(Reactor) -> F + Send + Sync + 'static) -> Vec<String>
where
    F: Future<Output = Result<()>> + 'static,
{
    let sim = Sim::new().ignore_variables().max_stall(ms(0)).allow(Hazard::BlockedLoop);
    // Only a failure hands out its trace.
    let failing = move |reactor| scenario(reactor).map(|ended| ended.and(planted::<()>()));
    let failure = sim.try_run(failing).unwrap_err();
    assert!(failure.cause().contains("planted"), "{failure}");
    let trace = failure.trace();
    let warning = |event: &reloop_model::Event| match event.kind {
        Kind::Blocked { culprit, duration, limit, .. } => {
            let name = &trace.thread(culprit).name;
            Some(format!("{name} {} {}", duration / 1_000_000, limit / 1_000_000))
        }
        _ => None,
    };
    trace.events.iter().filter_map(warning).collect()
}

fn block(millis: u64) -> impl Fn() + Clone + Send {
    move || thread::sleep(ms(millis))
}

#[test]
fn checker_samples() {
    let each_has_its_limit = warnings(async |reactor| {
        let pool = reactor.worker_pool_with_time_limit("db", 1, ms(5_000))?;
        let on_pool = pool.execute_blocking_unordered(block(5_500));
        let on_worker = here().execute_blocking(block(60_500));
        block(2_500)();
        on_pool.await.and(on_worker.await)
    });
    assert_eq!(
        each_has_its_limit,
        ["event-loop-0 2000 2000", "db-0 5000 5000", "worker-0 60000 60000"]
    );

    let between_two_looks = warnings(async |_| {
        reloop::time::sleep(ms(500)).await;
        block(2_400)();
        Ok(())
    });
    assert!(between_two_looks.is_empty(), "{between_two_looks:?}");
}

#[test]
fn checker_repeats() {
    let long = warnings(async |_| here().spawn(async { block(3_500)() }).await);
    assert_eq!(long, ["event-loop-0 2000 2000", "event-loop-0 3000 2000"]);

    let many_short = warnings(async |_| {
        (0..5).for_each(|_| here().run_on_context(block(1_500)));
        here().all((0..3).map(|_| here().execute_blocking(block(50_000)))).await.map(drop)
    });
    assert!(many_short.is_empty(), "{many_short:?}");
}

#[test]
fn checker_scope() {
    let unwatched = warnings(async |_| {
        thread::spawn(block(70_000));
        here().execute_virtual(block(70_000)).await
    });
    assert!(unwatched.is_empty(), "{unwatched:?}");
}
