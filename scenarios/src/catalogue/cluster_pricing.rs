//! The pricing service, unchanged, on three nodes that the seed breaks.

use crate::Scenario;
use crate::pricing::{self, Order, PRICES, Service, TIMEOUT, UNAVAILABLE};
use futures_util::future::try_join_all;
use reloop::cluster::Cluster;
use reloop::{Reactor, Result, chance, probe, sometimes, thread, time};
use reloop_sim::hosts::{Faults, Host, Network};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(super) const SECRET: &str = "for scenarios only, and no secret";
const NODES: [&str; 3] = ["a", "b", "c"];
const ORDERS: u64 = 12;
const BETWEEN_ORDERS: Duration = Duration::from_millis(50);
const FAULTS_LAST: Duration = Duration::from_millis(600);
/// A paused node can add the length of the faults to its timeout, and stalls a little more.
const PROMPT: Duration =
    TIMEOUT.saturating_add(FAULTS_LAST).saturating_add(Duration::from_millis(50));
const RECOVERY: Duration = Duration::from_secs(10);

pub(super) fn scenarios() -> Vec<Scenario> {
    let rules = &["cluster-at-most-once", "cluster-routing", "cluster-loss-is-timeout"];
    vec![
        Scenario::rule("cluster-pricing", rules, cluster_pricing)
            .with(|sim| sim.loops(1).seeds(64)),
    ]
}

/// Which node priced each SKU. Every order has a SKU of its own, which is also its price.
#[derive(Clone, Default)]
struct Audit(Arc<Mutex<BTreeMap<u64, &'static str>>>);

async fn start_node(reactor: Reactor, name: &'static str, audit: Audit) -> Result<()> {
    let cluster = Cluster::builder(SECRET)
        .listen(format!("{name}:7000"))
        .peers(NODES.map(|node| format!("{node}:7000")))
        .ping_interval(Duration::from_secs(1));
    cluster.join(&reactor).await?.share::<String, u64>(PRICES)?;
    let catalogue = move |sku: &str| {
        let cents = sku.parse().map_err(reloop::Error::other)?;
        let earlier = audit.0.lock().unwrap().insert(cents, name);
        assert_eq!(earlier, None, "order {sku} was answered twice");
        thread::sleep(Duration::from_millis(10));
        Ok(Some(cents))
    };
    Service::new(catalogue).deploy(&reactor).await
}

/// Whether it got a price. Any other end must be prompt, and say that the service is unavailable.
async fn order(node: Host, sku: u64) -> bool {
    let (placed, order) = (time::now(), Order { sku: sku.to_string(), quantity: 2 });
    let outcome = node.run(|reactor| pricing::quote(&reactor.bus(), order)).await;
    assert!(placed.elapsed() <= PROMPT, "order {sku} took {:?}", placed.elapsed());
    sometimes!(outcome.is_err(), "the customer's own node is down");
    sometimes!(placed.elapsed() >= TIMEOUT, "an order times out");
    match outcome.and_then(|quote| quote) {
        Ok(quote) => assert_eq!(quote.total_cents, 2 * sku, "order {sku} got another's price"),
        Err(error) => {
            assert_eq!(pricing::code(&error), UNAVAILABLE, "{error}");
            return false;
        }
    }
    true
}

/// Orders from `node` until three in a row are priced, each by another node.
async fn await_full_service(
    node: &Host,
    skus: &mut impl Iterator<Item = u64>,
    audit: &Audit,
) -> Result<()> {
    node.started().await?;
    loop {
        let mut servers = BTreeSet::new();
        for sku in skus.take(NODES.len()) {
            if order(node.clone(), sku).await {
                servers.insert(audit.0.lock().unwrap()[&sku]);
            }
        }
        if servers.len() == NODES.len() {
            return Ok(());
        }
        time::sleep(Duration::from_millis(200)).await;
    }
}

async fn cluster_pricing(_: Reactor) -> Result<()> {
    let (network, audit) = (Network::current(), Audit::default());
    let nodes = try_join_all(NODES.map(|name| {
        let audit = audit.clone();
        network.host(name, move |reactor| start_node(reactor, name, audit.clone()))
    }))
    .await?;

    network.inject(Faults::all(), FAULTS_LAST);
    let mut orders = Vec::new();
    for (sku, node) in (0..ORDERS).zip(nodes.iter().cycle()) {
        let placed = reloop::spawn(order(node.clone(), sku)).into_completion();
        // Most customers do not wait for the one before. Natively all do.
        if chance::choose("the next customer is impatient", 32) == 0 {
            placed.clone().await?;
        }
        orders.push(placed);
        time::sleep(BETWEEN_ORDERS).await;
    }
    network.heal();
    let healed = time::now();
    let priced = try_join_all(orders).await?;
    sometimes!(!priced.contains(&false), "every order is priced");
    probe::note("under faults", "each order gets its own price or a prompt error");

    let mut skus = ORDERS..;
    for node in &nodes {
        let left = RECOVERY.saturating_sub(healed.elapsed());
        let recovered = time::timeout(left, await_full_service(node, &mut skus, &audit)).await;
        assert!(recovered.is_ok(), "service on {} did not return", node.name());
        recovered??;
    }
    probe::note("after healing", "each node gets prices from all three");
    Ok(())
}
