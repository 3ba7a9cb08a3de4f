//! Where messages go, and what comes back.

use super::*;
use futures_util::StreamExt;
use reloop::thread;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[test]
fn cluster_routing_rotates_over_nodes_and_then_over_their_consumers() {
    sim().run(async |reactor| -> Result<()> {
        node("a").await?;
        node_with("b", |b| b, |reactor, _| answer_as(reactor, "who", "b2").map(drop)).await?;
        let cluster = join(&reactor, &["a", "b"]).await?;
        answer_as(&reactor, "who", "here")?;
        assert_eq!(cluster.nodes("who"), 3);
        let mut answers = Vec::new();
        for _ in 0..6 {
            answers.push(ask(&reactor, "who").await?);
        }
        assert_eq!(answers, ["a", "b2", "here", "a", "b", "here"]);
        Ok(())
    });
}

#[test]
fn cluster_routing_keeps_local_consumers_and_unshared_addresses_local() {
    sim().run(async |reactor| -> Result<()> {
        let set_up = |reactor: &Reactor, cluster: &Cluster| {
            for address in ["who", "private"] {
                reactor.bus().local_consumer(address)?.handle(async |message: Message<String>| {
                    message.reply("local".to_owned());
                    Ok(())
                });
            }
            answer_as(reactor, "unshared", "a")?;
            cluster.share::<String, String>("private")
        };
        let a = node_with("a", |b| b, set_up).await?;
        let cluster = join(&reactor, &["a"]).await?;
        for address in ["private", "unshared"] {
            cluster.share::<String, String>(address)?;
            assert_eq!(failure(ask(&reactor, address).await), Failure::NoHandlers);
        }
        for _ in 0..3 {
            assert_eq!(ask(&reactor, "who").await?, "a");
        }
        assert_eq!(a.run(async |own| ask(&own, "who").await).await??, "local");
        Ok(())
    });
}

#[test]
fn a_publish_reaches_each_consumer_of_each_node_once_however_the_peers_are_listed() {
    sim().run(async |reactor| -> Result<()> {
        let log = Log::default();
        let a = node_with("a", |b| b, log.set_up()).await?;
        let (once, again) = (log.set_up(), log.set_up());
        node_with("b", |b| b, move |r, c| once(r, c).and(again(r, c))).await?;
        let peers = format!("a:7000\r\n\n B:7000 \nb:7000\n{}:7000\ntest:7000\n", a.ip());
        let builder = Cluster::builder(SECRET).listen("test:7000").peers(peers.split('\n'));
        let cluster = builder.join(&reactor).await?;
        log.set_up()(&reactor, &cluster)?;
        let settled = |text: &str| text == "up" || text.starts_with("it is the same node as");
        until(|| {
            cluster.links().len() == 3
                && cluster.links().keys().all(|peer| settled(&link(&cluster, peer)))
        })
        .await;
        cluster.wait_for_nodes("numbers", 3).await?;
        assert_eq!(cluster.nodes("numbers"), 3);

        reactor.bus().publish("numbers", 1_u32)?;
        reactor.bus().publish("numbers", 2_u32)?;
        until(|| log.all().iter().filter(|number| **number == 2).count() == 4).await;
        assert_eq!(log.all().len(), 8);
        Ok(())
    });
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Command {
    Echo { text: String },
    Fail,
    ReplyWrongly,
    ReplyAtLength(usize),
    Unencodable(BTreeMap<(u8, u8), u8>),
}

fn obey(reactor: &Reactor, cluster: &Cluster) -> Result<()> {
    reactor.bus().consumer("commands")?.handle(async |message: Message<Command>| {
        match message.body() {
            Command::Echo { text } => message.reply(format!("{text} {:?}", message.header("TAG"))),
            Command::Fail => message.fail(409, "out of stock"),
            Command::ReplyAtLength(length) => message.reply("x".repeat(*length)),
            _ => message.reply(7),
        }
        Ok(())
    });
    cluster.share::<Command, String>("commands")
}

#[test]
fn bodies_headers_and_failures_cross_and_what_cannot_is_a_clear_error() {
    sim().run(async |reactor| -> Result<()> {
        node_with("a", |b| b.max_frame(4_096), obey).await?;
        let cluster = join(&reactor, &["a"]).await?;
        cluster.share::<Command, String>("commands")?;
        let bus = reactor.bus().header("Tag", "é\r\n");
        let echo = |text: &str| Command::Echo { text: text.into() };
        let error = async |command| bus.request::<String>("commands", command).await.unwrap_err();

        let failed = error(Command::Fail).await;
        assert!(matches!(failed, Error::Request { failure: Failure::Recipient, code: 409, .. }));
        assert_eq!(failed.to_string(), "out of stock");
        for (command, why) in [
            (Command::ReplyWrongly, "found `i32`"),
            (Command::ReplyAtLength(5_000), "over the cluster's limit of 4096"),
            (echo(&"x".repeat(5_000)), "over the cluster's limit of 4096"),
            (Command::Unencodable([((1, 2), 3)].into()), r#"cannot encode a body for "commands""#),
        ] {
            let text = error(command).await.to_string();
            assert!(text.contains(why), "{text}");
        }
        assert!(matches!(bus.send("commands", echo(&"x".repeat(5_000))), Err(Error::Invalid(_))));
        assert!(matches!(bus.send("commands", 7), Err(Error::WrongBodyType { .. })));
        assert!(matches!(
            cluster.share::<u8, String>("commands"),
            Err(Error::WrongBodyType { .. })
        ));
        let wrong_reply = bus.request::<u8>("commands", echo("")).await;
        assert!(matches!(wrong_reply, Err(Error::WrongBodyType { .. })));

        assert_eq!(bus.request::<String>("commands", echo("ü")).await?, r#"ü Some("é\r\n")"#);
        Ok(())
    });
}

#[test]
fn nodes_that_disagree_about_a_type_fail_the_request_and_keep_the_link() {
    sim().run(async |reactor| -> Result<()> {
        node_with("a", |b| b, obey).await?;
        join(&reactor, &["a"]).await?.share::<String, u8>("commands")?;
        for body in ["Dance", "Fail\0"] {
            let error = reactor.bus().request::<u8>("commands", body.to_owned()).await.unwrap_err();
            assert!(
                error.to_string().contains(r#"cannot decode a body for "commands""#),
                "{error}"
            );
        }
        assert_eq!(ask(&reactor, "who").await?, "a");
        Ok(())
    });
}

#[test]
fn a_request_that_a_remote_buffer_discards_fails_at_once() {
    sim().run(async |reactor| -> Result<()> {
        let set_up = |reactor: &Reactor, cluster: &Cluster| {
            let full = answer_as(reactor, "full", "a")?;
            full.pause();
            full.set_max_buffered(0);
            cluster.share::<String, String>("full")
        };
        node_with("a", |b| b, set_up).await?;
        join(&reactor, &["a"]).await?.share::<String, String>("full")?;
        let error = ask(&reactor, "full").await.unwrap_err();
        assert!(error.to_string().starts_with("Discarded the request"), "{error}");
        Ok(())
    });
}

#[test]
fn a_stale_subscription_is_a_timeout_and_a_known_absence_is_no_handlers() {
    sim().native(false).run(async |reactor| -> Result<()> {
        let a =
            node_with("a", |b| b, |_, cluster| cluster.share::<String, String>("brief")).await?;
        let cluster = join(&reactor, &["a"]).await?;
        cluster.share::<String, String>("brief")?;
        let consumer = a.run(async |own| answer_as(&own, "brief", "a")).await??;
        cluster.wait_for_nodes("brief", 1).await?;
        Network::current().one_way("a", "test").hold();
        consumer.unregister();
        assert_eq!(failure(ask(&reactor, "brief").await), Failure::Timeout);
        Network::current().heal();
        until(|| cluster.nodes("brief") == 0).await;
        assert_eq!(failure(ask(&reactor, "brief").await), Failure::NoHandlers);
        Ok(())
    });
}

#[test]
fn a_burst_does_not_overflow_a_consumer_that_keeps_up() {
    sim().seeds(2).run(async |reactor| -> Result<()> {
        let a = node_with("a", |b| b, |_, cluster| cluster.share::<u32, ()>("numbers")).await?;
        let cluster = join(&reactor, &["a"]).await?;
        cluster.share::<u32, ()>("numbers")?;
        let received = a.run(async |own| {
            let numbers = own.bus().consumer::<u32>("numbers")?.map(|message| *message.body());
            Result::<_>::Ok(numbers.take(3_000).collect::<Vec<_>>().await)
        });
        cluster.wait_for_nodes("numbers", 1).await?;
        (0..3_000_u32).try_for_each(|number| reactor.bus().send("numbers", number))?;
        assert!(time::timeout(ms(20_000), received).await??? == Vec::from_iter(0..3_000));
        Ok(())
    });
}

#[test]
fn a_consumer_that_is_behind_stops_the_link_from_being_read() {
    sim().loops(2).seeds(1).native(false).run(async |reactor| -> Result<()> {
        let log = Log::default();
        let numbers = log.set_up();
        let set_up =
            move |r: &Reactor, c: &Cluster| numbers(r, c).and(c.share::<String, String>("free"));
        let a = node_with("a", |b| b, set_up).await?;
        // This one is on the cluster's own loop, and so is free to answer.
        let other_loop = async |own: Reactor| {
            let (_, context) = (own.new_context(), own.new_context());
            context.launch(async move || answer_as(&own, "free", "a").map(drop)).await?
        };
        a.run(other_loop).await??;
        let cluster = join(&reactor, &["a"]).await?;
        cluster.share::<u32, ()>("numbers")?;
        cluster.share::<String, String>("free")?;
        let start = time::now();
        drop(a.run(async |_| thread::sleep(ms(500))));
        ask(&reactor, "free").await?;
        assert!(start.elapsed() < ms(500));
        (0..1_100_u32).try_for_each(|number| reactor.bus().send("numbers", number))?;
        ask(&reactor, "free").await?;
        assert!(start.elapsed() >= ms(500));
        until(|| log.all().len() == 1_100).await;
        Ok(())
    });
}
