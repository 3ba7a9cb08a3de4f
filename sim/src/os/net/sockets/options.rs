//! `setsockopt` and `getsockopt`. An option that is not listed here is refused, and named.

use super::{Protocol, Role, SocketId};
use crate::os::net::Fabric;
use crate::os::net::keepalive::Keepalive;
use crate::os::net::ports::Sharing;
use crate::os::{Answer, World};
use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET};
use std::ops::RangeInclusive;
use std::time::Duration;

// Linux's defaults, in bytes. It sizes a send buffer by the packets of its route.
pub(super) const DATAGRAM_BUFFER: usize = 212_992;
const RECEIVE_BUFFER: usize = 131_072;
const SEND_BUFFER: usize = 87_040;
const SEND_BUFFER_ON_LOOPBACK: usize = 2_626_560;
pub(crate) const LEAST_SEND_BUFFER: usize = 4_608;
pub(crate) const LEAST_RECEIVE_BUFFER: usize = 2_304;

/// A level, and an option of it.
type Name = (i32, i32);

const REUSE_ADDRESS: Name = (SOL_SOCKET, libc::SO_REUSEADDR);
const REUSE_PORT: Name = (SOL_SOCKET, libc::SO_REUSEPORT);
const KEEPALIVE: Name = (SOL_SOCKET, libc::SO_KEEPALIVE);
const V6_ONLY: Name = (IPPROTO_IPV6, libc::IPV6_V6ONLY);
const KEEPALIVE_IDLE: Name = (IPPROTO_TCP, libc::TCP_KEEPIDLE);
const KEEPALIVE_INTERVAL: Name = (IPPROTO_TCP, libc::TCP_KEEPINTVL);
const KEEPALIVE_PROBES: Name = (IPPROTO_TCP, libc::TCP_KEEPCNT);
const USER_TIMEOUT: Name = (IPPROTO_TCP, libc::TCP_USER_TIMEOUT);

/// The options that are one number: each with its default, and its range unless it is a switch.
const NUMBERS: [(Name, i32, Option<RangeInclusive<i32>>); 16] = [
    (REUSE_ADDRESS, 0, None),
    (REUSE_PORT, 0, None),
    (KEEPALIVE, 0, None),
    (V6_ONLY, 0, None),
    (KEEPALIVE_IDLE, 7_200, Some(1..=32_767)),
    (KEEPALIVE_INTERVAL, 75, Some(1..=32_767)),
    (KEEPALIVE_PROBES, 9, Some(1..=127)),
    (USER_TIMEOUT, 0, Some(0..=i32::MAX)),
    // These are only kept, since they tune what is not simulated, such as routers.
    ((SOL_SOCKET, libc::SO_BROADCAST), 0, None),
    ((SOL_SOCKET, libc::SO_PRIORITY), 0, Some(0..=6)),
    ((IPPROTO_TCP, libc::TCP_NODELAY), 0, None),
    ((IPPROTO_TCP, libc::TCP_QUICKACK), 1, None),
    ((IPPROTO_IP, libc::IP_TTL), 64, Some(1..=255)),
    ((IPPROTO_IP, libc::IP_TOS), 0, Some(0..=255)),
    ((IPPROTO_IPV6, libc::IPV6_UNICAST_HOPS), 64, Some(0..=255)),
    ((IPPROTO_IPV6, libc::IPV6_TCLASS), 0, Some(0..=255)),
];

/// An option's value. Which kind an option takes is for the caller to know.
#[derive(Clone, Copy)]
pub(crate) enum Value {
    Number(i32),
    /// In seconds, if it is on.
    Linger(Option<i32>),
    Timeout(Option<Duration>),
}

#[derive(Clone)]
pub(super) struct Options {
    numbers: [i32; NUMBERS.len()],
    linger: Option<i32>,
    read_timeout: Option<Duration>,
    write_timeout: Option<Duration>,
    send_buffer: Option<usize>,
    receive_buffer: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            numbers: NUMBERS.map(|(_, default, _)| default),
            linger: None,
            read_timeout: None,
            write_timeout: None,
            send_buffer: None,
            receive_buffer: None,
        }
    }
}

fn place_of(name: Name) -> Option<usize> {
    NUMBERS.iter().position(|(other, ..)| *other == name)
}

/// Linux doubles what it is asked for, to have room for its own records.
pub(crate) fn buffer_size(asked: i32, least: usize) -> usize {
    (2 * (asked as u32 as usize).min(DATAGRAM_BUFFER)).max(least)
}

impl Options {
    fn number(&self, name: Name) -> u64 {
        place_of(name).map_or(0, |place| self.numbers[place] as u64)
    }

    pub(super) fn sharing(&self) -> Sharing {
        Sharing {
            reuses_address: self.number(REUSE_ADDRESS) != 0,
            reuses_port: self.number(REUSE_PORT) != 0,
            is_v6_only: self.number(V6_ONLY) != 0,
        }
    }

    pub(super) fn resets_on_close(&self) -> bool {
        self.linger == Some(0)
    }

    fn user_timeout(&self) -> Option<u64> {
        Some(self.number(USER_TIMEOUT) * 1_000_000).filter(|user_timeout| *user_timeout > 0)
    }

    fn keepalive(&self) -> Option<Keepalive> {
        let [idle, interval] =
            [KEEPALIVE_IDLE, KEEPALIVE_INTERVAL].map(|name| self.number(name) * 1_000_000_000);
        // A user timeout takes the place of the count of probes.
        let probes = self.user_timeout().map_or(self.number(KEEPALIVE_PROBES), |user_timeout| {
            user_timeout.saturating_sub(idle).div_ceil(interval).max(1)
        });
        let keepalive = Keepalive { idle, limit: idle + probes * interval, silent_since: None };
        (self.number(KEEPALIVE) != 0).then_some(keepalive)
    }
}

impl World {
    pub(crate) fn refuse_option<T>(&self, (level, option): Name) -> Result<T, i32> {
        self.unmodelled(&format!("the socket option {option} of level {level}"), libc::ENOPROTOOPT)
    }
}

impl Fabric<'_> {
    pub(crate) fn timeout(&self, id: SocketId, of_writes: bool) -> Option<Duration> {
        let options = &self.sockets[id].options;
        if of_writes { options.write_timeout } else { options.read_timeout }
    }

    fn has_level(&self, id: SocketId, level: i32) -> bool {
        match level {
            IPPROTO_TCP => self.protocol_of(id) == Protocol::Tcp,
            IPPROTO_IPV6 => self.sockets[id].is_v6,
            _ => true,
        }
    }

    pub(crate) fn set_option(&mut self, id: SocketId, name: Name, value: Value) -> Answer {
        if !self.has_level(id, name.0) {
            return Err(libc::ENOPROTOOPT);
        }
        let socket = &mut self.sockets[id];
        let options = &mut socket.options;
        match (name, value) {
            (V6_ONLY, _) if socket.address.port() != 0 => return Err(libc::EINVAL),
            (_, Value::Linger(linger)) => options.linger = linger,
            ((_, libc::SO_RCVTIMEO), Value::Timeout(limit)) => options.read_timeout = limit,
            (_, Value::Timeout(limit)) => options.write_timeout = limit,
            ((SOL_SOCKET, libc::SO_SNDBUF), Value::Number(size)) => {
                options.send_buffer = Some(buffer_size(size, LEAST_SEND_BUFFER));
            }
            ((SOL_SOCKET, libc::SO_RCVBUF), Value::Number(size)) => {
                options.receive_buffer = Some(buffer_size(size, LEAST_RECEIVE_BUFFER));
            }
            (_, Value::Number(number)) => {
                let Some(place) = place_of(name) else { return self.world.refuse_option(name) };
                options.numbers[place] = match &NUMBERS[place].2 {
                    None => i32::from(number != 0),
                    Some(range) if range.contains(&number) => number,
                    Some(_) => return Err(libc::EINVAL),
                };
            }
        }
        self.apply_options(id);
        Ok(0)
    }

    pub(crate) fn option(&mut self, id: SocketId, name: Name) -> Result<Value, i32> {
        if !self.has_level(id, name.0) {
            return Err(libc::EOPNOTSUPP);
        }
        let (socket, is_tcp) = (&self.sockets[id], self.protocol_of(id) == Protocol::Tcp);
        let (options, (send_buffer, receive_buffer)) = (&socket.options, self.buffer_sizes(id));
        Ok(Value::Number(match name {
            (SOL_SOCKET, libc::SO_LINGER) => return Ok(Value::Linger(options.linger)),
            (SOL_SOCKET, libc::SO_RCVTIMEO) => return Ok(Value::Timeout(options.read_timeout)),
            (SOL_SOCKET, libc::SO_SNDTIMEO) => return Ok(Value::Timeout(options.write_timeout)),
            (SOL_SOCKET, libc::SO_SNDBUF) => send_buffer as i32,
            (SOL_SOCKET, libc::SO_RCVBUF) => receive_buffer as i32,
            (SOL_SOCKET, libc::SO_ERROR) => self.take_error(id).unwrap_or(0),
            (SOL_SOCKET, libc::SO_ACCEPTCONN) => matches!(socket.role, Role::Listening).into(),
            (SOL_SOCKET, libc::SO_TYPE) if is_tcp => libc::SOCK_STREAM,
            (SOL_SOCKET, libc::SO_TYPE) => libc::SOCK_DGRAM,
            (SOL_SOCKET, libc::SO_PROTOCOL) if is_tcp => IPPROTO_TCP,
            (SOL_SOCKET, libc::SO_PROTOCOL) => libc::IPPROTO_UDP,
            (SOL_SOCKET, libc::SO_DOMAIN) if socket.is_v6 => libc::AF_INET6,
            (SOL_SOCKET, libc::SO_DOMAIN) => libc::AF_INET,
            _ => match place_of(name) {
                Some(place) => options.numbers[place],
                None => return self.world.refuse_option(name),
            },
        }))
    }

    /// For sending, and for receiving.
    fn buffer_sizes(&self, id: SocketId) -> (usize, usize) {
        let socket = &self.sockets[id];
        let is_local = |connection: usize| {
            self.connections[connection].ends.iter().all(|end| end.host == socket.host)
        };
        let (send, receive) = match socket.role {
            Role::Datagrams(_) => (DATAGRAM_BUFFER, DATAGRAM_BUFFER),
            Role::Connected(end) if is_local(end.connection) => {
                (SEND_BUFFER_ON_LOOPBACK, RECEIVE_BUFFER)
            }
            _ => (SEND_BUFFER, RECEIVE_BUFFER),
        };
        let Options { send_buffer, receive_buffer, .. } = socket.options;
        (send_buffer.unwrap_or(send), receive_buffer.unwrap_or(receive))
    }

    /// Hands the options on to whatever acts on them.
    pub(super) fn apply_options(&mut self, id: SocketId) {
        let ((send_buffer, receive_buffer), socket) = (self.buffer_sizes(id), &self.sockets[id]);
        let (host, role, options) = (socket.host, socket.role, socket.options.clone());
        let key = socket.binding;
        if let Some(binding) = key.and_then(|key| self.machine(host).bindings.get_mut(&key)) {
            binding.sharing = options.sharing();
        }
        match role {
            Role::Connected(id) => {
                let was_full = [id, id.peer()].map(|id| (id, !self.is_writable(id)));
                let end = self.end(id);
                (end.send_buffer, end.receive_buffer) = (send_buffer, receive_buffer);
                (end.user_timeout, end.keepalive) = (options.user_timeout(), options.keepalive());
                self.check_keepalive(id);
                for (id, _) in was_full.into_iter().filter(|(_, was_full)| *was_full) {
                    self.wake_writer(id);
                }
            }
            Role::Datagrams(id) => self.datagrams.receivers[id].capacity = receive_buffer,
            Role::Unconnected | Role::Listening => {}
        }
    }
}
