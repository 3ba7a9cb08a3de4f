//! Each fault of a link, and its undo.

use super::{echo_host, kind, pattern, round_trip, secs, serve_echo, sim, stays_silent};
use crate::support::{assert_snapshot, ms};
use futures_util::future::try_join;
use reloop::{Result, net, probe, sometimes, time};
use reloop_sim::hosts::Network;
use std::io::ErrorKind;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[test]
fn latency_delays_each_way_and_heal_returns_to_normal() {
    sim().run(async |_| -> Result<()> {
        let (network, _, mut stream) = echo_host().await?;
        assert_eq!(round_trip(&mut stream).await?, ms(2));
        network.normal_latency(ms(3)..=ms(3));
        network.one_way("test", "echo").latency(ms(40)..=ms(40));
        assert_eq!(round_trip(&mut stream).await?, ms(43));
        let start = time::now();
        net::connect("echo:7").await?;
        assert_eq!(start.elapsed(), ms(43));
        network.heal();
        assert_eq!(round_trip(&mut stream).await?, ms(6));
        Ok(())
    });
}

#[test]
fn jitter_spans_its_range_and_never_reorders() {
    sim().seeds(64).run(async |_| -> Result<()> {
        let (network, _, mut stream) = echo_host().await?;
        network.one_way("test", "echo").latency(ms(10)..=ms(26));
        let time = round_trip(&mut stream).await?;
        assert!((ms(11)..=ms(27)).contains(&time), "{time:?}");
        sometimes!(time < ms(14));
        sometimes!(time > ms(24));
        for byte in pattern(50) {
            stream.write_u8(byte).await?;
        }
        let mut echoed = [0; 50];
        stream.read_exact(&mut echoed).await?;
        assert_eq!(echoed[..], pattern(50));
        Ok(())
    });
}

#[test]
fn loss_costs_a_doubling_wait_and_never_the_connection() {
    sim().run(async |_| -> Result<()> {
        let (network, _, mut stream) = echo_host().await?;
        let link = network.one_way("echo", "test");
        link.loss(0.5);
        let extra = (round_trip(&mut stream).await? - ms(2)).as_millis();
        assert!([0, 200, 600, 1_400, 3_000, 6_200, 12_600].contains(&extra), "{extra}");
        sometimes!(extra == 0);
        sometimes!(extra == 200);
        link.loss(1.0);
        assert_eq!(round_trip(&mut stream).await?, ms(12_602));
        link.loss(0.0);
        assert_eq!(round_trip(&mut stream).await?, ms(2));
        Ok(())
    });
}

#[test]
fn a_partition_is_silent_and_its_repair_loses_nothing() {
    sim().run(async |_| -> Result<()> {
        let (network, _, mut stream) = echo_host().await?;
        network.host("other", serve_echo).await?;
        stream.write_u8(1).await?;
        network.between("test", "echo").partition();
        assert!(stays_silent(&mut stream, secs(600)).await);
        round_trip(&mut net::connect("other:7").await?).await?;
        network.between("echo", "test").repair();
        assert_eq!(stream.read_u8().await?, 1);
        // The time that it waited does not count against it later.
        network.around("echo").partition();
        stream.write_u8(2).await?;
        assert!(stays_silent(&mut stream, secs(600)).await);
        network.everywhere().repair();
        assert_eq!(stream.read_u8().await?, 2);
        Ok(())
    });
}

#[test]
fn a_long_partition_times_out_a_connect_and_a_sender_but_not_an_idle_connection() {
    sim().run(async |_| -> Result<()> {
        let (network, _, mut idle) = echo_host().await?;
        let mut busy = net::connect("echo:7").await?;
        round_trip(&mut busy).await?;
        network.around("echo").partition();
        let start = time::now();
        busy.write_u8(1).await?;
        assert_eq!(kind(net::connect("echo:7").await), ErrorKind::TimedOut);
        assert_eq!(start.elapsed().as_secs(), 127);
        assert_eq!(kind(busy.read_u8().await), ErrorKind::TimedOut);
        assert_eq!(start.elapsed().as_secs(), 924);
        assert_eq!(kind(busy.write_u8(1).await), ErrorKind::TimedOut);
        network.heal();
        round_trip(&mut idle).await?;
        Ok(())
    });
}

#[test]
fn a_one_way_partition_lets_the_request_in_and_keeps_the_answer() {
    let report = sim().run(async |_| -> Result<()> {
        let network = Network::current();
        let serve = async |mut stream: net::TcpStream| {
            probe::note("heard", stream.read_u8().await?);
            Ok(stream.write_u8(2).await?)
        };
        network
            .host("server", move |_| async move { net::listen("server:1", serve).await.map(drop) })
            .await?;
        let mut stream = net::connect("server:1").await?;
        network.one_way("server", "test").partition();
        stream.write_u8(1).await?;
        assert!(stays_silent(&mut stream, secs(60)).await);
        assert!(time::timeout(secs(60), net::connect("server:1")).await.is_err());
        Ok(())
    });
    assert_eq!(report.summary().noted("heard"), ["1"]);
}

#[test]
fn a_hold_never_times_out() {
    sim().run(async |_| -> Result<()> {
        let (network, _, mut stream) = echo_host().await?;
        network.everywhere().hold();
        stream.write_u8(1).await?;
        let connecting = reloop::spawn(net::connect("echo:7"));
        assert!(stays_silent(&mut stream, secs(86_400)).await);
        network.everywhere().release();
        assert_eq!(stream.read_u8().await?, 1);
        round_trip(&mut connecting.await??).await?;
        Ok(())
    });
}

#[test]
fn a_reset_fails_both_ends_and_new_connections_work() {
    sim().run(async |_| -> Result<()> {
        let (network, host, mut outgoing) = echo_host().await?;
        let (promise, ended) = reloop::Context::current().unwrap().promise();
        net::listen("test:1", move |mut stream| {
            let promise = promise.clone();
            async move { promise.complete(kind(stream.read_u8().await)) }
        })
        .await?;
        let _incoming = host.run(|_| net::connect("test:1")).await??;
        time::sleep(ms(5)).await;
        outgoing.write_u8(1).await?;
        network.between("test", "echo").reset();
        assert_eq!(kind(outgoing.read_u8().await), ErrorKind::ConnectionReset);
        assert_eq!(kind(outgoing.write_u8(1).await), ErrorKind::BrokenPipe);
        assert_eq!(ended.await?, ErrorKind::ConnectionReset);
        round_trip(&mut net::connect("echo:7").await?).await?;
        Ok(())
    });
}

#[test]
fn refusal_stops_new_connections_only() {
    sim().run(async |_| -> Result<()> {
        let (network, _, mut stream) = echo_host().await?;
        network.around("echo").refuse();
        assert_eq!(kind(net::connect("echo:7").await), ErrorKind::ConnectionRefused);
        round_trip(&mut stream).await?;
        network.around("echo").admit();
        round_trip(&mut net::connect("echo:7").await?).await?;
        Ok(())
    });
}

#[test]
fn a_slow_reader_holds_the_writer_back() {
    sim().seeds(4).run(async |_| -> Result<()> {
        let (network, _, stream) = echo_host().await?;
        let (mut reader, mut writer) = tokio::io::split(stream);
        let mut time_to_write = async || {
            let (start, sent, mut echoed) = (time::now(), pattern(165_536), vec![0; 165_536]);
            let write = async { writer.write_all(&sent).await.map(|()| start.elapsed()) };
            let (time, _) = try_join(write, reader.read_exact(&mut echoed)).await?;
            assert!(echoed == sent);
            Result::<_>::Ok(time)
        };
        network.one_way("test", "echo").slow_reader(Some(100_000));
        let time = time_to_write().await?;
        assert!(
            (ms(1_080)..=ms(1_100)).contains(&time),
            "all but a window is read by then, in steps of a third of the send buffer: {time:?}"
        );
        network.one_way("test", "echo").slow_reader(None);
        assert!(time_to_write().await? < ms(10));
        Ok(())
    });
}

#[test]
fn short_io_cuts_reads_and_writes_until_it_is_undone() {
    sim().run(async |_| -> Result<()> {
        let (network, _, mut stream) = echo_host().await?;
        let mut counts = async || {
            let written = stream.write(&[0; 100]).await?;
            time::sleep(ms(10)).await;
            let read = stream.read(&mut [0; 100]).await?;
            stream.read_exact(&mut vec![0; written - read]).await?;
            Result::<_>::Ok((written, read))
        };
        network.everywhere().short_io(true);
        let (written, read) = counts().await?;
        sometimes!(written < 100);
        sometimes!(read < written);
        network.everywhere().short_io(false);
        assert_eq!(counts().await?, (100, 100));
        Ok(())
    });
}

#[test]
fn a_fault_covers_later_hosts_and_never_loopback() {
    sim().run(async |_| -> Result<()> {
        let network = Network::current();
        network.everywhere().refuse();
        let host = network.host("echo", serve_echo).await?;
        assert_eq!(kind(net::connect("echo:7").await), ErrorKind::ConnectionRefused);
        for own in ["localhost:7", "echo:7"] {
            let time = host.run(async move |_| round_trip(&mut net::connect(own).await?).await);
            assert_eq!(time.await??, ms(0));
        }
        Ok(())
    });
}

#[test]
fn faults_show_in_the_timeline() {
    let timeline = sim().timeline(0, async |_| -> Result<()> {
        let (network, host, mut stream) = echo_host().await?;
        network.one_way("echo", "test").partition();
        stream.write_u8(1).await?;
        time::sleep(ms(10)).await;
        host.kill();
        network.heal();
        assert_eq!(stream.read_u8().await?, 1);
        Ok(())
    });
    assert_snapshot("timelines", "faults", &timeline);
}
