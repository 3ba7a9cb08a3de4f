//! The way in for every call that could reach a file, and the arguments of those on an open one.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use super::node_calls::NodeCall;
use super::{mapped_files, path_calls, real_calls};
use crate::os::descriptors::{Real, Role};
use crate::os::disk::tree::{Listed, LockKind, Locker, Offset, Region, Start, SyncScope};
use crate::os::disk::{Effect, HandleId};
use crate::os::{Answer, World, table};
use libc::EINVAL;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;
use syscalls::Sysno;

/// The families of `ioctl` requests that reach no file: those of terminals and pipes, sockets,
/// process descriptors, performance counters and `userfaultfd`.
const HARMLESS_REQUESTS: [u8; 5] = [b'T', 0x89, 0xff, b'$', 0xaa];

/// What a descriptor names, as far as files go.
#[derive(Clone, Copy)]
pub(super) enum Opened {
    Simulated(HandleId),
    /// Linux has it open, in [`Region::Real`] or [`Region::Kernel`].
    Real(Region),
    /// A simulated socket or the like, or nothing.
    Other,
}

/// A real file that the process had open before the run becomes the copy's at its first use.
pub(super) fn opened(world: &World, descriptor: i32) -> Opened {
    let number = match world.real_file(descriptor) {
        Ok(Some(Real { role: Role::Stream | Role::Random, .. })) => {
            return Opened::Real(Region::Kernel);
        }
        Ok(Some(Real { number, .. })) => number,
        _ => return world.disk_handle(descriptor).map_or(Opened::Other, Opened::Simulated),
    };
    let opened = world.with_files(|files, caller| {
        let node = files.start_node(caller, Start::Real(number))?;
        match files.region(node) {
            region if region.is_simulated() => {
                files.open_like(caller, node, number).map(Opened::Simulated)
            }
            region => Ok(Opened::Real(region)),
        }
    });
    if let Ok(Opened::Simulated(handle)) = opened {
        world.replace_with_disk_handle(descriptor, handle);
    }
    opened.unwrap_or(Opened::Real(Region::Kernel))
}

/// For a path that starts at `descriptor`.
pub(super) fn start_of(world: &World, descriptor: i32) -> Result<Start, i32> {
    match world.real_descriptor(descriptor)? {
        Some(real) => Ok(Start::Real(real)),
        None => world.disk_handle(descriptor).map(Start::Handle).ok_or(libc::ENOTDIR),
    }
}

/// `None` if the call has nothing to do with files, or is the same for any descriptor.
///
/// # Safety
/// Invariant 1.
pub(super) unsafe fn answer(world: &Arc<World>, call: Sysno, given: Arguments) -> Option<Answer> {
    // SAFETY: invariant 1. Each arm takes the arguments as its call's manual page describes them.
    unsafe {
        Some(match call {
            Sysno::sync => world.sync_disks(),
            Sysno::msync => return mapped_files::sync(world, given),
            Sysno::getcwd => {
                world.with_files(|it, caller| it.current_folder_path(caller)).and_then(|path| {
                    let path = [path.into_os_string().into_vec(), vec![0]].concat();
                    given
                        .buffer(0)
                        .get_mut(..path.len())
                        .ok_or(libc::ERANGE)?
                        .copy_from_slice(&path);
                    Ok(path.len())
                })
            }
            Sysno::umask => {
                let new = given.int(0) as u32 & 0o777;
                Ok(world.change_path_settings(|it| std::mem::replace(&mut it.umask, new)) as usize)
            }
            Sysno::fchdir => start_of(world, given.int(0)).and_then(|start| {
                let folder = world.with_files(|it, caller| {
                    it.start_node(caller, start).and_then(|id| it.enterable(id))
                })?;
                world.change_path_settings(|settings| settings.folder = Some(folder));
                Ok(0)
            }),
            _ if could_reach_past_the_copy(call) => {
                world.unmodelled(&format!("`{call}`"), libc::ENOSYS)
            }
            Sysno::close => return None,
            Sysno::statx | Sysno::newfstatat
                if given.text(1).is_empty()
                    && start_of(world, given.int(0)).err() == Some(libc::ENOTDIR) =>
            {
                return None;
            }
            _ if call == Sysno::inotify_add_watch
                || table::descriptor_arguments(call).is_empty() =>
            {
                return path_calls::answer(world, call, given);
            }
            _ => match opened(world, given.int(0)) {
                Opened::Simulated(id) => return on_simulated(world, id, call, given),
                Opened::Real(region) => return on_real(world, region, call, given),
                Opened::Other => return None,
            },
        })
    }
}

/// These have no model, and each could change a real file or what a path means. So could any call
/// that is newer than those that we know.
fn could_reach_past_the_copy(call: Sysno) -> bool {
    use Sysno::*;
    call.id() > mseal.id()
        || matches!(
            call,
            mount
                | umount2
                | pivot_root
                | chroot
                | open_tree
                | move_mount
                | fsopen
                | fsconfig
                | fsmount
                | fspick
                | mount_setattr
                | swapon
                | swapoff
                | acct
                | quotactl
                | quotactl_fd
                | name_to_handle_at
                | open_by_handle_at
                | fanotify_init
                | io_setup
                | io_submit
                | io_uring_enter
                | io_uring_register
                | pidfd_getfd
                | mq_open
                | mq_unlink
                | uselib
                | bpf
                | remap_file_pages
        )
}

fn node_call(call: Sysno) -> Option<NodeCall> {
    Some(match call {
        Sysno::fstat => NodeCall::Stat,
        Sysno::fstatfs => NodeCall::Statfs,
        Sysno::fchmod => NodeCall::SetMode,
        Sysno::fchown => NodeCall::SetOwner,
        Sysno::fgetxattr => NodeCall::GetExtended,
        Sysno::flistxattr => NodeCall::ListExtended,
        Sysno::fsetxattr => NodeCall::SetExtended,
        Sysno::fremovexattr => NodeCall::RemoveExtended,
        _ => return None,
    })
}

/// # Safety
/// Invariant 1, for a call whose first argument is a descriptor of Linux's own.
unsafe fn on_real(world: &World, region: Region, call: Sysno, given: Arguments) -> Option<Answer> {
    use Sysno::{fallocate, fcntl, fdatasync, flock, fsync, ftruncate};
    use Sysno::{pwrite64, pwritev, pwritev2, write, writev};
    if region == Region::Kernel {
        let changes = match call {
            ftruncate | fallocate => true,
            pwrite64 | pwritev | pwritev2 => world.is_output(given.int(0)),
            Sysno::ioctl => !HARMLESS_REQUESTS.contains(&((given.int(1) >> 8) as u8)),
            _ => node_call(call).is_some_and(NodeCall::changes),
        };
        return changes.then(|| path_calls::refuse(world, call));
    }
    let command = given.int(1);
    // SAFETY: invariant 1. Only a command that waits is changed, to its twin that does not.
    let make_with = |command: i32| unsafe {
        let mut given = given;
        given.0[1] = command as usize;
        real_calls::pass_on(world, call, given)
    };
    // SAFETY: invariant 1.
    let make = || unsafe { real_calls::pass_on(world, call, given) };
    let at_once = match (call, command) {
        (flock, _) if command & libc::LOCK_NB == 0 => Some(command | libc::LOCK_NB),
        (fcntl, libc::F_OFD_SETLKW) => Some(libc::F_OFD_SETLK),
        _ => None,
    };
    let effect = match call {
        write | writev | pwrite64 | pwritev | pwritev2 => {
            world.note_blocking_call("a write to a file");
            Effect::Commits
        }
        fsync | fdatasync => {
            world.note_blocking_call("`fsync`");
            Effect::Commits
        }
        flock | ftruncate | fallocate => Effect::Changes,
        Sysno::dup | Sysno::dup2 | Sysno::dup3 | Sysno::ioctl => return None,
        fcntl if at_once.is_none() => return None,
        _ => Effect::Reads,
    };
    Some(world.file_call(effect, region, || match at_once {
        Some(command) => world.wait_for_real_lock(|| make_with(command)),
        None => make(),
    }))
}

/// `None` if the call is the same for any descriptor, or has no model.
///
/// # Safety
/// Invariant 1.
unsafe fn on_simulated(
    world: &Arc<World>,
    id: HandleId,
    call: Sysno,
    given: Arguments,
) -> Option<Answer> {
    use Sysno::{pread64, preadv, preadv2, pwrite64, pwritev, pwritev2};
    let long = |index: usize| given.0[index] as i64;
    let offset = match call {
        preadv2 | pwritev2 if long(3) == -1 => Offset::Own,
        pread64 | preadv | preadv2 | pwrite64 | pwritev | pwritev2 => Offset::At(long(3)),
        _ => Offset::Own,
    };
    let layout = given.0[1] | given.0[2];
    // SAFETY: invariant 1. Each arm takes the arguments as its call's manual page describes them.
    unsafe {
        Some(match call {
            Sysno::read | pread64 => world.read_file(id, (given.buffer(1), layout), offset),
            Sysno::readv | preadv | preadv2 => {
                given.scatter(1, |buffer| world.read_file(id, (buffer, given.layout(1)), offset))
            }
            Sysno::write | pwrite64 => world.write_file(id, (given.bytes(1), layout), offset, 0),
            Sysno::writev | pwritev | pwritev2 => {
                let flags = if call == pwritev2 { flags_of_write(given.int(5)) } else { Ok(0) };
                flags.and_then(|flags| {
                    world.write_file(id, (&given.gathered(1), given.layout(1)), offset, flags)
                })
            }
            Sysno::lseek => {
                world.on_handle(Effect::Seeks, id, |it, _| it.seek(id, long(1), given.int(2)))
            }
            Sysno::ftruncate => world
                .on_handle(Effect::Changes, id, |it, caller| it.resize(caller, id, long(1)))
                .and(Ok(0)),
            Sysno::fallocate => {
                let (mode, bytes) = (given.int(1), [long(2), long(3)]);
                world
                    .on_handle(Effect::Changes, id, |it, caller| {
                        it.allocate(caller, id, mode, bytes)
                    })
                    .and(Ok(0))
            }
            Sysno::fsync | Sysno::fdatasync => world.sync_file(id, SyncScope::File),
            Sysno::syncfs => world.sync_file(id, SyncScope::Disk),
            // These are hints, and promise nothing.
            Sysno::fadvise64 | Sysno::readahead | Sysno::sync_file_range => Ok(0),
            Sysno::getdents64 => list(world, id, given.room(1, given.int(2) as usize)),
            Sysno::flock => lock_whole(world, id, given.int(1)),
            Sysno::fcntl => match given.int(1) {
                libc::F_GETFL => world.with_files(|files, _| files.flags(id, None)),
                libc::F_SETFL => world.with_files(|files, _| files.flags(id, Some(given.int(2)))),
                libc::F_GETLK | libc::F_SETLK | libc::F_SETLKW => {
                    lock_range(world, id, Locker::Process, given)
                }
                libc::F_OFD_GETLK | libc::F_OFD_SETLK | libc::F_OFD_SETLKW => {
                    lock_range(world, id, Locker::Handle, given)
                }
                _ => return None,
            },
            Sysno::ioctl => match given.int(1) as u32 as libc::Ioctl {
                // As on ext4. Callers then copy the bytes.
                libc::FICLONE | libc::FICLONERANGE => Err(libc::EOPNOTSUPP),
                libc::FIONREAD => world.with_files(|files, caller| {
                    let length = files.status(caller, files.node_of(id)?).length;
                    given.put(2, (length as i64 - files.seek(id, 0, libc::SEEK_CUR)? as i64) as i32)
                }),
                _ => return None,
            },
            _ => {
                let call = node_call(call)?;
                world.on_handle(call.effect(), id, |files, caller| {
                    call.answer(files, caller, files.node_of(id)?, given.after(0))
                })
            }
        })
    }
}

/// Those of `pwritev2`, as the flags of `open` that mean the same.
fn flags_of_write(given: i32) -> Result<i32, i32> {
    const SYNCS: i32 = libc::RWF_DSYNC | libc::RWF_SYNC;
    if given & !(SYNCS | libc::RWF_APPEND | libc::RWF_HIPRI) != 0 {
        return Err(libc::EOPNOTSUPP);
    }
    let as_flag = |mask: i32, flag: i32| if given & mask != 0 { flag } else { 0 };
    Ok(as_flag(SYNCS, libc::O_DSYNC) | as_flag(libc::RWF_APPEND, libc::O_APPEND))
}

/// Fills `buffer` with Linux's `linux_dirent64`s.
fn list(world: &World, id: HandleId, buffer: &mut [u8]) -> Answer {
    const BEFORE_NAME: usize = 19;
    let (mut filled, mut is_cramped) = (0, false);
    world.list_directory(id, |Listed { name, inode, kind, next }| {
        let length = (BEFORE_NAME + name.len() + 1).next_multiple_of(8);
        let kind = (kind >> libc::S_IFMT.trailing_zeros()) as u8;
        let (inode, size) = (inode.to_ne_bytes(), (length as u16).to_ne_bytes());
        let mut record = [&inode[..], &next.to_ne_bytes(), &size, &[kind], name].concat();
        record.resize(length, 0);
        is_cramped = filled + length > buffer.len();
        if !is_cramped {
            buffer[filled..][..length].copy_from_slice(&record);
            filled += length;
        }
        !is_cramped
    })?;
    if filled == 0 && is_cramped { Err(EINVAL) } else { Ok(filled) }
}

fn lock_whole(world: &World, id: HandleId, operation: i32) -> Answer {
    let kind = match operation & !libc::LOCK_NB {
        libc::LOCK_SH => Some(LockKind::Shared),
        libc::LOCK_EX => Some(LockKind::Exclusive),
        libc::LOCK_UN => None,
        _ => return Err(EINVAL),
    };
    world.lock_file(id, Locker::WholeFile, kind, 0..u64::MAX, operation & libc::LOCK_NB == 0)
}

/// # Safety
/// Invariant 1, for `fcntl` with a `flock`.
unsafe fn lock_range(world: &World, id: HandleId, locker: Locker, given: Arguments) -> Answer {
    // SAFETY: invariant 1.
    let mut lock = unsafe { given.get::<libc::flock>(2) }.ok_or(libc::EFAULT)?;
    let kind = match i32::from(lock.l_type) {
        libc::F_RDLCK => Some(LockKind::Shared),
        libc::F_WRLCK => Some(LockKind::Exclusive),
        libc::F_UNLCK => None,
        _ => return Err(EINVAL),
    };
    let (command, range) = (given.int(1), range_of(world, id, &lock)?);
    if !matches!(command, libc::F_GETLK | libc::F_OFD_GETLK) {
        let may_wait = matches!(command, libc::F_SETLKW | libc::F_OFD_SETLKW);
        return world.lock_file(id, locker, kind, range, may_wait);
    }
    let kind = kind.ok_or(EINVAL)?;
    match world
        .on_handle(Effect::Reads, id, |it, caller| it.test_lock(caller, id, locker, kind, range))?
    {
        None => lock.l_type = libc::F_UNLCK as _,
        Some((kind, Range { start, end })) => {
            lock.l_type = if kind == LockKind::Shared { libc::F_RDLCK } else { libc::F_WRLCK } as _;
            (lock.l_whence, lock.l_start, lock.l_pid) = (libc::SEEK_SET as _, start as _, -1);
            lock.l_len = if end == u64::MAX { 0 } else { (end - start) as _ };
        }
    }
    // SAFETY: invariant 1.
    unsafe { given.put(2, lock) }
}

fn range_of(world: &World, id: HandleId, lock: &libc::flock) -> Result<Range<u64>, i32> {
    let origin = match i32::from(lock.l_whence) {
        libc::SEEK_SET => 0,
        libc::SEEK_CUR => world.with_files(|files, _| files.seek(id, 0, libc::SEEK_CUR))? as u64,
        libc::SEEK_END => world.on_handle(Effect::Reads, id, |it, caller| {
            Ok(it.status(caller, it.node_of(id)?).length)
        })?,
        _ => return Err(EINVAL),
    };
    let start = origin.checked_add_signed(lock.l_start).ok_or(EINVAL)?;
    let other = start.checked_add_signed(lock.l_len).ok_or(EINVAL)?;
    Ok(if lock.l_len == 0 { start..u64::MAX } else { start.min(other)..start.max(other) })
}
