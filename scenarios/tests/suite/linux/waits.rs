//! Calls that wait, and the descriptors that are waited on. Each test runs in simulation, and then
//! natively.

use super::{on_both, tcp_pair};
use crate::support::ms;
use rustix::event::{EventfdFlags, Timespec, epoll, eventfd};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};
use std::io::{ErrorKind, Read, Result, Write};
use std::net::{ToSocketAddrs, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Instant;

fn watch(what: impl AsFd, flags: epoll::EventFlags) -> Result<OwnedFd> {
    let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    epoll::add(&epoll, what, epoll::EventData::new_u64(7), epoll::EventFlags::IN | flags)?;
    Ok(epoll)
}

fn is_ready(epoll: &OwnedFd, seconds: i64) -> Result<bool> {
    let (mut events, limit) = (Vec::with_capacity(4), Timespec { tv_sec: seconds, tv_nsec: 0 });
    Ok(epoll::wait(epoll, rustix::buffer::spare_capacity(&mut events), Some(&limit))? > 0)
}

/// Whether it is reported again with nothing new, and then after another write.
fn check_forms(reader: impl AsFd, mut write: impl FnMut() -> Result<()>) -> Result<()> {
    use epoll::EventFlags as Flags;
    write()?;
    for (flags, again, later) in
        [(Flags::empty(), true, true), (Flags::ET, false, true), (Flags::ONESHOT, false, false)]
    {
        let epoll = watch(&reader, flags)?;
        assert!(is_ready(&epoll, 9)?);
        assert_eq!(is_ready(&epoll, 0)?, again, "{flags:?}");
        write()?;
        assert_eq!(is_ready(&epoll, if later { 9 } else { 0 })?, later, "{flags:?}");
    }
    Ok(())
}

#[test]
fn epoll_has_its_level_edge_and_one_shot_forms() {
    on_both(|| {
        let (mut client, server) = tcp_pair()?;
        client.set_nodelay(true)?;
        check_forms(server, || client.write_all(b"x"))?;
        let (reader, mut writer) = std::io::pipe()?;
        check_forms(reader, || writer.write_all(b"x"))?;
        let (reader, mut writer) = UnixStream::pair()?;
        check_forms(reader, || writer.write_all(b"x"))?;
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        check_forms(&socket, || socket.send_to(b"x", socket.local_addr()?).map(drop))?;
        let counter = std::fs::File::from(eventfd(0, EventfdFlags::CLOEXEC)?);
        check_forms(&counter, || (&counter).write_all(&1_u64.to_ne_bytes()))
    });
}

#[test]
fn a_timer_counts_its_periods() {
    on_both(|| {
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let (period, start) = (Timespec { tv_sec: 0, tv_nsec: 5_000_000 }, Instant::now());
        let setting = Itimerspec { it_interval: period, it_value: period };
        time::timerfd_settime(&timer, TimerfdTimerFlags::empty(), &setting)?;
        assert!(is_ready(&watch(&timer, epoll::EventFlags::empty())?, 9)?);
        assert!(start.elapsed() >= ms(5));
        thread::sleep(ms(11));
        let mut count = [0; 8];
        std::fs::File::from(timer).read_exact(&mut count)?;
        let periods = u64::from_ne_bytes(count);
        assert!(periods >= 3 && ms(5 * periods) <= start.elapsed(), "{periods}");
        Ok(())
    });
}

#[test]
fn blocking_calls_time_out() {
    on_both(|| {
        let ((mut client, _server), start) = (tcp_pair()?, Instant::now());
        client.set_read_timeout(Some(ms(20)))?;
        assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        assert!(start.elapsed() >= ms(15));
        client.set_write_timeout(Some(ms(20)))?;
        let flood = std::io::copy(&mut std::io::repeat(0), &mut client);
        assert_eq!(flood.unwrap_err().kind(), ErrorKind::WouldBlock);
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.set_read_timeout(Some(ms(20)))?;
        assert_eq!(socket.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        Ok(())
    });
}

#[test]
fn a_blocking_write_waits_for_its_reader() {
    on_both(|| {
        let (mut client, mut server) = tcp_pair()?;
        let writer = thread::spawn(move || client.write_all(&vec![7; 8 << 20]));
        assert_eq!(std::io::copy(&mut server, &mut std::io::sink())?, 8 << 20);
        writer.join().unwrap()
    });
}

#[test]
fn localhost_is_loopback() {
    on_both(|| {
        let found = Vec::from_iter("localhost:80".to_socket_addrs()?);
        assert!(found.contains(&([127, 0, 0, 1], 80).into()), "{found:?}");
        Ok(())
    });
}

#[test]
fn a_wait_for_a_lock_on_a_real_file_lets_its_holder_run() {
    on_both(|| {
        let file = tempfile::NamedTempFile::new()?;
        let (holder, waiter) = (file.reopen()?, file.reopen()?);
        let first = holder.try_clone()?;
        first.lock()?;
        drop(first);
        let waiter = thread::spawn(move || waiter.lock().and_then(|()| waiter.metadata()));
        thread::sleep(ms(5));
        (&holder).write_all(b"done")?;
        holder.unlock()?;
        assert_eq!(waiter.join().unwrap()?.len(), 4);
        Ok(())
    });
}
