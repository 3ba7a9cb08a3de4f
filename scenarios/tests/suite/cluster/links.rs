//! Links that break, and peers that come and go.

use super::*;
use reloop::cluster::Membership;
use reloop::sometimes;
use reloop_sim::hosts::{Fault, Faults};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// Begins to dial host `a`, and gives up on a silent link after 200 ms.
async fn dial_a_logger(reactor: &Reactor) -> Result<(Network, Log, Cluster)> {
    let (network, log) = (Network::current(), Log::default());
    node_with("a", |b| b, log.set_up()).await?;
    let builder = Cluster::builder(SECRET).peers(["a:7000"]).ping_interval(ms(100));
    let cluster = builder.join(reactor).await?;
    cluster.share::<u32, ()>("numbers")?;
    Ok((network, log, cluster))
}

#[test]
fn cluster_at_most_once_and_in_order_under_every_fault() {
    sim().seeds(96).native(false).run(async |reactor| -> Result<()> {
        let (network, log, cluster) = dial_a_logger(&reactor).await?;
        cluster.wait_for_nodes("numbers", 1).await?;
        network.inject(Faults::all().without([Fault::ShortIo]), ms(800));
        for number in 0..40_u32 {
            reactor.bus().send("numbers", number)?;
            time::sleep(ms(20)).await;
        }
        network.heal();
        time::sleep(ms(2_000)).await;
        reactor.bus().send("numbers", 40_u32)?;
        time::sleep(ms(100)).await;
        let log = log.all();
        assert!(log.is_sorted_by(|a, b| a < b) && log.ends_with(&[40]), "{log:?}");
        sometimes!(log.len() < 41);
        sometimes!(log.len() == 41);
        Ok(())
    });
}

#[test]
fn what_is_left_of_an_old_link_never_overtakes_a_new_one() {
    sim().native(false).run(async |reactor| -> Result<()> {
        let (network, log, cluster) = dial_a_logger(&reactor).await?;
        cluster.wait_for_nodes("numbers", 1).await?;
        network.everywhere().latency(ms(2_000)..=ms(2_000));
        reactor.bus().send("numbers", 1_u32)?;
        time::sleep(ms(50)).await;
        network.heal();
        time::sleep(ms(1_000)).await;
        reactor.bus().send("numbers", 2_u32)?;
        time::sleep(ms(5_000)).await;
        assert_eq!(log.all(), [2]);
        Ok(())
    });
}

#[test]
fn a_handshake_that_ends_late_does_not_displace_the_link_that_followed_it() {
    sim().native(false).max_stall(ms(0)).run(async |reactor| -> Result<()> {
        let (network, log, _) = dial_a_logger(&reactor).await?;
        // The proof is sent after two round trips.
        time::sleep(ms(7) / 2).await;
        network.everywhere().latency(ms(2_000)..=ms(2_000));
        time::sleep(ms(1)).await;
        network.heal();
        time::sleep(ms(3_000)).await;
        reactor.bus().send("numbers", 1_u32)?;
        time::sleep(ms(10)).await;
        assert_eq!(log.all(), [1]);
        Ok(())
    });
}

#[test]
fn cluster_loss_is_timeout_and_a_silent_link_closes_after_two_intervals() {
    sim().native(false).max_stall(ms(0)).run(async |reactor| -> Result<()> {
        let (a, b) = (node("a").await?, node("b").await?);
        let cluster = join(&reactor, &["a", "b"]).await?;
        time::sleep(ms(100_500)).await;
        assert_eq!(cluster.nodes("who"), 2, "pings keep an idle link up");
        assert_eq!([ask(&reactor, "who").await?, ask(&reactor, "who").await?], ["a", "b"]);

        a.crash();
        let crashed = time::now();
        assert_eq!(failure(ask(&reactor, "who").await), Failure::Timeout);
        time::sleep_until(crashed + ms(39_900)).await;
        assert_eq!(link(&cluster, "a:7000"), "up");
        time::sleep(ms(200)).await;
        assert_eq!(link(&cluster, "a:7000"), "the peer did not answer a ping");
        assert_eq!([ask(&reactor, "who").await?, ask(&reactor, "who").await?], ["b", "b"]);

        b.kill();
        until(|| cluster.nodes("who") == 0).await;
        assert_eq!(failure(ask(&reactor, "who").await), Failure::Timeout);
        Network::current().heal();
        time::timeout(ms(1_100), cluster.wait_for_nodes("who", 2)).await?
    });
}

#[test]
fn a_link_that_takes_nothing_holds_8_mib_and_then_discards() {
    sim().seeds(1).native(false).run(async |reactor| -> Result<()> {
        node("a").await?;
        join(&reactor, &["a"]).await?;
        Network::current().everywhere().hold();
        let mut requests = Vec::new();
        for _ in 0..12 {
            requests.push(reactor.bus().request::<String>("who", "x".repeat(1_000_000)));
            time::sleep(ms(1)).await;
        }
        Network::current().heal();
        let answers = futures_util::future::join_all(requests).await;
        // One is being written, and eight wait.
        assert!(answers[..9].iter().all(Result::is_ok));
        assert!(answers[9..].iter().all(|answer| failure(answer.clone()) == Failure::Timeout));
        assert_eq!(ask(&reactor, "who").await?, "a");
        Ok(())
    });
}

#[test]
fn a_consumer_that_is_behind_keeps_its_link_and_loses_nothing() {
    sim().loops(2).seeds(2).native(false).max_stall(ms(0)).run(async |reactor| -> Result<()> {
        let log = Log::default();
        let a = node_with("a", |b| b, log.set_up()).await?;
        // The consumer's node does not know of this shorter interval.
        let builder = Cluster::builder(SECRET).peers(["a:7000"]).ping_interval(ms(100));
        let cluster = builder.join(&reactor).await?;
        cluster.share::<u32, ()>("numbers")?;
        cluster.wait_for_nodes("numbers", 1).await?;
        drop(a.run(async |_| reloop::thread::sleep(ms(900))));
        (0..5_000_u32).try_for_each(|number| reactor.bus().send("numbers", number))?;
        time::sleep(ms(2_000)).await;
        assert_eq!(log.all().len(), 5_000);
        Ok(())
    });
}

#[test]
fn a_slow_link_stays_up_while_its_ping_waits_behind_messages() {
    sim().seeds(2).native(false).max_stall(ms(0)).run(async |reactor| -> Result<()> {
        node("a").await?;
        let builder = Cluster::builder(SECRET).peers(["a:7000"]).ping_interval(ms(100));
        let cluster = builder.join(&reactor).await?;
        cluster.share::<String, String>("who")?;
        cluster.wait_for_nodes("who", 1).await?;
        Network::current().everywhere().slow_reader(Some(100_000));
        assert_eq!(reactor.bus().request::<String>("who", "x".repeat(200_000)).await?, "a");
        Ok(())
    });
}

pub(super) struct Registry(pub(super) UnboundedReceiver<Vec<String>>);

impl Membership for Registry {
    async fn next_peers(&mut self) -> Option<Vec<String>> {
        self.0.recv().await
    }
}

#[test]
fn membership_adds_and_removes_peers() {
    sim().run(async |reactor| -> Result<()> {
        let (_a, _b, (lists, changes)) = (node("a").await?, node("b").await?, unbounded_channel());
        let cluster = Cluster::builder(SECRET).membership(Registry(changes)).join(&reactor).await?;
        cluster.share::<String, String>("who")?;
        for (peer, name) in [("a:7000", "a"), ("b:7000", "b"), ("a:7000", "a")] {
            lists.send(vec![peer.into(), "nonsense".into()]).unwrap();
            until(|| link(&cluster, peer) == "up").await;
            cluster.wait_for_nodes("who", 1).await?;
            assert_eq!([ask(&reactor, "who").await?, ask(&reactor, "who").await?], [name; 2]);
        }
        assert!(link(&cluster, "nonsense").contains("is no address"));
        lists.send(Vec::new()).unwrap();
        until(|| cluster.links().is_empty()).await;
        assert_eq!(failure(ask(&reactor, "who").await), Failure::NoHandlers);
        Ok(())
    });
}

#[test]
fn leaving_frees_the_port_and_the_bus_for_another_join() {
    sim().run(async |reactor| -> Result<()> {
        node("a").await?;
        let builder = || Cluster::builder(SECRET).listen("test:7000").peers(["a:7000"]);
        for _ in 0..2 {
            let cluster = builder().join(&reactor).await?;
            let second = builder().join(&reactor).await.unwrap_err();
            assert_eq!(second.to_string(), "this reactor is in a cluster already");
            cluster.share::<String, String>("who")?;
            cluster.wait_for_nodes("who", 1).await?;
            assert_eq!(ask(&reactor, "who").await?, "a");

            let own = cluster.clone();
            let waiting = reloop::spawn(async move { own.wait_for_nodes("who", 2).await });
            cluster.leave().await?;
            cluster.leave().await?;
            assert!(matches!(waiting.await?, Err(Error::Closed)));
            assert_eq!(failure(ask(&reactor, "who").await), Failure::NoHandlers);
            assert!(reloop::net::connect("test:7000").await.is_err());
        }
        Ok(())
    });
}

#[test]
fn leaving_or_closing_the_reactor_settles_the_requests_to_other_nodes() {
    sim().run(async |_| -> Result<()> {
        let set_up = |reactor: &Reactor, cluster: &Cluster| {
            answer_as(reactor, "never", "a")?.pause();
            cluster.share::<String, String>("never")
        };
        node_with("a", |b| b, set_up).await?;
        let other = Reactor::builder().loops(1).build()?;
        for closes in [false, true] {
            let cluster = join(&other, &["a"]).await?;
            cluster.share::<String, String>("never")?;
            let request = other.bus().request::<String>("never", String::new());
            if closes { other.close() } else { cluster.leave() }.await?;
            assert!(matches!(request.await, Err(Error::Closed)));
            cluster.leave().await?;
        }
        Ok(())
    });
}
