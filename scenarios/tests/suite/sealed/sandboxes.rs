//! A test is sealed wherever it can be, and otherwise fails and says why.

#![expect(unsafe_code, reason = "installs a seccomp filter in a child process")]

use super::sealed;
use crate::support::{assert_says, ms, run, this_binary};
use reloop::{Reactor, Result};
use reloop_sim::Mode;
use std::os::unix::process::CommandExt;
use std::process::Command;

#[reloop_sim::test(seeds = 16)]
async fn subject(reactor: Reactor) -> Result<()> {
    tokio::time::sleep(ms(5)).await;
    reactor.context().execute_blocking(|| std::thread::sleep(ms(5))).await
}

/// Makes Linux refuse one system call to the program, as a sandbox would.
fn refusing(call: libc::c_long, mut command: Command) -> Command {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let install = move || {
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: the program is valid during the call.
        let result = unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program)
        };
        if result == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
    };
    // SAFETY: it only makes system calls.
    unsafe { command.pre_exec(install) };
    command
}

fn run_refusing(call: libc::c_long, mode: &str) -> (bool, String) {
    run(refusing(call, this_binary("sealed::sandboxes::subject")).env("RELOOP_MODE", mode))
}

#[test]
fn with_no_kernel_a_test_fails_and_says_why() {
    for mode in ["auto", "sealed"] {
        let (passed, output) = run_refusing(libc::SYS_prctl, mode);
        assert!(!passed, "{output}");
        assert_says(output, &["Syscall User Dispatch", "RELOOP_MODE=threads"]);
    }
}

#[test]
fn with_no_kernel_os_threads_can_be_asked_for() {
    let (passed, output) = run_refusing(libc::SYS_prctl, "threads");
    assert!(passed, "{output}");
}

#[test]
fn where_addresses_cannot_be_fixed_it_is_still_sealed() {
    let (passed, output) = run_refusing(libc::SYS_personality, "auto");
    assert!(passed, "{output}");
    assert_says(output, &["sealed", "Address randomisation"]);
}

#[test]
fn a_call_on_a_helper_thread_is_sealed_whatever_its_name() {
    for name in ["main", "no such test"] {
        let thread = std::thread::Builder::new().name(name.into());
        let report = thread.spawn(|| sealed().run_fn(|| ())).unwrap().join().unwrap();
        assert_eq!((report.mode(), report.warnings()), (Mode::Sealed, &[][..]));
    }
}

#[test]
fn a_test_that_holds_a_name_which_its_second_start_waits_for_fails_and_says_so() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};
    let program = std::env::current_exe().unwrap();
    let name =
        SocketAddr::from_abstract_name(program.file_name().unwrap().as_encoded_bytes()).unwrap();
    let _held = loop {
        match UnixDatagram::bind_addr(&name) {
            Ok(socket) => break socket,
            Err(_) => std::thread::sleep(ms(100)),
        }
    };
    let failure = sealed().wall_limit(ms(500)).try_run_fn(|| ());
    assert_says(failure.unwrap_err(), &["it cannot be sealed"]);
}

#[test]
fn a_lock_on_a_file_does_not_hold_up_the_second_start() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("serial.lock");
    let file = std::fs::File::create(path).unwrap();
    file.lock().unwrap();
    assert_eq!(sealed().run_fn(|| ()).mode(), Mode::Sealed);
}

#[test]
fn each_sealed_call_of_a_test_sees_what_the_earlier_ones_gave() {
    let mut total = 0;
    for seeds in 1..=4 {
        let report = sealed().seeds(seeds).run_fn(move || total.to_string());
        assert_says(report.summary(), &[&format!("outcome  {total}")]);
        assert_eq!(report.mode(), Mode::Sealed);
        total += report.runs();
    }
}
