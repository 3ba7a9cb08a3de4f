//! Keeping a real child, and all that it starts, from changing the real files.
//!
//! Landlock refuses every write outside the paths that the test has named. It has no say over a file's
//! mode, owner, times or attributes. So if the test has named no path, a seccomp filter refuses those.

#![expect(unsafe_code, reason = "makes system calls")]

use super::real::{self, call};
use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use syscalls::Sysno;

// From `linux/landlock.h`.
const WRITE_FILE: u64 = 1 << 1;
/// From `REMOVE_DIR` to `MAKE_SYM`.
const REMOVE_AND_MAKE: u64 = (1 << 13) - (1 << 4);
/// Since version 2. Before that, no file can move to another folder.
const REFER: u64 = 1 << 13;
/// Since version 3.
const TRUNCATE: u64 = 1 << 14;
const ASK_FOR_VERSION: usize = 1;
const PATH_BENEATH: usize = 1;

/// What is written to these is stored in no file.
const DEVICES: [&str; 8] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/proc",
];

const ATTRIBUTE_CALLS: [Sysno; 21] = {
    use Sysno::*;
    [
        chmod,
        fchmod,
        fchmodat,
        fchmodat2,
        chown,
        fchown,
        lchown,
        fchownat,
        utime,
        utimes,
        futimesat,
        utimensat,
        setxattr,
        lsetxattr,
        fsetxattr,
        removexattr,
        lremovexattr,
        fremovexattr,
        setxattrat,
        removexattrat,
        truncate,
    ]
};

#[repr(C, packed)]
struct Rule {
    allowed: u64,
    beneath: i32,
}

pub(crate) struct Confinement {
    ruleset: i32,
    filter: Vec<sock_filter>,
}

impl Confinement {
    /// `None` if `paths` leave nothing out. The error says why Linux has no Landlock.
    pub(super) fn to(paths: &[PathBuf]) -> Result<Option<Self>, i32> {
        if paths.iter().any(|path| path == Path::new("/")) {
            return Ok(None);
        }
        super::table::note_real_descriptor();
        // SAFETY: it takes no pointer.
        let version = unsafe { call(libc::SYS_landlock_create_ruleset, [0, 0, ASK_FOR_VERSION]) }?;
        let since = |first: usize, right: u64| if version >= first { right } else { 0 };
        let of_file = WRITE_FILE | since(3, TRUNCATE);
        let all = of_file | REMOVE_AND_MAKE | since(2, REFER);
        // SAFETY: the oldest form of a ruleset's attributes is this one word.
        let ruleset =
            unsafe { call(libc::SYS_landlock_create_ruleset, [&raw const all as usize, 8]) }?;
        let filter = if paths.is_empty() { refusing(&ATTRIBUTE_CALLS) } else { Vec::new() };
        let confinement = Self { ruleset: ruleset as i32, filter };
        for path in paths {
            confinement.allow(path, if path.is_dir() { all } else { of_file })?;
        }
        DEVICES.iter().try_for_each(|device| confinement.allow(device.as_ref(), of_file))?;
        Ok(Some(confinement))
    }

    fn allow(&self, path: &Path, allowed: u64) -> Result<(), i32> {
        let Ok(file) = File::options().read(true).custom_flags(libc::O_PATH).open(path) else {
            return Ok(());
        };
        let rule = Rule { allowed, beneath: file.as_raw_fd() };
        let arguments = [self.ruleset as usize, PATH_BENEATH, &raw const rule as usize];
        // SAFETY: the rule is valid.
        unsafe { call(libc::SYS_landlock_add_rule, arguments) }.map(drop)
    }

    /// Confines the calling process for good. It allocates nothing.
    pub(crate) fn enter(&self) -> Result<(), i32> {
        let program = libc::sock_fprog {
            len: self.filter.len() as u16,
            filter: self.filter.as_ptr().cast_mut(),
        };
        // SAFETY: the one pointer is valid, and Linux only reads the filter.
        unsafe {
            call(libc::SYS_prctl, [libc::PR_SET_NO_NEW_PRIVS as usize, 1])?;
            call(libc::SYS_landlock_restrict_self, [self.ruleset as usize])?;
            if program.len > 0 {
                let mode = libc::SECCOMP_SET_MODE_FILTER as usize;
                call(libc::SYS_seccomp, [mode, 0, &raw const program as usize])?;
            }
        }
        Ok(())
    }
}

impl Drop for Confinement {
    fn drop(&mut self) {
        _ = real::close(self.ruleset);
    }
}

/// A filter that fails these `calls` with `EPERM`, and every call by the numbers of 32-bit programs.
fn refusing(calls: &[Sysno]) -> Vec<sock_filter> {
    const X86_64: u32 = 0xc000_003e;
    const X32_BIT: u32 = 0x4000_0000;
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, k, jt, jf };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let refuse = step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0, 0);
    let mut filter = vec![load(4), step(BPF_JMP | BPF_JEQ | BPF_K, X86_64, 1, 0), refuse];
    filter.extend([load(0), step(BPF_JMP | BPF_JGE | BPF_K, X32_BIT, 0, 1), refuse]);
    for call in calls {
        filter.extend([step(BPF_JMP | BPF_JEQ | BPF_K, call.id() as u32, 0, 1), refuse]);
    }
    filter.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0));
    filter
}
