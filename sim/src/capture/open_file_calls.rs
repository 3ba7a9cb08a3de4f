//! The arguments of calls on a simulated file that is open.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use super::node_calls::NodeCall;
use crate::os::disk::tree::{Listed, LockKind, Locker, Offset, SyncScope};
use crate::os::disk::{Effect, HandleId};
use crate::os::{Answer, World};
use libc::EINVAL;
use std::ops::Range;
use std::sync::Arc;
use syscalls::Sysno;

/// `None` if the call is the same for any descriptor, or has no model.
///
/// # Safety
/// Invariant 1.
pub(super) unsafe fn answer(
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
                let call = NodeCall::on_descriptor(call)?;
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

/// `copy_file_range`. `None` unless both files are simulated.
///
/// # Safety
/// Invariant 1, for that call.
pub(super) unsafe fn copy_range(world: &Arc<World>, given: Arguments) -> Option<Answer> {
    /// The call may copy less than it is asked to.
    const MOST: usize = 1 << 20;
    let (from, to) = (world.disk_handle(given.int(0))?, world.disk_handle(given.int(2))?);
    // SAFETY: invariant 1. A pointer to an offset follows each descriptor.
    let places = unsafe { [given.get::<i64>(1), given.get::<i64>(3)] };
    let copy = || {
        let offsets = places.map(|place| place.map_or(Offset::Own, Offset::At));
        let (start, left) =
            world.with_files(|it, _| it.range_to_copy([from, to], offsets, given.0[4]))?;
        let mut buffer = vec![0; left.min(MOST)];
        let read = world.read_file(from, (&mut buffer, 0), Offset::At(start as i64))?;
        let written = world.write_file(to, (&buffer[..read], 0), offsets[1], 0)?;
        if places[0].is_none() {
            world.with_files(|it, _| {
                it.seek(from, (start + written as u64) as i64, libc::SEEK_SET)
            })?;
        }
        for (index, place) in [1, 3].into_iter().zip(places) {
            // SAFETY: as above.
            unsafe { given.put(index, place.unwrap_or(0) + written as i64) }?;
        }
        Ok(written)
    };
    Some(if given.int(5) == 0 { copy() } else { Err(EINVAL) })
}
