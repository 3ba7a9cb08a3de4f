//! Timing, and the parts of the workloads that are the same on every peer.

pub mod hunt;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// As many as a default test has, so that what a test costs once weighs no more than it does there.
const LEAST_SEEDS: u64 = 256;

pub const MESSAGES: u32 = 1_000;
pub const REQUESTS: usize = 24;
pub const JOB: Duration = Duration::from_millis(200);
pub const CLIENTS: u8 = 24;
pub const LATENCY: Duration = Duration::from_millis(1);
pub const PORT: u16 = 7000;
pub const IDLE_SECONDS: u64 = 3_600;

fn cpu_seconds_so_far() -> f64 {
    let seconds = |who| {
        let usage = getrusage(who).unwrap();
        (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
    };
    seconds(UsageWho::RUSAGE_SELF) + seconds(UsageWho::RUSAGE_CHILDREN)
}

/// The CPU seconds that `work` takes: of all threads, the kernel, and the processes that it ends.
pub fn cpu_seconds(work: impl FnOnce()) -> f64 {
    let start = cpu_seconds_so_far();
    work();
    cpu_seconds_so_far() - start
}

/// Prints seeds per CPU second: the median and range of 7 batches of about 0.4 s.
pub fn rate(name: &str, mut batch: impl FnMut(Range<u64>)) {
    // An argument keeps the rows whose name contains it.
    if command() == "speed" && std::env::args().nth(2).is_some_and(|it| !name.contains(&it)) {
        return;
    }
    let mut n = LEAST_SEEDS;
    loop {
        let cpu = cpu_seconds(|| batch(0..n));
        if cpu >= 0.1 {
            n = LEAST_SEEDS.max((n as f64 * 0.4 / cpu) as u64);
            break;
        }
        n *= 2;
    }
    let mut rates: Vec<f64> =
        (0..7).map(|i| n as f64 / cpu_seconds(|| batch(i * n..(i + 1) * n))).collect();
    rates.sort_by(f64::total_cmp);
    let (min, median, max) = (rates[0], rates[3], rates[6]);
    let micros = 1e6 / median;
    println!("| {name} | {median:.1} | {min:.1} to {max:.1} | {micros:.1} | {n} |");
}

/// The first argument.
pub fn command() -> String {
    std::env::args().nth(1).unwrap_or_default()
}

/// Counts the W3 jobs that are in progress. Invisible to every peer's scheduler.
#[derive(Default)]
pub struct Gauge {
    now: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    pub fn enter(&self) {
        self.peak.fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
    }

    pub fn leave(&self) {
        self.now.fetch_sub(1, SeqCst);
    }

    pub fn peak(&self) -> usize {
        assert_eq!(self.now.load(SeqCst), 0);
        self.peak.load(SeqCst)
    }
}

/// W2, given a spawn function and an unbounded channel constructor.
#[macro_export]
macro_rules! ping_pong {
    ($spawn:path, $channel:path) => {
        async {
            let (ping_tx, mut ping_rx) = $channel();
            let (pong_tx, mut pong_rx) = $channel();
            let a = $spawn(async move {
                for i in 0..$crate::MESSAGES {
                    ping_tx.send(i).unwrap();
                    assert_eq!(pong_rx.recv().await, Some(i));
                }
            });
            let b = $spawn(async move {
                for _ in 0..$crate::MESSAGES {
                    pong_tx.send(ping_rx.recv().await.unwrap()).unwrap();
                }
            });
            a.await.unwrap();
            b.await.unwrap();
        }
    };
}
pub use tokio::sync::mpsc::unbounded_channel;

/// W3, given a spawn function and a `fn(Arc<Gauge>)` that starts one job. Yields the peak.
#[macro_export]
macro_rules! offload {
    ($spawn:path, $job:path) => {
        async {
            let gauge = std::sync::Arc::new($crate::Gauge::default());
            let mut requests = Vec::new();
            for _ in 0..$crate::REQUESTS {
                let gauge = gauge.clone();
                requests.push($spawn(async move {
                    let (a, b) = ($job(gauge.clone()), $job(gauge));
                    a.await.unwrap();
                    b.await.unwrap();
                }));
            }
            for request in requests {
                request.await.unwrap();
            }
            gauge.peak()
        }
    };
}

/// W4, the server's side of one connection.
pub async fn echo_server(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let mut buf = [0; 64];
    while stream.read_exact(&mut buf).await.is_ok() {
        stream.write_all(&buf).await.unwrap();
        stream.flush().await.unwrap();
    }
}

/// W4, the client's side of one connection.
pub async fn echo_client(mut stream: impl AsyncRead + AsyncWrite + Unpin, id: u8) {
    for round in 0..10 {
        let (sent, mut got) = ([id * 10 + round; 64], [0; 64]);
        stream.write_all(&sent).await.unwrap();
        stream.flush().await.unwrap();
        stream.read_exact(&mut got).await.unwrap();
        assert_eq!(got, sent);
    }
}

/// W8, given a thread module and a mutex: 4 threads each count 25 words in one `HashMap`.
#[macro_export]
macro_rules! tally {
    ($thread:ident, $mutex:ident) => {{
        let counts = std::sync::Arc::new($mutex::new(std::collections::HashMap::new()));
        let counters = Vec::from_iter((0..4).map(|first| {
            let counts = counts.clone();
            $thread::spawn(move || {
                for word in (first..first + 25).map(|number| format!("word {number}")) {
                    *counts.lock().unwrap().entry(word).or_insert(0) += 1;
                }
            })
        }));
        counters.into_iter().for_each(|counter| counter.join().unwrap());
        assert_eq!(counts.lock().unwrap().values().sum::<u32>(), 100);
    }};
}

/// The most that any process which has been waited for had resident, in MB.
pub fn peak_of_children() -> i64 {
    getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() * 1_024 / 1_000_000
}
