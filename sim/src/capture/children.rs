//! Starting a real process. It does not inherit the trap, so what its parent only seemed to have is
//! made real in it first.

#![expect(unsafe_code, reason = "starts processes")]

use super::arguments::Arguments;
use super::symbols::{errno, libc_own};
use super::trap::trap_time_stamps;
use super::{calls, heap, set_up};
use crate::os::children::Inheritance;
use crate::os::descriptors::Bequest;
use crate::os::set_up::SetUp;
use crate::os::{Answer, World, real, signals};
use crate::schedule::{RunError, membership};
use crate::threads::{Stack, interposing};
use libc::{c_int, c_void};
use std::cell::Cell;
use std::ptr;
use std::sync::OnceLock;
use syscalls::Sysno;

// Where a child with a stack of its own begins. That stack holds an `Inheritance`'s address, and
// then the place in libc to go on from, which expects the registers as the call left them.
std::arch::global_asm!(
    ".globl reloop_begin_child",
    ".hidden reloop_begin_child",
    "reloop_begin_child:",
    "push rbp; mov rbp, rsp; and rsp, -16",
    "push rdi; push rsi; push rdx; push r8; push r9; push r10",
    "mov rdi, [rbp+8]; call {}",
    "pop r10; pop r9; pop r8; pop rdx; pop rsi; pop rdi",
    "leave; add rsp, 8; xor eax, eax; ret",
    sym enter,
);

unsafe extern "C" {
    fn reloop_begin_child();
}

/// In a child that has a copy of its parent's memory: the numbers of the files that it did not get.
static WITHHELD: OnceLock<Vec<i32>> = OnceLock::new();

/// The first thing that a child does. It may share its parent's memory, so this allocates nothing.
extern "C" fn enter(inheritance: &mut Inheritance) {
    for (signal, action) in &inheritance.handlers {
        _ = action.install(*signal);
    }
    // SAFETY: the one pointer is to a C string.
    unsafe {
        if let Some(folder) = &inheritance.folder {
            _ = real::call(libc::SYS_chdir, [folder.as_ptr() as usize]);
        }
        if let Some(mask) = inheritance.umask {
            _ = real::call(libc::SYS_umask, [mask as usize]);
        }
        if inheritance.confinement.as_ref().is_some_and(|confinement| confinement.enter().is_err())
        {
            // As a shell ends for a program that cannot be run.
            _ = real::call(libc::SYS_exit_group, [126]);
        }
    }
    if let Some(descriptors) = &mut inheritance.descriptors {
        renumber(descriptors);
    }
}

/// Leaves the calling process with just these descriptors, which are in order.
fn renumber(descriptors: &mut [Bequest]) {
    let highest = descriptors.iter().rfind(|it| it.real.is_some());
    let above = highest.map_or(1, |it| it.number as usize + 1);
    // SAFETY: none of these takes a pointer, and no code of the simulator's runs in a child.
    unsafe {
        // One's number in Linux may be another's here, so all first move out of the way.
        for real in descriptors.iter_mut().filter_map(|it| it.real.as_mut()) {
            let copy = real::call(libc::SYS_fcntl, [*real as _, libc::F_DUPFD as _, above]);
            *real = copy.map_or(-1, |copy| copy as i32);
        }
        _ = real::call(libc::SYS_close_range, [0, above - 1]);
        for it in descriptors {
            let flags = if it.closes_on_exec { libc::O_CLOEXEC } else { 0 };
            if let Some(real) = it.real {
                _ = real::call(libc::SYS_dup3, [real as _, it.number as _, flags as _]);
            }
        }
        _ = real::call(libc::SYS_close_range, [above, u32::MAX as _]);
    }
}

thread_local! {
    static ASKS_FOR_WORKSPACE: Cell<bool> = const { Cell::new(false) };
    /// While a `fork` is under way.
    static PREPARED: Cell<*mut Inheritance> = const { Cell::new(ptr::null_mut()) };
}

/// An allocator holds its locks while libc forks, so the inheritance is made beforehand.
#[unsafe(no_mangle)]
unsafe extern "C" fn fork() -> c_int {
    let forks = || libc_own!(fork() as unsafe extern "C" fn() -> c_int);
    match prepare_here(false) {
        None => forks(),
        Some(Ok(mut inheritance)) => {
            PREPARED.set(&raw mut inheritance);
            let child = forks();
            PREPARED.set(ptr::null_mut());
            dispose_of(inheritance, child == 0);
            child
        }
        Some(Err(error)) => {
            // SAFETY: see `errno`.
            unsafe { errno().write(error) };
            -1
        }
    }
}

fn dispose_of(inheritance: Inheritance, is_child: bool) {
    let _interposing = interposing::off();
    if is_child {
        // The descriptors that it would close have other numbers now.
        std::mem::forget(inheritance);
    } else {
        drop(inheritance);
    }
}

/// insta finds its snapshots with `cargo metadata`, which needs to see no more than the manifests.
#[unsafe(no_mangle)]
unsafe extern "C" fn posix_spawnp(
    id: *mut c_void,
    program: *const c_void,
    actions: *const c_void,
    attributes: *const c_void,
    arguments: *const usize,
    environment: *const c_void,
) -> c_int {
    // SAFETY: invariant 1. A null pointer follows the last argument.
    let asks = unsafe {
        let argument = |index| Arguments::of([arguments.add(index).read()]).text(0);
        argument(0).rsplit(|byte| *byte == b'/').next() == Some(b"cargo")
            && argument(1) == b"metadata"
    };
    ASKS_FOR_WORKSPACE.set(asks);
    let result = libc_own!(posix_spawnp(id, program, actions, attributes, arguments, environment)
        as unsafe extern "C" fn(_, _, _, _, _, _) -> c_int);
    ASKS_FOR_WORKSPACE.set(false);
    result
}

/// This is how `posix_spawn` is told which descriptors a child is to have.
#[unsafe(no_mangle)]
unsafe extern "C" fn posix_spawn_file_actions_adddup2(
    actions: *mut c_void,
    descriptor: c_int,
    to: c_int,
) -> c_int {
    if interposing::is_on()
        && let Some(Err(libc::EPERM)) = calls::inside(|world| world.check_handover(descriptor))
    {
        return libc::EPERM;
    }
    libc_own!(posix_spawn_file_actions_adddup2(actions, descriptor, to)
        as unsafe extern "C" fn(_, _, _) -> c_int)
}

/// And this is how a child takes one after a `fork`.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn dup2(descriptor: c_int, to: c_int) -> c_int {
    let result = libc_own!(dup2(descriptor, to) as unsafe extern "C" fn(_, _) -> c_int);
    if result == -1 && WITHHELD.get().is_some_and(|withheld| withheld.contains(&descriptor)) {
        signals::report_withheld(descriptor);
    }
    result
}

/// Starts a process, or a real thread.
///
/// # Safety
/// Invariant 1, for `clone`.
pub(super) unsafe fn clone(given: Arguments, return_address: usize) -> Answer {
    // SAFETY: invariant 1. What `fork` has prepared lives until libc has returned to it.
    unsafe {
        if let Some(inheritance) = PREPARED.get().as_mut() {
            return start(given, return_address, inheritance);
        }
        let is_thread = given.int(0) & libc::CLONE_THREAD != 0;
        let mut inheritance = prepare_here(is_thread).transpose()?.unwrap_or_default();
        let answer = start(given, return_address, &mut inheritance);
        dispose_of(inheritance, answer == Ok(0));
        answer
    }
}

/// # Safety
/// Invariant 1, for `clone`.
unsafe fn start(
    mut given: Arguments,
    return_address: usize,
    inheritance: &mut Inheritance,
) -> Answer {
    let flags = given.int(0);
    let has_own_stack = given.0[1] != 0;
    let runs_beside_parent = flags & (libc::CLONE_VM | libc::CLONE_VFORK) == libc::CLONE_VM;
    // Our call ends in `ret`, which takes a child with its own stack to the first of these.
    let begin = reloop_begin_child as *const () as usize;
    let frame = [begin, &raw mut *inheritance as usize, return_address];
    if has_own_stack {
        let frame = if runs_beside_parent { &frame[2..] } else { &frame };
        given.0[1] -= size_of_val(frame);
        // SAFETY: it is the top of the child's stack.
        unsafe { given.room(1, frame.len()) }.copy_from_slice(frame);
    } else {
        // The child would return through this handler's frames, which the parent needs too.
        given.0[0] &= !(libc::CLONE_VM as usize);
    }
    // A child that shares our memory shares this flag, and must find it off.
    let were_on = interposing::is_on();
    interposing::set(false);
    if heap::is_sealed() {
        trap_time_stamps(false);
    }
    // SAFETY: invariant 1. A child that is given the inheritance has its own copy, or its parent waits.
    let answer = unsafe { real::call(libc::SYS_clone, given.0) };
    if answer == Ok(0) {
        membership::leave();
        set_up::leave();
        enter(inheritance);
        _ = WITHHELD.set(std::mem::take(&mut inheritance.withheld));
        return answer;
    }
    if heap::is_sealed() {
        trap_time_stamps(true);
    }
    interposing::set(were_on);
    answer
}

/// `None` if the caller is the simulator.
fn prepare_here(is_thread: bool) -> Option<Result<Inheritance, i32>> {
    match (interposing::is_on(), is_thread) {
        (true, true) => calls::inside(|world| prepare_thread(world)),
        (true, false) => calls::inside(|world| prepare(world)),
        (false, true) => None,
        (false, false) => set_up::with(SetUp::prepare_child),
    }
}

fn prepare_thread(world: &World) -> Result<Inheritance, i32> {
    world.lock().fail(RunError::Uncontrolled {
        what: "started a thread without `pthread_create`, which no seed can control".into(),
        advice: "With `Mode::Threads` such a thread runs for real, outside the run.".into(),
        stack: Stack::here(),
    });
    Err(libc::EAGAIN)
}

fn prepare(world: &World) -> Result<Inheritance, i32> {
    world.note_real_call(Sysno::clone, [0; 6]);
    signals::hear_of_withheld()?;
    world.prepare_child(ASKS_FOR_WORKSPACE.get())
}
