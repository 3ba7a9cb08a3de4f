//! A run that never ends gets its verdict in bounded memory, and leaves small files.

use crate::support::{assert_passes_alone, assert_says, run, this_binary, without_variables};
use reloop::sync::Mutex;
use reloop_sim::Sim;
use std::fs;
use std::process::Command;

#[test]
#[ignore = "the test below runs it"]
fn locks_for_ever() {
    let failure = Sim::new().try_run_fn::<()>(|| {
        let lock = Mutex::new(());
        let spin = || loop {
            drop(lock.lock());
        };
        std::thread::scope(|scope| _ = [scope.spawn(spin), scope.spawn(spin)]);
    });
    let files = fs::read_dir(failure.unwrap_err().write_files().unwrap()).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(bytes < 10_000_000, "{bytes} bytes of files");
}

/// The peak resident size of the process or of any that it waited for, in bytes.
#[expect(unsafe_code, reason = "std has no `wait4`")]
fn peak_memory(command: &mut Command) -> i64 {
    let child = command.stdout(std::process::Stdio::null()).spawn().map(|it| it.id()).unwrap();
    // SAFETY: zeros are a valid `rusage`, and both pointers are valid.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
        libc::wait4(child as i32, &mut status, 0, &mut usage);
        (status, usage)
    };
    assert_eq!(status, 0);
    usage.ru_maxrss * 1_024
}

#[test]
fn a_spent_step_budget_costs_little_memory() {
    assert_passes_alone("sealed::endless::measures_its_memory");
}

#[test]
#[ignore = "the test above runs it, since a process inherits its parent's peak"]
fn measures_its_memory() {
    let peak = peak_memory(&mut this_binary("sealed::endless::locks_for_ever"));
    assert!(peak < 300_000_000, "{peak} bytes");
}

fn with_address_space(kibibytes: u64) -> (bool, String) {
    let mut shell = without_variables(Command::new("sh"));
    shell.args(["-c", &format!("ulimit -v {kibibytes}; exec \"$0\" \"$@\"")]);
    run(shell.arg(std::env::current_exe().unwrap()).args(["--exact", "sealed::sandboxes::subject"]))
}

#[test]
fn under_a_limit_on_addresses_a_test_runs_or_names_the_limit() {
    let (passed, output) = with_address_space(8_000_000);
    assert!(passed, "{output}");
    let (passed, output) = with_address_space(600_000);
    assert_says(&output, &[if passed { "1 passed" } else { "ulimit -v" }]);
}
