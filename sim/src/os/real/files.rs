//! Reading the real file system. Nothing here changes it, and nothing keeps a descriptor open.
//!
//! The frequent calls are made directly, since each of std's would trap.

use super::call;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io, ptr};

pub(crate) fn error_number(error: io::Error) -> i32 {
    error.raw_os_error().unwrap_or(libc::EIO)
}

fn in_c(path: &Path) -> Result<CString, i32> {
    CString::new(path.as_os_str().as_bytes()).map_err(|_| libc::EINVAL)
}

pub(crate) fn status(path: &Path, follows_link: bool) -> Result<libc::stat, i32> {
    let number = if follows_link { libc::SYS_stat } else { libc::SYS_lstat };
    let path = in_c(path)?;
    // SAFETY: a `stat` is all integers, and both pointers are valid.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        call(number, [path.as_ptr() as usize, &raw mut status as usize]).map(|_| status)
    }
}

/// `wanted` is made of `R_OK`, `W_OK` and `X_OK`.
pub(crate) fn allows(path: &Path, wanted: i32) -> bool {
    // SAFETY: the path is valid.
    in_c(path)
        .and_then(|it| unsafe { call(libc::SYS_access, [it.as_ptr() as _, wanted as _]) })
        .is_ok()
}

pub(crate) fn link_target(path: &Path) -> Result<PathBuf, i32> {
    fs::read_link(path).map_err(error_number)
}

pub(crate) fn names_in(directory: &Path) -> Result<Vec<OsString>, i32> {
    let entries = fs::read_dir(directory).map_err(error_number)?;
    entries.map(|entry| entry.map(|it| it.file_name()).map_err(error_number)).collect()
}

/// Lends `work` a descriptor through which `path` can only be read.
pub(crate) fn with_open<T>(
    path: &Path,
    work: impl FnOnce(i32) -> Result<T, i32>,
) -> Result<T, i32> {
    let (path, flags) = (in_c(path)?, libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK);
    // SAFETY: the path is valid.
    let descriptor = unsafe { call(libc::SYS_open, [path.as_ptr() as usize, flags as usize]) }?;
    let result = work(descriptor as i32);
    // SAFETY: the descriptor is ours.
    _ = unsafe { call(libc::SYS_close, [descriptor]) };
    result
}

pub(crate) fn read_at(path: &Path, offset: u64, buffer: &mut [u8]) -> Result<usize, i32> {
    with_open(path, |descriptor| {
        let arguments = [descriptor as _, buffer.as_mut_ptr() as _, buffer.len(), offset as usize];
        // SAFETY: there is room for that many bytes.
        unsafe { call(libc::SYS_pread64, arguments) }
    })
}

/// The flags and the position of an open file.
pub(crate) fn state_of(descriptor: i32) -> Result<(i32, u64), i32> {
    // SAFETY: they take no pointer, and change nothing.
    unsafe {
        let flags = call(libc::SYS_fcntl, [descriptor as usize, libc::F_GETFL as usize])?;
        let position = call(libc::SYS_lseek, [descriptor as usize, 0, libc::SEEK_CUR as usize]);
        Ok((flags as i32, position.unwrap_or(0) as u64))
    }
}

/// Each extended attribute that can be read, as its name and its value.
pub(crate) fn extended_attributes(path: &Path) -> Vec<(Vec<u8>, Vec<u8>)> {
    /// Linux's limit, both for the list of names and for one value.
    const LONGEST: usize = 1 << 16;
    let Ok(path) = in_c(path) else { return Vec::new() };
    let (path, mut names, mut value) = (path.as_ptr() as usize, vec![0; LONGEST], vec![0; LONGEST]);
    // SAFETY: the path is valid, and there is room for that many bytes.
    let length = unsafe { call(libc::SYS_llistxattr, [path, names.as_mut_ptr() as _, LONGEST]) };
    let read = |name: &[u8]| {
        let arguments = [path, name.as_ptr() as _, value.as_mut_ptr() as _, LONGEST];
        // SAFETY: the same, and Linux has ended each name with a zero.
        let length = unsafe { call(libc::SYS_lgetxattr, arguments) }.ok()?;
        Some((name[..name.len() - 1].to_vec(), value[..length].to_vec()))
    };
    names[..length.unwrap_or(0)].split_inclusive(|byte| *byte == 0).filter_map(read).collect()
}

/// This process's user, and its groups with the main one first.
pub(crate) fn user_and_groups() -> (u32, Vec<u32>) {
    // SAFETY: the list has room for as many groups as it is said to.
    unsafe {
        let [user, group] = [libc::SYS_geteuid, libc::SYS_getegid].map(|it| call(it, []));
        let count = call(libc::SYS_getgroups, [0, ptr::null::<u32>() as usize]).unwrap_or(0);
        let mut groups = vec![group.unwrap_or(0) as u32; 1 + count];
        _ = call(libc::SYS_getgroups, [count, groups[1..].as_mut_ptr() as usize]);
        (user.unwrap_or(0) as u32, groups)
    }
}
