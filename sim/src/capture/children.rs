//! Starting a real process. It does not inherit the trap, so what its parent only seemed to have is
//! made real in it first.

#![expect(unsafe_code, reason = "starts processes")]

use super::arguments::Arguments;
use super::trap::trap_time_stamps;
use super::{calls, heap};
use crate::os::descriptors::Bequest;
use crate::os::signals::Action;
use crate::os::{Answer, World, real};
use crate::schedule::{Mishap, membership};
use crate::threads::{Stack, captures};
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

#[derive(Default)]
struct Inheritance {
    descriptors: Option<Vec<Bequest>>,
    handlers: Vec<(i32, Action)>,
}

/// The first thing that a child does. It may share its parent's memory, so this allocates nothing.
extern "C" fn enter(inheritance: &mut Inheritance) {
    for (signal, action) in &inheritance.handlers {
        _ = action.install(*signal);
    }
    if let Some(descriptors) = &mut inheritance.descriptors {
        renumber(descriptors);
    }
}

/// Leaves the calling process with just these descriptors, which are in order.
fn renumber(descriptors: &mut [Bequest]) {
    let above = descriptors.last().map_or(1, |last| last.number as usize + 1);
    // SAFETY: none of these takes a pointer, and no code of the simulator's runs in a child.
    unsafe {
        // One's number in Linux may be another's here, so all first move out of the way.
        for it in &mut *descriptors {
            let copy = real::call(libc::SYS_fcntl, [it.real as _, libc::F_DUPFD as _, above]);
            it.real = copy.map_or(-1, |copy| copy as i32);
        }
        _ = real::call(libc::SYS_close_range, [0, above - 1]);
        for it in descriptors {
            let flags = if it.closes_on_exec { libc::O_CLOEXEC } else { 0 };
            _ = real::call(libc::SYS_dup3, [it.real as _, it.number as _, flags as _]);
        }
        _ = real::call(libc::SYS_close_range, [above, u32::MAX as _]);
    }
}

/// Starts a process, or a real thread.
///
/// # Safety
/// Invariant 1, for `clone`.
pub(super) unsafe fn clone(mut given: Arguments, return_address: usize) -> Answer {
    let flags = given.int(0);
    let mut inheritance = Inheritance::default();
    if captures::are_on() {
        inheritance = calls::inside(|world| prepare(world, given)).transpose()?.unwrap_or_default();
    }
    let has_own_stack = given.0[1] != 0;
    let runs_beside_parent = flags & (libc::CLONE_VM | libc::CLONE_VFORK) == libc::CLONE_VM;
    // Our call ends in `ret`, which takes a child with its own stack to the first of these.
    let begin = reloop_begin_child as *const () as usize;
    let frame = [begin, &raw mut inheritance as usize, return_address];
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
    let were_on = captures::are_on();
    captures::set(false);
    if heap::is_sealed() {
        trap_time_stamps(false);
    }
    // SAFETY: invariant 1. A child that is given the inheritance has its own copy, or its parent waits.
    let answer = unsafe { real::call(libc::SYS_clone, given.0) };
    if answer == Ok(0) {
        membership::leave();
        enter(&mut inheritance);
        return answer;
    }
    if heap::is_sealed() {
        trap_time_stamps(true);
    }
    drop(inheritance);
    captures::set(were_on);
    answer
}

fn prepare(world: &World, given: Arguments) -> Result<Inheritance, i32> {
    if given.int(0) & libc::CLONE_THREAD != 0 {
        world.lock().fail(Mishap::Uncontrolled {
            what: "started a thread without `pthread_create`, which no seed can control".into(),
            advice: "With `Mode::Threads` such a thread runs for real, outside the run.".into(),
            stack: Stack::here(),
        });
        return Err(libc::EAGAIN);
    }
    world.note_real_call(Sysno::clone, given.0);
    world.note_outside_peer();
    Ok(Inheritance { descriptors: world.bequests(), handlers: world.signal_handlers() })
}
