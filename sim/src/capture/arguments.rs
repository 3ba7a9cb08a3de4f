//! The six words that a system call is given, as Rust values.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use crate::os::Answer;
use libc::{iovec, timespec};
use std::ffi::CStr;
use std::slice;
use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) struct Arguments(pub(super) [usize; 6]);

/// Each method that is unsafe needs the argument at `index` to be what the method says, for as
/// long as the result is used. For the right call and index, that is invariant 1.
impl Arguments {
    /// The missing ones are zero.
    pub(super) fn of<const N: usize>(given: [usize; N]) -> Self {
        let mut all = [0; 6];
        all[..N].copy_from_slice(&given);
        Self(all)
    }

    /// Those that follow the one at `index`.
    #[cfg(kernel)]
    pub(super) fn after(self, index: usize) -> Self {
        Self(std::array::from_fn(|place| self.0.get(index + 1 + place).copied().unwrap_or(0)))
    }

    /// The upper half of a C `int`'s register may hold anything.
    pub(super) fn int(self, index: usize) -> i32 {
        self.0[index] as i32
    }

    /// A null pointer, or one to a `T`.
    pub(super) unsafe fn get<T: Copy>(self, index: usize) -> Option<T> {
        let pointer = self.0[index] as *const T;
        // SAFETY: the caller's.
        (!pointer.is_null()).then(|| unsafe { pointer.read_unaligned() })
    }

    /// A null pointer, or one to room for a `T`. Returns the answer of a call that ends with this.
    pub(super) unsafe fn put<T>(self, index: usize, value: T) -> Answer {
        let pointer = self.0[index] as *mut T;
        if !pointer.is_null() {
            // SAFETY: the caller's.
            unsafe { pointer.write_unaligned(value) };
        }
        Ok(0)
    }

    /// A pointer to `count` items.
    pub(super) unsafe fn items<'a, T>(self, index: usize, count: usize) -> &'a [T] {
        match self.0[index] {
            0 => &[],
            // SAFETY: the caller's.
            start => unsafe { slice::from_raw_parts(start as *const T, count) },
        }
    }

    /// A pointer to room for `count` items, of a type for which any bytes are valid. They may be
    /// uninitialised, so the result must only be written, unless the call also reads them.
    pub(super) unsafe fn room<'a, T>(self, index: usize, count: usize) -> &'a mut [T] {
        match self.0[index] {
            0 => &mut [],
            // SAFETY: the caller's.
            start => unsafe { slice::from_raw_parts_mut(start as *mut T, count) },
        }
    }

    /// A pointer to bytes, followed by their number.
    pub(super) unsafe fn bytes<'a>(self, index: usize) -> &'a [u8] {
        // SAFETY: the caller's.
        unsafe { self.items(index, self.0[index + 1]) }
    }

    /// A pointer to room for bytes, followed by its length.
    pub(super) unsafe fn buffer<'a>(self, index: usize) -> &'a mut [u8] {
        // SAFETY: the caller's.
        unsafe { self.room(index, self.0[index + 1]) }
    }

    /// A pointer to `iovec`s, followed by their number. Gives each as a pointer and a length.
    unsafe fn parts(self, index: usize) -> impl Iterator<Item = Self> {
        // SAFETY: the caller's.
        let parts = unsafe { self.items::<iovec>(index, self.int(index + 1).max(0) as usize) };
        parts.iter().map(|part| Self::of([part.iov_base as usize, part.iov_len]))
    }

    /// A pointer to `iovec`s, followed by their number. Gives each bit that is set in any's address
    /// or length, which shows how they are aligned.
    #[cfg(kernel)]
    pub(super) unsafe fn layout(self, index: usize) -> usize {
        // SAFETY: the caller's.
        unsafe { self.parts(index) }.fold(0, |bits, part| bits | part.0[0] | part.0[1])
    }

    /// A pointer to `iovec`s, followed by their number. Gives a copy of all their bytes.
    pub(super) unsafe fn gathered(self, index: usize) -> Vec<u8> {
        // SAFETY: the caller's.
        unsafe { Vec::from_iter(self.parts(index).map(|part| part.bytes(0))).concat() }
    }

    /// A pointer to `iovec`s, followed by their number. Spreads over them what `read` reads.
    pub(super) unsafe fn scatter(
        self,
        index: usize,
        read: impl FnOnce(&mut [u8]) -> Answer,
    ) -> Answer {
        // SAFETY: the caller's.
        unsafe {
            let mut all = vec![0; self.parts(index).map(|part| part.0[1]).sum()];
            let count = read(&mut all)?;
            let mut rest = &all[..count];
            for part in self.parts(index) {
                let (own, others) = rest.split_at(part.0[1].min(rest.len()));
                part.buffer(0)[..own.len()].copy_from_slice(own);
                rest = others;
            }
            Ok(count)
        }
    }

    /// A null pointer, or one to a C string.
    pub(super) unsafe fn text<'a>(self, index: usize) -> &'a [u8] {
        match self.0[index] {
            0 => &[],
            // SAFETY: the caller's.
            start => unsafe { CStr::from_ptr(start as *const _) }.to_bytes(),
        }
    }

    /// A null pointer, or one to a `timespec`.
    pub(super) unsafe fn time(self, index: usize) -> Result<Option<Duration>, i32> {
        // SAFETY: the caller's.
        let Some(time) = (unsafe { self.get::<timespec>(index) }) else { return Ok(None) };
        match (u64::try_from(time.tv_sec), u32::try_from(time.tv_nsec)) {
            (Ok(seconds), Ok(nanos @ ..1_000_000_000)) => Ok(Some(Duration::new(seconds, nanos))),
            _ => Err(libc::EINVAL),
        }
    }

    /// A null pointer, or one to a `timeval`.
    #[cfg(target_arch = "x86_64")]
    pub(super) unsafe fn micros(self, index: usize) -> Result<Option<Duration>, i32> {
        // SAFETY: the caller's.
        let Some(time) = (unsafe { self.get::<libc::timeval>(index) }) else { return Ok(None) };
        match (u64::try_from(time.tv_sec), u64::try_from(time.tv_usec)) {
            (Ok(seconds), Ok(micros)) => {
                Ok(Some(Duration::from_secs(seconds).saturating_add(Duration::from_micros(micros))))
            }
            _ => Err(libc::EINVAL),
        }
    }

    /// A timeout in milliseconds, of which a negative one is none.
    pub(super) fn millis(self, index: usize) -> Option<Duration> {
        u64::try_from(self.int(index)).ok().map(Duration::from_millis)
    }
}
