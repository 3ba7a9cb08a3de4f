//! The many calls that name a path, as the few operations that they ask for.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use super::node_calls::NodeCall;
use crate::os::disk::Effect;
use libc::{EINVAL, O_CREAT, O_TRUNC, S_IFMT};
use syscalls::Sysno;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    OnNode(NodeCall),
    Open {
        flags: i32,
        mode: u32,
        limits: u64,
    },
    ReadLink,
    Truncate,
    Enter,
    Watch,
    /// With the type in its mode.
    Make(u32),
    MakeLink,
    Remove {
        is_directory: bool,
    },
    Link,
    Rename(u32),
}

/// Where a path is among the arguments, and how its end is taken.
#[derive(Clone, Copy)]
pub(super) struct PathArgument {
    pub(super) index: usize,
    /// Whether the argument before it is the directory that it starts from.
    pub(super) has_directory: bool,
    pub(super) follows_link: Option<bool>,
    pub(super) may_be_empty: bool,
}

pub(super) struct PathCall {
    pub(super) call: Sysno,
    pub(super) given: Arguments,
    pub(super) operation: Operation,
    pub(super) path: PathArgument,
    pub(super) new_path: Option<PathArgument>,
}

impl Operation {
    pub(super) fn effect(self) -> Effect {
        match self {
            Self::OnNode(call) => call.effect(),
            Self::Enter | Self::Watch => Effect::None,
            Self::Open { .. } | Self::ReadLink if !self.changes() => Effect::Reads,
            Self::Make(_) | Self::MakeLink | Self::Link | Self::Rename(_) => Effect::Commits,
            _ => Effect::Changes,
        }
    }

    pub(super) fn changes(self) -> bool {
        match self {
            Self::OnNode(call) => call.changes(),
            Self::Open { flags, .. } => flags & (libc::O_ACCMODE | O_CREAT | O_TRUNC) != 0,
            Self::ReadLink | Self::Enter | Self::Watch => false,
            _ => true,
        }
    }
}

impl PathCall {
    /// `None` if the call names no path.
    ///
    /// # Safety
    /// Invariant 1.
    pub(super) unsafe fn read(call: Sysno, given: Arguments) -> Option<Result<Self, i32>> {
        use {NodeCall::*, Operation::*};
        let plain = |index, follows_link| PathArgument {
            index,
            has_directory: false,
            follows_link,
            may_be_empty: false,
        };
        let at = |index, follows_link| PathArgument {
            has_directory: true,
            ..plain(index, follows_link)
        };
        let (followed, unfollowed) = (plain(0, Some(true)), plain(0, Some(false)));
        let flagged = |flags: i32| PathArgument {
            may_be_empty: flags & libc::AT_EMPTY_PATH != 0,
            ..at(1, Some(flags & libc::AT_SYMLINK_NOFOLLOW == 0))
        };
        let open = |path: PathArgument, flags: i32, mode: i32, limits| {
            let is_exclusive = flags & O_CREAT != 0 && flags & libc::O_EXCL != 0;
            let follows_link = (!is_exclusive).then_some(flags & libc::O_NOFOLLOW == 0);
            (Open { flags, mode: mode as u32, limits }, PathArgument { follows_link, ..path })
        };
        let directory = |index| Make(libc::S_IFDIR | given.int(index) as u32 & 0o1777);
        let mut new_path = None;
        let (operation, path) = match call {
            Sysno::open => open(followed, given.int(1), given.int(2), 0),
            Sysno::creat => open(followed, O_CREAT | libc::O_WRONLY | O_TRUNC, given.int(1), 0),
            Sysno::openat => open(at(1, None), given.int(2), given.int(3), 0),
            // SAFETY: invariant 1.
            Sysno::openat2 => match unsafe { how_to_open(given) } {
                Ok([flags, mode, limits]) => open(at(1, None), flags as i32, mode as i32, limits),
                Err(error) => return Some(Err(error)),
            },
            Sysno::stat => (OnNode(Stat), followed),
            Sysno::lstat => (OnNode(Stat), unfollowed),
            Sysno::newfstatat => (OnNode(Stat), flagged(given.int(3))),
            Sysno::statx => (OnNode(Statx), flagged(given.int(2))),
            Sysno::statfs => (OnNode(Statfs), followed),
            Sysno::access => (OnNode(Access), followed),
            Sysno::faccessat => (OnNode(Access), flagged(0)),
            Sysno::faccessat2 => (OnNode(Access), flagged(given.int(3))),
            Sysno::chmod => (OnNode(SetMode), followed),
            Sysno::fchmodat => (OnNode(SetMode), flagged(0)),
            Sysno::fchmodat2 => (OnNode(SetMode), flagged(given.int(3))),
            Sysno::chown => (OnNode(SetOwner), followed),
            Sysno::lchown => (OnNode(SetOwner), unfollowed),
            Sysno::fchownat => (OnNode(SetOwner), flagged(given.int(4))),
            Sysno::utime => (OnNode(SetTimes(None)), followed),
            Sysno::utimes => (OnNode(SetTimes(Some(1_000))), followed),
            Sysno::futimesat | Sysno::utimensat => {
                let (unit, flags) =
                    if call == Sysno::utimensat { (1, given.int(3)) } else { (1_000, 0) };
                let of_descriptor = if given.0[1] == 0 { libc::AT_EMPTY_PATH } else { 0 };
                (OnNode(SetTimes(Some(unit))), flagged(flags | of_descriptor))
            }
            Sysno::getxattr => (OnNode(GetExtended), followed),
            Sysno::lgetxattr => (OnNode(GetExtended), unfollowed),
            Sysno::listxattr => (OnNode(ListExtended), followed),
            Sysno::llistxattr => (OnNode(ListExtended), unfollowed),
            Sysno::setxattr => (OnNode(SetExtended), followed),
            Sysno::lsetxattr => (OnNode(SetExtended), unfollowed),
            Sysno::removexattr => (OnNode(RemoveExtended), followed),
            Sysno::lremovexattr => (OnNode(RemoveExtended), unfollowed),
            Sysno::readlink => (ReadLink, unfollowed),
            Sysno::readlinkat => {
                (ReadLink, flagged(libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW))
            }
            Sysno::truncate => (Truncate, followed),
            Sysno::chdir => (Enter, followed),
            Sysno::inotify_add_watch => (Watch, plain(1, Some(true))),
            Sysno::mkdir => (directory(1), plain(0, None)),
            Sysno::mkdirat => (directory(2), at(1, None)),
            Sysno::mknod | Sysno::mknodat => {
                let path = if call == Sysno::mknod { plain(0, None) } else { at(1, None) };
                let mode = given.int(path.index + 1) as u32 & 0xffff;
                match mode & S_IFMT {
                    0 => (Make(mode | libc::S_IFREG), path),
                    libc::S_IFREG | libc::S_IFIFO | libc::S_IFSOCK => (Make(mode), path),
                    libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => return Some(Err(libc::EPERM)),
                    _ => return Some(Err(EINVAL)),
                }
            }
            Sysno::symlink => (MakeLink, plain(1, None)),
            Sysno::symlinkat => (MakeLink, at(2, None)),
            Sysno::unlink => (Remove { is_directory: false }, plain(0, None)),
            Sysno::rmdir => (Remove { is_directory: true }, plain(0, None)),
            Sysno::unlinkat => {
                (Remove { is_directory: given.int(2) & libc::AT_REMOVEDIR != 0 }, at(1, None))
            }
            Sysno::link | Sysno::rename => {
                new_path = Some(plain(1, None));
                if call == Sysno::link { (Link, unfollowed) } else { (Rename(0), plain(0, None)) }
            }
            Sysno::linkat => {
                new_path = Some(at(3, None));
                let follows_link = Some(given.int(4) & libc::AT_SYMLINK_FOLLOW != 0);
                (Link, PathArgument { follows_link, ..flagged(given.int(4)) })
            }
            Sysno::renameat | Sysno::renameat2 => {
                new_path = Some(at(3, None));
                match if call == Sysno::renameat { 0 } else { given.int(4) as u32 } {
                    flags @ (0 | libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE) => {
                        (Rename(flags), at(1, None))
                    }
                    _ => return Some(Err(EINVAL)),
                }
            }
            _ => return None,
        };
        Some(Ok(Self { call, given, operation, path, new_path }))
    }
}

/// The flags, the mode and the limits on the path.
///
/// # Safety
/// Invariant 1, for `openat2`.
unsafe fn how_to_open(given: Arguments) -> Result<[u64; 3], i32> {
    const ROOTED: u64 = libc::RESOLVE_BENEATH | libc::RESOLVE_IN_ROOT;
    const KNOWN_LIMITS: u64 = 2 * libc::RESOLVE_CACHED - 1;
    // SAFETY: invariant 1.
    let (how, newer) = unsafe { given.bytes(2) }.split_first_chunk::<24>().ok_or(EINVAL)?;
    let [flags, mode, limits] = [0, 1, 2].map(|index| u64::from_ne_bytes(how.as_chunks().0[index]));
    let creates = flags as i32 & (O_CREAT | libc::O_TMPFILE & !libc::O_DIRECTORY) != 0;
    if newer.iter().any(|byte| *byte != 0) {
        Err(libc::E2BIG)
    } else if flags >> 32 != 0
        || mode > if creates { 0o7777 } else { 0 }
        || limits & !KNOWN_LIMITS != 0
        || limits & ROOTED == ROOTED
    {
        Err(EINVAL)
    } else {
        Ok([flags, mode, limits])
    }
}
