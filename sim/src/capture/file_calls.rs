//! The way in for every call that could reach a file.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use super::node_calls::NodeCall;
use super::{mapped_files, open_file_calls, path_calls, real_calls};
use crate::os::descriptors::{Real, Role};
use crate::os::disk::tree::{Region, Start};
use crate::os::disk::{Effect, HandleId};
use crate::os::{Answer, World, table};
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
                Opened::Simulated(id) => return open_file_calls::answer(world, id, call, given),
                Opened::Real(region) => return on_real(world, region, call, given),
                Opened::Other => return None,
            },
        })
    }
}

/// Whether [`answer`] takes the call, whichever files are simulated.
///
/// # Safety
/// Invariant 1.
pub(super) unsafe fn needs_no_open_file(call: Sysno, given: Arguments) -> bool {
    matches!(call, Sysno::sync | Sysno::getcwd | Sysno::umask | Sysno::fchdir)
        || could_reach_past_the_copy(call)
        // SAFETY: invariant 1.
        || unsafe { path_calls::names_path(call, given) }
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
            _ => NodeCall::on_descriptor(call).is_some_and(NodeCall::changes),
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
