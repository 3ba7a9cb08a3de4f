//! Sockets that listen, and those that carry a stream.

use super::{Role, Socket, SocketId, error_number};
use crate::os::Answer;
use crate::os::net::connection::{End, EndId, Phase};
use crate::os::net::ports::Backlog;
use crate::os::net::{Bell, Fabric};
use libc::{EPOLLERR, EPOLLHUP, EPOLLIN, EPOLLOUT, EPOLLRDHUP};
use std::io::{ErrorKind, IoSlice};
use std::net::SocketAddr;

/// Linux's `somaxconn`.
const LONGEST_BACKLOG: u32 = 4_096;

impl End {
    /// Whether it has failed, or both sides have finished.
    fn is_over(&self) -> bool {
        self.phase == Phase::Gone || (self.has_finished && self.peer_has_finished)
    }

    fn expects_no_more(&self) -> bool {
        self.phase == Phase::Gone || self.peer_has_finished || self.has_stopped_reading
    }
}

impl Fabric<'_> {
    pub(super) fn is_established(&mut self, end: EndId) -> bool {
        self.end(end).phase == Phase::Open && !self.end(end).is_over()
    }

    pub(super) fn own_backlog(&mut self, id: SocketId) -> Option<&mut Backlog> {
        let Socket { host, binding, .. } = self.sockets[id];
        self.backlog(host, binding?)
    }

    pub(crate) fn listen(&mut self, id: SocketId, limit: i32) -> Answer {
        match self.sockets[id].role {
            Role::Datagrams(_) => return Err(libc::EOPNOTSUPP),
            Role::Connected(_) => return Err(libc::EINVAL),
            Role::Unconnected | Role::Listening => self.bind_if_unbound(id)?,
        };
        let Socket { host, binding, .. } = self.sockets[id];
        let (bell, machine) = (self.sockets[id].bell.clone(), self.machine(host));
        let key = binding.filter(|key| !machine.is_contested(*key)).ok_or(libc::EADDRINUSE)?;
        if let Some(binding) = machine.bindings.get_mut(&key) {
            let backlog = binding.backlog.get_or_insert_with(|| Backlog::new(0, Some(bell)));
            backlog.limit = (limit as u32).min(LONGEST_BACKLOG) as usize;
        }
        self.sockets[id].role = Role::Listening;
        Ok(0)
    }

    /// Returns the new socket, and its peer. `make_bell` is called only if there is one.
    pub(crate) fn accept(
        &mut self,
        id: SocketId,
        make_bell: impl FnOnce() -> Bell,
    ) -> Result<(SocketId, SocketAddr), i32> {
        if let Role::Datagrams(_) = self.sockets[id].role {
            return Err(libc::EOPNOTSUPP);
        }
        let backlog = self.own_backlog(id).ok_or(libc::EINVAL)?;
        let end = backlog.waiting.pop_front().ok_or(libc::EAGAIN)?;
        let (peer, listener) = (self.end(end.peer()).address, &self.sockets[id]);
        let socket = Socket {
            address: listener.address,
            options: listener.options.clone(),
            ..Socket::new(listener.host, listener.is_v6, Role::Connected(end), make_bell())
        };
        let peer = socket.show(peer);
        let accepted = self.sockets.insert(socket);
        self.attach(accepted, end);
        Ok((accepted, peer))
    }

    fn attach(&mut self, id: SocketId, end: EndId) {
        self.end(end).bell = Some(self.sockets[id].bell.clone());
        self.apply_options(id);
    }

    /// The first call gives `EINPROGRESS`, and later ones `EALREADY` until the outcome is known.
    pub(super) fn connect_stream(&mut self, id: SocketId, to: SocketAddr) -> Answer {
        let socket = &self.sockets[id];
        match socket.role {
            Role::Unconnected => socket.check_family(to)?,
            Role::Connected(end) if socket.is_connecting => return self.end_connect(id, end),
            _ => return Err(libc::EISCONN),
        }
        let ((from, route), host) = (self.depart(id, to)?, self.sockets[id].host);
        let end = self.begin_connection(host, from, route);
        let socket = &mut self.sockets[id];
        (socket.role, socket.is_connecting) = (Role::Connected(end), true);
        self.attach(id, end);
        if self.end(end).phase != Phase::Opening {
            self.wake_writer(end);
        }
        Err(libc::EINPROGRESS)
    }

    fn end_connect(&mut self, id: SocketId, end: EndId) -> Answer {
        if self.end(end).phase == Phase::Opening {
            return Err(libc::EALREADY);
        }
        self.sockets[id].is_connecting = false;
        let own = self.end(end);
        // If the server has spoken, it was open, whatever has happened since.
        if own.phase == Phase::Open || own.readable > 0 || own.peer_has_finished {
            return Ok(0);
        }
        let error = self.take_error(id).unwrap_or(libc::ECONNABORTED);
        self.disown(end, false);
        let socket = &mut self.sockets[id];
        (socket.role, socket.has_given_error) = (Role::Unconnected, false);
        Err(error)
    }

    pub(super) fn error_of_stream(&mut self, id: SocketId, end: EndId) -> Option<i32> {
        let (has_given_error, end) = (self.sockets[id].has_given_error, self.end(end));
        match end.error.filter(|_| !has_given_error)? {
            ErrorKind::ConnectionReset if end.peer_has_finished => {
                (!end.has_finished).then_some(libc::EPIPE)
            }
            error => Some(error_number(error)),
        }
    }

    pub(super) fn read_stream(
        &mut self,
        id: SocketId,
        end: EndId,
        buffer: &mut [u8],
        peeks: bool,
    ) -> Answer {
        let own = self.end(end);
        if own.readable == 0 {
            let (has_seen_end, expects_no_more) = (own.peer_has_finished, own.expects_no_more());
            return match if has_seen_end { None } else { self.take_error(id) } {
                Some(error) => Err(error),
                None if expects_no_more => Ok(0),
                None => Err(libc::EAGAIN),
            };
        }
        let wanted = own.readable.min(buffer.len());
        if peeks || wanted == 0 {
            buffer.iter_mut().zip(own.inbox.range(..wanted)).for_each(|(to, from)| *to = *from);
            return Ok(wanted);
        }
        // A reader that has been told of the end never waits again, so it cannot be slowed.
        let allowed = if own.expects_no_more() { wanted } else { self.pace(end, wanted) };
        if allowed == 0 {
            return Err(libc::EAGAIN);
        }
        let mut filled = 0;
        self.take_out(end, allowed, |bytes| {
            buffer[filled..][..bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        });
        // tokio takes a short read to mean that nothing is left, until the next edge.
        if filled < wanted {
            self.wake_reader(end);
        }
        Ok(filled)
    }

    pub(super) fn write_stream(&mut self, id: SocketId, end: EndId, bytes: &[u8]) -> Answer {
        let (room, own) = (self.room(end), self.end(end));
        if own.phase == Phase::Gone || own.has_finished {
            return Err(self.take_error(id).unwrap_or(libc::EPIPE));
        }
        if own.phase == Phase::Opening || (room == 0 && !bytes.is_empty()) {
            return Err(libc::EAGAIN);
        }
        let wanted = bytes.len().min(room);
        let count = if wanted == 0 { 0 } else { self.put_in(end, &[IoSlice::new(bytes)], wanted) };
        // As after a short read.
        if count < wanted {
            self.wake_writer(end);
        }
        Ok(count)
    }

    pub(crate) fn shut_down(&mut self, id: SocketId, how: i32) -> Answer {
        let (reading, writing) = match how {
            libc::SHUT_RD => (true, false),
            libc::SHUT_WR => (false, true),
            libc::SHUT_RDWR => (true, true),
            _ => return Err(libc::EINVAL),
        };
        let Socket { host, binding, role, .. } = self.sockets[id];
        match role {
            Role::Datagrams(_) => {
                return self.world.unmodelled("`shutdown` of a UDP socket", libc::EOPNOTSUPP);
            }
            Role::Listening if reading => {
                let binding = binding.and_then(|key| self.machine(host).bindings.get_mut(&key));
                let backlog = binding.and_then(|binding| binding.backlog.take());
                self.turn_away(backlog);
                self.sockets[id].role = Role::Unconnected;
            }
            Role::Listening => {}
            Role::Connected(end) if self.end(end).phase == Phase::Opening => {
                self.fail(end, ErrorKind::ConnectionReset);
            }
            Role::Connected(end) if self.is_established(end) => {
                self.end(end).has_stopped_reading |= reading;
                if writing {
                    self.finish(end);
                }
            }
            Role::Connected(_) | Role::Unconnected => return Err(libc::ENOTCONN),
        }
        let Bell { readable, writable } = self.sockets[id].bell.clone();
        self.wake(Some(readable));
        self.wake(Some(writable));
        Ok(0)
    }

    pub(super) fn readiness_of_stream(&mut self, id: SocketId, end: EndId) -> i32 {
        let (has_error, has_room) =
            (self.error_of_stream(id, end).is_some(), self.is_writable(end));
        let (now, end) = (self.world.now(), self.end(end));
        let sends_no_more = end.has_finished || end.phase == Phase::Gone;
        let events = [
            (end.readable > 0 && end.next_read <= now, EPOLLIN),
            (end.expects_no_more(), EPOLLIN | EPOLLRDHUP),
            (sends_no_more || (has_room && end.phase == Phase::Open), EPOLLOUT),
            (sends_no_more && end.expects_no_more(), EPOLLHUP),
            (has_error, EPOLLERR),
        ];
        events.into_iter().filter(|(is_so, _)| *is_so).fold(0, |all, (_, events)| all | events)
    }
}
