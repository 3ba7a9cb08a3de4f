//! Carrying the counters of LLVM's coverage instrumentation out of the runs.
//!
//! A worker's counters are put back or lost with the rest of its memory. So it adds them to a shared
//! copy after each run, and the test adds that to its own, which it writes as any program does.

#![expect(unsafe_code, reason = "finds the counters' section")]

use super::shared;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

// The linker defines these two if the program has the section, and otherwise they are null.
std::arch::global_asm!(
    ".weak __start___llvm_prf_cnts",
    ".weak __stop___llvm_prf_cnts",
    ".pushsection .data.rel.ro.reloop_coverage, \"aw\"",
    ".balign 8",
    ".globl reloop_coverage_counters",
    ".hidden reloop_coverage_counters",
    "reloop_coverage_counters: .quad __start___llvm_prf_cnts, __stop___llvm_prf_cnts",
    ".popsection",
);

unsafe extern "C" {
    safe static reloop_coverage_counters: [usize; 2];
}

static SHARED: OnceLock<&[AtomicU64]> = OnceLock::new();

fn own() -> &'static [AtomicU64] {
    match reloop_coverage_counters {
        [0, _] => &[],
        // SAFETY: the section is an array of 64-bit counters, which lasts as long as the program.
        [start, end] => unsafe { std::slice::from_raw_parts(start as *const _, (end - start) / 8) },
    }
}

#[cfg(kernel)]
pub(super) fn counters() -> std::ops::Range<usize> {
    reloop_coverage_counters[0]..reloop_coverage_counters[1]
}

pub(super) fn is_measured() -> bool {
    !own().is_empty()
}

/// For the child, before it forks.
pub(super) fn share() {
    if is_measured() {
        SHARED.get_or_init(|| shared::counters(own().len()).unwrap_or_default());
    }
}

/// For a fork server, so that a run's counters hold that run alone.
pub(super) fn forget_own() {
    own().iter().for_each(|counter| counter.store(0, Relaxed));
}

/// For a worker, after a run.
pub(super) fn add_to_shared() {
    for (own, shared) in own().iter().zip(SHARED.get().copied().unwrap_or_default()) {
        if let count @ 1.. = own.load(Relaxed) {
            shared.fetch_add(count, Relaxed);
        }
    }
}

pub(super) fn take_shared() -> Vec<u64> {
    SHARED.get().copied().unwrap_or_default().iter().map(|it| it.swap(0, Relaxed)).collect()
}

pub(super) fn add_to_own(counts: &[u64]) {
    own().iter().zip(counts).for_each(|(own, count)| _ = own.fetch_add(*count, Relaxed));
}
