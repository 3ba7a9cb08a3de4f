//! What the compiler calls in place of each atomic operation. Every hooked program links this, and
//! it is itself built without the hooks.
//!
//! Invariants:
//! 1. Each function has the name and the arguments that LLVM's ThreadSanitizer pass gives it, and
//!    `place` is what the original operation was given.
//! 2. `reloop_atomic_v1` is `reloop-sim`'s if the program links that, and otherwise does nothing.
//! 3. A hook touches `place` only in the one operation. That may be what lets another thread free it.

#![no_std]
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]
#![expect(unsafe_code, reason = "defines the compiler's hooks")]

use core::arch::{global_asm, naked_asm};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

global_asm!(
    ".pushsection .text.reloop_atomic_v1,\"ax\",@progbits",
    ".weak reloop_atomic_v1",
    ".type reloop_atomic_v1,@function",
    "reloop_atomic_v1: ret",
    ".popsection",
);

unsafe extern "C" {
    /// Told of each operation twice: just before, and just after.
    safe fn reloop_atomic_v1(address: usize, flags: u32, caller: usize);
}

const WRITES: u32 = 1;
const COUNTS_REFERENCES: u32 = 2;
const IS_DONE: u32 = 4;
const HAS_CHANGED: u32 = 8;

/// LLVM's numbers for two of the orderings.
const RELAXED: u64 = 0;
const RELEASE: u64 = 3;

/// `operation` returns what it found, and whether it changed that.
#[inline(always)]
fn observed<A, T>(place: &A, flags: u32, caller: usize, operation: impl Fn() -> (T, bool)) -> T {
    let address = core::ptr::from_ref(place).addr();
    reloop_atomic_v1(address, flags, caller);
    let (found, has_changed) = operation();
    reloop_atomic_v1(address, flags | IS_DONE | if has_changed { HAS_CHANGED } else { 0 }, caller);
    found
}

/// `Arc` and its like count in just these ways.
fn flags_of(name: &str, bits: u32, value: u64, ordering: u64) -> u32 {
    let is_count = matches!((name, ordering), ("fetch_add", RELAXED) | ("fetch_sub", RELEASE));
    if is_count && bits == 64 && value == 1 { WRITES | COUNTS_REFERENCES } else { WRITES }
}

/// Defines one hook. No hook has a sixth argument, so its entry puts the return address there.
macro_rules! hook {
    ($bits:literal, $name:literal, $atomic:ty, $int:ty,
     |$place:ident, $first:tt, $second:tt, $caller:ident| $body:expr) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_", $name))]
            extern "C" fn entry() {
        naked_asm!("mov r9, [rsp]", "jmp {}", sym hook)
            }

            extern "C" fn hook(
                $place: &$atomic,
                a: u64,
                b: u64,
                _: u64,
                _: u64,
                $caller: usize,
            ) -> $int {
                let ($first, $second) = (a as $int, b as $int);
                $body
            }
        };
    };
}

macro_rules! hooks {
    ($bits:literal, $atomic:ty, $int:ty) => {
        hook!($bits, "load", $atomic, $int, |place, _, _, caller| {
            observed(place, 0, caller, || (place.load(SeqCst), false))
        });
        hook!($bits, "compare_exchange_val", $atomic, $int, |place, old, new, caller| {
            observed(place, WRITES, caller, || {
                let found = place.compare_exchange(old, new, SeqCst, SeqCst);
                (found.unwrap_or_else(|found| found), found.is_ok() && old != new)
            })
        });
        hooks!($bits, $atomic, $int,
            "store" swap |_, value| value,
            "exchange" swap |_, value| value,
            "fetch_add" fetch_add <$int>::wrapping_add,
            "fetch_sub" fetch_sub <$int>::wrapping_sub,
            "fetch_and" fetch_and |found, value| found & value,
            "fetch_or" fetch_or |found, value| found | value,
            "fetch_xor" fetch_xor |found, value| found ^ value,
            "fetch_nand" fetch_nand |found, value| !(found & value));
    };
    ($bits:literal, $atomic:ty, $int:ty, $($name:literal $method:ident $stored:expr),*) => {$(
        hook!($bits, $name, $atomic, $int, |place, value, ordering, caller| {
            let flags = flags_of($name, $bits, value.into(), (ordering as u8).into());
            let stored: fn($int, $int) -> $int = $stored;
            observed(place, flags, caller, || {
                let found = place.$method(value, SeqCst);
                (found, found != stored(found, value))
            })
        });
    )*};
}

hooks!(8, AtomicU8, u8);
hooks!(16, AtomicU16, u16);
hooks!(32, AtomicU32, u32);
hooks!(64, AtomicU64, u64);

/// Stable Rust has this one operation on 128 bits.
#[unsafe(no_mangle)]
#[target_feature(enable = "cmpxchg16b")]
unsafe extern "C" fn __tsan_atomic128_compare_exchange_val(
    place: *mut u128,
    old: u128,
    new: u128,
) -> u128 {
    reloop_atomic_v1(place.addr(), WRITES, 0);
    // SAFETY: invariant 1. The caller would have used this very instruction.
    let found = unsafe { core::arch::x86_64::cmpxchg16b(place, old, new, SeqCst, SeqCst) };
    let change = if found == old && old != new { HAS_CHANGED } else { 0 };
    reloop_atomic_v1(place.addr(), WRITES | IS_DONE | change, 0);
    found
}

#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_thread_fence() {
    fence(SeqCst);
}

/// The call itself is what holds the compiler back.
#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_signal_fence() {}
