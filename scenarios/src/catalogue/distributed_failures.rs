//! Mistakes that only show between nodes, each beside its fixed twin.

use super::cluster_pricing::SECRET;
use crate::Scenario;
use reloop::bus::Message;
use reloop::cluster::Cluster;
use reloop::http::{self, Client, RequestExt, Route, Router};
use reloop::{Error, Reactor, Result, probe, sometimes, time};
use reloop_sim::Sim;
use reloop_sim::hosts::{Fault, Faults, Network};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(super) fn scenarios() -> Vec<Scenario> {
    let (once, routing) = (&["cluster-at-most-once"], &["cluster-routing"]);
    let scenarios = [
        Scenario::bug("bus-is-not-a-queue", "work was lost", once, |r| work(r, Version::Broken)),
        Scenario::rule("bus-work-acknowledged", once, |r| work(r, Version::Fixed)),
        Scenario::bug("publish-before-registration", "the news was missed", routing, |r| {
            news(r, Version::Broken)
        }),
        Scenario::rule("publish-after-registration", routing, |r| news(r, Version::Fixed)),
        Scenario::bug("retry-repeats-charge", "charged twice", &[], |_| charges(Version::Broken)),
        Scenario::rule("retry-with-idempotency-key", &[], |_| charges(Version::Fixed)),
    ];
    scenarios.map(|scenario| scenario.with(|sim: Sim| sim.loops(1).seeds(128))).into()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    Broken,
    Fixed,
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Stands for a database, which outlives a crash. std's lock has no switch point, so no host can
/// crash while it holds it.
#[derive(Clone, Default)]
struct Ledger(Arc<Mutex<Vec<u32>>>);

impl Ledger {
    /// The fixed version makes the check and the write one transaction.
    fn record(&self, id: u32, version: Version) {
        let mut entries = self.0.lock().unwrap();
        if version == Version::Fixed {
            sometimes!(entries.contains(&id), "a retry is recognised");
            entries.retain(|entry| *entry != id);
        }
        entries.push(id);
    }

    fn sorted(&self) -> Vec<u32> {
        let mut entries = self.0.lock().unwrap().clone();
        entries.sort_unstable();
        entries
    }
}

/// Joins as a node that sends `u32`s at `address` to host `peer`.
async fn join_as_sender(reactor: &Reactor, address: &str) -> Result<Cluster> {
    let cluster = Cluster::builder(SECRET).peers(["peer:7000"]).join(reactor).await?;
    cluster.share::<u32, ()>(address).map(|()| cluster)
}

async fn join_as_peer(reactor: &Reactor, address: &str) -> Result<()> {
    Cluster::builder(SECRET).listen("peer:7000").join(reactor).await?.share::<u32, ()>(address)
}

async fn start_worker(reactor: Reactor, ledger: Ledger, version: Version) -> Result<()> {
    reactor.bus().consumer("jobs")?.handle(move |job: Message<u32>| {
        let ledger = ledger.clone();
        async move {
            time::sleep(ms(10)).await;
            ledger.record(*job.body(), version);
            time::sleep(ms(10)).await;
            job.reply(());
            Ok(())
        }
    });
    join_as_peer(&reactor, "jobs").await
}

/// The bus stores nothing, so a job lives only in the memory of the node that has it.
async fn work(reactor: Reactor, version: Version) -> Result<()> {
    let (network, ledger) = (Network::current(), Ledger::default());
    let database = ledger.clone();
    network.host("peer", move |reactor| start_worker(reactor, database.clone(), version)).await?;
    join_as_sender(&reactor, "jobs").await?.wait_for_nodes("jobs", 1).await?;

    network.inject(Faults::only([Fault::Crash, Fault::Kill]).every(ms(25)), ms(100));
    let bus = reactor.bus().timeout(ms(200));
    for job in 0..4 {
        match version {
            Version::Broken => bus.send::<u32>("jobs", job)?,
            Version::Fixed => {
                while bus.request::<()>("jobs", job).await.is_err() {
                    time::sleep(ms(50)).await;
                }
            }
        }
        time::sleep(ms(5)).await;
    }
    if version == Version::Broken {
        time::sleep(ms(1_000)).await;
    }
    assert_eq!(ledger.sorted(), [0, 1, 2, 3], "work was lost");
    probe::note("jobs", "each done once");
    Ok(())
}

/// A registration has to cross the network, and a publish reaches only those that have.
async fn news(reactor: Reactor, version: Version) -> Result<()> {
    let network = Network::current();
    let start = async |reactor| join_as_peer(&reactor, "news").await;
    let subscriber = network.host("peer", start).await?;
    let cluster = join_as_sender(&reactor, "news").await?;
    while cluster.links().values().any(Result::is_err) {
        time::sleep(ms(5)).await;
    }

    network.inject(Faults::only([Fault::Latency, Fault::Loss]), ms(100));
    time::sleep(ms(20)).await;
    let (hear, heard) = reactor.context().promise();
    let subscribe = async |reactor: Reactor| {
        let consumer = reactor.bus().consumer("news")?;
        Result::<_>::Ok(
            consumer
                .handle(move |news: Message<u32>| std::future::ready(hear.complete(*news.body()))),
        )
    };
    subscriber.run(subscribe).await??;
    match version {
        // Ten times the usual latency.
        Version::Broken => time::sleep(ms(10)).await,
        Version::Fixed => cluster.wait_for_nodes("news", 1).await?,
    }
    reactor.bus().publish("news", 7_u32)?;
    let heard = time::timeout(ms(20_000), heard).await;
    assert!(matches!(heard, Ok(Ok(7))), "the news was missed");
    probe::note("news", "heard");
    Ok(())
}

async fn start_bank(ledger: Ledger, version: Version) -> Result<()> {
    let charge = Route::post("/charges/{order}", move |request: http::Request| {
        let charged = request.param("order").map(|order| ledger.record(order, version));
        async { charged.map(|()| "charged") }
    });
    http::listen("bank:80", Router::new().route(charge).build()?).await.map(drop)
}

/// A reset does not say whether the request was served. The fix is for the bank to treat the
/// order's number as a key.
async fn charges(version: Version) -> Result<()> {
    let (network, ledger) = (Network::current(), Ledger::default());
    let database = ledger.clone();
    network.host("bank", move |_| start_bank(database.clone(), version)).await?;

    network.inject(Faults::only([Fault::Reset]).every(ms(10)), ms(60));
    let client = Client::new();
    for order in 0..8 {
        let response = loop {
            match client.post_json(format!("http://bank/charges/{order}"), &()).await {
                Err(Error::Io(_)) => time::sleep(ms(2)).await,
                other => break other?,
            }
        };
        assert_eq!(response.body(), "charged");
        time::sleep(ms(4)).await;
    }
    assert_eq!(ledger.sorted(), Vec::from_iter(0..8), "an order was charged twice");
    probe::note("orders", "each charged once");
    Ok(())
}
