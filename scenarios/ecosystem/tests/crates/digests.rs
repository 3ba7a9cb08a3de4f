//! A seed is the same run however it is reached.

use crate::{async_runtimes, own_threads, randomness, shared_state};
use reloop_sim::{Mode, Sim};
use std::process::Command;
use std::{env, thread};

/// One of several programs, by the seed, and then what only an address or a clock could decide.
fn mixed() -> String {
    let programs: [fn(); 4] = [
        own_threads::rayon_timers_and_locks,
        shared_state::sqlite,
        shared_state::contended_parking_lot,
        async_runtimes::multi_thread,
    ];
    programs[fastrand::usize(..programs.len())]();
    let on_thread = thread::spawn(|| format!("{:p} {:p}", &0_u8.clone(), Box::new(0_u8)));
    format!("{} {}", randomness::ahash_order(), on_thread.join().unwrap())
}

#[test]
#[ignore = "the test below runs it"]
fn print_digest() {
    // The summary is of the one seed that the code names, so it does not grow.
    let report = Sim::new().mode(Mode::Sealed).native(false).seeds(1).run_fn(mixed);
    println!("the digest is {:016x} of {} seeds", report.digest(), report.runs());
}

/// `RELOOP_SEEDS` sets how many.
#[test]
fn it_is_the_same_by_fork_and_by_rewind_on_any_jobs_in_any_environment() {
    let seeds = env::var("RELOOP_SEEDS").unwrap_or("256".into());
    let digest = |variables: &[(&str, &str)]| {
        let mut test = Command::new(env::current_exe().unwrap());
        test.args(["--exact", "digests::print_digest", "--ignored", "--nocapture"]);
        let output =
            test.env("RELOOP_SEEDS", &seeds).envs(variables.iter().copied()).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
        // On one core the test's name is on the same line.
        let (_, digest) = printed.split_once("the digest is ").unwrap();
        digest.lines().next().unwrap().to_owned()
    };
    let plain = digest(&[("RELOOP_JOBS", "1")]);
    assert_eq!(plain, digest(&[("RELOOP_JOBS", "4"), ("UNRELATED", &"x".repeat(3_000))]));
    assert_eq!(plain, digest(&[("RELOOP_FORK", "1"), ("TERM", "dumb")]));
    println!("{plain}");
}
