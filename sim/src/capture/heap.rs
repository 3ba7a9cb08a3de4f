//! The two heaps of a sealed process: the program's and the simulator's.
//!
//! Addresses reach the schedule, through ahash, parking_lot and others. So the program's must not
//! depend on what the test runner did before, nor on how much the simulator records. libc's
//! allocator could promise neither. Blocks are never merged, since a run is short.
//!
//! Invariants, besides the folder's:
//! 7. A sealed process has one OS thread, and nothing here switches threads while it uses a heap.
//! 8. Each block that is given out has a [`Header`] just before it.
//! 9. The program's heap is zero from its top on.

#![expect(unsafe_code, reason = "is an allocator")]

use crate::os::real;
use std::cell::UnsafeCell;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const PAGE: usize = 4_096;
const GRAIN: usize = 16;
/// Up to here there is a size for each grain, and beyond it four for each doubling.
const SMALL: usize = 1_024;
const CLASSES: usize = SMALL / GRAIN + 1 + 4 * 32;
/// No machine could give this much, so the request fails as it would natively.
const ABSURD: usize = 1 << 41;

const STARTS: [usize; 2] = [0x1000_0000_0000, 0x1800_0000_0000];
pub(crate) const ADDRESSES: Range<usize> = STARTS[0]..0x2000_0000_0000;
const SIMULATORS_LIMIT: usize = 8 << 30;
/// What a run uses beyond this is given back to Linux afterwards.
const KEPT: usize = 32 << 20;

#[repr(C)]
struct Header {
    capacity: usize,
    /// How far the block was moved up to align it, or [`FREED`].
    shift: usize,
}

const FREED: usize = usize::MAX;

struct Heap {
    /// Where the current run's blocks begin.
    floor: usize,
    top: usize,
    end: usize,
    /// How much at the floor outlasts the run.
    lasting: usize,
    /// By class. A free block begins with the address of the next.
    free: [*mut u8; CLASSES],
}

struct Heaps(UnsafeCell<[Heap; 2]>);

// SAFETY: invariant 7.
unsafe impl Sync for Heaps {}

const UNUSED: Heap =
    Heap { floor: 0, top: 0, end: 0, lasting: 0, free: [ptr::null_mut(); CLASSES] };
static HEAPS: Heaps = Heaps(UnsafeCell::new([UNUSED; 2]));
static IS_SEALED: AtomicBool = AtomicBool::new(false);

/// Why there is no block.
pub(super) enum Refusal {
    Absurd,
    OverLimit,
}

#[inline(always)]
pub(crate) fn is_sealed() -> bool {
    IS_SEALED.load(Relaxed)
}

#[inline(always)]
fn with<R>(is_programs: bool, use_it: impl FnOnce(&mut Heap) -> R) -> R {
    // SAFETY: invariant 7, and no caller nests these.
    use_it(unsafe { &mut (*HEAPS.0.get())[is_programs as usize] })
}

/// The class of blocks that can hold `size` bytes, and their capacity.
#[inline(always)]
fn class_of(size: usize) -> (usize, usize) {
    if size <= SMALL {
        let grains = if size == 0 { 1 } else { (size + GRAIN - 1) >> GRAIN.ilog2() };
        return (grains, grains * GRAIN);
    }
    let doubling = (size - 1).ilog2();
    let quarters = size.div_ceil(1 << (doubling - 2));
    let class = SMALL / GRAIN + 4 * (doubling - SMALL.ilog2()) as usize + quarters - 4;
    (class, quarters << (doubling - 2))
}

/// # Safety
/// `block` must be one that was given out (invariant 8).
#[inline(always)]
unsafe fn header<'a>(block: *mut u8) -> &'a mut Header {
    // SAFETY: the caller's.
    unsafe { &mut *block.cast::<Header>().sub(1) }
}

/// Makes `malloc` use these heaps from now on.
///
/// # Safety
/// Invariant 7 must hold from now on.
pub(crate) unsafe fn seal(limit: usize) -> Result<(), i32> {
    for (is_programs, size) in [(false, SIMULATORS_LIMIT), (true, limit.min(ABSURD))] {
        let (start, size) = (STARTS[is_programs as usize], size.next_multiple_of(PAGE).max(PAGE));
        let access = (libc::PROT_READ | libc::PROT_WRITE) as usize;
        let flags = libc::MAP_PRIVATE
            | libc::MAP_ANONYMOUS
            | libc::MAP_NORESERVE
            | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: it replaces no mapping.
        unsafe { real::call(libc::SYS_mmap, [start, size, access, flags as usize, usize::MAX]) }?;
        with(is_programs, |heap| (heap.floor, heap.top, heap.end) = (start, start, start + size));
    }
    IS_SEALED.store(true, Relaxed);
    Ok(())
}

#[inline(always)]
pub(super) fn owns(block: *mut u8) -> bool {
    block.addr().wrapping_sub(ADDRESSES.start) < ADDRESSES.end - ADDRESSES.start && is_sealed()
}

/// Where such a block lies depends on how much the run records.
pub(super) fn is_simulators(address: usize) -> bool {
    (STARTS[0]..STARTS[1]).contains(&address)
}

/// Also returns whether the block is known to be zero.
#[inline(always)]
pub(super) fn allocate(is_programs: bool, size: usize) -> Result<(*mut u8, bool), Refusal> {
    if size >= ABSURD {
        return Err(Refusal::Absurd);
    }
    let (class, capacity) = class_of(size);
    with(is_programs, |heap| {
        let reused = heap.free[class];
        if !reused.is_null() {
            // SAFETY: see `Heap::free`, and invariant 8.
            unsafe {
                heap.free[class] = reused.cast::<*mut u8>().read();
                header(reused).shift = 0;
            }
            return Ok((reused, false));
        }
        let block = heap.top + size_of::<Header>();
        if block + capacity > heap.end {
            return Err(Refusal::OverLimit);
        }
        heap.top = block + capacity;
        // SAFETY: the room is mapped, and was not in use.
        unsafe { *header(block as *mut u8) = Header { capacity, shift: 0 } };
        Ok((block as *mut u8, is_programs))
    })
}

/// `alignment` must be a power of two.
pub(super) fn allocate_aligned(
    is_programs: bool,
    size: usize,
    alignment: usize,
) -> Result<*mut u8, Refusal> {
    let (block, _) = allocate(is_programs, size.saturating_add(alignment.saturating_sub(GRAIN)))?;
    let shift = block.addr().next_multiple_of(alignment) - block.addr();
    // SAFETY: a shift is at least a grain, so the second header fits inside the block.
    unsafe {
        if shift > 0 {
            *header(block.add(shift)) = Header { capacity: header(block).capacity - shift, shift };
        }
        Ok(block.add(shift))
    }
}

/// # Safety
/// `block` must be one of ours that is in use.
#[inline(always)]
pub(super) unsafe fn free(block: *mut u8) {
    // SAFETY: the caller's, and invariant 8.
    unsafe {
        let shift = header(block).shift;
        // libc would end a program that frees a block twice, and a race often shows in that way.
        if shift == FREED || header(block.sub(shift)).shift == FREED {
            std::process::abort();
        }
        let block = block.sub(shift);
        header(block).shift = FREED;
        let (class, _) = class_of(header(block).capacity);
        with(block.addr() >= STARTS[1], |heap| {
            block.cast::<*mut u8>().write(heap.free[class]);
            heap.free[class] = block;
        });
    }
}

/// # Safety
/// As for [`free`].
pub(super) unsafe fn capacity(block: *mut u8) -> usize {
    // SAFETY: the caller's.
    unsafe { header(block) }.capacity
}

/// Makes `block` hold `size` bytes where it is, if it is the last of its heap.
///
/// # Safety
/// As for [`free`].
pub(super) unsafe fn grow_in_place(block: *mut u8, size: usize) -> bool {
    // SAFETY: the caller's.
    let header = unsafe { header(block) };
    let (_, capacity) = class_of(size.min(ABSURD));
    with(block.addr() >= STARTS[1], |heap| {
        let is_last = header.shift == 0 && block.addr() + header.capacity == heap.top;
        let fits = is_last && size < ABSURD && block.addr() + capacity <= heap.end;
        if fits {
            (header.capacity, heap.top) = (capacity, block.addr() + capacity);
        }
        fits
    })
}

/// Lets the runs begin on fresh pages. Returns the part of each heap that was used before them.
pub(crate) fn begin_runs() -> [Range<usize>; 2] {
    [false, true].map(|is_programs| {
        with(is_programs, |heap| {
            let floor = heap.top.next_multiple_of(PAGE).min(heap.end);
            *heap = Heap { floor, top: floor, end: heap.end, ..UNUSED };
            STARTS[is_programs as usize]..floor
        })
    })
}

pub(crate) fn used_by_simulator() -> usize {
    with(false, |heap| heap.top - heap.floor)
}

/// Leaves the first `length` bytes of the simulator's heap as they are, in this run and after it.
pub(crate) fn keep_for_simulator(length: usize) {
    with(false, |heap| {
        let Heap { floor, end, .. } = *heap;
        *heap = Heap { floor, top: floor + length, end, lasting: length, ..UNUSED };
    });
}

/// Keeps invariant 9 for the next run.
///
/// # Safety
/// No block of this run may be used again, and the heaps must be put back before their next use.
pub(crate) unsafe fn wipe() {
    for is_programs in [false, true] {
        let (floor, used) = with(is_programs, |heap| (heap.floor, heap.top - heap.floor));
        let kept = with(is_programs, |heap| KEPT.max(heap.lasting.next_multiple_of(PAGE)));
        // SAFETY: the caller's.
        unsafe {
            if used > kept {
                let advice = libc::MADV_DONTNEED as usize;
                _ = real::call(libc::SYS_madvise, [floor + kept, used - kept, advice]);
            }
            if is_programs {
                (floor as *mut u8).write_bytes(0, used.min(KEPT));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_has_a_class_that_holds_it_and_wastes_little() {
        let edges =
            (10..41).flat_map(|bit| (4..8_usize).map(move |quarters| quarters << (bit - 2)));
        let mut last = (0, 0);
        for size in (0..1_023).chain(edges.flat_map(|edge| edge - 1..=edge + 1)) {
            let (class, capacity) = class_of(size);
            assert!(size <= capacity && capacity <= size + size / 4 + GRAIN, "{size}");
            assert!(class < CLASSES && class_of(capacity) == (class, capacity), "{size}");
            assert_eq!(class == last.0, capacity == last.1, "{size}");
            last = (class, capacity);
        }
    }
}
