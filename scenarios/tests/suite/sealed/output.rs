//! What a scenario prints is shown for the failing run alone.

use super::replay;
use crate::support::{assert_says, run, this_binary, without_variables};
use reloop::sync::{Arc, Mutex};
use reloop::{Reactor, Result};
use std::process::Command;

const TEST: &str = "sealed::output::prints_and_fails";

#[reloop_sim::test(native = false)]
#[ignore = "the tests below run it, and expect it to fail"]
async fn prints_and_fails(reactor: Reactor) -> Result<()> {
    _ = tracing_subscriber::fmt().with_test_writer().try_init();
    // In two pieces, so that a report which quotes this line does not hold its text.
    println!(concat!("line ", "printed"));
    let (order, context) = (Arc::new(Mutex::new(String::new())), reactor.context());
    let write = |letter| {
        let order = order.clone();
        context.execute_blocking_unordered(move || order.lock().unwrap().push(letter))
    };
    context.all(['a', 'b', 'c', 'd'].map(write)).await?;
    tracing::info!("line {} {}", "logged", order.lock().unwrap());
    assert_ne!(*order.lock().unwrap(), "cadb");
    Ok(())
}

#[track_caller]
fn assert_printed_once(output: &str) {
    let counts = ["line printed", "line logged"].map(|line| output.matches(line).count());
    assert!(counts == [1, 1] && output.contains("line logged cadb"), "{output}");
}

#[test]
fn a_failure_shows_its_own_run_in_each_mode() {
    for mode in ["sealed", "threads"] {
        let mut captured = without_variables(Command::new(std::env::current_exe().unwrap()));
        captured.args(["--exact", TEST, "--ignored"]);
        for mut command in [captured, this_binary(TEST)] {
            let (_, output) = run(command.env("RELOOP_MODE", mode));
            assert_says(&output, &["That run printed:"]);
            assert_printed_once(&output);
        }
    }
}

#[test]
fn a_replay_prints_once() {
    assert_printed_once(&replay(TEST, &run(&mut this_binary(TEST)).1));
}
