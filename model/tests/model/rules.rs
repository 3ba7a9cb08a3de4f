//! For each rule, a trace that breaks it, beside the nearest one that does not.

use crate::*;
use reloop_model::{LocalOp, LocalOutcome, Site, check};

/// The rule that these events break, all on one loop.
pub(crate) fn broken(events: impl IntoIterator<Item = Kind>) -> Option<&'static str> {
    check(&trace(events.into_iter().map(|kind| (LOOP_0, kind)))).err().map(|v| v.rule)
}

#[test]
fn connection_affinity() {
    let used_on = |thread| {
        check(&trace([
            (LOOP_0, Kind::ConnectionOpened { connection: Id(9), event_loop: LOOP_0 }),
            (thread, Kind::ConnectionUsed { connection: Id(9) }),
        ]))
    };
    assert_eq!(used_on(LOOP_0), Ok(()));
    assert_eq!(
        used_on(LOOP_1).unwrap_err().to_string(),
        "rule `connection-affinity` is broken: connection #9 lives on loop-0, but loop-1 used it"
    );
}

fn post(handler: u64, context: ContextRef) -> Kind {
    Kind::Posted { handler: Id(handler), context, site: Site::caller() }
}

pub(crate) fn enter(handler: u64, context: ContextRef) -> Kind {
    Kind::Entered { handler: Id(handler), context, site: Site::caller() }
}

pub(crate) fn exit(handler: u64, context: ContextRef) -> Kind {
    Kind::Exited { handler: Id(handler), context }
}

#[test]
fn context_serial() {
    assert_eq!(broken([enter(7, REQUEST_A), exit(7, REQUEST_A), enter(8, REQUEST_B)]), None);
    assert_eq!(broken([enter(7, REQUEST_A), enter(8, REQUEST_B)]), Some("context-serial"));
}

#[test]
fn task_keeps_context() {
    let resumed_on = |context| {
        broken([post(7, REQUEST_A), enter(7, REQUEST_A), exit(7, REQUEST_A), enter(7, context)])
    };
    assert_eq!(resumed_on(REQUEST_A), None);
    assert_eq!(resumed_on(REQUEST_B), Some("task-keeps-context"));
}

#[test]
fn run_on_context_queues() {
    let run = |a, b| {
        broken([post(7, ROOT), post(8, ROOT), enter(a, ROOT), exit(a, ROOT), enter(b, ROOT)])
    };
    assert_eq!(run(7, 8), None);
    assert_eq!(run(8, 7), Some("run-on-context-queues"));
}

/// Submits tasks 7 and 8 to a pool of `size`, and goes on with `rest`.
fn two_tasks<const N: usize>(size: usize, ordered: bool, rest: [Kind; N]) -> Option<&'static str> {
    let pool = Id(5);
    let submissions = [Id(7), Id(8)].into_iter().flat_map(|task| {
        let site = Site::caller();
        [Kind::Submitted { task, context: ROOT, pool, ordered, site }, Kind::Queued { task }]
    });
    let created = Kind::PoolCreated { pool, name: "db".into(), size };
    broken([created].into_iter().chain(submissions).chain(rest))
}

fn start(task: u64) -> Kind {
    Kind::Started { task: Id(task), context: Some(ROOT) }
}

fn finish(task: u64) -> Kind {
    Kind::Finished { task: Id(task) }
}

#[test]
fn ordered_blocking_serial() {
    assert_eq!(two_tasks(2, true, [start(7), finish(7), start(8)]), None);
    assert_eq!(two_tasks(2, true, [Kind::Discarded { task: Id(7) }, start(8)]), None);
    assert_eq!(two_tasks(2, true, [start(7), start(8)]), Some("ordered-blocking-serial"));
    assert_eq!(two_tasks(2, true, [start(8)]), Some("ordered-blocking-serial"));
}

#[test]
fn pool_fixed_fifo() {
    assert_eq!(two_tasks(2, false, [start(8), start(7)]), None);
    assert_eq!(two_tasks(1, false, [start(7), finish(7), start(8)]), None);
    assert_eq!(two_tasks(1, false, [start(7), start(8)]), Some("pool-fixed-fifo"));
}

#[test]
fn blocking_keeps_context() {
    let strayed = Kind::Started { task: Id(7), context: Some(REQUEST_A) };
    assert_eq!(two_tasks(2, false, [strayed]), Some("blocking-keeps-context"));
}

#[test]
fn blocking_runs_once() {
    assert_eq!(two_tasks(2, false, [start(7), finish(7), start(7)]), Some("blocking-runs-once"));
}

fn local(op: LocalOp, context: Option<ContextRef>, outcome: LocalOutcome) -> Kind {
    Kind::Local { op, key: "user".into(), context, outcome, site: Site::caller() }
}

#[test]
fn locals_refused_on_root() {
    for context in [Some(ROOT), None] {
        let get = |outcome| broken([local(LocalOp::Get, context, outcome)]);
        assert_eq!(get(LocalOutcome::Refused), None);
        assert_eq!(get(LocalOutcome::Empty), Some("locals-refused-on-root"));
    }
}

#[test]
fn locals_stay_in_request() {
    let put = || local(LocalOp::Put, Some(REQUEST_A), LocalOutcome::Value(Id(9)));
    let get = |context| local(LocalOp::Get, Some(context), LocalOutcome::Value(Id(9)));
    let copy = || Kind::LocalsCopied { context: REQUEST_B.id, from: REQUEST_A.id };
    assert_eq!(broken([put(), get(REQUEST_A)]), None);
    assert_eq!(broken([put(), copy(), get(REQUEST_B)]), None);
    assert_eq!(broken([put(), get(REQUEST_B)]), Some("locals-stay-in-request"));
    assert_eq!(broken([copy(), put(), get(REQUEST_B)]), Some("locals-stay-in-request"));
}

fn set(deadline: u64, period: Option<u64>) -> Kind {
    Kind::TimerSet { timer: Id(9), context: REQUEST_A, deadline, period, site: Site::caller() }
}

fn fire(context: ContextRef) -> Kind {
    Kind::TimerFired { timer: Id(9), context }
}

#[test]
fn timer_order() {
    assert_eq!(broken([set(10, None), fire(REQUEST_A)]), None);
    assert_eq!(broken([set(11, None), fire(REQUEST_A)]), Some("timer-order"));
    assert_eq!(broken([set(10, Some(10)), fire(REQUEST_B), fire(REQUEST_B)]), None);
    assert_eq!(broken([set(10, Some(11)), fire(REQUEST_B), fire(REQUEST_B)]), Some("timer-order"));
}

#[test]
fn timer_cancel() {
    let cancel = || Kind::TimerCancelled { timer: Id(9) };
    assert_eq!(broken([set(0, None), cancel()]), None);
    assert_eq!(broken([set(0, None), cancel(), fire(REQUEST_A)]), Some("timer-cancel"));
    assert_eq!(broken([set(0, None), fire(REQUEST_A), cancel()]), Some("timer-cancel"));
}

#[test]
fn timer_context() {
    assert_eq!(broken([set(0, None), fire(REQUEST_B)]), Some("timer-context"));
    assert_eq!(broken([set(0, Some(1)), fire(REQUEST_A)]), Some("timer-context"));
}
