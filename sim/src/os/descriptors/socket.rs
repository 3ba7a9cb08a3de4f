//! The descriptors that name sockets: which calls wait, and for how long.
//!
//! Each call that moves bytes or changes a connection is followed by a switch point.

use super::{FileId, Kind};
use crate::os::net::sockets::{Protocol, Received, SocketId};
use crate::os::net::{Bell, Fabric};
use crate::os::{Answer, World};
use crate::schedule::{PointClass, Topic};
use libc::{EAGAIN, MSG_DONTWAIT, MSG_PEEK, MSG_TRUNC, MSG_WAITALL};
use reloop_model::Access;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

/// These change nothing here, since no signal is sent and no packets are joined.
const IDLE_FLAGS: i32 = libc::MSG_NOSIGNAL | libc::MSG_MORE | libc::MSG_CMSG_CLOEXEC;
pub(super) const TYPE_FLAGS: i32 = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

/// One call on a socket.
struct Call<'a> {
    world: &'a Arc<World>,
    descriptor: i32,
    file: FileId,
    socket: SocketId,
    may_wait: bool,
    until: Option<u64>,
}

impl Call<'_> {
    /// Makes `attempt`, and if it may wait makes it again at each change, until it does not give
    /// `EAGAIN` or its time is up.
    fn persist<R>(
        &self,
        mut attempt: impl FnMut(&mut Fabric, SocketId) -> Result<R, i32>,
    ) -> Result<R, i32> {
        loop {
            // Another thread may have closed it meanwhile.
            if self.world.socket_of(self.descriptor)? != (self.file, self.socket) {
                return Err(libc::EBADF);
            }
            let result = self.world.on_socket(self.descriptor, &mut attempt);
            if !matches!(result, Err(EAGAIN)) {
                return result;
            }
            if !self.may_wait {
                self.world.note_fruitless_call();
                return result;
            }
            if self.until.is_some_and(|until| until <= self.world.now()) {
                return result;
            }
            self.world.note_blocking_call("a blocking socket");
            self.world.await_change(&[self.file], self.until)?;
        }
    }

    fn is_stream(&self) -> Result<bool, i32> {
        self.world.on_socket(self.descriptor, |net, id| Ok(net.protocol_of(id) == Protocol::Tcp))
    }
}

impl World {
    fn socket_of(&self, descriptor: i32) -> Result<(FileId, SocketId), i32> {
        let mut open = self.open();
        let file = open.find(descriptor)?;
        match open.files[file].kind {
            Kind::Socket(socket) => Ok((file, socket)),
            _ => Err(libc::ENOTSOCK),
        }
    }

    /// For a call that never waits.
    pub(crate) fn on_socket<R>(
        self: &Arc<Self>,
        descriptor: i32,
        work: impl FnOnce(&mut Fabric, SocketId) -> Result<R, i32>,
    ) -> Result<R, i32> {
        let (_, id) = self.socket_of(descriptor)?;
        Fabric::for_call(
            self,
            |net| if net.has_socket(id) { work(net, id) } else { Err(libc::EBADF) },
        )
    }

    fn begin_call(
        self: &Arc<Self>,
        descriptor: i32,
        flags: i32,
        writes: bool,
    ) -> Result<Call<'_>, i32> {
        let (file, socket) = self.socket_of(descriptor)?;
        let may_wait = flags & MSG_DONTWAIT == 0 && !self.open().files[file].is_nonblocking;
        let mut until = None;
        if may_wait {
            let limit = self.on_socket(descriptor, |net, id| Ok(net.timeout(id, writes)))?;
            until = limit.map(|limit| self.after(limit));
        }
        Ok(Call { world: self, descriptor, file, socket, may_wait, until })
    }

    pub(super) fn after_socket_call(&self) {
        self.call_point(PointClass::Call, Access::Post);
    }

    /// A file for a socket that is yet to be made, and its bell.
    fn reserve_file(self: &Arc<Self>, flags: i32) -> (FileId, Bell) {
        let file = self.open().create(Kind::Socket(SocketId::MAX), flags);
        let readable = self.announcer(file, libc::EPOLLIN | libc::EPOLLRDHUP | libc::EPOLLERR);
        (file, Bell { readable, writable: self.announcer(file, libc::EPOLLOUT) })
    }

    fn name_socket(&self, file: FileId, socket: SocketId, flags: i32) -> usize {
        let mut open = self.open();
        open.files[file].kind = Kind::Socket(socket);
        open.add_descriptor(file, flags)
    }

    pub(crate) fn create_socket(self: &Arc<Self>, is_v6: bool, kind: i32, protocol: i32) -> Answer {
        let protocol = match (kind & !TYPE_FLAGS, protocol) {
            (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Protocol::Tcp,
            (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Protocol::Udp,
            _ => return self.unmodelled("a socket that is not TCP or UDP", libc::EPROTONOSUPPORT),
        };
        let (file, bell) = self.reserve_file(kind);
        let socket = Fabric::for_call(self, |net| net.create_socket(protocol, is_v6, bell));
        Ok(self.name_socket(file, socket, kind))
    }

    /// Returns the new descriptor, and its peer.
    pub(crate) fn accept(
        self: &Arc<Self>,
        descriptor: i32,
        flags: i32,
    ) -> Result<(usize, SocketAddr), i32> {
        if flags & !TYPE_FLAGS != 0 {
            return Err(libc::EINVAL);
        }
        let mut file = 0;
        let (socket, peer) = self.begin_call(descriptor, 0, false)?.persist(|net, id| {
            net.accept(id, || {
                let (reserved, bell) = self.reserve_file(flags);
                file = reserved;
                bell
            })
        })?;
        let accepted = self.name_socket(file, socket, flags);
        self.after_socket_call();
        Ok((accepted, peer))
    }

    pub(crate) fn connect(self: &Arc<Self>, descriptor: i32, to: SocketAddr) -> Answer {
        let call = self.begin_call(descriptor, 0, true)?;
        let mut answer = self.on_socket(descriptor, |net, id| net.connect(id, to));
        if call.may_wait && matches!(answer, Err(libc::EINPROGRESS | libc::EALREADY)) {
            let outcome = call.persist(|net, id| match net.connect(id, to) {
                Err(libc::EALREADY) => Err(EAGAIN),
                outcome => outcome,
            });
            answer = if outcome == Err(EAGAIN) { answer } else { outcome };
        }
        self.after_socket_call();
        answer
    }

    pub(crate) fn shut_down(self: &Arc<Self>, descriptor: i32, how: i32) -> Answer {
        self.on_socket(descriptor, |net, id| net.shut_down(id, how))
            .inspect(|_| self.after_socket_call())
    }

    pub(crate) fn receive(
        self: &Arc<Self>,
        descriptor: i32,
        buffer: &mut [u8],
        flags: i32,
    ) -> Result<Received, i32> {
        let (call, peeks) = (self.begin_call(descriptor, flags, false)?, flags & MSG_PEEK != 0);
        let is_stream = call.is_stream()?;
        let of_kind = match (is_stream, peeks) {
            (true, true) => 0,
            (true, false) => MSG_WAITALL,
            (false, _) => MSG_WAITALL | MSG_TRUNC,
        };
        self.check_flags(flags & !(MSG_PEEK | of_kind))?;
        let mut received = call.persist(|net, id| net.read(id, buffer, peeks))?;
        if is_stream && call.may_wait && flags & MSG_WAITALL != 0 {
            // An error is left for the next call, so that these bytes are not lost.
            let mut read_more = |filled: usize| {
                call.persist(|net, id| match net.unread(id)? {
                    _ if filled == buffer.len() => Ok(0),
                    0 if net.readiness(id) & libc::EPOLLRDHUP as u32 != 0 => Ok(0),
                    _ => Ok(net.read(id, &mut buffer[filled..], false)?.count),
                })
            };
            while let Ok(more @ 1..) = read_more(received.count) {
                received.count += more;
            }
            received.length = received.count;
        }
        self.after_socket_call();
        Ok(received)
    }

    /// A call that may wait takes all its bytes, however often it must wait for room.
    pub(crate) fn send(
        self: &Arc<Self>,
        descriptor: i32,
        bytes: &[u8],
        flags: i32,
        to: Option<SocketAddr>,
    ) -> Answer {
        let call = self.begin_call(descriptor, flags, true)?;
        self.check_flags(flags)?;
        let mut sent = call.persist(|net, id| net.write(id, bytes, to))?;
        while call.may_wait && sent < bytes.len() {
            let more = call.persist(|net, id| match net.readiness(id) & libc::EPOLLERR as u32 {
                0 => net.write(id, &bytes[sent..], to),
                _ => Ok(0),
            });
            let Ok(more @ 1..) = more else { break };
            sent += more;
        }
        self.after_socket_call();
        Ok(sent)
    }

    pub(super) fn check_flags(&self, flags: i32) -> Result<(), i32> {
        match flags & !(IDLE_FLAGS | MSG_DONTWAIT) {
            0 => Ok(()),
            others => self.unmodelled(&format!("the message flag {others:#x}"), libc::EOPNOTSUPP),
        }
    }

    /// The address of the host called `name`.
    pub(crate) fn look_up(self: &Arc<Self>, name: &str) -> Option<IpAddr> {
        self.note_blocking_call("a name lookup");
        let found = Fabric::of(self).names.resolve(name).ok().and_then(|all| all.first().copied());
        if found.is_none() {
            self.lock().remark(Topic::Unreachable, &format!("the name {name:?}"));
        }
        found
    }
}
