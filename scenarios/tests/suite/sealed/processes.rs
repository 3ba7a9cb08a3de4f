//! No sealed process outlives the test that started it.

use crate::support::{ms, this_binary};
use std::process::{Command, Stdio};
use std::{fs, thread};

#[reloop_sim::test(jobs = 2, wall_limit = ms(120_000))]
#[ignore = "the test below runs it, and ends it"]
fn spins() {
    while std::hint::black_box(true) {}
}

/// The living processes that have `mark` in their environment.
fn marked(mark: &str) -> usize {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let environments =
        processes.filter_map(|process| fs::read(process.path().join("environ")).ok());
    environments.filter(|it| String::from_utf8_lossy(it).contains(mark)).count()
}

#[track_caller]
fn await_count(mark: &str, is_reached: impl Fn(usize) -> bool) {
    let reached = (0..6_000).any(|_| {
        thread::sleep(ms(10));
        is_reached(marked(mark))
    });
    assert!(reached, "{} processes", marked(mark));
}

/// The signal goes to the test alone, so the others get no help from their process group.
#[test]
fn not_after_an_interrupt_or_a_kill() {
    for signal in ["INT", "KILL"] {
        let mark = format!("{signal}-of-{}.", std::process::id());
        let mut test = this_binary("sealed::processes::spins");
        let mut test = test.env("MARK", &mark).stdout(Stdio::null()).spawn().unwrap();
        // The test, its child, a fork server and a worker.
        await_count(&mark, |count| count >= 4);
        let kill = format!("kill -s {signal} {0}; sleep 1; kill -s KILL {0}", test.id());
        Command::new("sh").args(["-c", &kill]).status().unwrap();
        test.wait().unwrap();
        await_count(&mark, |count| count == 0);
    }
}
