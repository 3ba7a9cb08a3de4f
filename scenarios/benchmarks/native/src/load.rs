//! HTTP under wrk.

use crate::process::{Load, Server};
use crate::{Rounds, alternate};
use std::thread;
use std::time::Duration;

const CONNECTIONS: usize = 64;
const PATHS: [&str; 2] = ["/", "/worker"];

pub fn plain_text() {
    let servers = [Server::rust("hyper"), Server::rust("reloop"), Server::vertx()];
    let [.., vertx] = &servers;
    // The JIT compiler needs this long to settle.
    PATHS.iter().for_each(|path| _ = vertx.load(path, CONNECTIONS, 8));

    println!(
        "| path | server | requests a second | range | against hyper | p99, ms | CPU µs a request |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|");
    for path in PATHS {
        let results = alternate(15, &servers, |server| server.load(path, CONNECTIONS, 1));
        for (server, loads) in servers.iter().zip(&results) {
            assert!(loads.iter().all(|load| load.errors == 0.0), "{} had errors", server.name);
            let rounds = |figure: fn(&Load) -> f64| Rounds::of(loads.iter().map(figure));
            let with_hyper = loads.iter().zip(&results[0]);
            println!(
                "| `{path}` | {} | {} | {:.2} | {:.2} | {:.1} |",
                server.name,
                rounds(|load| load.per_second).cells(0),
                Rounds::of(with_hyper.map(|(own, hyper)| own.per_second / hyper.per_second))
                    .median(),
                rounds(|load| load.p99_ms).median(),
                rounds(|load| load.cpu_micros).median(),
            );
        }
    }
    let peaks = servers.map(|server| format!("{} {:.1}", server.name, server.mebibytes("VmHWM")));
    println!("\nPeak resident MiB: {}", peaks.join(", "));
}

/// Runs for longer than the header timeout, so that every connection's alarm rings and is reset.
pub fn many_connections() {
    const SECONDS: usize = 40;
    let server = Server::rust("reloop");
    let files_at_rest = server.open_files();
    println!("| second | open connections | resident MiB |\n|--:|--:|--:|");
    let sample = |second| {
        let (open, resident) = (server.open_files() - files_at_rest, server.mebibytes("VmRSS"));
        println!("| {second} | {open} | {resident:.1} |");
    };
    let load = thread::scope(|scope| {
        let load = scope.spawn(|| server.load("/", 10_000, SECONDS));
        for second in (0..SECONDS).step_by(6) {
            sample(second);
            thread::sleep(Duration::from_secs(6));
        }
        load.join().unwrap()
    });
    sample(SECONDS.next_multiple_of(6));
    let Load { requests, errors, p99_ms, .. } = load;
    println!("\n{requests} requests, {errors} errors, p99 {p99_ms:.0} ms");
    assert_eq!(errors, 0.0);
}
