//! The way in from the hooks that `cargo reloop` builds into every other crate.

#![expect(unsafe_code, reason = "defines a symbol")]

use super::heap;
use crate::schedule::{Atomic, Op, PointClass, Subject, membership};
use crate::search::attention::AtomicUse;
use crate::threads::interposing;
use reloop_model::Access;
use std::cell::Cell;
use std::hint::black_box;
use std::panic::Location;

// These are the flags of `cargo-reloop/hooks/lib.rs`. A change needs a new name for the symbol.
const WRITES: u32 = 1;
const COUNTS_REFERENCES: u32 = 2;
const IS_DONE: u32 = 4;
const HAS_CHANGED: u32 = 8;

thread_local!(static HAS_FIRED: Cell<bool> = const { Cell::new(false) });

unsafe extern "C" {
    // The linker puts this at the start of the program's image.
    static __executable_start: u8;
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn reloop_atomic_v1(address: usize, flags: u32, caller: usize) {
    if !interposing::is_on() {
        return HAS_FIRED.set(true);
    }
    let (_interposing, marker) = (interposing::off(), 0_u8);
    let atomic = Atomic {
        address: (heap::is_sealed() && !heap::is_simulators(address)).then_some(address),
        caller: caller.wrapping_sub((&raw const __executable_start).addr()),
        stack_pointer: (&raw const marker).addr(),
        operation: AtomicUse {
            counts_references: flags & COUNTS_REFERENCES != 0,
            is_pause: false,
            is_done: flags & IS_DONE != 0,
            has_changed: flags & HAS_CHANGED != 0,
        },
    };
    // SAFETY: see `membership::join`. `here::enter` is its one caller, and keeps the run.
    if let Some(scheduler) = unsafe { membership::scheduler().as_ref() } {
        let access = if flags & WRITES != 0 { Access::Write } else { Access::Read };
        let (object, site) = (Subject::Atomic(atomic), Location::caller());
        scheduler.point(Op { class: PointClass::Atomic, access, object, site, code: 0 });
        // The locked instruction that comes next is the hook's own.
        let is_counted = scheduler.plan.guide.rules.numbering.classes().has(PointClass::Atomic);
        if is_counted && flags & (WRITES | IS_DONE) == WRITES {
            super::patch::pass_next_site();
        }
    }
}

/// Whether an atomic operation of another crate really comes here.
pub(super) fn do_fire() -> bool {
    let _interposing = interposing::off();
    // A call through a pointer cannot be inlined into this crate, which has no hooks.
    black_box(tokio::sync::Notify::notify_one as fn(&_))(&tokio::sync::Notify::new());
    HAS_FIRED.get()
}
