//! What the tests share.

use std::env;
use std::process::Command;
use std::time::Duration;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Compares `text` with `snapshots/<folder>/<name>.snap`.
pub fn assert_snapshot(folder: &str, name: &str, text: &str) {
    insta::with_settings!({
        snapshot_path => format!("../../../snapshots/{folder}"),
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, {
        insta::assert_snapshot!(name, text);
    });
}

/// A command that runs one test of this binary, even an ignored one, with no `RELOOP_*` variable.
pub fn this_binary(test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--include-ignored", "--nocapture"]);
    without_variables(command)
}

pub fn without_variables(mut command: Command) -> Command {
    for (name, _) in env::vars().filter(|(name, _)| name.starts_with("RELOOP_")) {
        command.env_remove(name);
    }
    command
}

/// Whether `command` succeeds, and all that it prints.
pub fn run(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
    )
}

/// Runs a test in a process of its own.
pub fn assert_passes_alone(test: &str) {
    let (passed, output) = run(&mut this_binary(test));
    assert!(passed && output.contains("1 passed"), "{output}");
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// For a test of the simulator's own verdicts, which no variable may change.
pub fn simulated() -> reloop_sim::Sim {
    reloop_sim::Sim::new().loops(1).native(false).ignore_variables()
}

/// Runs `body` on this many plain threads, each with its number, and returns what they return.
pub async fn on_threads<T: Send + 'static>(
    reactor: &reloop::Reactor,
    threads: usize,
    body: impl Fn(usize) -> T + Send + Sync + 'static,
) -> reloop::Result<Vec<T>> {
    let body = std::sync::Arc::new(body);
    let fork_and_join = move || {
        let threads = Vec::from_iter((0..threads).map(|number| {
            let body = body.clone();
            reloop::thread::spawn(move || body(number))
        }));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    };
    reactor.context().execute_blocking(fork_and_join).await
}
