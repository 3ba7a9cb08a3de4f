//! One story, told of simulated hosts and of real processes on loopback.

use super::links::Registry;
use super::*;
use reloop::probe;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use tokio::sync::mpsc::unbounded_channel;

const NAMES: [&str; 3] = ["a", "b", "c"];
/// Set for a child process, to the name of its node.
const NODE_VARIABLE: &str = "CLUSTER_TEST_NODE";

/// Answers with its name at `who` and at that name, and never at `stuck/` and its name.
async fn start_node(reactor: &Reactor, name: &'static str, listen: &str) -> Result<Cluster> {
    let cluster = Cluster::builder(SECRET).listen(listen).join(reactor).await?;
    answer_as(reactor, "who", name)?;
    answer_as(reactor, name, name)?;
    answer_as(reactor, &format!("stuck/{name}"), name)?.pause();
    for address in [name, &format!("stuck/{name}"), "who"] {
        cluster.share::<String, String>(address)?;
    }
    Ok(cluster)
}

trait Fleet {
    /// Returns its address.
    async fn start(&mut self, name: &'static str) -> Result<String>;
    fn kill(&mut self, name: &str) -> Result<()>;
}

async fn story(reactor: Reactor, mut fleet: impl Fleet) -> Result<()> {
    let (lists, changes) = unbounded_channel();
    let cluster = Cluster::builder(SECRET).membership(Registry(changes)).join(&reactor).await?;
    for address in ["who", "b", "stuck/b"] {
        cluster.share::<String, String>(address)?;
    }
    let mut peers = Vec::new();
    for name in NAMES {
        peers.push(fleet.start(name).await?);
    }
    lists.send(peers.clone()).unwrap();
    let six_requests = async |label| {
        let mut answers = Vec::new();
        for _ in 0..6 {
            answers.push(ask(&reactor, "who").await?);
        }
        answers.sort();
        probe::note(label, answers.concat());
        Result::<_>::Ok(())
    };
    cluster.wait_for_nodes("who", 3).await?;
    six_requests("1 with all three").await?;

    let hasty = reactor.bus().timeout(ms(300));
    let in_flight = hasty.request::<String>("stuck/b", String::new());
    // The link keeps order, so this answer shows that b has the request before it.
    ask(&reactor, "b").await?;
    fleet.kill("b")?;
    probe::note("2 a request that b had", format!("{:?}", failure(in_flight.await)));
    until(|| cluster.nodes("who") == 2).await;
    six_requests("3 without b").await?;
    let only_b = hasty.request::<String>("b", String::new()).await;
    probe::note("4 an address of b alone", format!("{:?}", failure(only_b)));

    peers[1] = fleet.start("b").await?;
    lists.send(peers).unwrap();
    cluster.wait_for_nodes("who", 3).await?;
    six_requests("5 with b again").await
}

#[derive(Default)]
struct Hosts(BTreeMap<&'static str, Host>);

impl Fleet for Hosts {
    async fn start(&mut self, name: &'static str) -> Result<String> {
        let start = move |reactor| async move {
            start_node(&reactor, name, "0.0.0.0:7000").await.map(drop)
        };
        match self.0.get(name) {
            Some(host) => host.restart(),
            None => _ = self.0.insert(name, Network::current().host(name, start).await?),
        }
        Ok(format!("{name}:7000"))
    }

    fn kill(&mut self, name: &str) -> Result<()> {
        self.0[name].kill();
        Ok(())
    }
}

/// A child also ends by itself when this process does, since its input then closes.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[derive(Default)]
struct Processes(BTreeMap<&'static str, Process>);

impl Fleet for Processes {
    async fn start(&mut self, name: &'static str) -> Result<String> {
        let mut child = Command::new(std::env::current_exe()?)
            .args([
                "--exact",
                "cluster::processes::the_real_cluster_does_what_the_simulation_predicts",
                "--nocapture",
            ])
            .env(NODE_VARIABLE, name)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stderr.take().unwrap());
        self.0.insert(name, Process(child));
        let first_line = move || output.lines().next().expect("the node ended before it listened");
        Ok(reloop::Context::current().unwrap().execute_blocking(first_line).await??)
    }

    fn kill(&mut self, name: &str) -> Result<()> {
        Ok(self.0.get_mut(name).unwrap().0.kill()?)
    }
}

fn be_a_node(name: &'static str) -> Result<()> {
    Reactor::builder().loops(1).build()?.run(move |reactor| async move {
        eprintln!("{}", start_node(&reactor, name, "127.0.0.1:0").await?.local_addr());
        reactor.context().execute_blocking(|| std::io::stdin().lines().count()).await.map(drop)
    })?
}

#[test]
fn the_real_cluster_does_what_the_simulation_predicts() -> Result<()> {
    if let Ok(name) = std::env::var(NODE_VARIABLE) {
        return be_a_node(name.leak());
    }
    let predicted = sim().native(false).run(|reactor| story(reactor, Hosts::default()));
    let real = sim().try_run_natively(|reactor| story(reactor, Processes::default()));
    let real = real.unwrap_or_else(|failure| panic!("{failure}"));
    let predicted = predicted.summary().to_string();
    assert_eq!(real.native_summary().unwrap().to_string(), predicted);
    crate::support::assert_snapshot("cluster", "killed-node", &predicted);
    Ok(())
}
