//! Each measured test has a process of its own, as under nextest, so that all it costs is counted.

use nix::sys::{prctl, wait};
use std::process::{Command, Stdio};

const WORD: &str = "apart";

/// Runs this program again to do `job`, and returns the number that it gave.
pub fn run(job: &str, numbers: [u64; 2]) -> u64 {
    // The sealed child outlives its test by a moment, and so becomes ours to wait for.
    prctl::set_child_subreaper(true).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([WORD, job]).args(numbers.map(|it| it.to_string())).stderr(Stdio::inherit());
    let output = command.output().unwrap();
    while wait::wait().is_ok() {}
    String::from_utf8_lossy(&output.stdout).trim().parse().expect(job)
}

/// If this process was started to do `job`, does it with `work` and ends.
pub fn offer(job: &str, work: impl FnOnce([u64; 2]) -> u64) {
    if let [_, word, wanted, a, b] = &Vec::from_iter(std::env::args())[..]
        && (&**word, &**wanted) == (WORD, job)
    {
        println!("{}", work([a, b].map(|it| it.parse().unwrap())));
        std::process::exit(0);
    }
}

pub fn is_job() -> bool {
    common::command() == WORD
}
