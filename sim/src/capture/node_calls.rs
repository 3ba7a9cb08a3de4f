//! The arguments of calls that ask about a simulated file or set its attributes, whether they name
//! it by a path or by a descriptor.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use crate::os::disk::Effect;
use crate::os::disk::tree::{Attribute, Caller, FileSystem, NodeId, SECTOR, Status};
use crate::os::{Answer, real};
use libc::{EFAULT, EINVAL, ERANGE};
use std::time::Duration;
use syscalls::Sysno;

const BLOCK: u64 = 4_096;

/// Each takes the arguments that follow the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NodeCall {
    Stat,
    Statx,
    Statfs,
    Access,
    SetMode,
    SetOwner,
    /// With each time's fraction of a second in this many nanoseconds, or with none.
    SetTimes(Option<i64>),
    GetExtended,
    ListExtended,
    SetExtended,
    RemoveExtended,
}

impl NodeCall {
    pub(super) fn on_descriptor(call: Sysno) -> Option<Self> {
        Some(match call {
            Sysno::fstat => Self::Stat,
            Sysno::fstatfs => Self::Statfs,
            Sysno::fchmod => Self::SetMode,
            Sysno::fchown => Self::SetOwner,
            Sysno::fgetxattr => Self::GetExtended,
            Sysno::flistxattr => Self::ListExtended,
            Sysno::fsetxattr => Self::SetExtended,
            Sysno::fremovexattr => Self::RemoveExtended,
            _ => return None,
        })
    }

    pub(super) fn changes(self) -> bool {
        use NodeCall::*;
        matches!(self, SetMode | SetOwner | SetTimes(_) | SetExtended | RemoveExtended)
    }

    pub(super) fn effect(self) -> Effect {
        if matches!(self, Self::Stat | Self::Statx | Self::Access) {
            Effect::Reads
        } else {
            Effect::None
        }
    }

    /// # Safety
    /// Invariant 1, for such a call with these arguments after its file.
    pub(super) unsafe fn answer(
        self,
        files: &mut FileSystem,
        caller: &Caller,
        id: NodeId,
        rest: Arguments,
    ) -> Answer {
        let id_at = |index| Some(rest.int(index) as u32).filter(|id| *id != u32::MAX);
        // SAFETY: invariant 1. Each arm takes the arguments as its call's manual page describes them.
        let attribute = unsafe {
            match self {
                Self::Stat => return rest.put(0, stat(&files.status(caller, id))),
                Self::Statx => return rest.put(2, statx(&files.status(caller, id))),
                Self::Statfs => return rest.put(0, statfs(files.room(id))),
                Self::Access if rest.int(0) & !0o7 != 0 => return Err(EINVAL),
                Self::Access => return files.check_access(id, rest.int(0)).and(Ok(0)),
                Self::GetExtended => {
                    let value = files.extended_attributes(id).get(rest.text(0));
                    return fill(rest.buffer(1), value.ok_or(libc::ENODATA)?);
                }
                Self::ListExtended => {
                    let names = files.extended_attributes(id).keys();
                    let names = Vec::from_iter(names.flat_map(|it| it.iter().copied().chain([0])));
                    return fill(rest.buffer(0), &names);
                }
                Self::SetMode => Attribute::Mode(rest.int(0) as u32),
                Self::SetOwner => Attribute::Owner { user: id_at(0), group: id_at(1) },
                Self::SetTimes(unit) => {
                    let pairs = match unit {
                        Some(_) => rest.get::<[[i64; 2]; 2]>(0),
                        None => {
                            rest.get::<[i64; 2]>(0).map(|both| both.map(|seconds| [seconds, 0]))
                        }
                    };
                    let [accessed, modified] = match pairs {
                        Some(pairs) => pairs.map(|pair| time(caller, pair, unit.unwrap_or(1))),
                        None => [Ok(Some(caller.date)); 2],
                    };
                    Attribute::Times { accessed: accessed?, modified: modified? }
                }
                Self::SetExtended => Attribute::Extended {
                    name: rest.text(0),
                    value: Some(rest.bytes(1)),
                    flags: rest.int(3),
                },
                Self::RemoveExtended => {
                    Attribute::Extended { name: rest.text(0), value: None, flags: 0 }
                }
            }
        };
        files.set(caller, id, attribute).and(Ok(0))
    }
}

fn time(
    caller: &Caller,
    [seconds, fraction]: [i64; 2],
    unit: i64,
) -> Result<Option<Duration>, i32> {
    match fraction.saturating_mul(unit) {
        libc::UTIME_OMIT => Ok(None),
        libc::UTIME_NOW => Ok(Some(caller.date)),
        nanos @ 0..1_000_000_000 => Ok(Some(Duration::new(seconds.max(0) as u64, nanos as u32))),
        _ => Err(EINVAL),
    }
}

/// With no room at all, the caller only asks how much it needs.
fn fill(room: &mut [u8], bytes: &[u8]) -> Answer {
    if !room.is_empty() {
        room.get_mut(..bytes.len()).ok_or(ERANGE)?.copy_from_slice(bytes);
    }
    Ok(bytes.len())
}

/// A path, which unlike other strings may not be null.
///
/// # Safety
/// As for [`Arguments::text`].
pub(super) unsafe fn path_at<'a>(given: Arguments, index: usize) -> Result<&'a [u8], i32> {
    // SAFETY: the caller's.
    match unsafe { given.text(index) } {
        _ if given.0[index] == 0 => Err(EFAULT),
        b"" => Err(libc::ENOENT),
        path => Ok(path),
    }
}

fn stat(status: &Status) -> libc::stat {
    // SAFETY: it is all integers.
    let mut it: libc::stat = unsafe { std::mem::zeroed() };
    (it.st_dev, it.st_ino, it.st_mode) = (status.device, status.inode, status.mode);
    (it.st_nlink, it.st_size) = (status.links.into(), status.length as _);
    (it.st_blksize, it.st_blocks) = (BLOCK as _, status.sectors as _);
    (it.st_uid, it.st_gid) = (status.user, status.group);
    let times =
        [status.times.accessed, status.times.modified, status.times.changed].map(real::timespec);
    [it.st_atime, it.st_mtime, it.st_ctime] = times.map(|time| time.tv_sec);
    [it.st_atime_nsec, it.st_mtime_nsec, it.st_ctime_nsec] = times.map(|time| time.tv_nsec);
    it
}

fn statx(status: &Status) -> libc::statx {
    // SAFETY: it is all integers.
    let mut it: libc::statx = unsafe { std::mem::zeroed() };
    it.stx_mask = libc::STATX_BASIC_STATS | libc::STATX_BTIME | libc::STATX_DIOALIGN;
    (it.stx_dev_major, it.stx_dev_minor) = (libc::major(status.device), libc::minor(status.device));
    (it.stx_ino, it.stx_mode) = (status.inode, status.mode as _);
    (it.stx_nlink, it.stx_size) = (status.links, status.length);
    (it.stx_blksize, it.stx_blocks) = (BLOCK as _, status.sectors);
    (it.stx_uid, it.stx_gid) = (status.user, status.group);
    [it.stx_dio_mem_align, it.stx_dio_offset_align] = [SECTOR as u32; 2];
    for (stamp, time) in [
        (&mut it.stx_btime, status.times.created),
        (&mut it.stx_atime, status.times.accessed),
        (&mut it.stx_mtime, status.times.modified),
        (&mut it.stx_ctime, status.times.changed),
    ] {
        (stamp.tv_sec, stamp.tv_nsec) = (time.as_secs() as _, time.subsec_nanos());
    }
    it
}

fn statfs((capacity, free): (u64, u64)) -> libc::statfs {
    // SAFETY: it is all integers.
    let mut it: libc::statfs = unsafe { std::mem::zeroed() };
    (it.f_type, it.f_namelen) = (libc::EXT4_SUPER_MAGIC, 255);
    [it.f_bsize, it.f_frsize] = [BLOCK as _; 2];
    [it.f_blocks, it.f_bfree, it.f_bavail] = [capacity, free, free].map(|bytes| bytes / BLOCK);
    it
}
