//! `sendfile`, `splice` and `copy_file_range`, as the reads and writes that they stand for.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use super::calls::simulate;
use super::real_calls;
use crate::os::descriptors::Family;
use crate::os::{Answer, World};
use libc::{EINVAL, ESPIPE};
use std::sync::Arc;
use syscalls::Sysno;

/// What Linux moves at a time, through a pipe of its own.
const PORTION: usize = 16 * 4_096;

/// # Safety
/// Invariant 1, for one of the three calls.
pub(super) unsafe fn answer(world: &Arc<World>, call: Sysno, given: Arguments) -> Answer {
    let (from, to) = if call == Sysno::sendfile { (1, 0) } else { (0, 2) };
    let (source, target) = (given.int(from), given.int(to));
    #[cfg(kernel)]
    if world.simulates_files() {
        [source, target].into_iter().for_each(|it| _ = super::file_calls::opened(world, it));
        // SAFETY: invariant 1.
        let copy = || unsafe { super::open_file_calls::copy_range(world, given) };
        if let Some(answer) = (call == Sysno::copy_file_range).then(copy).flatten() {
            return answer;
        }
    }
    let is_real = |descriptor| Ok::<_, i32>(world.real_descriptor(descriptor)?.is_some());
    // SAFETY: invariant 1.
    unsafe {
        if is_real(source)? & is_real(target)? && !world.keeps_output_to(target) {
            return real_calls::pass_on(world, call, given);
        }
        // A pointer to the source's offset comes right after it.
        let offset = Arguments::of([given.0[from + 1]]);
        match call {
            Sysno::sendfile => send(world, source, offset, target, given.0[3]),
            Sysno::splice => splice(world, given),
            // Callers fall back on `read` and `write`, as between two file systems.
            _ => Err(libc::EXDEV),
        }
    }
}

/// # Safety
/// Invariant 1, for `splice`.
unsafe fn splice(world: &Arc<World>, given: Arguments) -> Answer {
    let (source, target, flags) = (given.int(0), given.int(2), given.int(5) as u32);
    let [source_offset, target_offset] = [1, 3].map(|index| Arguments::of([given.0[index]]));
    let (from_pipe, to_pipe) = (is_pipe(world, source)?, is_pipe(world, target)?);
    if (from_pipe && given.0[1] != 0) || (to_pipe && given.0[3] != 0) {
        return Err(ESPIPE);
    }
    // What has been read from a real pipe could not be put back.
    if !to_pipe && world.family(source)? != Family::Pipe {
        return Err(EINVAL);
    }
    let mut count = given.0[4].min(PORTION);
    for (pipe, to_write) in [(source, false), (target, true)] {
        if count > 0 && world.family(pipe)? == Family::Pipe {
            count = count.min(world.await_pipe(pipe, to_write, flags)?);
        }
    }
    // SAFETY: invariant 1, and the buffer has the length that is given with it.
    unsafe {
        let make = |call, given: [usize; 4]| simulate(world, call, Arguments::of(given));
        if make(Sysno::lseek, [source as _, 0, libc::SEEK_CUR as _, 0]).is_ok() {
            return send(world, source, source_offset, target, count);
        }
        let mut buffer = vec![0_u8; count];
        let (bytes, place) = (buffer.as_mut_ptr() as usize, target_offset.get::<usize>(0));
        let read = make(Sysno::read, [source as _, bytes, count, 0])?;
        let call = if place.is_some() { Sysno::pwrite64 } else { Sysno::write };
        let written = make(call, [target as _, bytes, read, place.unwrap_or(0)]);
        _ = world.unread_pipe(source, &buffer[written.unwrap_or(0)..read]);
        target_offset.put(0, place.unwrap_or(0) + written?).and(written)
    }
}

fn is_pipe(world: &Arc<World>, descriptor: i32) -> Result<bool, i32> {
    // SAFETY: it is all integers, and the call only fills it.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        simulate(world, Sysno::fstat, Arguments::of([descriptor as _, &raw mut status as _]))?;
        Ok(status.st_mode & libc::S_IFMT == libc::S_IFIFO)
    }
}

/// Writes up to `count` bytes of a file to `target`, and moves the offset, or else the file's own
/// position, past those that were taken.
///
/// # Safety
/// `offset` must begin with a null pointer, or one to an offset.
unsafe fn send(
    world: &Arc<World>,
    file: i32,
    offset: Arguments,
    target: i32,
    count: usize,
) -> Answer {
    // SAFETY: the caller's, and each buffer has the length that is given with it.
    unsafe {
        let make = |call, given: [usize; 4]| simulate(world, call, Arguments::of(given));
        let seek = |to, whence: i32| make(Sysno::lseek, [file as _, to, whence as _, 0]);
        let own_offset = offset.get::<usize>(0);
        let start = own_offset.map_or_else(|| seek(0, libc::SEEK_CUR).or(Err(EINVAL)), Ok)?;
        let (mut buffer, mut sent) = (vec![0_u8; count.min(PORTION)], 0);
        while sent < count {
            let (bytes, wanted) = (buffer.as_mut_ptr() as usize, buffer.len().min(count - sent));
            let moved =
                make(Sysno::pread64, [file as _, bytes, wanted, start + sent]).and_then(|read| {
                    if read == 0 {
                        Ok(0)
                    } else {
                        make(Sysno::write, [target as _, bytes, read, 0])
                    }
                });
            match moved {
                Err(error) if sent == 0 => return Err(error),
                _ => sent += moved.unwrap_or(0),
            }
            if moved != Ok(wanted) {
                break;
            }
        }
        match own_offset {
            Some(_) => offset.put(0, start + sent)?,
            None => seek(start + sent, libc::SEEK_SET)?,
        };
        Ok(sent)
    }
}
