//! How the harness judges a blocked loop, and the other hazards. The catalogue has one of each.

use super::*;
use crate::support::ms;
use reloop::{Reactor, probe, sync, time};
use reloop_sim::{Failure, Hazard, Mode, Sim};
use std::time::Duration;

fn sim() -> Sim {
    Sim::new().ignore_variables().native(false).seeds(64)
}

/// Runs `handler` on the loop.
fn judge(sim: Sim, handler: fn()) -> Option<Failure> {
    sim.try_run(move |_| async move { handler() }).err()
}

#[track_caller]
fn assert_blocked_at(failure: Option<Failure>, line: u32) {
    let failure = failure.expect("the blocked loop was missed");
    assert_eq!(failure.rule(), Some("blocked-loop"));
    let cause = failure.cause();
    let innermost = cause.lines().find(|line| line.contains("called from")).unwrap_or_default();
    assert!(innermost.contains(&format!("hazards.rs:{line}:")), "{cause}");
}

#[test]
fn a_blocked_loop_fails_with_the_stack_of_the_blocking_call() {
    const LINE: u32 = line!() + 3;
    fn handler() {
        thread::sleep(ms(1));
        thread::sleep(ms(2_000));
        thread::sleep(ms(1));
    }
    for mode in [Mode::Sealed, Mode::Threads] {
        assert_blocked_at(judge(sim().mode(mode), handler), LINE);
    }
    assert!(judge(sim().allow(Hazard::BlockedLoop), handler).is_none());
    assert!(judge(sim(), || thread::sleep(ms(1_999))).is_none());
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[cfg_attr(not(feature = "capture"), ignore = "it waits inside std")]
fn so_does_one_that_blocks_inside_std() {
    assert_blocked_at(judge(sim(), || std::thread::sleep(ms(2_000))), line!());
}

#[test]
fn so_does_one_that_waits_for_a_lock() {
    const LINE: u32 = line!() + 10;
    let failure = sim().try_run(async |_| {
        let (lock, (taken, is_taken)) = (Arc::new(sync::Mutex::new(())), here().promise());
        let shared = lock.clone();
        here().execute_blocking(move || {
            let _held = shared.lock();
            _ = taken.complete(());
            thread::sleep(ms(3_000));
        });
        is_taken.await.unwrap();
        drop(lock.lock());
    });
    assert_blocked_at(failure.err(), LINE);
}

#[test]
fn so_does_one_that_is_still_blocked_when_the_test_ends() {
    const LINE: u32 = line!() + 2;
    let failure = sim().try_run(async |reactor| {
        reactor.new_context().run_on_context(|| thread::sleep(Duration::MAX));
        time::sleep(ms(3_000)).await;
    });
    assert_blocked_at(failure.err(), LINE);
}

#[test]
fn a_declared_cost_counts_against_a_small_budget() {
    let sim = || sim().loop_budget(Duration::from_micros(100));
    assert_blocked_at(judge(sim(), || probe::cost(Duration::from_micros(150))), line!());
    assert!(judge(sim(), || probe::cost(Duration::from_micros(99))).is_none());
}

#[test]
fn the_budget_follows_the_reactors_limit() {
    let sim = || sim().reactor(|builder| builder.loop_time_limit(ms(50)));
    assert!(judge(sim(), || thread::sleep(ms(80))).is_some());
    assert!(judge(sim().loop_budget(ms(100)), || thread::sleep(ms(80))).is_none());
}

#[reloop_sim::test(loop_budget = Duration::from_micros(1), max_queue_wait = ms(1), workers = 1)]
async fn a_stall_is_nobodys_fault(reactor: Reactor) -> Result<()> {
    let began = time::now();
    let timer = reactor.new_context().set_periodic(ms(2), |_| ())?;
    for _ in 0..5 {
        let first = here().execute_blocking_unordered(thread::switch_point);
        here().execute_blocking_unordered(|| ()).await.and(first.await)?;
    }
    reloop::sometimes!(began.elapsed() > ms(1), "a stall is longer than both limits");
    timer.cancel();
    Ok(())
}

#[test]
fn a_declared_cost_takes_no_real_time() {
    let report = Sim::new().ignore_variables().try_run_natively(async |_| {
        probe::cost(ms(3_600_000));
    });
    assert!(report.is_ok());
}

#[test]
fn each_classic_failure_can_be_allowed() {
    for (name, hazard) in [
        ("blocked-loop", Hazard::BlockedLoop),
        ("exhausted-pool", Hazard::PoolExhausted),
        ("dropped-failure", Hazard::DroppedFailure),
        ("slow-reader", Hazard::UnboundedBuffering),
        ("request-in-thread-local", Hazard::ThreadLocalCrossesRequests),
    ] {
        let bug = reloop_scenarios::find(name).unwrap();
        let sim = bug.sim().ignore_variables().native(false).seeds(4).shrink_limit(ms(0));
        assert!(bug.run(sim.clone()).is_err_and(|failure| bug.is_planted(&failure)), "{name}");
        bug.run(sim.allow(hazard)).unwrap();
    }
}

#[test]
fn an_expected_panic_hides_no_failed_check() {
    let sim = || sim().seeds(1).expect_panic("planted");
    assert!(judge(sim(), || here().run_on_context(|| panic!("planted"))).is_none());
    assert!(
        judge(sim(), || here().run_on_context(|| assert_eq!(thread_name(), "planted"))).is_some()
    );
    assert!(judge(sim(), || assert_fails(planted::<()>(), "another text")).is_some());
}
