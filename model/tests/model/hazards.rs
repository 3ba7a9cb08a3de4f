//! For each hazard, a trace that shows it, beside the nearest ones that do not.

use crate::rules::{enter, exit};
use crate::runtime_rules::{queue, send};
use crate::*;
use reloop_model::{Limits, Site, find_hazard};
use std::time::Duration;

const TWO_EVENTS: Option<Duration> = Some(Duration::from_nanos(20));
const FILLER: Kind = Kind::Resumed;

fn found<const N: usize>(
    thread: ThreadId,
    limit: fn(&mut Limits),
    events: [Kind; N],
) -> Option<&'static str> {
    let mut limits = Limits::default();
    limit(&mut limits);
    find_hazard(&trace(events.map(|kind| (thread, kind))), &limits).err().map(|found| found.rule)
}

#[test]
fn blocked_loop() {
    let limit: fn(&mut Limits) = |limits| limits.loop_budget = TWO_EVENTS;
    let slow = |thread, middle| found(thread, limit, [enter(7, ROOT), middle, exit(7, ROOT)]);
    assert_eq!(slow(LOOP_0, FILLER), Some("blocked-loop"));
    assert_eq!(slow(WORKER, FILLER), None);
    assert_eq!(slow(LOOP_0, Kind::Stalled { duration: 10 }), None);
    assert_eq!(found(LOOP_0, limit, [enter(7, ROOT), exit(7, ROOT), FILLER]), None);
    assert_eq!(found(LOOP_0, limit, [enter(7, ROOT), FILLER, FILLER]), Some("blocked-loop"));
}

#[test]
fn pool_exhausted() {
    let behind_a_slow_task = |size, site: &str, ordered| {
        let submit = |task, site: &str| Kind::Submitted {
            task: Id(task),
            context: ROOT,
            pool: Id(5),
            ordered,
            site: site.to_owned().into(),
        };
        let created = Kind::PoolCreated { pool: Id(5), name: "db".into(), size };
        let started = Kind::Started { task: Id(7), context: Some(ROOT) };
        let events = [created, submit(7, "slow.rs:1"), started, submit(8, site), FILLER, FILLER];
        found(WORKER, |limits| limits.queue_wait = TWO_EVENTS, events)
    };
    assert_eq!(behind_a_slow_task(1, "quick.rs:1", false), Some("pool-exhausted"));
    assert_eq!(behind_a_slow_task(2, "quick.rs:1", false), None);
    assert_eq!(behind_a_slow_task(1, "slow.rs:1", false), None);
    assert_eq!(behind_a_slow_task(1, "quick.rs:1", true), None);
}

#[test]
fn dropped_failure() {
    let settled = || Kind::RequestSettled { message: Id(7), timed_out: true };
    let dropped = |second, third| {
        let events = [send(7, 5), Kind::RequestDropped { message: Id(7) }, second, third];
        found(LOOP_0, |limits| limits.unanswered = TWO_EVENTS, events)
    };
    assert_eq!(dropped(FILLER, settled()), Some("dropped-failure"));
    assert_eq!(dropped(settled(), FILLER), None);
}

#[test]
fn unbounded_buffering() {
    let holding = |bytes| found(LOOP_0, |limits| limits.write_queue = Some(100), [queue(1, bytes)]);
    assert_eq!(holding(101), Some("unbounded-buffering"));
    assert_eq!(holding(100), None);
}

#[test]
fn thread_local_crosses_requests() {
    let using = |replaced| {
        move |context| Kind::ThreadLocal {
            key: "USER".into(),
            context: Id(context),
            replaced,
            site: Site::caller(),
        }
    };
    let (set, get) = (using(true), using(false));
    assert_eq!(
        found(LOOP_0, |_| (), [set(2), set(3), get(2)]),
        Some("thread-local-crosses-requests")
    );
    assert_eq!(found(LOOP_0, |_| (), [set(2), get(2), set(3), get(3)]), None);
    let counter = [get(2), set(2), get(3), set(3), get(2)];
    assert_eq!(found(LOOP_0, |_| (), counter), None);
}
