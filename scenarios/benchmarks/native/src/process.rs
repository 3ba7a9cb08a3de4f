//! A server in a process of its own, what Linux says of it, and the programs that load it.

use crate::Protocol;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

/// The unit of the times in `/proc`.
const MICROS_PER_TICK: f64 = 10_000.0;

/// In HTTP/2, the requests that share each connection.
const STREAMS: usize = 8;

pub struct Server {
    pub name: &'static str,
    child: Child,
    port: u16,
    protocol: Protocol,
}

/// One run of wrk or h2load.
pub struct Load {
    pub requests: f64,
    pub per_second: f64,
    pub errors: f64,
    /// h2load gives none.
    pub p99_ms: Option<f64>,
    /// The server's, in all its threads and the kernel, for each request.
    pub cpu_micros: f64,
}

impl Server {
    pub fn rust(name: &'static str, protocol: Protocol) -> Self {
        let arguments = ["serve", name, protocol.name];
        Self::start(name, protocol, Command::new(env::current_exe().unwrap()).args(arguments))
    }

    pub fn vertx() -> Self {
        let java = env::var_os("JAVA_HOME").map(|home| PathBuf::from(home).join("bin/java"));
        let classes = "vertx/target/classes:vertx/target/dependency/*";
        let arguments = ["--enable-native-access=ALL-UNNAMED", "-cp", classes, "Plaintext"];
        Self::start(
            "Vert.x",
            Protocol::PLAIN,
            Command::new(java.unwrap_or("java".into())).args(arguments),
        )
    }

    fn start(name: &'static str, protocol: Protocol, command: &mut Command) -> Self {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let port = line.unwrap_or_else(|| panic!("{name} did not start")).unwrap().parse().unwrap();
        Self { name, child, port, protocol }
    }

    /// Keeps `at_once` requests in progress.
    pub fn load(&self, path: &str, at_once: usize, seconds: usize) -> Load {
        let scheme = if self.protocol.has_tls { "https" } else { "http" };
        let url = format!("{scheme}://127.0.0.1:{}{path}", self.port);
        let (drive, cpu_before) =
            (if self.protocol.is_http2 { h2load } else { wrk }, self.cpu_micros());
        let load = drive(&url, at_once, seconds);
        Load { cpu_micros: (self.cpu_micros() - cpu_before) / load.requests, ..load }
    }

    /// `VmRSS` is the resident memory, and `VmHWM` its peak.
    pub fn mebibytes(&self, field: &str) -> f64 {
        mebibytes(&self.file("status"), field)
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(self.file("fd")).unwrap().count()
    }

    fn cpu_micros(&self) -> f64 {
        cpu_micros_in(&self.file("stat"))
    }

    fn file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.child.id())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // This closes its standard input first.
        _ = self.child.wait();
    }
}

/// This process's time in all its threads, ended ones too.
pub fn cpu_micros() -> f64 {
    cpu_micros_in("/proc/self/stat")
}

fn cpu_micros_in(file: &str) -> f64 {
    let stat = fs::read_to_string(file).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() * MICROS_PER_TICK).sum()
}

/// A field of a file in `/proc` that counts in KiB.
pub fn mebibytes(file: &str, field: &str) -> f64 {
    let text = fs::read_to_string(file).unwrap();
    let line = text.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn output_of(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).unwrap()
}

fn wrk(url: &str, at_once: usize, seconds: usize) -> Load {
    let text = output_of(
        Command::new("wrk")
            .args(["--threads=1", "--timeout=10s", "--script=report.lua", url])
            .args([format!("--connections={at_once}"), format!("--duration={seconds}s")]),
    );
    let totals = text.lines().last().unwrap().split(' ').map(|word| word.parse().unwrap());
    let [requests, micros, errors, p99]: [f64; 4] = Vec::from_iter(totals).try_into().unwrap();
    let per_second = requests / micros * 1e6;
    Load { requests, per_second, errors, p99_ms: Some(p99 / 1e3), cpu_micros: 0.0 }
}

fn h2load(url: &str, at_once: usize, seconds: usize) -> Load {
    let text = output_of(Command::new("h2load").arg(url).args([
        format!("--clients={}", at_once / STREAMS),
        format!("--max-concurrent-streams={STREAMS}"),
        format!("--duration={seconds}"),
    ]));
    // Such as `requests: 9 total, 9 started, 9 done, 9 succeeded, 0 failed, 0 errored, 0 timeout`.
    let totals = text.lines().find_map(|line| line.strip_prefix("requests: ")).unwrap();
    let count = |label| -> f64 {
        totals
            .split(", ")
            .find_map(|part| part.strip_suffix(label))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    };
    let (requests, errors) = (count("succeeded"), count("failed"));
    Load { requests, per_second: requests / seconds as f64, errors, p99_ms: None, cpu_micros: 0.0 }
}
