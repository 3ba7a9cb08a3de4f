//! The program and the libraries that the loader has mapped.

#![expect(unsafe_code, reason = "asks the loader")]

use libc::{Elf64_Phdr, c_int, c_void, dl_phdr_info};
use std::slice;

/// Calls `visit` with each one and its program headers, the program first.
pub(crate) fn each_module(mut visit: impl FnMut(&dl_phdr_info, &[Elf64_Phdr])) {
    type Visit<'a> = &'a mut dyn FnMut(&dl_phdr_info, &[Elf64_Phdr]);
    unsafe extern "C" fn step(module: *mut dl_phdr_info, _: usize, with: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, with the place and count of its headers,
        // and `with` is the closure below.
        let (module, headers, visit) = unsafe {
            let headers = slice::from_raw_parts((*module).dlpi_phdr, (*module).dlpi_phnum.into());
            (&*module, headers, &mut *with.cast::<Visit>())
        };
        visit(module, headers);
        0
    }
    let mut visit: Visit = &mut visit;
    // SAFETY: `step` has the callback's contract, and `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
}
