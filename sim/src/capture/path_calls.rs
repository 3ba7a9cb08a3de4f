//! Calls that name a path. The tree resolves it, and then either answers, or hands it back for Linux.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use super::file_calls::start_of;
use super::node_calls::path_at;
use super::path_arguments::{Operation, PathArgument, PathCall};
use super::real_calls;
use crate::os::disk::tree::{Caller, FileSystem, Found, Lookup, Region, Start};
use crate::os::{Answer, World};
use libc::{AT_FDCWD, EINVAL, O_CREAT, O_TRUNC, S_IFMT};
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Arc;
use syscalls::Sysno;

/// `None` if the call names no path.
///
/// # Safety
/// Invariant 1.
pub(super) unsafe fn answer(world: &Arc<World>, call: Sysno, given: Arguments) -> Option<Answer> {
    // SAFETY: invariant 1.
    unsafe { Some(PathCall::read(call, given)?.and_then(|call| call.answer(world))) }
}

/// # Safety
/// Invariant 1.
pub(super) unsafe fn names_path(call: Sysno, given: Arguments) -> bool {
    // SAFETY: invariant 1.
    unsafe { PathCall::read(call, given) }.is_some()
}

/// Where the call would make a name.
///
/// # Safety
/// Invariant 1.
pub(super) unsafe fn newest_path(world: &World, call: Sysno, given: Arguments) -> Option<Found> {
    // SAFETY: invariant 1.
    unsafe {
        let call = PathCall::read(call, given)?.ok()?;
        call.resolve(world, call.new_path.unwrap_or(call.path)).ok()
    }
}

impl PathCall {
    /// # Safety
    /// Invariant 1.
    unsafe fn resolve(&self, world: &World, path: PathArgument) -> Result<Found, (i32, Region)> {
        let early = |error| (error, Region::Kernel);
        // SAFETY: invariant 1.
        let text = unsafe { path_at(self.given, path.index) };
        let text = if path.may_be_empty { text.unwrap_or_default() } else { text.map_err(early)? };
        let (creates_file, limits) = match self.operation {
            Operation::Open { flags, limits, .. } => (flags & O_CREAT != 0, limits),
            _ => (false, 0),
        };
        let follows_link = path.follows_link;
        let start = match path.has_directory.then(|| self.given.int(path.index - 1)) {
            None | Some(AT_FDCWD) => Start::CurrentFolder,
            Some(_) if text.starts_with(b"/") && limits == 0 => Start::CurrentFolder,
            Some(descriptor) => start_of(world, descriptor).map_err(early)?,
        };
        let descriptor = &|number| start_of(world, number);
        let lookup = Lookup { start, path: text, follows_link, creates_file, limits, descriptor };
        world.with_files(|files, caller| files.resolve(caller, &lookup))
    }

    /// # Safety
    /// Invariant 1.
    unsafe fn answer(&self, world: &Arc<World>) -> Answer {
        // SAFETY: invariant 1.
        let resolve = || unsafe {
            let found = self.resolve(world, self.path)?;
            if self.operation == Operation::Link {
                let existing = world.with_files(|files, _| files.existing(&found));
                existing.map_err(|error| (error, found.region))?;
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
                    if let Some(fifo) = world.with_files(|it, _| it.fifo_to_open(&found, flags))? {
                        return world.open_fifo(fifo, flags);
                    }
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
