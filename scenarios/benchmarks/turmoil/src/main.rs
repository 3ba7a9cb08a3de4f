//! The workloads on turmoil.

use common::*;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;
use tokio::spawn;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use turmoil::net::{TcpListener, TcpStream};
use turmoil::{Builder, Sim};

/// turmoil's default.
const TICK: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn sim(seed: u64, tick: Duration) -> Sim<'static> {
    Builder::new()
        .rng_seed(seed)
        .tick_duration(tick)
        .simulation_duration(Duration::from_secs(2 * IDLE_SECONDS))
        .min_message_latency(LATENCY)
        .max_message_latency(LATENCY)
        .build()
}

/// Runs `body` as the only host and returns the virtual time it took.
fn one_host<T>(seed: u64, tick: Duration, body: impl Future<Output = T> + 'static) -> Duration {
    let mut sim = sim(seed, tick);
    sim.client("main", async {
        body.await;
        Ok(())
    });
    sim.run().unwrap();
    sim.elapsed()
}

fn async_job(gauge: Arc<Gauge>) -> JoinHandle<()> {
    spawn(async move {
        gauge.enter();
        sleep(JOB).await;
        gauge.leave();
    })
}

fn echo(seed: u64) -> Duration {
    let mut sim = sim(seed, TICK);
    sim.host("server", || async {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
        loop {
            spawn(echo_server(listener.accept().await?.0));
        }
    });
    let server = sim.lookup("server");
    for id in 0..CLIENTS {
        sim.client(format!("client{id}"), async move {
            echo_client(TcpStream::connect((server, PORT)).await?, id).await;
            Ok(())
        });
    }
    sim.run().unwrap();
    sim.elapsed()
}

/// With the default tick, one seed would take seconds.
fn idle(seed: u64) {
    let elapsed = one_host(seed, SECOND, async {
        for _ in 0..IDLE_SECONDS {
            sleep(SECOND).await;
        }
    });
    assert!(elapsed.as_secs() >= IDLE_SECONDS);
}

fn main() {
    let each = |name, run: fn(u64)| rate(name, |seeds| seeds.for_each(run));
    each("W2 turmoil", |s| _ = one_host(s, TICK, ping_pong!(spawn, unbounded_channel)));
    each("W3-async turmoil", |s| {
        one_host(s, TICK, async { assert_eq!(offload!(spawn, async_job).await, 48) });
    });
    each("W4 turmoil", |s| _ = echo(s));
    each("W5 turmoil, 1 s tick", idle);
    each("W6 turmoil", |s| _ = one_host(s, TICK, async {}));
}
