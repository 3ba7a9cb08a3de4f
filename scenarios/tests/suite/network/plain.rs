//! Hosts and sockets that know nothing of a reactor.

use super::{secs, serve_echo, sim};
use crate::support::{assert_says, ms};
use reloop_sim::hosts::{Fault, Faults, Host, Network};
use reloop_sim::{Mode, Sim};
use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read, Result, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::thread::sleep;
use std::time::{Instant, SystemTime, UNIX_EPOCH};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

fn sealed() -> Sim {
    sim().mode(Mode::Sealed).ignore_variables()
}

fn blocking_echo() -> Host {
    Network::current().host_fn("echo", || {
        for stream in TcpListener::bind("0.0.0.0:7")?.incoming() {
            let stream = stream?;
            std::thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
        Ok(())
    })
}

fn round_trip(mut stream: &TcpStream) -> Result<()> {
    let mut byte = [7];
    stream.write_all(&byte)?;
    stream.read_exact(&mut byte).inspect(|()| assert_eq!(byte, [7]))
}

#[test]
fn std_and_tokio_talk_to_a_reactor_and_it_to_them() {
    sealed().run(async |_| {
        let network = Network::current();
        blocking_echo();
        network.host("reactor", serve_echo).await?;
        network.host_async("tokio", async || {
            let listener = tokio::net::TcpListener::bind("0.0.0.0:7").await?;
            tokio::spawn(async move {
                let (mut stream, _) = listener.accept().await?;
                let (mut reader, mut writer) = stream.split();
                tokio::io::copy(&mut reader, &mut writer).await
            });
            Ok(())
        });
        for address in ["echo:7", "tokio:7"] {
            super::round_trip(&mut reloop::net::connect(address).await?).await?;
        }
        let mut stream = tokio::net::TcpStream::connect("reactor:7").await?;
        stream.write_u8(9).await?;
        assert_eq!(stream.read_u8().await?, 9);
        reloop::Result::<_>::Ok(())
    });
}

#[test]
fn ipv6_loopback_works() {
    sealed().run_fn(|| {
        let listener = TcpListener::bind("[::1]:0")?;
        let client = TcpStream::connect(listener.local_addr()?)?;
        assert_eq!(listener.accept()?.1, client.local_addr()?);
        assert!(client.local_addr()?.is_ipv6());
        Result::Ok(())
    });
}

#[test]
fn each_outage_gives_its_own_error() {
    sealed().run_fn(|| {
        let (host, links) = (blocking_echo(), Network::current().around("echo"));
        let (connect, kind) = (|| TcpStream::connect("echo:7"), |error: io::Error| error.kind());

        let stream = connect()?;
        round_trip(&stream)?;
        links.reset();
        assert_eq!(round_trip(&stream).map_err(kind), Err(ErrorKind::ConnectionReset));

        links.partition();
        let start = Instant::now();
        assert_eq!(connect().map_err(kind).err(), Some(ErrorKind::TimedOut));
        assert_eq!(start.elapsed().as_secs(), 127);
        links.repair();
        Network::current().one_way("echo", "test").partition();
        assert_eq!(connect().map_err(kind).err(), Some(ErrorKind::TimedOut));
        links.repair();

        let stream = connect()?;
        round_trip(&stream)?;
        host.kill();
        assert_eq!((&stream).read(&mut [0])?, 0);
        assert_eq!(connect().map_err(kind).err(), Some(ErrorKind::ConnectionRefused));

        host.restart();
        let stream = connect()?;
        stream.set_read_timeout(Some(secs(5)))?;
        host.crash();
        assert_eq!(round_trip(&stream).map_err(kind), Err(ErrorKind::WouldBlock));
        host.restart();
        round_trip(&connect()?)
    });
}

#[test]
fn a_client_that_retries_outlasts_every_seeded_fault() {
    sealed().seeds(200).run_fn(|| {
        blocking_echo();
        let faults = Network::current().inject(Faults::all(), secs(2));
        let attempt = || {
            let stream = TcpStream::connect("echo:7")?;
            stream.set_read_timeout(Some(ms(300)))?;
            round_trip(&stream)
        };
        for _ in 0..20 {
            while attempt().is_err() {
                sleep(ms(50));
            }
            sleep(ms(50));
        }
        faults.into_completion().wait()?;
        reloop::Result::<_>::Ok(attempt()?)
    });
}

/// How 40 numbered datagrams arrive, over all seeds.
fn fates_of_datagrams(fault: fn(&Network)) -> Vec<String> {
    let report = sim().ignore_variables().run_fn(move || {
        let (network, inbox) = (Network::current(), UdpSocket::bind("0.0.0.0:9")?);
        let sender = network.host_fn("sender", || Ok(()));
        fault(&network);
        sender.run_fn(|| {
            let socket = UdpSocket::bind("0.0.0.0:0")?;
            (0..40)
                .try_for_each(|number| socket.send_to(&[number], "test:9").map(|_| sleep(ms(10))))
        })??;
        inbox.set_read_timeout(Some(secs(1)))?;
        let (mut got, mut byte) = (Vec::new(), [0]);
        while inbox.recv(&mut byte).is_ok() {
            got.push(byte[0]);
        }
        let distinct = BTreeSet::from_iter(got.clone()).len();
        let is_overtaken =
            |at: usize| !got[..at].contains(&got[at]) && got[..at].iter().any(|it| *it > got[at]);
        let checks = [
            ("lost", distinct < 40),
            ("repeated", distinct < got.len()),
            ("reordered", (0..got.len()).any(is_overtaken)),
        ];
        let fates = checks.iter().filter(|it| it.1).map(|it| it.0);
        reloop::Result::<_>::Ok(reloop_sim::Value(Vec::from_iter(fates)))
    });
    Vec::from_iter(BTreeSet::from_iter(report.results::<Vec<String>>().concat()))
}

#[test]
fn datagrams_are_lost_repeated_and_reordered_only_when_asked() {
    assert_eq!(fates_of_datagrams(|_| ()), [""; 0]);
    assert_eq!(fates_of_datagrams(|it| it.everywhere().loss(0.2)), ["lost"]);
    assert_eq!(fates_of_datagrams(|it| it.everywhere().repeat_datagrams(0.2)), ["repeated"]);
    assert_eq!(fates_of_datagrams(|it| it.everywhere().reorder_datagrams(0.2)), ["reordered"]);
    let seeded = |network: &Network| {
        drop(network.inject(Faults::only([Fault::Repeat, Fault::Reorder]), secs(1)));
    };
    assert_eq!(fates_of_datagrams(seeded), ["reordered", "repeated"]);
}

#[test]
fn an_address_that_no_host_has_is_named_with_its_line() {
    let line = line!() + 2;
    let failure = sealed().try_run_fn(|| {
        let error = TcpStream::connect("192.0.2.1:80").unwrap_err();
        assert!(TcpStream::connect("nowhere.invalid:80").is_err());
        Result::<()>::Err(error)
    });
    let place = format!("plain.rs:{line}");
    let parts = ["No route to host", "the address 192.0.2.1", &place, "\"nowhere.invalid\""];
    assert_says(failure.unwrap_err(), &parts);
}

#[test]
fn an_option_with_no_model_is_refused_by_name() {
    let failure = sealed().try_run_fn(|| {
        UdpSocket::bind("0.0.0.0:9")?.join_multicast_v4(&[224, 0, 0, 9].into(), &[0; 4].into())
    });
    assert_says(failure.unwrap_err(), &["is not simulated, and was refused", "plain.rs"]);
}

#[test]
fn a_host_that_fails_fails_the_run() {
    let failure = sealed().try_run_fn(|| {
        Network::current().host_fn("db", || Err("no licence".into()));
    });
    assert_says(failure.unwrap_err().cause(), &["host \"db\" failed: no licence"]);
}

#[test]
fn work_on_a_host_ends_with_it() {
    sealed().run_fn(|| {
        let host = blocking_echo();
        let own = host.clone();
        assert_says(host.run_fn(move || own.crash()).unwrap_err(), &["is down"]);
        assert_says(host.run_fn(|| ()).unwrap_err(), &["is down"]);
        host.restart();
        assert_eq!(host.run_fn(|| 7).unwrap(), 7);
    });
}

#[test]
fn a_test_sets_the_date_and_a_host_may_disagree() {
    sealed().date(" 2031-05-17 ").run_fn(|| {
        let seconds = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        assert_eq!(seconds(), 1_936_742_400);
        let host = blocking_echo();
        host.set_date(SystemTime::now() - secs(90));
        sleep(secs(10));
        host.restart();
        assert_eq!([seconds(), host.run_fn(seconds).unwrap()], [1_936_742_410, 1_936_742_320]);
    });
}

type Blocking = fn() -> Result<()>;

#[test]
fn a_blocking_call_on_a_loop_is_a_warning_or_a_failure() {
    let calls: [(&str, Blocking); 5] = [
        ("a write to a file", || tempfile::tempfile()?.write_all(b"x")),
        ("`fsync`", || tempfile::tempfile()?.sync_all()),
        ("a name lookup", || std::net::ToSocketAddrs::to_socket_addrs("localhost:1").map(drop)),
        ("a blocking socket", || TcpStream::connect((blocking_echo().ip(), 7)).map(drop)),
        ("a write to a file", || {
            Network::current().mount_disks("/data");
            std::fs::write("/data/a", "x")
        }),
    ];
    for (name, call) in calls {
        let warnings = sealed().run(move |_| async move { call() }).warnings().join("\n");
        assert_says(warnings, &[&format!("{name} blocked an event loop"), "plain.rs"]);
        let strict = sealed().fail_on_blocking_calls(true);
        assert_says(
            strict.try_run(move |_| async move { call() }).unwrap_err(),
            &[name, "plain.rs"],
        );
        strict.run(move |reactor| async move {
            reloop::Result::<_>::Ok(reactor.context().execute_blocking(call).await??)
        });
    }
}
