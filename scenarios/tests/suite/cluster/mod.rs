//! The clustered bus.

mod delivery;
mod links;
mod processes;
mod strangers;
mod values;

use crate::support::ms;
use reloop::bus::{Failure, Message, Registration};
use reloop::cluster::{Cluster, ClusterBuilder};
use reloop::{Error, Reactor, Result, time};
use reloop_sim::Sim;
use reloop_sim::hosts::{Host, Network};
use std::sync::{Arc, Mutex};

const SECRET: &str = "sixteen bytes or more";

fn sim() -> Sim {
    Sim::new().loops(1).seeds(16)
}

/// Answers each `String` at `address` with `name`.
fn answer_as(reactor: &Reactor, address: &str, name: &'static str) -> Result<Registration> {
    Ok(reactor.bus().consumer(address)?.handle(move |message: Message<String>| async move {
        message.reply(name.to_owned());
        Ok(())
    }))
}

async fn ask(reactor: &Reactor, address: &str) -> Result<String> {
    reactor.bus().request(address, String::new()).await
}

/// A host at port 7000 that shares `who`, and answers there with its name.
async fn node(name: &'static str) -> Result<Host> {
    node_with(name, |builder| builder, |_, _| Ok(())).await
}

async fn node_with(
    name: &'static str,
    settings: fn(ClusterBuilder) -> ClusterBuilder,
    set_up: impl Fn(&Reactor, &Cluster) -> Result<()> + Clone + Send + Sync + 'static,
) -> Result<Host> {
    let start = move |reactor: Reactor| {
        let set_up = set_up.clone();
        async move {
            let builder = Cluster::builder(SECRET).listen(format!("{name}:7000"));
            let cluster = settings(builder).join(&reactor).await?;
            set_up(&reactor, &cluster)?;
            cluster.share::<String, String>("who")?;
            answer_as(&reactor, "who", name).map(drop)
        }
    };
    Network::current().host(name, start).await
}

/// Joins the test's own reactor, and waits for each of `nodes`.
async fn join(reactor: &Reactor, nodes: &[&str]) -> Result<Cluster> {
    let peers = nodes.iter().map(|name| format!("{name}:7000"));
    let cluster = Cluster::builder(SECRET).peers(peers).join(reactor).await?;
    cluster.share::<String, String>("who")?;
    cluster.wait_for_nodes("who", nodes.len()).await.map(|()| cluster)
}

async fn until(mut holds: impl FnMut() -> bool) {
    while !holds() {
        time::sleep(ms(5)).await;
    }
}

#[track_caller]
fn failure<T: std::fmt::Debug>(result: Result<T>) -> Failure {
    match result {
        Err(Error::Request { failure, .. }) => failure,
        other => panic!("expected a failed request, and got {other:?}"),
    }
}

/// Why the link to `peer` is down, or `up`.
fn link(cluster: &Cluster, peer: &str) -> String {
    match cluster.links().remove(peer) {
        Some(link) => link.map_or_else(|why| why.to_string(), |()| "up".into()),
        None => "no peer".into(),
    }
}

/// The numbers that reached the address `numbers`, on whichever node.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u32>>>);

impl Log {
    fn set_up(&self) -> impl Fn(&Reactor, &Cluster) -> Result<()> + Clone + use<> {
        let log = self.clone();
        move |reactor, cluster| {
            let log = log.clone();
            reactor.bus().consumer("numbers")?.handle(move |message: Message<u32>| {
                log.0.lock().unwrap().push(*message.body());
                std::future::ready(Ok(()))
            });
            cluster.share::<u32, ()>("numbers")
        }
    }

    fn all(&self) -> Vec<u32> {
        self.0.lock().unwrap().clone()
    }
}
