//! A thread that is handed something can get ahead of the one that handed it over, although what
//! they race on has no switch point of its own.

use super::sealed;
use crate::support::{assert_says, ms};
use reloop::{Context, Reactor, Result};
use reloop_sim::hosts::Network;
use reloop_sim::{Failure, Outcome, Report, Sim};
use std::io::{self, Read, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use tokio::sync::oneshot;

fn sim() -> Sim {
    sealed().loops(2).seeds(256)
}

#[track_caller]
fn assert_found(result: std::result::Result<Report, Failure>, text: &str, switches: usize) {
    let failure = result.expect_err("the race was missed");
    assert_says(failure.cause(), &[text]);
    assert_eq!(failure.forced_switches(), Some(switches), "{failure}");
}

/// Two threads each write a message in two parts.
fn tears(write: impl Fn(&[u8]) + Sync, read: impl Fn() -> u8) {
    thread::scope(|scope| {
        scope.spawn(|| [b"a", b"a"].map(|part| write(part)));
        scope.spawn(|| [b"b", b"b"].map(|part| write(part)));
    });
    assert_eq!(read(), read(), "torn");
}

fn byte_from(mut reader: impl Read) -> u8 {
    let mut byte = [0];
    reader.read_exact(&mut byte).unwrap();
    byte[0]
}

#[test]
fn writes_to_a_pipe_interleave() {
    let scenario = || {
        let (reader, writer) = io::pipe().unwrap();
        tears(|part| (&writer).write_all(part).unwrap(), || byte_from(&reader));
    };
    assert_found(sim().try_run_fn(scenario), "torn", 1);
}

#[test]
fn writes_to_unix_sockets_interleave() {
    let stream = || {
        let (reader, writer) = UnixStream::pair().unwrap();
        tears(|part| (&writer).write_all(part).unwrap(), || byte_from(&reader));
    };
    let datagrams = || {
        let (reader, writer) = UnixDatagram::pair().unwrap();
        writer.set_nonblocking(true).unwrap();
        let read = || {
            let mut byte = [0];
            reader.recv(&mut byte).map(|_| byte[0]).unwrap()
        };
        tears(|part| _ = writer.send(part).unwrap(), read);
    };
    assert_found(sim().try_run_fn(stream), "torn", 1);
    assert_found(sim().try_run_fn(datagrams), "torn", 1);
}

#[test]
fn reads_from_a_pipe_interleave() {
    let scenario = || {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"aabb").unwrap();
        let read = || assert_eq!(byte_from(&reader), byte_from(&reader), "torn");
        thread::scope(|scope| [scope.spawn(read), scope.spawn(read)].map(drop));
    };
    assert_found(sim().try_run_fn(scenario), "torn", 1);
}

/// Set just after the handover, which is too late.
#[derive(Clone, Default)]
struct Late(Arc<AtomicBool>);

impl Late {
    fn set(&self) {
        self.0.store(true, SeqCst);
    }

    fn check(&self) {
        assert!(self.0.load(SeqCst), "overtaken");
    }
}

#[test]
fn a_runtime_that_waits_in_epoll_overtakes_its_waker() {
    let scenario = || {
        let (late, (sender, receiver)) = (Late::default(), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| runtime.block_on(receiver).map(|()| late.check()));
            sender.send(()).unwrap();
            late.set();
        });
    };
    // The first switch lets the runtime begin to wait.
    assert_found(sim().try_run_fn(scenario), "overtaken", 2);
}

type Work = Box<dyn FnOnce() + Send>;

/// Gives `hand_over` a context on the other loop.
async fn race(reactor: Reactor, hand_over: fn(&Context, Work)) -> impl Outcome {
    let (late, (done, has_run)) = (Late::default(), oneshot::channel());
    let seen = late.clone();
    let work = move || done.send(()).map(|()| seen.check()).unwrap();
    hand_over(&reactor.new_context(), Box::new(work));
    late.set();
    has_run.await
}

#[track_caller]
fn assert_overtakes(switches: usize, hand_over: fn(&Context, Work)) {
    assert_found(sim().try_run(move |reactor| race(reactor, hand_over)), "overtaken", switches);
}

#[test]
fn new_work_overtakes_its_maker() {
    assert_overtakes(1, |context, work| _ = context.execute_blocking(work));
    assert_overtakes(1, |context, work| _ = context.execute_blocking_unordered(work));
    assert_overtakes(1, |_, work| _ = reloop::thread::spawn(work));
    assert_overtakes(1, |context, work| context.run_on_context(work));
    assert_overtakes(1, |context, work| _ = context.spawn(async { work() }));
    // The first switch lets the new carrier begin to wait.
    assert_overtakes(2, |context, work| _ = context.execute_virtual(work));
}

/// Seed 0 makes no decision at a handover.
#[test]
fn a_stored_schedule_names_a_handover_whatever_its_seed() {
    let directory = tempfile::tempdir().unwrap();
    let schedule = "reloop-regression 2\nseed 0\npoints yields\nswitch 2:4 to 5\nend\n";
    std::fs::create_dir(directory.path().join("race")).unwrap();
    std::fs::write(directory.path().join("race/a.regression"), schedule).unwrap();
    let sim = sim().named("race", "").regressions(directory.path()).seeds(1);
    let result = sim.try_run(|it| race(it, |context, work| _ = context.execute_blocking(work)));
    assert_says(result.unwrap_err(), &["overtaken", "a.regression"]);
}

#[test]
fn a_promises_waiter_overtakes_its_keeper() {
    let scenario = async |reactor: Reactor| -> Result<()> {
        let (late, (promise, completion)) = (Late::default(), reactor.context().promise());
        let setter = late.clone();
        reactor.context().execute_blocking(move || (promise.complete(()), setter.set()));
        completion.await.map(|()| late.check())
    };
    assert_found(sim().try_run(scenario), "overtaken", 1);
}

#[test]
fn a_handler_overtakes_the_sender_on_a_tokio_channel() {
    let scenario = async |reactor: Reactor| {
        let (late, (sender, receiver)) = (Late::default(), oneshot::channel());
        let setter = late.clone();
        reactor.context().execute_blocking(move || (sender.send(()), setter.set()));
        receiver.await.map(|()| late.check())
    };
    assert_found(sim().try_run(scenario), "overtaken", 1);
}

#[test]
fn a_consumer_overtakes_the_sender() {
    let scenario = async |reactor: Reactor| -> Result<()> {
        let (late, bus) = (Late::default(), reactor.bus());
        let seen = late.clone();
        bus.consumer::<u8>("news")?.handle(move |_| {
            seen.check();
            async { Ok(()) }
        });
        let send = move || bus.send("news", 1_u8).map(|()| late.set());
        reactor.context().execute_blocking(send).await?
    };
    assert_found(sim().try_run(scenario), "overtaken", 1);
}

#[test]
fn a_tokio_task_overtakes_the_worker_that_spawned_it() {
    let scenario = async |reactor: Reactor| {
        let spawn = || {
            let late = Late::default();
            let seen = late.clone();
            (tokio::spawn(async move { seen.check() }), late.set())
        };
        // Until a loop has used tokio, nothing shows that a task wakes it.
        tokio::spawn(async {}).await?;
        reactor.context().execute_blocking(spawn).await.unwrap().0.await
    };
    assert_found(sim().try_run(scenario), "overtaken", 1);
}

/// Hosts share one heap, so one that ended there would keep the lock for good.
#[test]
fn a_host_does_not_crash_inside_a_lock_that_it_holds_across_a_write() {
    sim().run_fn(|| {
        static LOG: Mutex<()> = Mutex::new(());
        let host = Network::current().host_fn("logger", || {
            let (_reader, mut writer) = io::pipe()?;
            thread::sleep(ms(1));
            let _held = LOG.lock().unwrap();
            Ok(writer.write_all(b"line")?)
        });
        thread::sleep(ms(1));
        host.crash();
        drop(LOG.lock());
    });
}
