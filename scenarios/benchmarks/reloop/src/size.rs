//! What very large runs cost.

use crate::{apart, contend, sim};
use common::{cpu_seconds, peak_of_children};
use reloop::http::{self, Client, Route, Router};
use reloop::{Reactor, Result, time};
use std::time::Duration;

/// Natively each takes two descriptors, of which a process often may have only 20,000.
const REQUESTS: usize = 9_000;
const SEEDS: u64 = 16;

pub fn offer_jobs() {
    apart::offer("threads", |[count, _]| {
        sim().seeds(SEEDS).try_run(move |it| contend(it, count as usize, 1)).unwrap().runs()
    });
    apart::offer("requests", |[is_simulated, _]| {
        if is_simulated == 1 {
            sim().loops(1).seeds(1).max_steps(10_000_000).try_run(many_requests).unwrap();
        } else {
            Reactor::builder().loops(1).build().unwrap().run(many_requests).unwrap().unwrap();
        }
        0
    });
}

pub fn threads() {
    for count in [1_000, 10_000] {
        let millis = cpu_seconds(|| _ = apart::run("threads", [count, 0])) * 1e3 / SEEDS as f64;
        println!("| CPU ms a seed, with {count} threads | {millis:.0} |");
    }
}

/// Every request waits in its handler until all have come.
async fn many_requests(reactor: Reactor) -> Result<()> {
    let arrived = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let wait = move |_| {
        let (arrived, order) = (arrived.clone(), std::sync::atomic::Ordering::SeqCst);
        async move {
            arrived.fetch_add(1, order);
            while arrived.load(order) < REQUESTS {
                time::sleep(Duration::from_millis(500)).await;
            }
        }
    };
    let server = http::listen("127.0.0.1:0", Router::new().route(Route::get("/", wait)).build()?);
    let (url, client) = (format!("http://{}/", server.await?.local_addr()), Client::new());
    let mut calls = Vec::new();
    for number in 0..REQUESTS {
        calls.push(reloop::spawn(client.get(url.clone())).into_completion());
        // A real listener's backlog would overflow.
        if number % 100 == 0 {
            time::sleep(Duration::from_millis(10)).await;
        }
    }
    reactor.context().all(calls).await?.into_iter().try_for_each(|answer| answer.map(drop))
}

pub fn requests(is_simulated: bool) {
    apart::run("requests", [is_simulated.into(), 0]);
    let (how, peak) = (if is_simulated { "simulated" } else { "natively" }, peak_of_children());
    println!("| peak memory of {REQUESTS} HTTP requests, {how} | {peak} MB |");
}
