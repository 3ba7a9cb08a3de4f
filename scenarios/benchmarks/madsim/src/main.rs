//! The workloads on madsim.

use common::*;
use madsim::Config;
use madsim::net::{TcpListener, TcpStream};
use madsim::runtime::{Builder, Handle, Runtime};
use madsim::task::{JoinHandle, spawn};
use madsim::time::sleep;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

fn config() -> Config {
    let mut config = Config::default();
    config.net.send_latency = LATENCY..LATENCY + Duration::from_nanos(1);
    config
}

/// A new `Runtime` for each seed, all on the calling thread.
fn bare<F: Future>(seeds: Range<u64>, body: fn() -> F) {
    for seed in seeds {
        Runtime::with_seed_and_config(seed, config()).block_on(body());
    }
}

/// What `#[madsim::test]` does: a new OS thread for each seed, one at a time.
fn harness<F: Future<Output: Send> + 'static>(seeds: Range<u64>, body: fn() -> F) -> F::Output {
    let builder = Builder {
        seed: seeds.start,
        count: seeds.end - seeds.start,
        jobs: 1,
        config: config(),
        time_limit: None,
        check: false,
        allow_system_thread: false,
    };
    builder.run(body)
}

fn async_job(gauge: Arc<Gauge>) -> JoinHandle<()> {
    spawn(async move {
        gauge.enter();
        sleep(JOB).await;
        gauge.leave();
    })
}

async fn echo() {
    let node = |ip: [u8; 4]| Handle::current().create_node().ip(ip.into()).build();
    let addr = SocketAddr::from(([10, 0, 0, 1], PORT));
    let server = node([10, 0, 0, 1]);
    let listener = server.spawn(TcpListener::bind(addr)).await.unwrap().unwrap();
    server.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            spawn(echo_server(stream));
        }
    });
    let mut clients = Vec::new();
    for id in 0..CLIENTS {
        clients.push(node([10, 0, 1, id + 1]).spawn(async move {
            echo_client(TcpStream::connect(addr).await.unwrap(), id).await;
        }));
    }
    for client in clients {
        client.await.unwrap();
    }
}

async fn idle() {
    let start = Instant::now();
    for _ in 0..IDLE_SECONDS {
        sleep(Duration::from_secs(1)).await;
    }
    assert!(start.elapsed().as_secs() >= IDLE_SECONDS);
}

fn main() {
    fn both<F: Future<Output: Send> + 'static>(name: &str, body: fn() -> F) {
        rate(&format!("{name} madsim, bare Runtime"), |s| bare(s, body));
        rate(&format!("{name} madsim, test harness"), |s| _ = harness(s, body));
    }
    both("W2", || ping_pong!(spawn, unbounded_channel));
    both("W3-async", || async { assert_eq!(offload!(spawn, async_job).await, 48) });
    both("W4", echo);
    both("W5", idle);
    both("W6", || async {});
}
