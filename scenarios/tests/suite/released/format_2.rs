//! Programs whose failures the second release saved, in format 2. Their steps must never change.

use super::programs::{self, Word};
use crate::support::{assert_says, ms};
use reloop::sync::atomic::{AtomicBool, Ordering::SeqCst};
use reloop::{Reactor, Result, probe};
use reloop_sim::hosts::{Fault, Faults, Network};
use reloop_sim::{Mode, Sim};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

/// Two threads each do `before` and write their letter, three times.
fn take_turns(word: &str, before: impl Fn() + Sync) {
    let written = Word::default();
    let write = |letter| {
        for _ in 0..3 {
            before();
            written.write(letter);
        }
    };
    thread::scope(|scope| drop((scope.spawn(|| write('a')), scope.spawn(|| write('b')))));
    written.assert_is_not(word);
}

fn yields() {
    take_turns("abbaab", thread::yield_now);
}

fn calls_on_files() {
    let folder = tempfile::tempdir().unwrap();
    take_turns("abbaba", || fs::write(folder.path().join("log"), "entry").unwrap());
}

fn a_lock_file() {
    let folder = tempfile::tempdir().unwrap();
    let lock = folder.path().join("lock");
    let take = || !lock.exists() && fs::write(&lock, "mine").is_ok();
    let won = thread::scope(|it| [it.spawn(take), it.spawn(take)].map(|it| it.join().unwrap()));
    assert_ne!(won, [true, true], "the saved order");
}

fn pipes_and_onces() {
    static TABLE: reloop::sync::LazyLock<u8> = reloop::sync::LazyLock::new(|| 1);
    let (_reader, writer) = std::io::pipe().unwrap();
    take_turns("abbaba", || (&writer).write_all(&[*TABLE]).unwrap());
}

/// The worker must be done before the line after the one that started it.
async fn a_wake(reactor: Reactor) -> Result<()> {
    let (sender, receiver) = mpsc::channel();
    let work = reactor.context().execute_blocking(move || sender.send(()));
    assert!(receiver.try_recv().is_err(), "the saved order");
    work.await.map(drop)
}

fn overlapping_probes() {
    let peak = || probe::track("query").peak();
    let peaks = thread::scope(|it| [(); 3].map(|()| it.spawn(peak)).map(|it| it.join().unwrap()));
    assert!(!peaks.contains(&3), "the saved order");
}

async fn a_stall(reactor: Reactor) -> Result<()> {
    let work = reactor.context().execute_blocking(|| reloop::thread::sleep(ms(45)));
    assert!(work.timeout(ms(50)).await.is_ok(), "the saved order");
    Ok(())
}

fn a_tokio_runtime() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    let word = Word::default();
    let tasks = ['a', 'b'].map(|letter| {
        let word = word.clone();
        runtime.spawn(async move {
            tokio::time::sleep(ms(100)).await;
            (0..3).for_each(|_| word.write(letter));
        })
    });
    runtime.block_on(futures_util::future::try_join_all(tasks)).unwrap();
    word.assert_is_not("abbaab");
}

/// Its race comes after two threads have kept each other busy until a sleeper stopped them.
fn busy_threads() {
    let (stop, count) = (AtomicBool::new(false), reloop::sync::Mutex::new(0));
    let work = || {
        while !stop.load(SeqCst) {
            *count.lock().unwrap() += 1;
            drop(thread::spawn(|| ()).join());
        }
    };
    thread::scope(|scope| {
        drop((scope.spawn(work), scope.spawn(work)));
        thread::sleep(ms(10));
        stop.store(true, SeqCst);
    });
    take_turns("abbaba", || ());
}

fn a_spin_on_the_clock() {
    let start = Instant::now();
    while start.elapsed() < ms(50) {}
    take_turns("abbaba", || ());
}

/// It holds a lock that never yields while it starts a thread and writes a file.
fn a_spin_lock() {
    let is_taken = std::sync::atomic::AtomicBool::new(false);
    let file = tempfile::tempfile().unwrap();
    take_turns("abbaba", || {
        while is_taken.swap(true, SeqCst) {}
        (&file).write_all(b"entry").unwrap();
        is_taken.store(false, SeqCst);
    });
}

fn across_a_crash(work: fn() -> std::io::Result<()>, check: fn()) -> Result<()> {
    let network = Network::current();
    network.mount_disks("/data");
    let host = network.host_fn("db", || Ok(()));
    host.run_fn(work)??;
    host.crash();
    host.restart();
    host.run_fn(check)
}

fn a_torn_write() -> Result<()> {
    let work = || {
        let file = File::create("/data/file")?;
        file.write_all_at(&[0; 4096], 0)?;
        file.sync_all().and(File::open("/data")?.sync_all())?;
        file.write_all_at(&[1; 512], 2048).and(file.write_all_at(&[1; 512], 0))
    };
    across_a_crash(work, || {
        let bytes = fs::read("/data/file").unwrap();
        assert!(bytes[0] <= bytes[2048], "the saved order");
    })
}

fn a_lost_rename() -> Result<()> {
    let work = || {
        fs::write("/data/new", "settings")?;
        File::open("/data/new")?.sync_all().and(File::open("/data")?.sync_all())?;
        fs::rename("/data/new", "/data/settings")
    };
    across_a_crash(work, || assert!(fs::exists("/data/settings").unwrap(), "the saved order"))
}

/// A counter that is acknowledged with no sync, under seeded crashes.
fn seeded_crashes() -> Result<()> {
    let network = Network::current();
    network.mount_disks("/data");
    network.host_fn("db", || {
        for stream in TcpListener::bind("0.0.0.0:1")?.incoming() {
            let count = fs::read("/data/count").map_or(0, |it| it.len()) + 1;
            fs::write("/data/count", vec![0; count])?;
            _ = stream?.write_all(&[count as u8]);
        }
        Ok(())
    });
    network.inject(Faults::only([Fault::Crash]).every(ms(20)), ms(200));
    let mut highest = 0;
    for _ in 0..20 {
        let mut count = [0];
        let answer = TcpStream::connect_timeout(&address_of_db(), ms(50)).and_then(|mut stream| {
            stream.set_read_timeout(Some(ms(50))).and(stream.read_exact(&mut count))
        });
        if answer.is_ok() {
            let before = std::mem::replace(&mut highest, count[0]);
            assert!(count[0] > before, "the saved order");
        }
        thread::sleep(ms(10));
    }
    Ok(())
}

fn address_of_db() -> std::net::SocketAddr {
    std::net::ToSocketAddrs::to_socket_addrs("db:1").unwrap().next().unwrap()
}

/// Each test's file must fail it, before any seed has run.
macro_rules! saved {
    ($($test:ident: $run:ident($program:expr)),*) => {
        mod comes_back {
            use super::*;
            $(
                #[test]
                fn $test() {
                    let folder = stringify!($test).replace('_', "-");
                    let sim = Sim::new().ignore_variables().native(false).mode(Mode::Sealed);
                    let sim = sim.max_steps(if folder == "busy-threads" { 20_000 } else { 1_000_000 });
                    let sim = sim.named(folder, "").regressions("../snapshots/released").seeds(1);
                    let failure = sim.shrink_limit(ms(0)).$run($program).unwrap_err();
                    assert_says(failure, &["the saved order", "The regression"]);
                }
            )*
        }
    };
}

saved! {
    yields: try_run_fn(super::yields),
    yields_unsealed: try_run_fn(super::yields),
    calls_on_files: try_run_fn(super::calls_on_files),
    a_lock_file: try_run_fn(super::a_lock_file),
    pipes_and_onces: try_run_fn(super::pipes_and_onces),
    a_wake: try_run(super::a_wake),
    overlapping_probes: try_run_fn(super::overlapping_probes),
    a_stall: try_run(super::a_stall),
    a_tokio_runtime: try_run_fn(super::a_tokio_runtime),
    busy_threads: try_run_fn(super::busy_threads),
    a_spin_on_the_clock: try_run_fn(super::a_spin_on_the_clock),
    a_spin_lock: try_run_fn(super::a_spin_lock),
    a_torn_write: try_run_fn(super::a_torn_write),
    a_lost_rename: try_run_fn(super::a_lost_rename),
    seeded_crashes: try_run_fn(super::seeded_crashes),
    locks: try_run(programs::locks),
    tokio_timers: try_run(programs::tokio_timers),
    virtual_threads: try_run(programs::virtual_threads),
    network_faults: try_run(programs::network_faults),
    std_waits: try_run(programs::std_waits),
    tokio_tasks_and_std_threads: try_run(programs::tokio_tasks_and_std_threads)
}

#[test]
fn a_summary_is_the_same_text() {
    let sim = Sim::new().ignore_variables().native(false);
    let stored = include_str!("../../../../snapshots/released/summary-of-std-threads.txt");
    assert_eq!(sim.run_fn(programs::probes_on_std_threads).summary().to_string(), stored);
}
