//! A server in a process of its own, what Linux says of it, and wrk.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

/// The unit of the times in `/proc`.
const MICROS_PER_TICK: f64 = 10_000.0;

pub struct Server {
    pub name: &'static str,
    child: Child,
    port: u16,
}

/// One run of wrk.
pub struct Load {
    pub requests: f64,
    pub per_second: f64,
    pub errors: f64,
    pub p99_ms: f64,
    /// The server's, in all its threads and the kernel, for each request.
    pub cpu_micros: f64,
}

impl Server {
    pub fn rust(name: &'static str) -> Self {
        Self::start(name, Command::new(env::current_exe().unwrap()).args(["serve", name]))
    }

    pub fn vertx() -> Self {
        let java = env::var_os("JAVA_HOME").map(|home| PathBuf::from(home).join("bin/java"));
        let classes = "vertx/target/classes:vertx/target/dependency/*";
        let arguments = ["--enable-native-access=ALL-UNNAMED", "-cp", classes, "Plaintext"];
        Self::start("Vert.x", Command::new(java.unwrap_or("java".into())).args(arguments))
    }

    fn start(name: &'static str, command: &mut Command) -> Self {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let port = line.unwrap_or_else(|| panic!("{name} did not start")).unwrap().parse().unwrap();
        Self { name, child, port }
    }

    pub fn load(&self, path: &str, connections: usize, seconds: usize) -> Load {
        let cpu_before = self.cpu_micros();
        let wrk = Command::new("wrk")
            .args(["--threads=1", "--timeout=10s", "--script=report.lua"])
            .args([format!("--connections={connections}"), format!("--duration={seconds}s")])
            .arg(format!("http://127.0.0.1:{}{path}", self.port))
            .stderr(Stdio::inherit())
            .output()
            .expect("cannot run wrk");
        assert!(wrk.status.success(), "wrk failed");
        let text = String::from_utf8(wrk.stdout).unwrap();
        let totals = text.lines().last().unwrap().split(' ').map(|word| word.parse().unwrap());
        let [requests, micros, errors, p99]: [f64; 4] = Vec::from_iter(totals).try_into().unwrap();
        let cpu_micros = (self.cpu_micros() - cpu_before) / requests;
        Load {
            requests,
            per_second: requests / micros * 1e6,
            errors,
            p99_ms: p99 / 1e3,
            cpu_micros,
        }
    }

    /// `VmRSS` is the resident memory, and `VmHWM` its peak.
    pub fn mebibytes(&self, field: &str) -> f64 {
        let status = fs::read_to_string(self.file("status")).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(self.file("fd")).unwrap().count()
    }

    fn cpu_micros(&self) -> f64 {
        let stat = fs::read_to_string(self.file("stat")).unwrap();
        let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() * MICROS_PER_TICK).sum()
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
