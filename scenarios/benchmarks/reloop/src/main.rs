//! The workloads on Reloop's simulator.

mod hunt;
#[path = "../../races/mod.rs"]
mod races;
mod scaling;
mod size;

/// What `races` is built on.
mod tool {
    pub use reloop::sync::atomic::AtomicUsize;
    pub use reloop::sync::{Condvar, Mutex};
    pub use reloop::thread;
}

use common::*;
use reloop::sync::Mutex;
use reloop::{Completion, Context, Reactor, Result, Task, net, spawn, thread, time};
use reloop_sim::hosts::Network;
use reloop_sim::{Mode, Outcome, Sim};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The default settings, but for one job and no native run.
fn sim() -> Sim {
    Sim::new().jobs(1).native(false).ignore_variables()
}

/// The test that this process was started again for, as a test runner would be told.
fn sealed_test() -> Option<String> {
    std::env::args().nth(2).filter(|_| command() == "--exact")
}

/// Runs `test` as a test runner does, on a thread of its name, by which it can be sealed.
fn as_test(name: &str, test: impl FnOnce() + Send) {
    let thread = std::thread::Builder::new().name(name.into());
    std::thread::scope(|scope| _ = thread.spawn_scoped(scope, test).unwrap());
}

/// Prints the rate of a sealed test, or serves its runs if this process was started again for it.
fn rate_sealed(name: &str, test: impl Fn(Range<u64>)) {
    match sealed_test() {
        Some(wanted) if wanted == name => test(0..1),
        Some(_) => {}
        None => rate(&format!("{name}, sealed"), test),
    }
}

/// Each batch is a whole test, with its start, its profile run, its repeats and its summary.
fn measure<F: Future<Output: Outcome> + 'static>(name: &str, sim: Sim, body: fn(Reactor) -> F) {
    let test = |mode, seeds| {
        let sim = sim.clone().mode(mode).seed_range(seeds);
        as_test(name, || assert_eq!(sim.try_run(body).unwrap().mode(), mode));
    };
    rate_sealed(name, |seeds| test(Mode::Sealed, seeds));
    if sealed_test().is_none() {
        rate(&format!("{name}, in its own process"), |seeds| test(Mode::Coroutines, seeds));
    }
}

/// W6 as a plain `fn`, which has no reactor to start and close.
fn measure_empty_function() {
    let name = "W6 Reloop, as a plain fn";
    rate_sealed(name, |seeds| {
        let sim = sim().mode(Mode::Sealed).seed_range(seeds);
        as_test(name, || assert_eq!(sim.try_run_fn(|| {}).unwrap().mode(), Mode::Sealed));
    });
}

/// Prints the real time that one empty seed takes as a whole test, sealed and not.
fn sealing() {
    for mode in [Mode::Sealed, Mode::Coroutines] {
        let mut times = [(); 21].map(|()| {
            let (start, sim) = (Instant::now(), sim().mode(mode).seeds(1));
            as_test("sealing", || assert_eq!(sim.try_run(|_| async {}).unwrap().mode(), mode));
            start.elapsed()
        });
        times.sort();
        println!("a test of one empty seed, {mode}: {:.1?}, and at most {:.1?}", times[10], times[20]);
    }
}

/// A loop may not join a thread, so a worker stands for the peers' main thread.
async fn contend(reactor: Reactor, threads: usize, rounds: usize) -> Result<()> {
    let main = move || {
        let total = Arc::new(Mutex::new(0));
        let adders = (0..threads).map(|_| {
            let total = total.clone();
            thread::spawn(move || (0..rounds).for_each(|_| *total.lock().unwrap() += 1))
        });
        Vec::from_iter(adders).into_iter().for_each(|adder| adder.join().unwrap());
        assert_eq!(*total.lock().unwrap(), threads * rounds);
    };
    reactor.context().execute_blocking(main).await
}

async fn counter(reactor: Reactor) -> Result<()> {
    contend(reactor, 4, 25).await
}

fn blocking_job(gauge: Arc<Gauge>) -> Completion<()> {
    Context::current().unwrap().execute_blocking_unordered(move || {
        gauge.enter();
        thread::sleep(JOB);
        gauge.leave();
    })
}

fn async_job(gauge: Arc<Gauge>) -> Task<()> {
    spawn(async move {
        gauge.enter();
        time::sleep(JOB).await;
        gauge.leave();
    })
}

async fn offload(_: Reactor) {
    let start = time::now();
    assert_eq!(offload!(spawn, blocking_job).await, 48);
    // The scheduler may add stalls of up to 20 ms.
    assert!((JOB..=JOB + Duration::from_millis(20)).contains(&(time::now() - start)));
}

async fn serve_echo(network: &Network) -> Result<()> {
    network.normal_latency(LATENCY..=LATENCY);
    let start = async |_| {
        let echo = async |stream| {
            echo_server(stream).await;
            Ok(())
        };
        net::listen(format!("server:{PORT}"), echo).await.map(drop)
    };
    network.host("server", start).await.map(drop)
}

async fn echo_once(id: u8) -> Result<()> {
    echo_client(net::connect(format!("server:{PORT}")).await?, id).await;
    Ok(())
}

async fn echo(_: Reactor) -> Result<()> {
    let network = Network::current();
    serve_echo(&network).await?;
    let clients =
        (0..CLIENTS).map(|id| network.host(&format!("client{id}"), move |_| echo_once(id)));
    for client in Vec::from_iter(clients) {
        client.await?;
    }
    Ok(())
}

async fn idle(_: Reactor) {
    let start = time::now();
    for _ in 0..IDLE_SECONDS {
        time::sleep(Duration::from_secs(1)).await;
    }
    assert!((time::now() - start).as_secs() >= IDLE_SECONDS);
}

fn speed() {
    measure("W1 Reloop", sim(), counter);
    measure("W2 Reloop", sim(), |_| ping_pong!(spawn, unbounded_channel));
    measure("W3 Reloop, really blocking", sim().workers(48), offload);
    measure("W3-async Reloop", sim(), |_| async {
        assert_eq!(offload!(spawn, async_job).await, 48)
    });
    measure("W4 Reloop", sim(), echo);
    measure("W5 Reloop", sim(), idle);
    measure("W6 Reloop", sim(), |_| async {});
    measure_empty_function();
    measure("W8 Reloop", sim(), |reactor| {
        reactor.context().execute_blocking(|| tally!(thread, Mutex))
    });
}

fn main() {
    if sealed_test().is_some_and(|test| test.ends_with(" threads")) {
        return size::threads();
    }
    hunt::serve();
    match sealed_test().filter(|test| test == "sealing").unwrap_or_else(command).as_str() {
        "scaling" => scaling::run(),
        "threads" => size::threads(),
        "requests" => size::requests(true),
        "native-requests" => size::requests(false),
        "sealing" => sealing(),
        set @ ("test" | "tuning") => hunt::table(set),
        _ => speed(),
    }
}
