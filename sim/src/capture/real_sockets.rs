//! The paths and the descriptors that the arguments of a call on a real Unix socket hold.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use super::unix_calls::{FAMILY, each_control_message, name_in};
use crate::os::descriptors::{Name, Role};
use crate::os::{Answer, World};
use libc::{EFAULT, SCM_RIGHTS, SOL_SOCKET, msghdr};
use syscalls::Sysno;

/// Calls `make` with arguments that mean to Linux what `given` mean to the program.
///
/// # Safety
/// Invariant 1.
pub(super) unsafe fn translating(
    world: &World,
    call: Sysno,
    mut given: Arguments,
    make: impl FnOnce(Arguments) -> Answer,
) -> Answer {
    let name = |path: &[u8], binds| world.real_socket_path(path, binds);
    // SAFETY: invariant 1. Each copy lives until the call has returned.
    unsafe {
        match call {
            Sysno::bind | Sysno::connect | Sysno::sendto => with_address(call, given, name, make),
            Sysno::sendmsg => {
                let mut header = given.get::<msghdr>(1).ok_or(EFAULT)?;
                let to = Arguments::of([header.msg_name as usize, header.msg_namelen as usize]);
                let mut address = real_address(to.bytes(0), |path| name(path, false))?;
                let mut control = control_of(&header).to_vec();
                change_descriptors(&mut control, |it| match world.real_descriptor(it)? {
                    Some(real) => Ok(real),
                    None => {
                        world.unmodelled("sending a simulated file to a real socket", libc::EBADF)
                    }
                })?;
                (header.msg_name, header.msg_namelen) =
                    (address.as_mut_ptr().cast(), address.len() as _);
                header.msg_control = control.as_mut_ptr().cast();
                given.0[1] = &raw const header as usize;
                make(given)
            }
            Sysno::recvmsg => {
                let count = make(given)?;
                let control = control_of(&given.get(1).ok_or(EFAULT)?);
                change_descriptors(
                    control,
                    |real| Ok(world.adopt_real(real, Role::Stream) as i32),
                )?;
                Ok(count)
            }
            _ => make(given),
        }
    }
}

/// Calls `make` with the `name` that Linux has for the path in the call's address, if that has one.
/// `name` is also told whether the call binds.
///
/// # Safety
/// Invariant 1, for `bind`, `connect` or `sendto`.
pub(super) unsafe fn with_address(
    call: Sysno,
    mut given: Arguments,
    name: impl FnOnce(&[u8], bool) -> Result<Name, i32>,
    make: impl FnOnce(Arguments) -> Answer,
) -> Answer {
    let index = if call == Sysno::sendto { 4 } else { 1 };
    // SAFETY: invariant 1.
    let address = unsafe { given.items(index, given.int(index + 1).max(0) as usize) };
    let address = real_address(address, |path| name(path, call == Sysno::bind))?;
    if !address.is_empty() {
        (given.0[index], given.0[index + 1]) = (address.as_ptr() as usize, address.len());
    }
    make(given)
}

/// # Safety
/// The header's pointers must be valid for as long as the result is used.
unsafe fn control_of<'a>(header: &msghdr) -> &'a mut [u8] {
    // SAFETY: the caller's.
    unsafe { Arguments::of([header.msg_control as usize, header.msg_controllen]).buffer(0) }
}

fn real_address(
    address: &[u8],
    name: impl FnOnce(&[u8]) -> Result<Name, i32>,
) -> Result<Vec<u8>, i32> {
    match name_in(address).as_deref() {
        Ok(path @ [1..=u8::MAX, ..]) => Ok([&FAMILY[..], &name(path)?].concat()),
        _ => Ok(address.into()),
    }
}

fn change_descriptors(
    control: &mut [u8],
    change: impl Fn(i32) -> Result<i32, i32>,
) -> Result<(), i32> {
    each_control_message(control, |kind, data| {
        for number in data.as_chunks_mut().0.iter_mut().filter(|_| kind == (SOL_SOCKET, SCM_RIGHTS))
        {
            *number = change(i32::from_ne_bytes(*number))?.to_ne_bytes();
        }
        Ok(())
    })
}
