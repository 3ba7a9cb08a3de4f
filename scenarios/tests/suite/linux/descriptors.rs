//! The table of descriptors, and the calls that take any kind. Each test runs in simulation, and then
//! natively.

#![expect(unsafe_code, reason = "makes calls on bare numbers")]

use super::{on_both, tcp_pair};
use crate::support::{assert_passes_alone, ms};
use rustix::event::{EventfdFlags, epoll, eventfd};
use rustix::fs::{FileType, fstat};
use std::fs::File;
use std::io::{self, Read, Result, Seek, Write};
use std::net::UdpSocket;
use std::os::fd::{AsFd, AsRawFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;
use std::{mem, ptr, thread};

/// The result, or minus the error number.
fn outcome(result: i32) -> i32 {
    if result == -1 { -io::Error::last_os_error().raw_os_error().unwrap() } else { result }
}

#[reloop_sim::test(seeds = 2)]
#[ignore = "the test below runs it, where no other test takes numbers"]
fn numbers() -> Result<()> {
    use libc::{EBADF, EINVAL, F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, O_CLOEXEC};
    let socket = UdpSocket::bind("127.0.0.1:0")?.into_raw_fd();
    let null = File::open("/dev/null")?.into_raw_fd();
    let counter = eventfd(5, EventfdFlags::empty())?.into_raw_fd();
    assert!(socket < null && null < counter && counter < 20, "{socket} {null} {counter}");
    // SAFETY: it owns each descriptor that it changes, and each buffer is as long as it says.
    unsafe {
        let control =
            |descriptor, command, value: i32| outcome(libc::fcntl(descriptor, command, value));
        let read =
            |descriptor| outcome(libc::read(descriptor, [0_u64].as_mut_ptr().cast(), 8) as i32);
        let close_range = |first: i32, last: i32, flags: u32| {
            outcome(libc::syscall(libc::SYS_close_range, first, last, flags) as i32)
        };
        assert_eq!([socket, null, counter].map(|it| control(it, F_GETFD, 0)), [1, 1, 0]);
        assert_eq!([null, socket, socket].map(|it| outcome(libc::close(it))), [0, 0, -EBADF]);
        assert_eq!([libc::dup(counter), libc::dup(2)], [socket, null]);

        assert_eq!([0, 1].map(|_| control(counter, F_DUPFD_CLOEXEC, 200)), [200, 201]);
        assert_eq!([control(200, F_SETFD, 0), control(200, F_GETFD, 0)], [0, 0]);
        assert_eq!([control(201, F_GETFD, 0), control(counter, F_DUPFD, -1)], [1, -EINVAL]);
        assert!(libc::dup(counter) < 200);

        let real = File::open("/dev/null")?.into_raw_fd();
        assert_eq!([libc::dup2(real, 200), read(200), read(201)], [200, 0, 8]);
        assert_eq!(
            [libc::dup2(counter, counter), outcome(libc::dup2(300, 200))],
            [counter, -EBADF]
        );
        assert_eq!(outcome(libc::dup3(counter, counter, 0)), -EINVAL);
        assert_eq!([libc::dup3(real, 220, O_CLOEXEC), control(220, F_GETFD, 0)], [220, 1]);

        assert_eq!(
            [close_range(200, 200, libc::CLOSE_RANGE_CLOEXEC), control(200, F_GETFD, 0)],
            [0, 1]
        );
        assert_eq!([close_range(201, -1, 0), close_range(9, 8, 0)], [0, -EINVAL]);
        assert_eq!([200, 201, 220].map(read), [0, -EBADF, -EBADF]);
    }
    Ok(())
}

#[test]
fn a_new_descriptor_has_the_lowest_free_number() {
    assert_passes_alone("linux::descriptors::numbers");
}

#[test]
fn fstat_tells_the_kinds_apart() {
    on_both(|| {
        let kind = |it: &dyn AsFd| FileType::from_raw_mode(fstat(it).unwrap().st_mode);
        let ((client, server), (reader, writer)) = (tcp_pair()?, io::pipe()?);
        assert_eq!([kind(&client), kind(&UnixStream::pair()?.0)], [FileType::Socket; 2]);
        assert_eq!(kind(&reader), FileType::Fifo);
        assert_eq!(fstat(&reader)?.st_ino, fstat(&writer)?.st_ino);
        assert_ne!(fstat(&client)?.st_ino, fstat(&server)?.st_ino);
        assert_eq!(fstat(&client)?.st_ino, fstat(client.try_clone()?)?.st_ino);
        for other in
            [eventfd(0, EventfdFlags::CLOEXEC)?, epoll::create(epoll::CreateFlags::CLOEXEC)?]
        {
            assert_eq!(fstat(&other)?.st_mode, 0o600);
            assert_eq!(File::from(other).metadata()?.len(), 0);
        }
        Ok(())
    });
}

/// Which of `descriptors` are ready to be read and to be written, with `select` or else `pselect`.
fn select(descriptors: [&[i32]; 2], millis: i64, is_plain: bool) -> [Vec<i32>; 2] {
    // SAFETY: each pointer is valid or may be null, and each number fits in a set.
    unsafe {
        let mut sets: [libc::fd_set; 2] = mem::zeroed();
        for (set, descriptors) in sets.iter_mut().zip(descriptors) {
            descriptors.iter().for_each(|it| libc::FD_SET(*it, set));
        }
        let ([reads, writes], none) = (&mut sets, ptr::null_mut());
        let (tv_sec, tv_usec, all) =
            (millis / 1_000, millis % 1_000 * 1_000, libc::FD_SETSIZE as i32);
        let count = if is_plain {
            libc::syscall(
                libc::SYS_select,
                all,
                reads,
                writes,
                none,
                &mut libc::timeval { tv_sec, tv_usec },
            ) as i32
        } else {
            let limit = libc::timespec { tv_sec, tv_nsec: tv_usec * 1_000 };
            libc::pselect(all, reads, writes, none, &limit, ptr::null())
        };
        let ready = sets.map(|set| Vec::from_iter((0..all).filter(|it| libc::FD_ISSET(*it, &set))));
        assert_eq!(count as usize, ready.concat().len());
        ready
    }
}

#[reloop_sim::test(seeds = 8)]
#[ignore = "the test below runs it, where no other test makes the numbers too high for a set"]
fn selects() -> Result<()> {
    for is_plain in [true, false] {
        let ((mut client, server), (reader, writer)) = (tcp_pair()?, io::pipe()?);
        let (socket, pipe, start) = (server.as_raw_fd(), reader.as_raw_fd(), Instant::now());
        assert_eq!(select([&[socket, pipe], &[]], 20, is_plain), [[0; 0]; 2]);
        assert!(start.elapsed() >= ms(20));
        assert_eq!(select([&[socket, pipe], &[socket]], 0, is_plain), [vec![], vec![socket]]);

        let sender = thread::spawn(move || (thread::sleep(ms(5)), client.write(b"x"), client));
        assert_eq!(select([&[socket, pipe], &[]], 9_000, is_plain), [vec![socket], vec![]]);
        drop((sender.join(), writer));
        assert_eq!(select([&[pipe], &[]], 9_000, is_plain), [vec![pipe], vec![]]);
        assert_eq!(select([&[], &[pipe]], 5, is_plain), [[0; 0]; 2]);
    }
    Ok(())
}

#[test]
fn select_and_pselect_wait_for_any_kind() {
    assert_passes_alone("linux::descriptors::selects");
}

fn numbered_file(length: usize) -> Result<(File, Vec<u8>)> {
    let (mut file, bytes) =
        (tempfile::tempfile()?, Vec::from_iter((0..length).map(|it| (it % 251) as u8)));
    file.write_all(&bytes).and(file.rewind()).and(Ok((file, bytes)))
}

#[test]
fn sendfile_moves_the_offset_or_else_the_position() {
    on_both(|| {
        let ((mut file, bytes), (client, mut server)) = (numbered_file(200_000)?, tcp_pair()?);
        let reader = thread::spawn(move || {
            let mut all = Vec::new();
            server.read_to_end(&mut all).and(Ok(all))
        });
        let mut offset = 10;
        assert_eq!(rustix::fs::sendfile(&client, &file, Some(&mut offset), 5)?, 5);
        assert_eq!((offset, file.stream_position()?), (15, 0));
        assert_eq!(rustix::fs::sendfile(&client, &file, None, 1 << 20)?, bytes.len());
        assert_eq!(rustix::fs::sendfile(&client, &file, None, 1)?, 0);
        assert_eq!(file.stream_position()?, bytes.len() as u64);
        drop(client);
        assert_eq!(reader.join().unwrap()?, [&bytes[10..15], &bytes].concat());
        Ok(())
    });
}

#[test]
fn splice_needs_a_pipe() {
    use rustix::pipe::{SpliceFlags, splice};
    on_both(|| {
        let ((mut file, bytes), (mut reader, writer)) = (numbered_file(1_000)?, io::pipe()?);
        let (flags, mut offset) = (SpliceFlags::empty(), 990);
        assert_eq!(splice(&file, None, &writer, None, 3, flags)?, 3);
        assert_eq!(splice(&file, Some(&mut offset), &writer, None, 99, flags)?, 10);
        assert_eq!((offset, file.stream_position()?), (1_000, 3));
        assert_eq!(
            splice(&file, None, tcp_pair()?.0, None, 1, flags),
            Err(rustix::io::Errno::INVAL)
        );
        drop(writer);
        let mut all = Vec::new();
        reader.read_to_end(&mut all)?;
        assert_eq!(all, [&bytes[..3], &bytes[990..]].concat());
        Ok(())
    });
}
