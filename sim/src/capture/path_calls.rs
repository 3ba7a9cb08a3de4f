//! The arguments of calls that name a path, if that is on a simulated disk.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use super::real_calls;
use crate::os::disk::Spot;
use crate::os::{Answer, World, real, table};
use libc::{AT_FDCWD, EXDEV, c_long};
use std::sync::Arc;
use std::time::Duration;

const BLOCK: u64 = 4_096;

/// The newer call that does the same, given a directory to start from.
fn with_directories(number: c_long, given: Arguments) -> (c_long, Arguments) {
    const CREATE: i32 = libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC;
    let ([a, b, c, ..], here) = (given.0, AT_FDCWD as usize);
    let (number, given) = match number {
        libc::SYS_open => (libc::SYS_openat, [here, a, b, c]),
        libc::SYS_creat => (libc::SYS_openat, [here, a, CREATE as usize, b]),
        libc::SYS_stat | libc::SYS_lstat => (libc::SYS_newfstatat, [here, a, b, 0]),
        libc::SYS_access => (libc::SYS_faccessat, [here, a, b, 0]),
        libc::SYS_readlink => (libc::SYS_readlinkat, [here, a, b, c]),
        libc::SYS_mkdir => (libc::SYS_mkdirat, [here, a, b, 0]),
        libc::SYS_unlink => (libc::SYS_unlinkat, [here, a, 0, 0]),
        libc::SYS_rmdir => (libc::SYS_unlinkat, [here, a, libc::AT_REMOVEDIR as usize, 0]),
        libc::SYS_chmod => (libc::SYS_fchmodat, [here, a, b, 0]),
        libc::SYS_chown | libc::SYS_lchown => (libc::SYS_fchownat, [here, a, b, c]),
        libc::SYS_rename => (libc::SYS_renameat2, [here, a, here, b]),
        libc::SYS_renameat => (libc::SYS_renameat2, [a, b, c, given.0[3]]),
        libc::SYS_link => (libc::SYS_linkat, [here, a, here, b]),
        // These have no such form, and are only brought into line.
        libc::SYS_symlinkat => (number, [b, c, 0, 0]),
        libc::SYS_symlink | libc::SYS_inotify_add_watch => (number, [here, b, 0, 0]),
        libc::SYS_truncate
        | libc::SYS_statfs
        | libc::SYS_chdir
        | libc::SYS_mknod
        | libc::SYS_utime
        | libc::SYS_utimes
        | libc::SYS_setxattr
        | libc::SYS_lsetxattr
        | libc::SYS_getxattr
        | libc::SYS_lgetxattr
        | libc::SYS_listxattr
        | libc::SYS_llistxattr => (number, [here, a, b, 0]),
        _ => return (number, given),
    };
    (number, Arguments::of(given))
}

/// `None` if the call names no path on a simulated disk.
///
/// # Safety
/// Invariant 1.
pub(super) unsafe fn answer(
    world: &Arc<World>,
    number: c_long,
    given: Arguments,
) -> Option<Answer> {
    let (call, with) = with_directories(number, given);
    let name = |number| syscalls::Sysno::new(number as usize);
    let takes_path = table::directory_arguments(name(call)?).first() == Some(&0);
    // SAFETY: invariant 1. Each of these calls has a directory and a path where they are taken.
    unsafe {
        match call {
            libc::SYS_msync => return world.sync_mapping(given.0[0], given.int(2)),
            libc::SYS_sync => return Some(world.sync_disk(world.own_host())),
            libc::SYS_renameat2 | libc::SYS_linkat => return with_two_paths(world, call, with),
            _ if with.0 == given.0 && !takes_path => return None,
            _ => {}
        }
        Some(locate(world, with, 0)?.and_then(|spot| {
            if spot.is_above {
                let answer = real_calls::pass_on(world, name(number).ok_or(libc::ENOSYS)?, given);
                if answer != Err(libc::ENOENT) {
                    return answer;
                }
            }
            with_one_path(world, call, &spot, with)
        }))
    }
}

/// # Safety
/// Invariant 1, for a call with a directory at `index`, and then a path.
unsafe fn locate(world: &World, given: Arguments, index: usize) -> Option<Result<Spot, i32>> {
    // SAFETY: invariant 1.
    let (directory, path) = (given.int(index), unsafe { given.text(index + 1) });
    if directory == AT_FDCWD || path.starts_with(b"/") {
        return world.locate(path).map(Ok);
    }
    let handle = world.disk_handle(directory)?;
    Some(world.locate_from(handle, path))
}

/// # Safety
/// Invariant 1, for `renameat2` or `linkat`.
unsafe fn with_two_paths(world: &World, number: c_long, given: Arguments) -> Option<Answer> {
    let is_real = |spot: &Result<Spot, i32>| spot.as_ref().is_ok_and(|spot| spot.is_above);
    // SAFETY: invariant 1.
    let spots =
        [0, 2].map(|index| unsafe { locate(world, given, index) }.filter(|it| !is_real(it)));
    Some(match spots {
        [None, None] => return None,
        [Some(Err(error)), _] | [_, Some(Err(error))] => Err(error),
        [Some(Ok(from)), Some(Ok(to))] if from.host == to.host => match number {
            libc::SYS_linkat => world.link_path(&from, &to),
            _ => world.rename_path(&from, &to, given.int(4) as u32),
        },
        _ => Err(EXDEV),
    })
}

/// # Safety
/// Invariant 1, for a call whose path is its second argument.
unsafe fn with_one_path(world: &World, number: c_long, spot: &Spot, given: Arguments) -> Answer {
    let third = given.int(2);
    // SAFETY: invariant 1. Each arm takes the arguments as its call's manual page describes them.
    unsafe {
        match number {
            libc::SYS_openat => {
                Ok(world
                    .name_disk_handle(world.open_file(spot, third, given.int(3) as u32)?, third))
            }
            libc::SYS_newfstatat => stat(world, spot, given, 2),
            libc::SYS_statx => statx(world, spot, given),
            libc::SYS_statfs => statfs(world, spot, Arguments::of([0, given.0[2]])),
            libc::SYS_faccessat | libc::SYS_faccessat2 => world.status(spot).map(|_| 0),
            libc::SYS_readlinkat => world.status(spot).and(Err(libc::EINVAL)),
            libc::SYS_mkdirat => world.make_directory(spot, third as u32),
            libc::SYS_unlinkat => world.remove_path(spot, third & libc::AT_REMOVEDIR != 0),
            libc::SYS_fchmodat => world.set_attributes(spot, Some(third as u32), None),
            libc::SYS_fchownat => world.status(spot).and(change_owner(world, given, 2)),
            libc::SYS_truncate => {
                let id = world.open_file(spot, libc::O_WRONLY, 0)?;
                let answer = world.resize_file(id, given.0[2] as i64);
                world.close_on_disk(id, true);
                answer
            }
            libc::SYS_utimensat => {
                let modified = match given.get::<[libc::timespec; 2]>(2).map(|times| times[1]) {
                    Some(time) if time.tv_nsec == libc::UTIME_OMIT => None,
                    Some(time) if time.tv_nsec != libc::UTIME_NOW => {
                        Some(Duration::new(time.tv_sec.max(0) as u64, time.tv_nsec as u32))
                    }
                    _ => Some(world.date()),
                };
                world.set_attributes(spot, None, modified)
            }
            _ => {
                let what =
                    format!("`{}` on a simulated disk", syscalls::Sysno::from(number as i32));
                world.unmodelled(&what, libc::EOPNOTSUPP)
            }
        }
    }
}

/// Every file is this process's own.
fn owner() -> [u32; 2] {
    // SAFETY: they take no arguments.
    [libc::SYS_geteuid, libc::SYS_getegid].map(|it| unsafe { real::call(it, []) }.unwrap_or(0) as _)
}

/// For a call with a user at `index`, and then a group.
pub(super) fn change_owner(world: &World, given: Arguments, index: usize) -> Answer {
    let mut wanted = [index, index + 1].map(|it| given.int(it)).into_iter().zip(owner());
    if wanted.all(|(wanted, own)| wanted == -1 || wanted as u32 == own) {
        return Ok(0);
    }
    world.unmodelled("giving away a file of a simulated disk", libc::EPERM)
}

/// # Safety
/// Invariant 1, for a call with room for a `stat` at `index`.
pub(super) unsafe fn stat(world: &World, spot: &Spot, given: Arguments, index: usize) -> Answer {
    let status = world.status(spot)?;
    // SAFETY: it is all integers.
    let mut it: libc::stat = unsafe { std::mem::zeroed() };
    (it.st_dev, it.st_ino, it.st_mode) = (status.device, status.node, status.mode);
    (it.st_nlink, it.st_size) = (status.links.into(), status.length as _);
    (it.st_blksize, it.st_blocks) = (BLOCK as _, status.sectors as _);
    [it.st_uid, it.st_gid] = owner();
    let time = real::timespec(status.modified);
    [it.st_atime, it.st_mtime, it.st_ctime] = [time.tv_sec; 3];
    [it.st_atime_nsec, it.st_mtime_nsec, it.st_ctime_nsec] = [time.tv_nsec; 3];
    // SAFETY: invariant 1.
    unsafe { given.put(index, it) }
}

/// # Safety
/// Invariant 1, for `statx`.
unsafe fn statx(world: &World, spot: &Spot, given: Arguments) -> Answer {
    let status = world.status(spot)?;
    // SAFETY: it is all integers.
    let mut it: libc::statx = unsafe { std::mem::zeroed() };
    (it.stx_dev_major, it.stx_dev_minor) = (libc::major(status.device), libc::minor(status.device));
    (it.stx_mask, it.stx_ino, it.stx_mode) =
        (libc::STATX_BASIC_STATS | libc::STATX_BTIME, status.node, status.mode as _);
    (it.stx_nlink, it.stx_size) = (status.links, status.length);
    (it.stx_blksize, it.stx_blocks) = (BLOCK as _, status.sectors);
    [it.stx_uid, it.stx_gid] = owner();
    it.stx_mtime.tv_sec = status.modified.as_secs() as _;
    it.stx_mtime.tv_nsec = status.modified.subsec_nanos();
    it.stx_btime.tv_sec = status.created.as_secs() as _;
    it.stx_btime.tv_nsec = status.created.subsec_nanos();
    (it.stx_atime, it.stx_ctime) = (it.stx_mtime, it.stx_mtime);
    // SAFETY: invariant 1.
    unsafe { given.put(4, it) }
}

/// # Safety
/// Invariant 1, for a call with room for a `statfs` as its second argument.
pub(super) unsafe fn statfs(world: &World, spot: &Spot, given: Arguments) -> Answer {
    let (capacity, free) = world.room_on_disk(spot)?;
    // SAFETY: it is all integers.
    let mut it: libc::statfs = unsafe { std::mem::zeroed() };
    (it.f_type, it.f_namelen) = (libc::EXT4_SUPER_MAGIC, 255);
    [it.f_bsize, it.f_frsize] = [BLOCK as _; 2];
    [it.f_blocks, it.f_bfree, it.f_bavail] = [capacity, free, free].map(|bytes| bytes / BLOCK);
    // SAFETY: invariant 1.
    unsafe { given.put(1, it) }
}
