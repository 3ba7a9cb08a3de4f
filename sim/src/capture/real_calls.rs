//! The calls of a scenario that Linux itself answers, and what the run must learn of them.

#![expect(unsafe_code, reason = "passes system calls on")]

use super::arguments::Arguments;
use crate::os::descriptors::is_system_path;
use crate::os::{Answer, World, real, table};
use crate::schedule::Points;
use crate::threads::captures;
use libc::{POLLIN, POLLOUT, c_long};
use std::time::Duration;

/// # Safety
/// Invariant 1.
pub(super) unsafe fn pass_on(world: &World, number: c_long, given: Arguments) -> Answer {
    let (name, descriptor) = (table::name_of(number), given.int(0));
    world.note_real_call(name);
    // SAFETY: invariant 1. Each arm takes the arguments as its call's manual page describes them.
    unsafe {
        let call = || real::call(number, given.0);
        let adopt = |descriptor: &usize| world.adopt_real(*descriptor as i32);
        match name {
            "open" => open(world, given.text(0), given.int(1), call),
            "openat" => open(world, given.text(1), given.int(2), call),
            "stat" | "lstat" | "access" => on_path(world, given.text(0), call),
            "newfstatat" | "fstatat" | "statx" | "faccessat" | "faccessat2"
                if !given.text(1).is_empty() =>
            {
                on_path(world, given.text(1), call)
            }
            "mkdir" | "rmdir" | "unlink" | "rename" | "link" | "symlink" | "truncate" => {
                world.on_real_file(true, call)
            }
            "mkdirat" | "unlinkat" | "renameat" | "renameat2" | "linkat" | "symlinkat" => {
                world.on_real_file(true, call)
            }
            "read" if world.is_random(descriptor) => {
                world.fill_random(given.buffer(1));
                Ok(given.0[2])
            }
            "close" => {
                #[cfg(kernel)]
                super::mappings::note_close(descriptor);
                call().inspect(|_| {
                    world.forget_real_file(descriptor);
                    world.note_real_close(descriptor);
                })
            }
            "socket" | "pidfd_open" => call().inspect(adopt),
            "pipe" | "pipe2" | "socketpair" => call().inspect(|_| {
                let ends = given.items(if name == "socketpair" { 3 } else { 0 }, 2);
                ends.iter().for_each(|end| world.adopt_real(*end));
            }),
            "wait4" if given.int(2) & libc::WNOHANG != 0 => world.poll_child(call),
            "kill" | "tkill" | "tgkill" => signal(world, name, number, given),
            _ if world.is_own_real_file(descriptor) => on_file(world, name, number, given),
            // A file that was opened before the run.
            "fsync" | "fdatasync" => call().inspect(|_| world.note_blocking_call("`fsync`")),
            _ if !world.is_own_real(descriptor) => call(),

            "dup" => call().inspect(adopt),
            "fcntl" if matches!(given.int(1), libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) => {
                call().inspect(adopt)
            }
            "bind" => call().inspect(|_| world.note_bound(given.items(1, given.int(2) as usize))),
            "connect" => call().inspect(|_| {
                world.note_connecting(given.items(1, given.int(2) as usize));
                world.note_real_change();
            }),
            "shutdown" => call().inspect(|_| world.note_real_change()),
            "recvfrom" | "sendto" if given.int(3) & libc::MSG_DONTWAIT != 0 => {
                world.call_at_once(call)
            }
            "recvmsg" | "sendmsg" if given.int(2) & libc::MSG_DONTWAIT != 0 => {
                world.call_at_once(call)
            }
            "accept" | "accept4" => when_ready(world, descriptor, POLLIN, call).inspect(adopt),
            "read" | "readv" | "recvfrom" | "recvmsg" => {
                when_ready(world, descriptor, POLLIN, call)
            }
            "writev" | "sendmsg" => when_ready(world, descriptor, POLLOUT, call),
            "write" | "sendto" => write_whole(world, number, given),
            _ => call(),
        }
    }
}

fn open(world: &World, path: &[u8], flags: i32, call: impl FnOnce() -> Answer) -> Answer {
    let is_change = flags & (libc::O_ACCMODE | libc::O_CREAT) != libc::O_RDONLY;
    match path {
        _ if world.plan.points < Points::Calls => call(),
        // std and num_cpus would count the cores of this machine's container.
        b"/proc/self/cgroup" => Err(libc::ENOENT),
        b"/dev/urandom" | b"/dev/random" => call().inspect(|it| world.adopt_random(*it as i32)),
        _ if is_system_path(path) => call(),
        _ => {
            world.on_real_file(is_change, || call().inspect(|it| world.adopt_real_file(*it as i32)))
        }
    }
}

fn on_path(world: &World, path: &[u8], call: impl FnOnce() -> Answer) -> Answer {
    if is_system_path(path) { call() } else { world.on_real_file(false, call) }
}

/// # Safety
/// Invariant 1, for a call whose first argument may be a file that the run has opened.
unsafe fn on_file(world: &World, name: &str, number: c_long, given: Arguments) -> Answer {
    let (descriptor, command) = (given.int(0), given.int(1));
    // SAFETY: invariant 1. Only a command that waits is changed, to its twin that does not.
    let call_with =
        |command: i32| unsafe { real::call(number, [given.0[0], command as usize, given.0[2]]) };
    // SAFETY: invariant 1.
    let call = || unsafe { real::call(number, given.0) };
    let lock = |at_once: i32| {
        let attempt = |may_wait| call_with(if may_wait { command } else { at_once });
        world.on_real_file(true, || world.lock_real_file(descriptor, command != at_once, attempt))
    };
    match (name, command) {
        ("write" | "writev" | "pwrite64" | "pwritev" | "pwritev2", _) => {
            world.note_blocking_call("a write to a file");
            world.on_real_file(true, call)
        }
        ("fsync" | "fdatasync", _) => {
            world.note_blocking_call("`fsync`");
            world.on_real_file(true, call)
        }
        ("flock", _) => lock(command | libc::LOCK_NB),
        ("fcntl", libc::F_OFD_SETLK | libc::F_OFD_SETLKW) => lock(libc::F_OFD_SETLK),
        ("ftruncate" | "fallocate", _) | ("fcntl", libc::F_SETLK | libc::F_SETLKW) => {
            world.on_real_file(true, call)
        }
        ("read" | "readv" | "pread64" | "preadv" | "preadv2" | "getdents64", _)
        | ("fstat" | "newfstatat" | "statx" | "lseek", _)
        | ("fcntl", libc::F_GETLK | libc::F_OFD_GETLK) => world.on_real_file(false, call),
        ("dup", _) | ("fcntl", libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) => {
            call().inspect(|copy| world.adopt_real_file(*copy as i32))
        }
        _ => call(),
    }
}

fn when_ready(world: &World, descriptor: i32, events: i16, call: impl FnMut() -> Answer) -> Answer {
    let timeout = || {
        let option = if events == POLLIN { libc::SO_RCVTIMEO } else { libc::SO_SNDTIMEO };
        let mut time = libc::timeval { tv_sec: 0, tv_usec: 0 };
        let mut length = size_of_val(&time) as u32;
        let (level, time_at, length_at) = (libc::SOL_SOCKET, &raw mut time, &raw mut length);
        let arguments =
            [descriptor as usize, level as _, option as _, time_at as _, length_at as _];
        // SAFETY: both pointers are valid. A pipe has no such option, and gives an error.
        unsafe { real::call(libc::SYS_getsockopt, arguments) }.ok()?;
        let time = Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1_000);
        (!time.is_zero()).then_some(time)
    };
    world.call_when_ready(descriptor, events, timeout, call)
}

/// A blocking write takes all its bytes, however often it must wait for room.
///
/// # Safety
/// Invariant 1, for a call whose second and third arguments are bytes and their number.
unsafe fn write_whole(world: &World, number: c_long, given: Arguments) -> Answer {
    let mut written = 0;
    loop {
        let mut rest = given.0;
        (rest[1], rest[2]) = (rest[1] + written, rest[2] - written);
        // SAFETY: these are the caller's bytes, less those that have been written.
        match when_ready(world, given.int(0), POLLOUT, || unsafe { real::call(number, rest) }) {
            Ok(count) if written + count < given.0[2] => written += count,
            Ok(count) => return Ok(written + count),
            Err(error) if written == 0 => return Err(error),
            Err(_) => return Ok(written),
        }
    }
}

/// A signal for any thread of this process goes to the one real thread, whose handler then runs as
/// a part of the scenario.
///
/// # Safety
/// Invariant 1.
unsafe fn signal(world: &World, name: &str, number: c_long, mut given: Arguments) -> Answer {
    world.note_outside_peer();
    // SAFETY: invariant 1. The two calls that ask for ids take no arguments.
    unsafe {
        let thread = real::call(libc::SYS_gettid, [])?;
        match name {
            "tkill" => given.0[0] = thread,
            "tgkill" if given.int(0) as usize == real::call(libc::SYS_getpid, [])? => {
                given.0[1] = thread;
            }
            _ => {}
        }
        let _captures = captures::on();
        real::call(number, given.0)
    }
}
