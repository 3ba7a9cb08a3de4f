//! TCP and UDP on loopback.

use super::{Subject, check_table, compare_at_random, error, readiness, show};
use Call::*;
use rand::{RngExt, rngs::StdRng};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

const SLOTS: usize = 6;

/// Each names its sockets by their slots.
#[derive(Clone, Copy, Debug)]
enum Call {
    Tcp(usize),
    Udp(usize),
    Bind(usize),
    BindBeside(usize, usize),
    ReuseAddress(usize),
    Listen(usize),
    Connect(usize, usize),
    Accept(usize, usize),
    Write(usize, usize),
    SendTo(usize, usize, usize),
    Read(usize, usize),
    Peek(usize, usize),
    /// Reads this much of a datagram, and gives its whole length.
    Measure(usize, usize),
    Shut(usize, Shutdown),
    Close(usize),
    /// Closes with a linger of zero.
    Abort(usize),
    TakeError(usize),
    HasPeer(usize),
    /// Writes to the first until it is full, and reads it all from the second.
    Flood(usize, usize),
    /// Fills the first, and tells whether it is writable as the second reads.
    Refill(usize, usize),
}

#[derive(Default)]
struct Sockets {
    slots: [Option<OwnedFd>; SLOTS],
    written: u8,
}

impl Sockets {
    fn at(&self, slot: usize) -> Result<&OwnedFd> {
        self.slots[slot].as_ref().ok_or(Errno::BADF)
    }

    /// Only that of a socket that is bound, since any other port may be a stranger's.
    fn address(&self, slot: usize, like: usize) -> Result<SocketAddr> {
        let port = SocketAddr::try_from(net::getsockname(self.at(slot)?)?)?.port();
        let kind = |slot| net::sockopt::socket_type(self.at(slot)?);
        if port == 0 || slot == like || kind(slot)? != kind(like)? {
            return Err(Errno::BADF);
        }
        Ok(([127, 0, 0, 1], port).into())
    }

    fn open(&mut self, slot: usize, kind: SocketType) -> Result<()> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = net::socket_with(AddressFamily::INET, kind, flags, None)?;
        if kind == SocketType::STREAM {
            // Nagle's algorithm is not modelled.
            net::sockopt::set_tcp_nodelay(&socket, true)?;
        }
        self.slots[slot] = Some(socket);
        Ok(())
    }

    fn bytes(&mut self, count: usize) -> Vec<u8> {
        self.written = self.written.wrapping_add(1);
        vec![self.written; count]
    }

    fn read(&self, slot: usize, room: usize, flags: RecvFlags) -> Result<String> {
        let mut buffer = vec![0; room];
        let (filled, length) = net::recv(self.at(slot)?, &mut buffer[..], flags)?;
        Ok(format!("{length} {:?}", &buffer[..filled]))
    }

    /// Writes until that is refused. Returns how much it wrote, and the refusal.
    fn fill(&self, slot: usize) -> Result<(usize, Errno)> {
        let (mut written, buffer) = (0, vec![0; 1 << 16]);
        loop {
            match net::send(self.at(slot)?, &buffer, SendFlags::NOSIGNAL) {
                Ok(count) => written += count,
                Err(refusal) => return Ok((written, refusal)),
            }
        }
    }

    fn drain(&self, slot: usize, mut unread: usize) -> Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while unread > 0 {
            poll(&mut [PollFd::new(self.at(slot)?, PollFlags::IN)], None)?;
            let room = unread.min(buffer.len());
            unread -= net::recv(self.at(slot)?, &mut buffer[..room], RecvFlags::empty())?.0;
        }
        Ok(())
    }

    fn flood(&self, from: usize, to: usize) -> Result<String> {
        let (unread, refusal) = self.fill(from)?;
        self.drain(to, unread)?;
        Ok(error(refusal.raw_os_error()))
    }

    /// Linux frees room in whole packets and windows, so this asks only for roughly a third.
    fn refill(&self, from: usize, to: usize) -> Result<String> {
        const STEP: usize = 32 << 10;
        // Linux lets a buffer grow unless its size is set, and it doubles what is set.
        net::sockopt::set_socket_send_buffer_size(self.at(from)?, 6 * STEP + STEP / 2)?;
        net::sockopt::set_socket_recv_buffer_size(self.at(to)?, 2 * STEP)?;
        let settle = || std::thread::sleep(Duration::from_millis(100));
        let mut written = 0;
        while let (count @ 1.., _) = self.fill(from)? {
            written += count;
            settle();
        }
        let (mut steps, mut taken_early) = (0, 0);
        let mut asked = [PollFd::new(self.at(from)?, PollFlags::OUT)];
        while poll(&mut asked, Some(&Timespec::default()))? == 0 {
            taken_early += net::send(self.at(from)?, &[0], SendFlags::NOSIGNAL).unwrap_or(0);
            self.drain(to, STEP)?;
            steps += 1;
            settle();
        }
        self.drain(to, written + taken_early - steps * STEP)?;
        let (takes_early, is_a_third) = (taken_early > 0, (3..=9).contains(&steps));
        Ok(format!("takes bytes before it is writable: {takes_early}, at a third: {is_a_third}"))
    }

    fn try_make(&mut self, call: Call) -> Result<String> {
        let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
        match call {
            Tcp(slot) => self.open(slot, SocketType::STREAM)?,
            Udp(slot) => self.open(slot, SocketType::DGRAM)?,
            Bind(slot) => net::bind(self.at(slot)?, &any_port)?,
            BindBeside(slot, other) => net::bind(self.at(slot)?, &self.address(other, slot)?)?,
            ReuseAddress(slot) => net::sockopt::set_socket_reuseaddr(self.at(slot)?, true)?,
            Listen(slot) => net::listen(self.at(slot)?, 64)?,
            Connect(slot, to) => net::connect(self.at(slot)?, &self.address(to, slot)?)?,
            Accept(listener, slot) => {
                let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
                self.slots[slot] = Some(net::accept_with(self.at(listener)?, flags)?);
            }
            Write(slot, count) => {
                let bytes = self.bytes(count);
                return Ok(show(net::send(self.at(slot)?, &bytes, SendFlags::NOSIGNAL)));
            }
            SendTo(slot, to, count) => {
                let (bytes, to) = (self.bytes(count), self.address(to, slot)?);
                return Ok(show(net::sendto(self.at(slot)?, &bytes, SendFlags::NOSIGNAL, &to)));
            }
            Read(slot, room) => return self.read(slot, room, RecvFlags::empty()),
            Peek(slot, room) => return self.read(slot, room, RecvFlags::PEEK),
            Measure(slot, room) => return self.read(slot, room, RecvFlags::TRUNC),
            Shut(slot, how) => net::shutdown(self.at(slot)?, how)?,
            Close(slot) => self.slots[slot] = None,
            Abort(slot) => {
                net::sockopt::set_socket_linger(self.at(slot)?, Some(Duration::ZERO))?;
                self.slots[slot] = None;
            }
            TakeError(slot) => net::sockopt::socket_error(self.at(slot)?)??,
            HasPeer(slot) => _ = net::getpeername(self.at(slot)?)?,
            Flood(from, to) => return self.flood(from, to),
            Refill(from, to) => return self.refill(from, to),
        }
        Ok("ok".into())
    }
}

impl Subject for Sockets {
    type Call = Call;

    fn new(_: bool) -> Self {
        Self::default()
    }

    fn make(&mut self, call: Call) -> String {
        self.try_make(call).unwrap_or_else(|number| error(number.raw_os_error()))
    }

    fn state(&self) -> String {
        readiness(&self.slots)
    }
}

/// 0 listens, and 1 is connected to 2.
const PAIR: [Call; 6] = [Tcp(0), Bind(0), Listen(0), Tcp(1), Connect(1, 0), Accept(0, 2)];
const DATAGRAMS: [Call; 6] = [Udp(3), Bind(3), Udp(4), Bind(4), Udp(5), Bind(5)];

#[test]
fn the_contract_holds_on_both_kernels() {
    use libc::{EADDRINUSE, EAGAIN, ECONNREFUSED, ECONNRESET, EINPROGRESS, EISCONN, EPIPE};
    let table: [(&str, &[Call], String); _] = [
        ("a short read", &[Write(1, 3), Read(2, 2), Read(2, 9)], "1 [1]".into()),
        ("an empty buffer", &[Read(2, 9)], error(EAGAIN)),
        ("a peek", &[Write(1, 2), Peek(2, 9), Read(2, 9)], "2 [1, 1]".into()),
        ("the end", &[Write(1, 1), Close(1), Read(2, 9), Read(2, 9)], "0 []".into()),
        ("half closed", &[Shut(1, Shutdown::Write), Write(2, 1), Read(1, 9)], "1 [1]".into()),
        ("a write after shutdown", &[Shut(1, Shutdown::Write), Write(1, 1)], error(EPIPE)),
        ("a reset", &[Abort(1), Read(2, 9)], error(ECONNRESET)),
        ("a reset, told once", &[Abort(1), Write(2, 1), Write(2, 1)], error(EPIPE)),
        ("a close with unread bytes", &[Write(2, 1), Close(1), Read(2, 9)], error(ECONNRESET)),
        ("a write to the closed", &[Close(1), Write(2, 1), Write(2, 1)], error(EPIPE)),
        ("refused", &[Tcp(3), Bind(3), Tcp(4), Connect(4, 3), TakeError(4)], error(ECONNREFUSED)),
        ("never accepted", &[Tcp(3), Connect(3, 0), Close(0), Read(3, 1)], error(ECONNRESET)),
        ("address in use", &[Tcp(3), BindBeside(3, 0)], error(EADDRINUSE)),
        (
            "reuse beside a listener",
            &[Tcp(3), ReuseAddress(3), BindBeside(3, 0)],
            error(EADDRINUSE),
        ),
        ("a UDP address in use", &[Udp(5), BindBeside(5, 3)], error(EADDRINUSE)),
        ("full buffers", &[Flood(1, 2)], error(EAGAIN)),
        (
            "room to write",
            &[Refill(1, 2)],
            "takes bytes before it is writable: true, at a third: true".into(),
        ),
        ("a non-blocking connect", &[Tcp(3), Connect(3, 0)], error(EINPROGRESS)),
        ("connected twice", &[Connect(1, 0), Connect(1, 0)], error(EISCONN)),
        ("a truncated datagram", &[SendTo(3, 4, 9), Read(4, 2), Read(4, 9)], error(EAGAIN)),
        ("its whole length", &[SendTo(3, 4, 9), Measure(4, 2)], "9 [1, 1]".into()),
        ("an empty datagram", &[SendTo(3, 4, 0), Read(4, 9)], "0 []".into()),
        ("a datagram too long", &[SendTo(3, 4, 65_508)], error(libc::EMSGSIZE)),
        (
            "a datagram refused",
            &[Connect(4, 5), Connect(3, 4), Write(3, 1), Read(3, 1)],
            error(ECONNREFUSED),
        ),
    ];
    check_table::<Sockets>(&[PAIR, DATAGRAMS].concat(), &table);
}

fn stream_call(random: &mut StdRng) -> Call {
    let (slot, size) = (random.random_range(1..5), random.random_range(1..6));
    match random.random_range(0..20) {
        0..5 => Write(slot, size),
        5..10 => Read(slot, size),
        10 => Peek(slot, size),
        11 | 12 => Shut(slot, Shutdown::Write),
        13 => Shut(slot, [Shutdown::Read, Shutdown::Both][size % 2]),
        14 => Close(slot),
        15 => Abort(slot),
        16 => TakeError(slot),
        17 => HasPeer(slot),
        18 => Accept(0, 4),
        _ => [Accept(0, 4), Close(0)][size / 5],
    }
}

fn datagram_call(random: &mut StdRng) -> Call {
    let [slot, other, size] = [3..6, 3..6, 0..6].map(|range| random.random_range(range));
    match random.random_range(0..12) {
        0..3 => SendTo(slot, other, size),
        3 | 4 => Write(slot, size),
        5 | 6 => Read(slot, size),
        7 => Peek(slot, size),
        8 => Measure(slot, size),
        9 => Connect(slot, other),
        10 => TakeError(slot),
        _ => HasPeer(slot),
    }
}

#[test]
fn random_calls_on_streams_give_what_linux_gives() {
    compare_at_random::<Sockets>(|_, random| {
        let mut calls = [&PAIR[..], &[Tcp(3), Connect(3, 0)]].concat();
        calls.extend((0..24).map(|_| stream_call(random)));
        calls
    });
}

#[test]
fn random_calls_on_datagrams_give_what_linux_gives() {
    compare_at_random::<Sockets>(|_, random| {
        let mut calls = DATAGRAMS.to_vec();
        calls.extend((0..24).map(|_| datagram_call(random)));
        calls
    });
}
