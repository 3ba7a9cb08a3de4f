//! Real pipes and Unix sockets, to take the place of simulated ones. Each is made so as not to block.

#![expect(unsafe_code, reason = "makes system calls")]

use super::Answer;
use super::real::call;
use std::time::Duration;

const FLAGS: usize = (libc::O_NONBLOCK | libc::O_CLOEXEC) as usize;

pub(super) fn pipe(capacity: usize) -> Result<[i32; 2], i32> {
    let mut ends = [0; 2];
    // SAFETY: there is room for both, and the second call takes no pointer.
    unsafe {
        call(libc::SYS_pipe2, [&raw mut ends as usize, FLAGS])?;
        _ = call(libc::SYS_fcntl, [ends[0] as usize, libc::F_SETPIPE_SZ as usize, capacity]);
    }
    Ok(ends)
}

pub(super) fn unix_socket(kind: i32) -> Result<i32, i32> {
    // SAFETY: it takes no pointer.
    Ok(unsafe { call(libc::SYS_socket, [libc::AF_UNIX as usize, kind as usize | FLAGS]) }? as i32)
}

pub(super) fn socket_pair(kind: i32) -> Result<[i32; 2], i32> {
    let mut ends = [0; 2];
    let arguments = [libc::AF_UNIX as usize, kind as usize | FLAGS, 0, &raw mut ends as usize];
    // SAFETY: there is room for both.
    unsafe { call(libc::SYS_socketpair, arguments) }.map(|_| ends)
}

pub(super) fn write(descriptor: i32, bytes: &[u8]) -> Answer {
    // SAFETY: that many bytes are there.
    unsafe { call(libc::SYS_write, [descriptor as usize, bytes.as_ptr() as usize, bytes.len()]) }
}

/// For reads, and for writes.
pub(super) fn set_timeouts(socket: i32, limits: [Option<Duration>; 2]) {
    for (option, limit) in [libc::SO_RCVTIMEO, libc::SO_SNDTIMEO].into_iter().zip(limits) {
        let Some(limit) = limit.map(super::real::timeval) else { continue };
        let (level, limit_at) = (libc::SOL_SOCKET as usize, &raw const limit as usize);
        let arguments = [socket as usize, level, option as usize, limit_at, size_of_val(&limit)];
        // SAFETY: the limit is valid.
        _ = unsafe { call(libc::SYS_setsockopt, arguments) };
    }
}

/// Its reading, its writing, both or neither.
pub(super) fn shut_down(socket: i32, sides: [bool; 2]) {
    for (how, _) in [libc::SHUT_RD, libc::SHUT_WR].into_iter().zip(sides).filter(|it| it.1) {
        // SAFETY: it takes no pointer.
        _ = unsafe { call(libc::SYS_shutdown, [socket as usize, how as usize]) };
    }
}
