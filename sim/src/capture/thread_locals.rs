//! Telling whether any thread-local of the program has changed on the calling thread.

#![allow(unsafe_code, reason = "asks the loader where the thread-locals are, and reads them")]

use std::hash::RandomState;
use std::hint::black_box;

/// A copy of their bytes. The pointer keeps it on its thread.
pub(crate) struct ThreadLocals {
    block: *const u8,
    copy: Vec<u8>,
}

impl ThreadLocals {
    /// `None` if a change could go unseen, as it would with std in a shared library.
    pub(crate) fn copy() -> Option<Self> {
        let (block, length) = own_block()?;
        // SAFETY: the block is this thread's, and lasts as long as the thread.
        let take = || Self { block, copy: unsafe { read(block, length) } };
        let trial = take();
        black_box(RandomState::new());
        trial.have_changed().then(take)
    }

    pub(crate) fn have_changed(&self) -> bool {
        // SAFETY: this is still the thread whose block it is.
        self.copy != unsafe { read(self.block, self.copy.len()) }
    }
}

/// # Safety
/// The bytes must be the calling thread's own block.
unsafe fn read(block: *const u8, length: usize) -> Vec<u8> {
    let mut copy = vec![0; length];
    // The padding in the block may be uninitialised. A call that the compiler cannot see into
    // leaves plain bytes in the copy.
    let opaque_copy = black_box(std::ptr::copy_nonoverlapping::<u8> as unsafe fn(_, _, _));
    // SAFETY: both hold `length` bytes, and no other thread writes either.
    unsafe { opaque_copy(block, copy.as_mut_ptr(), length) };
    copy
}

#[cfg(all(feature = "capture", target_os = "linux", target_env = "gnu"))]
fn own_block() -> Option<(*const u8, usize)> {
    type Found = Option<(*const u8, usize)>;
    unsafe extern "C" fn first(
        module: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut libc::c_void,
    ) -> libc::c_int {
        // SAFETY: the loader passes a valid description, and `found` is the one below.
        let (module, found) = unsafe { (&*module, &mut *found.cast::<Found>()) };
        // SAFETY: the description gives the place and the count of its headers.
        let headers =
            unsafe { std::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) };
        let header = headers.iter().find(|header| header.p_type == libc::PT_TLS);
        *found =
            header.map(|header| (module.dlpi_tls_data.cast_const().cast(), header.p_memsz as _));
        // The first module is the program.
        1
    }
    let mut found: Found = None;
    // SAFETY: `first` has the callback's contract, and `found` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut found).cast()) };
    found.filter(|(block, _)| !block.is_null())
}

#[cfg(not(all(feature = "capture", target_os = "linux", target_env = "gnu")))]
fn own_block() -> Option<(*const u8, usize)> {
    None
}
