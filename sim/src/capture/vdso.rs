//! Linux's vDSO, which tells the time with no system call, and so past the trap.
//!
//! rustix and parts of glibc call it directly. In a sealed process each of its functions is
//! therefore overwritten with the system call that it stands for.

#![expect(unsafe_code, reason = "looks up symbols")]

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// `mov eax, number; syscall; ret`
const fn calling(number: libc::c_long) -> [u8; 8] {
    [0xb8, number as u8, (number >> 8) as u8, 0, 0, 0x0f, 0x05, 0xc3]
}

/// `mov rax, -ENOSYS; ret`, on which callers make the system call themselves.
const REFUSING: [u8; 8] = [0x48, 0xc7, 0xc0, -libc::ENOSYS as u8, 0xff, 0xff, 0xff, 0xc3];

/// Functions there lie 16 bytes apart or more.
const REPLACEMENTS: [(&CStr, [u8; 8]); 5] = [
    (c"__vdso_clock_gettime", calling(libc::SYS_clock_gettime)),
    (c"__vdso_gettimeofday", calling(libc::SYS_gettimeofday)),
    (c"__vdso_time", calling(libc::SYS_time)),
    (c"__vdso_getcpu", calling(libc::SYS_getcpu)),
    (c"__vdso_getrandom", REFUSING),
];

/// The process must have one thread.
pub(crate) fn route_through_trap() -> io::Result<()> {
    // SAFETY: it only reads the name, and loads nothing.
    let vdso =
        unsafe { libc::dlopen(c"linux-vdso.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    if vdso.is_null() {
        return Ok(());
    }
    // As a debugger does, since the mapping may be sealed against `mprotect`.
    let memory = File::options().write(true).open("/proc/self/mem")?;
    for (name, code) in REPLACEMENTS {
        // SAFETY: the handle is valid, and it only reads the name.
        let address = unsafe { libc::dlsym(vdso, name.as_ptr()) };
        if !address.is_null() {
            memory.write_all_at(&code, address.addr() as u64)?;
        }
    }
    Ok(())
}
