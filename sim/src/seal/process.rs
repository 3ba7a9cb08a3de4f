//! The calls on processes and descriptors that std does not offer.
//!
//! Invariants:
//! 1. After a fork the new process has one thread, so it may change its environment.

#![expect(unsafe_code, reason = "forks, waits and signals")]

use crate::os::real;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{io, mem, ptr};

/// Makes the program start with address randomisation off, keep these descriptors, and die with
/// the calling thread.
pub(super) fn prepare(command: &mut Command, inherited: Vec<RawFd>) {
    let parent = std::process::id();
    let before_exec = move || {
        die_with(parent);
        // SAFETY: none of these takes a pointer. A sandbox may refuse the first two.
        unsafe {
            let flags = libc::personality(0xffff_ffff) | libc::ADDR_NO_RANDOMIZE;
            libc::personality(flags as libc::c_ulong);
            inherited.iter().for_each(|descriptor| _ = libc::fcntl(*descriptor, libc::F_SETFD, 0));
        }
        Ok(())
    };
    // SAFETY: it only makes system calls, which is allowed between a fork and an exec.
    unsafe { command.pre_exec(before_exec) };
}

pub(super) fn has_fixed_addresses() -> bool {
    // SAFETY: this value only asks.
    let flags = unsafe { libc::personality(0xffff_ffff) };
    let is_off_for_all = || {
        let setting = std::fs::read("/proc/sys/kernel/randomize_va_space");
        setting.is_ok_and(|setting| setting.starts_with(b"0"))
    };
    (flags != -1 && flags & libc::ADDR_NO_RANDOMIZE != 0) || is_off_for_all()
}

fn die_with(parent: u32) {
    // SAFETY: it takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    // It may have died already.
    if parent_id() != parent {
        exit();
    }
}

/// Ends the process at once, with none of the program's handlers.
pub(super) fn exit() -> ! {
    loop {
        // SAFETY: it takes no pointer.
        _ = unsafe { real::call(libc::SYS_exit_group, [0]) };
    }
}

/// Proof of invariant 1.
pub(super) struct Forked(());

/// Runs `body` in a new process, which dies with the calling thread. Returns its id.
pub(super) fn fork(body: impl FnOnce(Forked)) -> io::Result<i32> {
    let parent = std::process::id();
    // SAFETY: the only other thread that this process may have is the test runner's, which waits
    // for the test and holds no lock. libc sees to its own locks.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => live_as_child_of(parent, body),
        child => Ok(child),
    }
}

fn live_as_child_of(parent: u32, body: impl FnOnce(Forked)) -> ! {
    die_with(parent);
    _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| body(Forked(()))));
    exit()
}

impl Forked {
    /// As [`fork`], without libc's repairs after other threads. Those would write to pages that a
    /// rewind must then copy for each run.
    pub(super) fn fork_again(&self, body: impl FnOnce(Forked)) -> io::Result<i32> {
        let parent = std::process::id();
        // SAFETY: by invariant 1, no other thread can have left anything half done.
        match unsafe { real::call(libc::SYS_clone, [libc::SIGCHLD as usize]) } {
            Err(error) => Err(io::Error::from_raw_os_error(error)),
            Ok(0) => live_as_child_of(parent, body),
            Ok(child) => Ok(child as i32),
        }
    }

    pub(super) fn remove_variables(&self, is_unwanted: impl Fn(&str) -> bool) {
        for (name, _) in std::env::vars_os().filter(|it| is_unwanted(&it.0.to_string_lossy())) {
            // SAFETY: invariant 1.
            unsafe { std::env::remove_var(name) };
        }
    }

    /// Gives the process the heaps and the locks of a sealed one.
    pub(super) fn seal_heaps(&self, limit: u64) -> io::Result<()> {
        // SAFETY: invariant 1, and a sealed run cannot start a real thread.
        unsafe {
            crate::threads::declare_alone();
            crate::capture::heap::seal(limit as usize)
        }
        .map_err(io::Error::from_raw_os_error)
    }
}

/// Takes a descriptor that the parent left open for us, and keeps it from our own children.
///
/// # Safety
/// Nothing else may own it.
pub(super) unsafe fn inherit(descriptor: RawFd) -> OwnedFd {
    // SAFETY: the caller's.
    unsafe {
        libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        OwnedFd::from_raw_fd(descriptor)
    }
}

/// Makes these the process's standard output and standard error.
pub(super) fn print_to(terminal: &[OwnedFd]) {
    for (descriptor, standard) in terminal.iter().zip(1..=2) {
        // SAFETY: std expects these two to be open, and they stay so.
        unsafe { libc::dup2(descriptor.as_raw_fd(), standard) };
    }
}

/// Blocks until there is something to read. False if the other end is closed instead.
pub(super) fn await_input(descriptor: &impl AsRawFd) -> bool {
    let mut wanted =
        [libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 }];
    real::poll(&mut wanted, Duration::MAX) && wanted[0].revents & libc::POLLHUP == 0
}

pub(super) fn send_signal(process: i32, signal: i32) {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(process, signal) };
}

/// Waits for `child` to end.
pub(super) fn reap(child: i32) {
    // SAFETY: no status is asked for.
    while unsafe { libc::waitpid(child, ptr::null_mut(), 0) } == -1
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
}

fn end_of_child() -> libc::sigset_t {
    // SAFETY: zero is the empty set.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGCHLD);
        set
    }
}

/// From now on the end of a child is kept for [`wait_at_most`].
pub(super) fn hold_ends_of_children() {
    // SAFETY: the set is valid.
    unsafe { libc::sigprocmask(libc::SIG_BLOCK, &end_of_child(), ptr::null_mut()) };
}

/// `None` if `child` is still running. May return early.
pub(super) fn wait_at_most(child: i32, limit: Duration) -> Option<ExitStatus> {
    let mut status = 0;
    // SAFETY: each pointer is valid or may be null.
    unsafe {
        libc::sigtimedwait(&end_of_child(), ptr::null_mut(), &real::timespec(limit));
        (libc::waitpid(child, &mut status, libc::WNOHANG) != 0)
            .then(|| ExitStatus::from_raw(status))
    }
}
