//! What single calls cost: a trip to a worker and back, and a probe that nobody traces.

use crate::{Rounds, alternate, servers};
use reloop::{Context, probe};
use std::hint::black_box;
use std::time::Instant;
use tokio::task::spawn_blocking;

const TRIPS: u32 = 10_000;
const PROBES: u32 = 2_000_000;

pub fn compare() {
    let contenders: [(&str, fn() -> f64); 6] = [
        ("`execute_blocking`", || {
            on_reloop(TRIPS, async |c| c.execute_blocking(|| ()).await.unwrap())
        }),
        ("`execute_blocking_unordered`", || {
            on_reloop(TRIPS, async |c| c.execute_blocking_unordered(|| ()).await.unwrap())
        }),
        ("tokio's `spawn_blocking`", on_tokio),
        ("`probe::track`", || on_reloop(PROBES, async |_| drop(black_box(probe::track("query"))))),
        ("`probe::note`", || on_reloop(PROBES, async |_| probe::note("rows", black_box(7)))),
        ("`sometimes!`", || on_reloop(PROBES, async |_| reloop::sometimes!(black_box(true)))),
    ];
    println!("| call | ns | range |\n|---|--:|--:|");
    let results = alternate(21, &contenders, |(_, measure)| measure());
    for ((name, _), nanos) in contenders.iter().zip(results) {
        println!("| {name} | {} |", Rounds::of(nanos).cells(1));
    }
}

fn on_reloop(times: u32, call: impl AsyncFn(&Context) + Send + 'static) -> f64 {
    let measure = async move |reactor: reloop::Reactor| {
        let (context, start) = (reactor.context(), Instant::now());
        for _ in 0..times {
            call(&context).await;
        }
        nanos_each(start, times)
    };
    servers::reactor().run(measure).unwrap()
}

fn on_tokio() -> f64 {
    let measure = async {
        let start = Instant::now();
        for _ in 0..TRIPS {
            spawn_blocking(|| ()).await.unwrap();
        }
        nanos_each(start, TRIPS)
    };
    let runtime = servers::runtime();
    runtime.block_on(runtime.spawn(measure)).unwrap()
}

fn nanos_each(start: Instant, times: u32) -> f64 {
    start.elapsed().as_secs_f64() * 1e9 / f64::from(times)
}
