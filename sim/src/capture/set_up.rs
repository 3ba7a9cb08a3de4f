//! The calls of a test's set-up, as its child repeats it. Those on files go to the copy, and all
//! others to Linux.
//!
//! Invariants, besides the folder's:
//! 8. One thread at a time works on the copy, and a call that has nothing to do with it never waits
//!    for that thread. It may be an allocator's, or be what that thread waits for.

#![expect(unsafe_code, reason = "passes system calls on")]

use super::arguments::Arguments;
use super::trap::Trapping;
use super::{calls, file_calls, mapped_files, path_calls, real_sockets};
use crate::os::net::lock;
use crate::os::set_up::SetUp;
use crate::os::{Answer, real, table};
use libc::c_long;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use syscalls::Sysno;

static TURN: Mutex<()> = Mutex::new(());
static HAS_MAPPED_FILE: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether the thread runs the set-up's code, and not ours.
    static IS_ON: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn is_on() -> bool {
    IS_ON.get()
}

/// Makes the calling thread one of the set-up's, if this process repeats one.
pub(crate) fn enter() {
    if SetUp::get().is_some()
        && let Ok(trapping) = Trapping::begin()
    {
        // The destructors of its thread-locals belong to the set-up too.
        std::mem::forget(trapping);
        IS_ON.set(true);
    }
}

/// Until it enters again, the calling thread's calls are real, and so are those of its forks.
pub(crate) fn leave() {
    if IS_ON.replace(false) {
        Trapping::end();
    }
}

/// Does `work` as the simulator, and alone. `None` unless the caller is one of the set-up's threads.
pub(super) fn with<R>(work: impl FnOnce(&SetUp) -> R) -> Option<R> {
    let set_up = SetUp::get().filter(|_| IS_ON.replace(false))?;
    let result = alone(|| work(set_up));
    IS_ON.set(true);
    Some(result)
}

pub(crate) fn alone<R>(work: impl FnOnce() -> R) -> R {
    let _turn = lock(&TURN);
    work()
}

/// # Safety
/// Invariant 1.
pub(super) unsafe fn answer(number: c_long, given: Arguments) -> Answer {
    let Some(set_up) = SetUp::get() else { return Err(libc::ENOSYS) };
    let call = Sysno::new(number as usize).ok_or(libc::ENOSYS)?;
    IS_ON.set(false);
    // SAFETY: invariant 1.
    let answer = unsafe { on_copy(set_up, call, given) };
    IS_ON.set(true);
    // SAFETY: invariant 1.
    answer.unwrap_or_else(|| unsafe { real::call(number, given.0) })
}

/// `None` if the call is for Linux.
///
/// # Safety
/// Invariant 1.
unsafe fn on_copy(set_up: &SetUp, call: Sysno, given: Arguments) -> Option<Answer> {
    let (world, number, first) = (&set_up.world, call.id().into(), given.int(0));
    let is_simulated = |index: usize| world.is_known_as_simulated(given.int(index));
    // SAFETY: invariant 1. Each arm takes the arguments as its call's manual page describes them.
    unsafe {
        let for_real = |given: Arguments| real::call(number, given.0);
        let simulate = || alone(|| calls::simulate(world, call, given));
        Some(match call {
            Sysno::mmap if given.int(3) & libc::MAP_ANONYMOUS == 0 && is_simulated(4) => {
                HAS_MAPPED_FILE.store(true, Relaxed);
                return alone(|| mapped_files::on_files(world, number, given));
            }
            Sysno::mmap | Sysno::munmap | Sysno::mremap | Sysno::madvise | Sysno::msync => {
                let is_new = call == Sysno::mmap && given.int(3) & libc::MAP_FIXED == 0;
                if is_new || !HAS_MAPPED_FILE.load(Relaxed) {
                    return None;
                }
                return alone(|| match call {
                    Sysno::msync => mapped_files::sync(world, given),
                    _ => mapped_files::on_files(world, number, given),
                });
            }
            Sysno::bind | Sysno::connect | Sysno::sendto => {
                let name = |path: &[u8], binds| alone(|| set_up.socket_name(path, binds));
                real_sockets::with_address(call, given, name, for_real)
            }
            Sysno::write | Sysno::pwrite64 | Sysno::writev
                if is_simulated(0) && alone(|| set_up.appends_to_real_file(first)) =>
            {
                Ok(if call == Sysno::writev { given.gathered(1).len() } else { given.0[2] })
            }
            Sysno::dup2 | Sysno::dup3 if !is_simulated(0) => for_real(given).inspect(|_| {
                if is_simulated(1) {
                    alone(|| world.forget(given.int(1)));
                }
            }),
            Sysno::close_range => simulate().and_then(|_| for_real(given)),
            // Each would reach the real files unseen.
            Sysno::io_uring_setup => Err(libc::ENOSYS),
            Sysno::execve | Sysno::execveat => Err(libc::EPERM),
            Sysno::inotify_add_watch => return None,
            _ if table::descriptor_arguments(call).iter().any(|index| is_simulated(*index)) => {
                loop {
                    // With no scheduler, the wait for a lock that another thread holds is cut short.
                    match simulate() {
                        Err(libc::EINTR) => std::thread::sleep(Duration::from_millis(1)),
                        answer => break answer,
                    }
                }
            }
            _ if file_calls::needs_no_open_file(call, given) => match simulate() {
                Err(libc::EEXIST) => {
                    let is_directory = matches!(call, Sysno::mkdir | Sysno::mkdirat);
                    let found = alone(|| path_calls::newest_path(world, call, given));
                    match found.is_some_and(|found| alone(|| set_up.claim(&found, is_directory))) {
                        false => Err(libc::EEXIST),
                        true if is_directory => Ok(0),
                        true => simulate(),
                    }
                }
                answer => answer,
            },
            _ => return None,
        })
    }
}
