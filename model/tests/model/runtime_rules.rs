//! The rules of the bus, of verticles and of write queues: a trace that breaks each, beside the
//! nearest one that does not.

use crate::rules::{broken, enter};
use crate::*;
use reloop_model::Site;

fn register(consumer: u64) -> Kind {
    register_as(consumer, false)
}

fn register_as(consumer: u64, local_only: bool) -> Kind {
    let (consumer, site) = (Id(consumer), Site::caller());
    Kind::ConsumerRegistered {
        consumer,
        bus: Id(0),
        address: "a".into(),
        root: ROOT.id,
        local_only,
        site,
    }
}

fn unregister(consumer: u64) -> Kind {
    Kind::ConsumerUnregistered { consumer: Id(consumer) }
}

pub(crate) fn send(message: u64, consumer: u64) -> Kind {
    send_from(message, consumer, false)
}

fn send_from(message: u64, consumer: u64, remote: bool) -> Kind {
    Kind::MessageSent {
        message: Id(message),
        consumer: Id(consumer),
        published: false,
        remote,
        site: Site::caller(),
    }
}

fn deliver(message: u64, context: ContextRef) -> Kind {
    Kind::MessageDelivered { message: Id(message), context: Some(context) }
}

#[test]
fn bus_send_round_robin() {
    let second_to = |consumer| broken([register(5), register(6), send(7, 5), send(8, consumer)]);
    assert_eq!(second_to(6), None);
    assert_eq!(second_to(5), Some("bus-send-round-robin"));
}

#[test]
fn cluster_routing() {
    let second = |consumer, remote| {
        let second = send_from(9, consumer, remote);
        broken([register(5), register_as(6, true), register(7), send(8, 5), second])
    };
    assert_eq!(second(7, true), None);
    assert_eq!(second(6, true), Some("cluster-routing"));
    assert_eq!(second(5, true), Some("bus-send-round-robin"));
    assert_eq!(second(7, false), Some("bus-send-round-robin"));
}

#[test]
fn bus_deliveries() {
    let two = |first, second| broken([register(5), send(7, 5), send(8, 5), first, second]);
    assert_eq!(two(deliver(7, REQUEST_A), deliver(8, REQUEST_B)), None);
    assert_eq!(two(deliver(8, REQUEST_A), deliver(7, REQUEST_B)), Some("bus-order"));
    assert_eq!(two(deliver(7, REQUEST_A), deliver(7, REQUEST_B)), Some("bus-delivers-once"));
    assert_eq!(two(deliver(7, REQUEST_A), deliver(8, REQUEST_A)), Some("bus-consumer-context"));
    assert_eq!(two(deliver(7, REQUEST_A), deliver(8, ROOT)), Some("bus-consumer-context"));
    assert_eq!(two(deliver(7, REQUEST_A), unregister(5)), None);
    assert_eq!(two(unregister(5), deliver(7, REQUEST_A)), Some("bus-unregister"));
}

#[test]
fn bus_reply_once() {
    let settle = |message| Kind::RequestSettled { message: Id(message), timed_out: false };
    assert_eq!(broken([settle(7), settle(8)]), None);
    assert_eq!(broken([settle(7), settle(7)]), Some("bus-reply-once"));
}

const STARTED: Kind = Kind::InstanceStarted { root: ROOT.id };
const STOPPING: Kind = Kind::InstanceStopping { root: ROOT.id };
const RELEASED: Kind = Kind::InstanceReleased { root: ROOT.id };

fn instance<const N: usize>(life: [Kind; N]) -> Option<&'static str> {
    let created = Kind::InstanceCreated {
        root: ROOT.id,
        deployment: Id(20),
        parent: None,
        site: Site::caller(),
    };
    broken([created].into_iter().chain(life))
}

#[test]
fn deploy_rollback() {
    assert_eq!(instance([STARTED, STOPPING]), None);
    assert_eq!(instance([STOPPING]), Some("deploy-rollback"));
    assert_eq!(instance([STARTED, STOPPING, STOPPING]), Some("deploy-rollback"));
}

#[test]
fn undeploy_order() {
    let (root, site) = (Id(30), Site::caller());
    let child = Kind::InstanceCreated { root, deployment: Id(21), parent: Some(Id(20)), site };
    assert_eq!(instance([STARTED, child.clone(), Kind::InstanceReleased { root }, STOPPING]), None);
    assert_eq!(instance([STARTED, child, STOPPING]), Some("undeploy-order"));
}

#[test]
fn undeploy_releases_everything() {
    let (timer, site) = (Id(9), Site::caller());
    let set = Kind::TimerSet { timer, context: ROOT, deadline: 0, period: None, site };
    assert_eq!(instance([set.clone(), Kind::TimerCancelled { timer }, RELEASED]), None);
    assert_eq!(instance([set.clone(), Kind::TimerFired { timer, context: ROOT }, RELEASED]), None);
    assert_eq!(instance([set, RELEASED]), Some("timer-undeploy"));
    assert_eq!(instance([register(5), unregister(5), RELEASED]), None);
    assert_eq!(instance([register(5), RELEASED]), Some("bus-unregister"));
    assert_eq!(instance([RELEASED, enter(7, REQUEST_A)]), Some("undeploy-is-final"));
}

pub(crate) fn queue(write: u64, bytes: usize) -> Kind {
    Kind::WriteQueued { queue: Id(9), write, bytes, site: Site::caller() }
}

#[test]
fn write_never_refused() {
    let first_sent =
        |write| broken([queue(1, 1), queue(2, 2), Kind::WriteSent { queue: Id(9), write }]);
    assert_eq!(first_sent(1), None);
    assert_eq!(first_sent(2), Some("write-never-refused"));
}
