//! Unix sockets of the three styles, with paths, abstract names and none.

use super::{Subject, check_table, compare_at_random, error, on_both, readiness, show};
use Call::*;
use rand::{RngExt, rngs::StdRng};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, ReturnFlags, SocketAddrAny};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SocketAddrUnix};
use std::io::{self, IoSlice, IoSliceMut, Read as _, Write as _};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::{fs, thread};

const STREAM: SocketType = SocketType::STREAM;
const DATAGRAMS: SocketType = SocketType::DGRAM;
const PACKETS: SocketType = SocketType::SEQPACKET;
const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

/// Each names its sockets by their slots. An even name is a path, and an odd one is abstract.
#[derive(Clone, Copy, Debug)]
enum Call {
    Open(usize, SocketType),
    /// In slots 1 and 2.
    Pair(SocketType),
    Bind(usize, u8),
    Unlink(u8),
    Listen(usize, i32),
    Connect(usize, u8),
    Accept(usize, usize),
    Write(usize, usize),
    SendTo(usize, u8, usize),
    Read(usize, usize),
    Peek(usize, usize),
    Shut(usize, Shutdown),
    Close(usize),
    TakeError(usize),
    Names(usize),
    /// Writes single bytes until it may not.
    Flood(usize),
}

struct Sockets {
    slots: [Option<OwnedFd>; 6],
    folder: tempfile::TempDir,
    written: u8,
}

impl Sockets {
    fn at(&self, slot: usize) -> Result<&OwnedFd> {
        self.slots[slot].as_ref().ok_or(Errno::BADF)
    }

    fn address(&self, name: u8) -> Result<SocketAddrUnix> {
        let path = self.folder.path().join(name.to_string());
        match name % 2 {
            0 => SocketAddrUnix::new(path),
            _ => SocketAddrUnix::new_abstract_name(path.as_os_str().as_bytes()),
        }
    }

    fn name_of(&self, address: Option<SocketAddrAny>) -> String {
        let name = address.map(|address| {
            let address = SocketAddrUnix::try_from(address).unwrap();
            (0..8).find(|name| self.address(*name).unwrap() == address)
        });
        format!("{name:?}")
    }

    fn bytes(&mut self, count: usize) -> Vec<u8> {
        self.written = self.written.wrapping_add(1);
        vec![self.written; count]
    }

    fn read(&self, slot: usize, room: usize, flags: RecvFlags) -> Result<String> {
        let mut buffer = vec![0; room];
        let (filled, length, from) =
            net::recvfrom(self.at(slot)?, &mut buffer[..], flags | RecvFlags::TRUNC)?;
        Ok(format!("{length} {:?} from {}", &buffer[..filled], self.name_of(from)))
    }

    fn try_make(&mut self, call: Call) -> Result<String> {
        let quietly = SendFlags::NOSIGNAL;
        match call {
            Open(slot, style) => {
                self.slots[slot] = Some(net::socket_with(AddressFamily::UNIX, style, FLAGS, None)?);
            }
            Pair(style) => {
                let (one, other) = net::socketpair(AddressFamily::UNIX, style, FLAGS, None)?;
                (self.slots[1], self.slots[2]) = (Some(one), Some(other));
            }
            Bind(slot, name) => net::bind(self.at(slot)?, &self.address(name)?)?,
            Unlink(name) => rustix::fs::unlink(self.folder.path().join(name.to_string()))?,
            Listen(slot, backlog) => net::listen(self.at(slot)?, backlog)?,
            Connect(slot, name) => net::connect(self.at(slot)?, &self.address(name)?)?,
            Accept(listener, slot) => {
                self.slots[slot] = Some(net::accept_with(self.at(listener)?, FLAGS)?)
            }
            Write(slot, count) => {
                let bytes = self.bytes(count);
                return Ok(show(net::send(self.at(slot)?, &bytes, quietly)));
            }
            SendTo(slot, name, count) => {
                let (bytes, to) = (self.bytes(count), self.address(name)?);
                return Ok(show(net::sendto(self.at(slot)?, &bytes, quietly, &to)));
            }
            Read(slot, room) => return self.read(slot, room, RecvFlags::empty()),
            Peek(slot, room) => return self.read(slot, room, RecvFlags::PEEK),
            Shut(slot, how) => net::shutdown(self.at(slot)?, how)?,
            Close(slot) => self.slots[slot] = None,
            TakeError(slot) => net::sockopt::socket_error(self.at(slot)?)??,
            Names(slot) => {
                let own = self.name_of(Some(net::getsockname(self.at(slot)?)?));
                return Ok(own + &show(net::getpeername(self.at(slot)?).map(|it| self.name_of(it))));
            }
            Flood(slot) => {
                // How many fit is a setting of the machine's.
                while net::send(self.at(slot)?, &[0], quietly).is_ok() {}
                net::send(self.at(slot)?, &[0], quietly)?;
            }
        }
        Ok("ok".into())
    }
}

impl Subject for Sockets {
    type Call = Call;

    fn new(_: bool) -> Self {
        Self { slots: Default::default(), folder: tempfile::tempdir().unwrap(), written: 0 }
    }

    fn make(&mut self, call: Call) -> String {
        self.try_make(call).unwrap_or_else(|number| error(number.raw_os_error()))
    }

    fn state(&self) -> String {
        readiness(&self.slots)
    }
}

/// 0 listens under `name`, and 1 is connected to 2.
fn connection(style: SocketType, name: u8) -> Vec<Call> {
    vec![
        Open(0, style),
        Bind(0, name),
        Listen(0, 1),
        Open(1, style),
        Connect(1, name),
        Accept(0, 2),
    ]
}

#[test]
#[ignore = "`linux::where_no_child_holds_a_descriptor` runs it"]
fn the_contract_holds_on_both_kernels() {
    use libc::{EADDRINUSE, EAGAIN, ECONNREFUSED, ECONNRESET, EMSGSIZE, ENOENT, EPIPE, EPROTOTYPE};
    let (third, fourth) = (Open(3, STREAM), Open(4, STREAM));
    let (sender, receiver) = (Open(3, DATAGRAMS), Open(4, DATAGRAMS));
    let table: [(&str, &[Call], String); _] = [
        (
            "writes are joined",
            &[Write(2, 1), Write(2, 1), Read(1, 9)],
            "2 [1, 2] from Some(Some(0))".into(),
        ),
        (
            "packets are not",
            &[Pair(PACKETS), Write(1, 3), Write(1, 1), Read(2, 2)],
            "3 [1, 1] from None".into(),
        ),
        ("a write to the closed", &[Close(1), Write(2, 1)], error(EPIPE)),
        ("a close with unread bytes", &[Write(2, 1), Close(1), Read(2, 9)], error(ECONNRESET)),
        ("never accepted", &[third, Connect(3, 0), Close(0), Read(3, 1)], error(ECONNRESET)),
        ("a path outlives its socket", &[Close(0), third, Bind(3, 0)], error(EADDRINUSE)),
        ("and then refuses", &[Close(0), third, Connect(3, 0)], error(ECONNREFUSED)),
        (
            "an abstract name does not",
            &[third, Bind(3, 1), Close(3), fourth, Bind(4, 1)],
            "ok".into(),
        ),
        ("a removed path", &[Unlink(0), third, Connect(3, 0)], error(ENOENT)),
        ("another style", &[sender, Connect(3, 0)], error(EPROTOTYPE)),
        (
            "a full backlog",
            &[Listen(0, 0), third, Connect(3, 0), fourth, Connect(4, 0)],
            error(EAGAIN),
        ),
        ("a full buffer", &[Pair(DATAGRAMS), Flood(1)], error(EAGAIN)),
        ("a full inbox", &[sender, receiver, Bind(4, 2), Connect(3, 2), Flood(3)], error(EAGAIN)),
        ("a datagram too long", &[Pair(DATAGRAMS), Write(1, 1 << 24)], error(EMSGSIZE)),
        (
            "a datagram's sender",
            &[sender, receiver, Bind(3, 3), Bind(4, 2), SendTo(3, 2, 0), Read(4, 9)],
            "0 [] from Some(Some(3))".into(),
        ),
    ];
    check_table::<Sockets>(&connection(STREAM, 0), &table);
}

fn random_call(random: &mut StdRng, style: SocketType) -> Call {
    let [slot, size, name] = [0..5, 0..5, 0..4].map(|range| random.random_range(range));
    // Versions of Linux differ in whether an empty packet counts as unread at a close.
    let size = size.max(usize::from(style == PACKETS));
    let (busy, name) = (1 + slot % 2, name as u8);
    match random.random_range(0..26) {
        0..4 => Write(busy, size),
        4..7 => Read(busy, size),
        7 => Write(slot, size),
        8 | 9 => Read(slot, size),
        10 => Peek(slot, size),
        11 | 12 => SendTo(slot, name, size),
        // Which error a sender then gets first depends on the version of Linux.
        13 if style == DATAGRAMS => Shut(slot, Shutdown::Read),
        13 => Shut(slot, [Shutdown::Read, Shutdown::Write, Shutdown::Both][size % 3]),
        14 => Close(slot),
        15 => TakeError(slot),
        16 => Names(slot),
        17 => Open(slot, style),
        18 | 19 => Bind(slot, name),
        20 => Listen(slot, 1),
        21..24 => Connect(slot, name),
        24 => Accept(slot % 2 * 3, 4),
        _ => Unlink(name),
    }
}

#[test]
#[ignore = "`linux::where_no_child_holds_a_descriptor` runs it"]
fn random_calls_give_what_linux_gives() {
    compare_at_random::<Sockets>(|seed, random| {
        let style = [STREAM, DATAGRAMS, PACKETS][seed as usize % 3];
        let mut calls = connection(style, seed as u8 % 2);
        calls.extend([Open(3, style), Open(4, style)]);
        calls.extend((style == DATAGRAMS).then_some(Pair(style)));
        calls.extend((0..32).map(|_| random_call(random, style)));
        calls
    });
}

#[test]
fn blocking_calls_wait_for_each_other() {
    on_both(|| {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path)?;
        assert!(fs::metadata(&path)?.file_type().is_socket());
        let client = thread::spawn(move || UnixStream::connect(path)?.write(&vec![7; 1 << 20]));
        let (server, mut all) = (listener.accept()?.0, vec![0; 1 << 20]);
        assert_eq!(net::recv(&server, &mut all[..], RecvFlags::WAITALL)?.0, 1 << 20);
        assert_eq!(client.join().unwrap()?, 1 << 20);
        assert_eq!(
            net::sockopt::socket_peercred(&server)?.pid.as_raw_pid() as u32,
            std::process::id()
        );
        Ok(())
    });
}

fn send_file(socket: &UnixStream, file: impl AsFd) -> io::Result<usize> {
    let (mut space, files) = ([MaybeUninit::uninit(); 64], [file.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    Ok(net::sendmsg(socket, &[IoSlice::new(b"x")], &mut control, SendFlags::empty())?)
}

#[test]
fn a_file_travels_in_a_message_and_is_closed_with_one_that_is_lost() {
    on_both(|| {
        let ((near, far), (mut reader, writer)) = (UnixStream::pair()?, io::pipe()?);
        (0..3).try_for_each(|_| send_file(&near, &writer).map(drop))?;
        drop(writer);
        let receive = |control: &mut RecvAncillaryBuffer| {
            let received = net::recvmsg(
                &far,
                &mut [IoSliceMut::new(&mut [0; 9])],
                control,
                RecvFlags::CMSG_CLOEXEC,
            );
            received.map(|it| (it.bytes, it.flags.contains(ReturnFlags::CTRUNC)))
        };
        let mut space = [MaybeUninit::uninit(); 64];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        assert_eq!(receive(&mut control)?, (1, false));
        let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() else {
            panic!("no file")
        };
        fs::File::from(files.next().unwrap()).write_all(b"through")?;
        assert_eq!(receive(&mut RecvAncillaryBuffer::default())?, (1, true));
        drop(far);
        let mut all = String::new();
        reader.read_to_string(&mut all)?;
        assert_eq!(all, "through");
        Ok(())
    });
}
