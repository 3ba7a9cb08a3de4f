//! The way in from the hooks that `cargo reloop` builds into every other crate.

#![expect(unsafe_code, reason = "defines a symbol")]

use super::heap;
use crate::schedule::{Atomic, membership};
use crate::threads::captures;
use std::cell::Cell;
use std::hint::black_box;

// These are the flags of `cargo-reloop/hooks/lib.rs`. A change needs a new name for the symbol.
const WRITES: u32 = 1;
const COUNTS_REFERENCES: u32 = 2;
const IS_DONE: u32 = 4;
const HAS_CHANGED: u32 = 8;

thread_local!(static HAS_FIRED: Cell<bool> = const { Cell::new(false) });

unsafe extern "C" {
    // The linker puts these at the two ends of the program's image.
    static __executable_start: u8;
    static _end: u8;
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn reloop_atomic_v1(address: usize, flags: u32, caller: usize) {
    if !captures::are_on() {
        return HAS_FIRED.set(true);
    }
    let (_captures, marker) = (captures::off(), 0_u8);
    let image = (&raw const __executable_start).addr()..(&raw const _end).addr();
    let atomic = Atomic {
        address: (heap::is_sealed() && !heap::is_simulators(address)).then_some(address),
        is_static: image.contains(&address),
        caller: caller.wrapping_sub(image.start),
        stack_pointer: (&raw const marker).addr(),
        writes: flags & WRITES != 0,
        counts_references: flags & COUNTS_REFERENCES != 0,
        is_done: flags & IS_DONE != 0,
        has_changed: flags & HAS_CHANGED != 0,
    };
    // SAFETY: see `membership::join`. `here::enter` is its one caller, and keeps the run.
    if let Some(scheduler) = unsafe { membership::scheduler().as_ref() } {
        scheduler.atomic_point(atomic);
    }
}

/// Whether an atomic operation of another crate really comes here.
pub(super) fn do_fire() -> bool {
    let _captures = captures::off();
    // A call through a pointer cannot be inlined into this crate, which has no hooks.
    black_box(tokio::sync::Notify::notify_one as fn(&_))(&tokio::sync::Notify::new());
    HAS_FIRED.get()
}
