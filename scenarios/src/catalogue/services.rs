//! Whole services: verticles on the bus, and virtual threads on a database.

use crate::Scenario;
use crate::pricing::{self, MAX_LOADS, Order, POOL_SIZE, Quote, Service};
use futures_util::future::join_all;
use reloop::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use reloop::sync::{Arc, Barrier};
use reloop::{Completion, Reactor, Result, probe, thread, time};
use reloop_sim::StandIn;
use std::ops::Range;
use std::time::Duration;

const QUERY: Duration = Duration::from_millis(20);

pub(super) fn scenarios() -> Vec<Scenario> {
    let service = &["bus-consumer-context", "bus-recipient-failure", "pool-fixed-fifo"];
    let surprise = &["named-executor-uses-caller-queue"];
    let scenarios = [
        Scenario::rule("pricing-service", service, pricing_service),
        Scenario::rule("pricing-service-stuck-catalogue", &["bus-timeout"], stuck_catalogue),
        Scenario::rule("named-executor-uses-caller-queue", surprise, ordered_and_not),
        Scenario::rule("virtual-threads-share-connections", &[], shared_connections),
    ];
    scenarios.map(|scenario| scenario.with(|sim| sim.cores(2).loops(2).seeds(64))).into()
}

/// Two each of the products whose SKU, and price, is one of these numbers.
fn order(reactor: &Reactor, skus: Range<usize>) -> Vec<Completion<Quote>> {
    let bus = reactor.bus();
    skus.map(|sku| pricing::quote(&bus, Order { sku: sku.to_string(), quantity: 2 })).collect()
}

async fn buy_one_poolful(reactor: &Reactor) -> Result<()> {
    let quotes = reactor.context().all(order(reactor, 0..POOL_SIZE)).await?;
    assert!(quotes.iter().map(|quote| quote.total_cents).eq((0..).step_by(2).take(POOL_SIZE)));
    Ok(())
}

async fn pricing_service(reactor: Reactor) -> Result<()> {
    let (every_thread, queries) = (Barrier::new(POOL_SIZE), Arc::new(AtomicUsize::new(0)));
    let counted = queries.clone();
    let catalogue = move |sku: &str| {
        let Ok(cents) = sku.parse() else { return Ok(None) };
        let _busy = probe::track("catalogue");
        counted.fetch_add(1, SeqCst);
        every_thread.wait();
        Ok(Some(cents))
    };
    Service::new(catalogue).deploy(&reactor).await?;
    futures_util::try_join!(buy_one_poolful(&reactor), buy_one_poolful(&reactor))?;
    buy_one_poolful(&reactor).await?;
    probe::note("queries for 30 quotes", queries.load(SeqCst));

    let unknown = pricing::quote(&reactor.bus(), Order { sku: "yeti".into(), quantity: 1 }).await;
    assert_eq!(pricing::code(&unknown.unwrap_err()), pricing::UNKNOWN_SKU);
    Ok(())
}

/// With the obvious `execute_blocking`, nine of the pool's ten threads stay idle.
async fn ordered_and_not(reactor: Reactor) -> Result<()> {
    let catalogue = |label, at_once| {
        let together = Barrier::new(at_once);
        move |sku: &str| {
            let busy = probe::track(label);
            together.wait();
            thread::sleep(QUERY);
            assert_eq!(busy.peak(), at_once);
            Ok(sku.parse().ok())
        }
    };
    reactor.deploy(Service::front()).await?;
    let ordered = Service::new(catalogue("ordered catalogue", 1)).ordered();
    for service in [ordered, Service::new(catalogue("unordered catalogue", POOL_SIZE))] {
        let deployment = reactor.deploy(service.pricing()).await?;
        buy_one_poolful(&reactor).await?;
        deployment.undeploy().await?;
    }
    Ok(())
}

async fn stuck_catalogue(reactor: Reactor) -> Result<()> {
    let (every_thread, (repair, repaired)) = (Barrier::new(POOL_SIZE), reactor.context().promise());
    let catalogue = move |sku: &str| {
        let _busy = probe::track("catalogue");
        every_thread.wait();
        repaired.clone().wait().map(|()| sku.parse().ok())
    };
    Service::new(catalogue).deploy(&reactor).await?;

    let began = time::now();
    let failures = join_all(order(&reactor, 0..MAX_LOADS + 5).into_iter().map(async |quote| {
        let error = quote.await.unwrap_err();
        assert_eq!(pricing::code(&error), pricing::UNAVAILABLE);
        error.to_string()
    }));
    let failures = failures.await;
    let count = |text| failures.iter().filter(|failure| failure.contains(text)).count();
    assert!(began.elapsed() >= pricing::TIMEOUT);
    probe::note("refused at once", count("too far behind"));
    probe::note("timed out after 2 s", count(" 2s"));

    repair.complete(())?;
    reactor.context().all(order(&reactor, 0..MAX_LOADS)).await.map(drop)
}

async fn shared_connections(reactor: Reactor) -> Result<()> {
    let (database, every_connection) = (StandIn::new("database").connections(10), Barrier::new(10));
    let shared = Arc::new((Barrier::new(100), every_connection));
    let request = |number: u32| {
        let (database, shared) = (database.clone(), shared.clone());
        reactor.context().duplicate().execute_virtual(move || {
            let (_alive, (every_request, every_connection)) = (probe::track("request"), &*shared);
            every_request.wait();
            database.call(|| every_connection.wait()).map(|_| number)
        })
    };
    let rows = reactor.context().all((0..100).map(request)).await?;
    assert_eq!(rows.into_iter().collect::<Result<Vec<_>, _>>()?, Vec::from_iter(0..100));
    Ok(())
}
