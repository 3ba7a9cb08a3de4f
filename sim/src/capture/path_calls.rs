//! The arguments of calls that name a path. The tree resolves it, and then either answers, or hands
//! it back for Linux.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use super::file_calls::start_of;
use super::node_calls::{NodeCall, path_at};
use super::real_calls;
use crate::os::disk::Effect;
use crate::os::disk::tree::{Caller, FileSystem, Found, Lookup, Region, Start};
use crate::os::{Answer, World};
use libc::{AT_FDCWD, EINVAL, O_CREAT, O_TRUNC, S_IFMT};
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Arc;
use syscalls::Sysno;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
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
struct PathArgument {
    index: usize,
    /// Whether the argument before it is the directory that it starts from.
    has_directory: bool,
    follows_link: Option<bool>,
    may_be_empty: bool,
}

struct PathCall {
    call: Sysno,
    given: Arguments,
    operation: Operation,
    path: PathArgument,
    new_path: Option<PathArgument>,
}

impl Operation {
    fn effect(self) -> Effect {
        match self {
            Self::OnNode(call) => call.effect(),
            Self::Enter | Self::Watch => Effect::None,
            Self::Open { .. } | Self::ReadLink if !self.changes() => Effect::Reads,
            Self::Make(_) | Self::MakeLink | Self::Link | Self::Rename(_) => Effect::Commits,
            _ => Effect::Changes,
        }
    }

    fn changes(self) -> bool {
        match self {
            Self::OnNode(call) => call.changes(),
            Self::Open { flags, .. } => flags & (libc::O_ACCMODE | O_CREAT | O_TRUNC) != 0,
            Self::ReadLink | Self::Enter | Self::Watch => false,
            _ => true,
        }
    }
}

/// `None` if the call names no path.
///
/// # Safety
/// Invariant 1.
pub(super) unsafe fn answer(world: &Arc<World>, call: Sysno, given: Arguments) -> Option<Answer> {
    // SAFETY: invariant 1.
    unsafe { Some(PathCall::read(call, given)?.and_then(|call| call.answer(world))) }
}

impl PathCall {
    /// # Safety
    /// Invariant 1.
    unsafe fn read(call: Sysno, given: Arguments) -> Option<Result<Self, i32>> {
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

    /// # Safety
    /// Invariant 1.
    unsafe fn resolve(&self, world: &World, path: PathArgument) -> Result<Found, (i32, Region)> {
        let early = |error| (error, Region::Kernel);
        // SAFETY: invariant 1.
        let text = unsafe { path_at(self.given, path.index) };
        let text = if path.may_be_empty { text.unwrap_or_default() } else { text.map_err(early)? };
        let limits = if let Operation::Open { limits, .. } = self.operation { limits } else { 0 };
        let start = match path.has_directory.then(|| self.given.int(path.index - 1)) {
            None | Some(AT_FDCWD) => Start::CurrentFolder,
            Some(_) if text.starts_with(b"/") && limits == 0 => Start::CurrentFolder,
            Some(descriptor) => start_of(world, descriptor).map_err(early)?,
        };
        let descriptor = &|number| start_of(world, number);
        let lookup =
            Lookup { start, path: text, follows_link: path.follows_link, limits, descriptor };
        world.with_files(|files, caller| files.resolve(caller, &lookup))
    }

    /// # Safety
    /// Invariant 1.
    unsafe fn answer(&self, world: &Arc<World>) -> Answer {
        // SAFETY: invariant 1.
        let resolve = || unsafe {
            let found = self.resolve(world, self.path)?;
            if self.operation == Operation::Link && found.node.is_none() {
                return Err((libc::ENOENT, found.region));
            }
            Ok((found, self.new_path.map(|path| self.resolve(world, path)).transpose()?))
        };
        let (mut paths, effect) = (resolve(), self.operation.effect());
        let region = paths.as_ref().map_or_else(|it: &(i32, Region)| it.1, |it| it.0.region);
        if world.before_file_call(effect, region) {
            paths = resolve();
        }
        // SAFETY: invariant 1.
        let answer = paths
            .map_err(|it| it.0)
            .and_then(|(found, new)| unsafe { self.route(world, found, new) });
        world.after_file_call(effect, region, answer.err());
        answer
    }

    /// # Safety
    /// Invariant 1.
    unsafe fn route(&self, world: &Arc<World>, found: Found, new: Option<Found>) -> Answer {
        let is_real = match self.operation {
            Operation::Enter => false,
            Operation::ReadLink if found.leads_to.is_some() => false,
            Operation::Make(mode)
                if mode & S_IFMT == libc::S_IFDIR && found.region.is_simulated() =>
            {
                world.with_files(|files, _| files.is_missing_real_folder(&found))
            }
            _ => !found.region.is_simulated(),
        };
        let is_new_real = new.as_ref().map_or(is_real, |new| !new.region.is_simulated());
        if is_real != is_new_real
            || new.as_ref().is_some_and(|it| is_real && it.region != found.region)
        {
            return Err(libc::EXDEV);
        }
        // SAFETY: invariant 1.
        unsafe {
            if is_real {
                return self.pass_on(world, &found, new.as_ref());
            }
            match self.operation {
                Operation::Open { flags, mode, .. } => {
                    let handle =
                        world.with_files(|it, caller| it.open(caller, &found, flags, mode))?;
                    Ok(world.name_disk_handle(handle, flags))
                }
                Operation::Enter => {
                    let folder = world.with_files(|it, _| it.enterable(it.existing(&found)?))?;
                    world.change_path_settings(|settings| settings.folder = Some(folder));
                    Ok(0)
                }
                Operation::Watch => {
                    world.unmodelled("`inotify` outside `real_files`", libc::EOPNOTSUPP)
                }
                _ => world.with_files(|files, caller| self.on_tree(files, caller, found, new)),
            }
        }
    }

    /// # Safety
    /// Invariant 1.
    unsafe fn on_tree(
        &self,
        files: &mut FileSystem,
        caller: &Caller,
        found: Found,
        new: Option<Found>,
    ) -> Answer {
        let rest = self.given.after(self.path.index);
        // SAFETY: invariant 1. Each arm takes the arguments as its call's manual page describes them.
        let done = unsafe {
            match (self.operation, new) {
                (Operation::OnNode(call), _) => {
                    return call.answer(files, caller, files.existing(&found)?, rest);
                }
                (Operation::ReadLink, _) => {
                    let target = match found.leads_to {
                        Some(id) => files.name_in_proc(id),
                        None => files.link_target(files.existing(&found)?)?.into(),
                    };
                    let (target, room) =
                        (target.as_os_str().as_bytes(), rest.room(0, rest.int(1).max(0) as usize));
                    let count =
                        Some(target.len().min(room.len())).filter(|it| *it > 0).ok_or(EINVAL)?;
                    room[..count].copy_from_slice(&target[..count]);
                    return Ok(count);
                }
                (Operation::Truncate, _) => {
                    files.truncate(caller, files.existing(&found)?, rest.0[0] as i64)
                }
                (Operation::Make(mode), _) => files.create(caller, &found, mode).map(drop),
                (Operation::MakeLink, _) => files.make_link(
                    caller,
                    &found,
                    OsStr::from_bytes(path_at(self.given, 0)?).as_ref(),
                ),
                (Operation::Remove { is_directory }, _) => {
                    files.remove(caller, &found, is_directory)
                }
                (Operation::Link, Some(new)) => files.link(caller, &found, &new),
                (Operation::Rename(flags), Some(new)) => files.rename(caller, &[found, new], flags),
                _ => Err(libc::ENOSYS),
            }
        };
        done.and(Ok(0))
    }

    /// Makes the call of Linux, with the paths as we have resolved them.
    ///
    /// # Safety
    /// Invariant 1.
    unsafe fn pass_on(&self, world: &World, found: &Found, new: Option<&Found>) -> Answer {
        let mut operation = self.operation;
        if found.region == Region::Kernel && operation.changes() {
            match &mut operation {
                // The test's output may have been sent to a file, which must only grow.
                Operation::Open { flags, .. }
                    if world.with_files(|it, _| it.is_safe_to_write(found)) =>
                {
                    let is_output = found
                        .node
                        .is_some_and(|id| world.with_files(|it, _| it.kind(id)) == libc::S_IFREG);
                    *flags = *flags & !O_TRUNC | if is_output { libc::O_APPEND } else { 0 };
                }
                Operation::Make(_) if found.node.is_some() => return Err(libc::EEXIST),
                _ => return refuse(world, self.call),
            }
        }
        let real_path = |found| {
            CString::new(world.with_files(|it, _| it.real_path(found)).into_os_string().into_vec())
        };
        let (path, new) =
            (real_path(found).or(Err(EINVAL))?, new.map(real_path).transpose().or(Err(EINVAL))?);
        let (mut call, mut given) = (self.call, self.given);
        // SAFETY: invariant 1. The new paths live until the call has returned.
        unsafe {
            // A descriptor of Linux's own may name what has no path.
            if !given.text(self.path.index).is_empty() || given.int(0) == AT_FDCWD {
                given.0[self.path.index] = path.as_ptr() as usize;
            }
            if let Some((argument, path)) = self.new_path.zip(new.as_ref()) {
                given.0[argument.index] = path.as_ptr() as usize;
            }
            if let Operation::Open { flags, mode, .. } = operation {
                let arguments =
                    [AT_FDCWD as usize, path.as_ptr() as usize, flags as usize, mode as usize];
                (call, given) = (Sysno::openat, Arguments::of(arguments));
            }
            real_calls::pass_on(world, call, given)
        }
    }
}

/// For a call that would change what is neither in the copy nor named by the test.
pub(super) fn refuse(world: &World, call: Sysno) -> Answer {
    world.unmodelled(
        &format!("`{call}` on a device, the test's output, /proc or /sys"),
        libc::EACCES,
    )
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
