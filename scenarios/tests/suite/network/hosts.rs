//! Hosts: their names, pauses, crashes and restarts.

use super::{echo_host, kind, pattern, round_trip, secs, serve_echo, sim, stays_silent};
use crate::support::ms;
use reloop::{Error, Reactor, Result, net, probe, sometimes, thread, time};
use reloop_sim::hosts::{Faults, Host, Network};
use reloop_sim::{FailureKind, Mode, Sim};
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[reloop_sim::test(loops = 1, seeds = 16)]
async fn each_host_has_its_own_name_ports_loopback_and_reactor(own: Reactor) -> Result<()> {
    let start = async |_| {
        let greet = async |mut stream: net::TcpStream| {
            Ok(stream.write_all(thread::current().name().as_bytes()).await?)
        };
        net::listen("0.0.0.0:80", greet).await?;
        net::listen("127.0.0.1:81", greet).await.map(drop)
    };
    let greeting = async |address: String| {
        let mut text = String::new();
        net::connect(address).await?.read_to_string(&mut text).await?;
        Result::<_>::Ok(text)
    };
    let network = Network::current();
    let a = network.host(" A\n", start).await?;
    let b = network.host_with("b", Reactor::builder().loops(3), start).await?;
    assert_eq!(greeting("A:80".into()).await?, "a/event-loop-0");
    assert_eq!(greeting(format!("{}:80", b.ip())).await?, "b/event-loop-0");
    assert_eq!(a.run(move |_| greeting("b:80".into())).await??, "b/event-loop-0");
    assert_eq!(a.run(move |_| greeting("localhost:81".into())).await??, "a/event-loop-0");
    assert_eq!(kind(greeting("a:81".into()).await), ErrorKind::ConnectionRefused);
    assert_eq!(kind(a.run(move |_| greeting("c:80".into())).await?), ErrorKind::NotFound);
    let foreign = a.run(|_| net::listen("b:82", async |_| Ok(()))).await?;
    assert_eq!(kind(foreign), ErrorKind::AddrNotAvailable);
    assert_eq!((own.loops(), b.run(async |reactor| reactor.loops()).await?), (1, 3));
    Ok(())
}

#[reloop_sim::test(loops = 1, seeds = 1)]
async fn a_bad_name_or_a_failed_start_is_an_error(_: Reactor) -> Result<()> {
    let network = Network::current();
    network.host("a", serve_echo).await?;
    for (name, why) in
        [("A", "already"), ("test", "already"), ("a:1", "no host name"), (" ", "no host name")]
    {
        let error = network.host(name, serve_echo).await.unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    let failed = network.host("b", async |_| Err(Error::other("no config"))).await;
    assert_eq!(failed.unwrap_err().to_string(), "no config");
    Ok(())
}

#[test]
fn a_misused_fault_fails_the_run_and_says_why() {
    type Misuse = fn(Network);
    let cases: [(Misuse, &str); 6] = [
        (|n| n.around("ecko").hold(), r#"no host "ecko"; the hosts are test, echo"#),
        (|n| n.between("echo", "ECHO").hold(), "a link joins two hosts"),
        (|n| n.everywhere().loss(f64::NAN), "NaN is no probability"),
        (|n| n.everywhere().latency(ms(2)..=ms(1)), "ends before it starts"),
        (|n| n.everywhere().slow_reader(Some(0)), "at least 1 byte"),
        (|n| drop(n.inject(Faults::all().on(["test"]), ms(1))), "takes no faults"),
    ];
    for (misuse, why) in cases {
        let scenario = move |_| async move { echo_host().await.map(|hosts| misuse(hosts.0)) };
        let failure = sim().ignore_variables().shrink_limit(ms(0)).try_run(scenario).unwrap_err();
        assert!(failure.cause().contains(why), "{failure}");
    }
}

#[test]
fn natively_a_scripted_outage_is_refused() {
    let crash = async |_| echo_host().await.map(|(_, host, _)| host.crash());
    let failure = Sim::new().loops(1).try_run_natively(crash).unwrap_err();
    assert!(failure.cause().contains("`native = false`"), "{failure}");
}

#[test]
fn a_paused_host_takes_bytes_and_answers_when_it_resumes() {
    sim().run(async |_| -> Result<()> {
        let (_, host, mut stream) = echo_host().await?;
        let timer = host.run(async |_| time::sleep(ms(10)).await);
        time::sleep(ms(1)).await;
        host.pause();
        let mut second = net::connect("echo:7").await?;
        stream.write_u8(1).await?;
        let timer = reloop::spawn(timer).into_completion();
        assert!(stays_silent(&mut stream, secs(3_600)).await);
        assert!(host.is_up() && !timer.is_complete());
        host.resume();
        assert_eq!(stream.read_u8().await?, 1);
        round_trip(&mut second).await?;
        timer.await?
    });
}

struct CountsDrop(Arc<AtomicU32>);

impl Drop for CountsDrop {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// Starts a task, a blocking task and a thread that all count for ever.
fn keep_counting(
    reactor: &Reactor,
    count: &Arc<AtomicU32>,
    spawn_thread: fn(Box<dyn FnOnce() + Send>),
) {
    let [task, blocking, thread] = [(); 3].map(|()| CountsDrop(count.clone()));
    let count_blocking = |counter: CountsDrop| loop {
        counter.0.fetch_add(1, SeqCst);
        thread::sleep(ms(1));
    };
    reloop::spawn(async move {
        loop {
            drop(CountsDrop(task.0.clone()));
            time::sleep(ms(1)).await;
        }
    });
    drop(reactor.context().execute_blocking(move || {
        let _busy = probe::track("counting");
        count_blocking(blocking)
    }));
    spawn_thread(Box::new(move || count_blocking(thread)));
}

fn a_crash_stops_everything(sim: Sim, spawn_thread: fn(Box<dyn FnOnce() + Send>)) {
    let report = sim.run(move |_| async move {
        let count = Arc::new(AtomicU32::new(0));
        let shared = count.clone();
        let start = move |reactor| {
            keep_counting(&reactor, &shared, spawn_thread);
            async { Ok(()) }
        };
        let host = Network::current().host("a", start).await?;
        for _ in 0..2 {
            let before = count.load(SeqCst);
            time::sleep(ms(5)).await;
            host.crash();
            let at_crash = count.load(SeqCst);
            assert!(at_crash >= before + 12, "{before}, and then {at_crash}");
            time::sleep(secs(1)).await;
            assert_eq!(count.load(SeqCst), at_crash);
            host.restart();
        }
        host.crash();
        Result::<_>::Ok(())
    });
    assert_eq!(report.summary().peak("counting"), Some(1));
}

#[test]
fn a_crash_stops_every_thread_and_runs_no_destructor() {
    for mode in [Mode::Sealed, Mode::Threads] {
        a_crash_stops_everything(sim().mode(mode), |body| drop(thread::spawn(body)));
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_crash_stops_a_std_thread_too() {
    sim().seeds(8).run(async |_| -> Result<()> {
        let count = Arc::new(AtomicU32::new(0));
        let (host, shared) = (Network::current().host("a", serve_echo).await?, count.clone());
        let count_to_ten = move || {
            while shared.fetch_add(1, SeqCst) < 9 {
                std::thread::sleep(ms(2));
            }
        };
        host.run(async |_| drop(std::thread::spawn(count_to_ten))).await?;
        time::sleep(ms(5)).await;
        host.crash();
        time::sleep(secs(1)).await;
        assert_eq!(count.load(SeqCst), 3);
        Ok(())
    });
}

#[test]
fn a_crash_is_silent_and_the_restarted_host_knows_no_old_connection() {
    sim().run(async |_| -> Result<()> {
        let (_, host, mut idle) = echo_host().await?;
        let mut busy = net::connect("echo:7").await?;
        round_trip(&mut busy).await?;
        let work = host.run(|_| std::future::pending::<()>());
        host.crash();
        assert_eq!(work.await.unwrap_err().to_string(), r#"host "echo" is down"#);
        assert!(!host.is_up() && host.run(async |_| ()).await.is_err());
        busy.write_u8(1).await?;
        let connecting = reloop::spawn(net::connect("echo:7"));
        assert!(stays_silent(&mut busy, secs(60)).await);

        host.restart();
        host.started().await?;
        assert_eq!(kind(busy.read_u8().await), ErrorKind::ConnectionReset);
        round_trip(&mut connecting.await??).await?;
        assert!(stays_silent(&mut idle, secs(60)).await, "it is half open");
        assert_eq!(kind(round_trip(&mut idle).await), ErrorKind::ConnectionReset);
        Ok(())
    });
}

#[test]
fn a_writer_that_waits_for_room_learns_of_a_crash() {
    sim().run(async |_| -> Result<()> {
        let (_, host, mut stream) = echo_host().await?;
        host.pause();
        let writing = reloop::spawn(async move { stream.write_all(&pattern(200_000)).await });
        time::sleep(ms(10)).await;
        host.crash();
        assert_eq!(kind(writing.await?), ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
fn a_kill_closes_connections_and_refuses_new_ones() {
    sim().run(async |_| -> Result<()> {
        let (_, host, mut stream) = echo_host().await?;
        host.kill();
        assert_eq!(stream.read(&mut [0]).await?, 0);
        assert_eq!(kind(net::connect("echo:7").await), ErrorKind::ConnectionRefused);
        host.restart();
        round_trip(&mut net::connect("echo:7").await?).await?;
        Ok(())
    });
}

#[test]
fn a_loop_that_ignores_the_end_of_a_stream_spends_the_step_budget() {
    let failure = sim().ignore_variables().max_steps(2_000).try_run(async |_| -> Result<()> {
        let (_, host, mut stream) = echo_host().await?;
        host.kill();
        while stream.read(&mut [0]).await? == 0 {}
        Ok(())
    });
    assert_eq!(failure.unwrap_err().kind(), FailureKind::StepBudget);
}

#[test]
fn a_host_can_crash_itself_and_its_last_write_may_be_lost() {
    sim().run(async |_| -> Result<()> {
        let host = Network::current().host("a", async |_| Ok(())).await?;
        let itself = host.clone();
        let serve = move |mut stream: net::TcpStream| {
            let host = itself.clone();
            async move {
                stream.write_u8(1).await?;
                host.crash();
                panic!("it ran on after its crash");
            }
        };
        host.run(|_| net::listen("a:1", serve)).await??;
        let is_lost = stays_silent(&mut net::connect("a:1").await?, secs(1)).await;
        sometimes!(is_lost);
        sometimes!(!is_lost);
        assert!(!host.is_up());
        Ok(())
    });
}

#[test]
fn a_run_may_end_while_a_host_is_starting_again() {
    sim().run(async |_| echo_host().await.map(|(_, host, _)| host.restart()));
}

#[test]
fn a_start_that_fails_on_a_restart_fails_the_run() {
    let failure = sim().ignore_variables().try_run(async |_| -> Result<()> {
        let starts = AtomicU32::new(0);
        let start = move |_| {
            let is_first = starts.fetch_add(1, SeqCst) == 0;
            async move { if is_first { Ok(()) } else { Err(Error::other("stale lock file")) } }
        };
        Network::current().host("a", start).await?.restart();
        time::sleep(ms(1)).await;
        Ok(())
    });
    let cause = r#"host "a" could not start again: stale lock file"#;
    assert!(failure.unwrap_err().cause().contains(cause));
}

#[test]
fn a_pause_or_a_crash_is_no_hazard_of_the_code_that_it_stops() {
    for stop in [Host::pause, Host::crash] {
        sim().workers(1).max_queue_wait(secs(1)).run(move |_| async move {
            let work = async |reactor: Reactor| {
                drop(reactor.context().execute_blocking_unordered(|| thread::sleep(ms(10))));
                drop(reactor.context().execute_blocking_unordered(|| ()));
                reactor.context().run_on_context(|| thread::sleep(ms(10)));
            };
            let network = Network::current();
            let host = network.host("a", async |_| Ok(())).await?;
            drop(host.run(work));
            time::sleep(ms(5)).await;
            stop(&host);
            time::sleep(secs(600)).await;
            network.heal();
            time::sleep(secs(1)).await;
            Result::<_>::Ok(())
        });
    }
}
