//! The arguments of calls on sockets, and the lookup of names.

#![expect(unsafe_code, reason = "follows the pointers that a system call was given")]

use super::arguments::Arguments;
use super::calls::inside;
use super::symbols::libc_own;
use crate::os::net::sockets::Value;
use crate::os::{Answer, World, real};
use crate::threads::interposing;
use libc::{EFAULT, EINVAL, c_char, c_int, sockaddr_in, sockaddr_in6, socklen_t};
use std::ffi::CString;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use syscalls::Sysno;

/// `None` if it is no call on a socket.
///
/// # Safety
/// Invariant 1.
pub(super) unsafe fn answer(world: &Arc<World>, call: Sysno, given: Arguments) -> Option<Answer> {
    let call: unsafe fn(&Arc<World>, Arguments) -> Answer = match call {
        Sysno::bind => bind,
        Sysno::connect => connect,
        Sysno::accept4 => accept,
        Sysno::getsockname => own_address,
        Sysno::getpeername => peer_address,
        Sysno::sendto => send_to,
        Sysno::recvfrom => receive_from,
        Sysno::sendmsg => send_message,
        Sysno::recvmsg => receive_message,
        Sysno::setsockopt => set_option,
        Sysno::getsockopt => get_option,
        Sysno::accept => {
            let [descriptor, address, length, ..] = given.0;
            // SAFETY: invariant 1. It is `accept4` with no flags.
            return Some(unsafe { accept(world, Arguments::of([descriptor, address, length])) });
        }
        Sysno::listen => {
            return Some(world.on_socket(given.int(0), |net, id| net.listen(id, given.int(1))));
        }
        Sysno::shutdown => return Some(world.shut_down(given.int(0), given.int(1))),
        _ => return None,
    };
    // SAFETY: invariant 1. Each function below needs the arguments of the call that leads to it.
    Some(unsafe { call(world, given) })
}

impl Arguments {
    /// A null pointer, or one to an address, followed by its length.
    unsafe fn address(self, world: &World, index: usize) -> Result<Option<SocketAddr>, i32> {
        let length = self.int(index + 1) as usize;
        if self.0[index] == 0 {
            return Ok(None);
        }
        if length < size_of::<sockaddr_in>() {
            return Err(EINVAL);
        }
        // SAFETY: the caller's, and the length is checked before each read.
        unsafe {
            let v4 = self.get::<sockaddr_in>(index).ok_or(EFAULT)?;
            let ip: IpAddr = match c_int::from(v4.sin_family) {
                libc::AF_INET => v4.sin_addr.s_addr.to_ne_bytes().into(),
                libc::AF_INET6 if length < size_of::<sockaddr_in6>() => return Err(EINVAL),
                libc::AF_INET6 => {
                    self.get::<sockaddr_in6>(index).ok_or(EFAULT)?.sin6_addr.s6_addr.into()
                }
                libc::AF_UNSPEC => {
                    return world.unmodelled("an address of `AF_UNSPEC`", libc::EAFNOSUPPORT);
                }
                _ => return Err(libc::EAFNOSUPPORT),
            };
            Ok(Some(SocketAddr::new(ip, u16::from_be(v4.sin_port))))
        }
    }

    /// As [`put_sized`](Self::put_sized), for an address or none.
    unsafe fn put_address(self, index: usize, address: Option<SocketAddr>) -> Answer {
        let port = address.map_or(0, |address| address.port().to_be());
        // SAFETY: the caller's. Neither struct has padding.
        unsafe {
            match address.map(|address| address.ip()) {
                None => self.put_sized(index, ()),
                Some(IpAddr::V4(ip)) => {
                    let sin_addr = libc::in_addr { s_addr: u32::from_ne_bytes(ip.octets()) };
                    let sin_family = libc::AF_INET as _;
                    self.put_sized(
                        index,
                        sockaddr_in { sin_family, sin_port: port, sin_addr, sin_zero: [0; 8] },
                    )
                }
                Some(IpAddr::V6(ip)) => {
                    let address = sockaddr_in6 {
                        sin6_family: libc::AF_INET6 as _,
                        sin6_port: port,
                        sin6_flowinfo: 0,
                        sin6_addr: libc::in6_addr { s6_addr: ip.octets() },
                        sin6_scope_id: 0,
                    };
                    self.put_sized(index, address)
                }
            }
        }
    }

    /// A null pointer or one to some room, followed by a pointer to the length of that room. It gets
    /// as much of `value` as fits, and the length becomes that of the whole.
    pub(super) unsafe fn put_sized<T>(self, index: usize, value: T) -> Answer {
        // SAFETY: the caller's, and none of the types that are put has padding.
        unsafe {
            self.put_bytes(
                index,
                std::slice::from_raw_parts((&raw const value).cast(), size_of::<T>()),
            )
        }
    }

    /// As [`put_sized`](Self::put_sized).
    pub(super) unsafe fn put_bytes(self, index: usize, value: &[u8]) -> Answer {
        if self.0[index] == 0 {
            return Ok(0);
        }
        // SAFETY: the caller's.
        unsafe {
            let room = self.get::<socklen_t>(index + 1).ok_or(EFAULT)? as usize;
            let count = room.min(value.len());
            self.room(index, count).copy_from_slice(&value[..count]);
            self.put(index + 1, value.len() as socklen_t)
        }
    }
}

unsafe fn bind(world: &Arc<World>, given: Arguments) -> Answer {
    // SAFETY: see `answer`.
    let address = unsafe { given.address(world, 1) }?.ok_or(EFAULT)?;
    world.on_socket(given.int(0), |net, id| net.bind(id, address))
}

unsafe fn connect(world: &Arc<World>, given: Arguments) -> Answer {
    // SAFETY: see `answer`.
    world.connect(given.int(0), unsafe { given.address(world, 1) }?.ok_or(EFAULT)?)
}

unsafe fn accept(world: &Arc<World>, given: Arguments) -> Answer {
    let (accepted, peer) = world.accept(given.int(0), given.int(3))?;
    // SAFETY: see `answer`.
    unsafe { given.put_address(1, Some(peer)) }.and(Ok(accepted))
}

unsafe fn own_address(world: &Arc<World>, given: Arguments) -> Answer {
    let address = world.on_socket(given.int(0), |net, id| Ok(net.own_address(id)))?;
    // SAFETY: see `answer`.
    unsafe { given.put_address(1, Some(address)) }
}

unsafe fn peer_address(world: &Arc<World>, given: Arguments) -> Answer {
    let address = world.on_socket(given.int(0), |net, id| net.peer_address(id))?;
    // SAFETY: see `answer`.
    unsafe { given.put_address(1, Some(address)) }
}

unsafe fn send_to(world: &Arc<World>, given: Arguments) -> Answer {
    // SAFETY: see `answer`.
    unsafe { world.send(given.int(0), given.bytes(1), given.int(3), given.address(world, 4)?) }
}

unsafe fn receive_from(world: &Arc<World>, given: Arguments) -> Answer {
    let flags = given.int(3);
    // SAFETY: see `answer`.
    unsafe {
        let received = world.receive(given.int(0), given.buffer(1), flags)?;
        given.put_address(4, received.from)?;
        Ok(if flags & libc::MSG_TRUNC != 0 { received.length } else { received.count })
    }
}

unsafe fn send_message(world: &Arc<World>, given: Arguments) -> Answer {
    // SAFETY: see `answer`. The header's pointers are valid too.
    unsafe {
        let header = given.get::<libc::msghdr>(1).ok_or(EFAULT)?;
        if header.msg_controllen > 0 {
            return world.unmodelled("`sendmsg` with control messages", libc::EOPNOTSUPP);
        }
        let to = Arguments::of([header.msg_name as usize, header.msg_namelen as usize]);
        let to = if header.msg_namelen == 0 { None } else { to.address(world, 0)? };
        let bytes = Arguments::of([header.msg_iov as usize, header.msg_iovlen]).gathered(0);
        world.send(given.int(0), &bytes, given.int(2), to)
    }
}

unsafe fn receive_message(world: &Arc<World>, given: Arguments) -> Answer {
    let flags = given.int(2);
    // SAFETY: see `answer`. The header's pointers are valid too.
    unsafe {
        let mut header = given.get::<libc::msghdr>(1).ok_or(EFAULT)?;
        let mut received = Default::default();
        Arguments::of([header.msg_iov as usize, header.msg_iovlen]).scatter(0, |buffer| {
            received = world.receive(given.int(0), buffer, flags)?;
            Ok(received.count)
        })?;
        let from = Arguments::of([header.msg_name as usize, &raw mut header.msg_namelen as usize]);
        from.put_address(0, received.from)?;
        header.msg_controllen = 0;
        header.msg_flags = if received.length > received.count { libc::MSG_TRUNC } else { 0 };
        given.put(1, header)?;
        Ok(if flags & libc::MSG_TRUNC != 0 { received.length } else { received.count })
    }
}

unsafe fn set_option(world: &Arc<World>, given: Arguments) -> Answer {
    // SAFETY: see `answer`.
    let (name, value) = ((given.int(1), given.int(2)), unsafe { option_to_set(given) }?);
    world.on_socket(given.int(0), |net, id| net.set_option(id, name, value))
}

/// # Safety
/// Invariant 1, for `setsockopt`.
pub(super) unsafe fn option_to_set(given: Arguments) -> Result<Value, i32> {
    /// The value, if the caller has given that much.
    unsafe fn read<T: Copy>(given: Arguments) -> Result<T, i32> {
        let is_whole = given.int(4) as usize >= size_of::<T>();
        // SAFETY: see `answer`.
        if is_whole { unsafe { given.get(3) }.ok_or(EFAULT) } else { Err(EINVAL) }
    }
    let name = (given.int(1), given.int(2));
    // SAFETY: see `answer`.
    let value = unsafe {
        match name {
            (libc::SOL_SOCKET, libc::SO_LINGER) => {
                let linger = read::<libc::linger>(given)?;
                Value::Linger((linger.l_onoff != 0).then_some(linger.l_linger))
            }
            (libc::SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO) => {
                let libc::timeval { tv_sec, tv_usec } = read(given)?;
                let micros = u32::try_from(tv_usec).ok().filter(|micros| *micros < 1_000_000);
                let time = Duration::new(tv_sec.max(0) as u64, micros.ok_or(libc::EDOM)? * 1_000);
                Value::Timeout((tv_sec < 0 || !time.is_zero()).then_some(time))
            }
            (libc::IPPROTO_IP, _) if given.int(4) == 1 => Value::Number(read::<u8>(given)?.into()),
            _ => Value::Number(read(given)?),
        }
    };
    Ok(value)
}

unsafe fn get_option(world: &Arc<World>, given: Arguments) -> Answer {
    let name = (given.int(1), given.int(2));
    // SAFETY: see `answer`.
    unsafe { put_option(given, world.on_socket(given.int(0), |net, id| net.option(id, name))?) }
}

/// # Safety
/// Invariant 1, for `getsockopt`.
pub(super) unsafe fn put_option(given: Arguments, value: Value) -> Answer {
    // SAFETY: invariant 1.
    unsafe {
        match value {
            Value::Number(number) => given.put_sized(3, number),
            Value::Linger(seconds) => {
                given.put_sized(3, [c_int::from(seconds.is_some()), seconds.unwrap_or(0)])
            }
            Value::Timeout(limit) => given.put_sized(3, real::timeval(limit.unwrap_or_default())),
        }
    }
}

/// Turns a host's name into its address, and lets libc make the answer from that.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn getaddrinfo(
    host: *const c_char,
    service: *const c_char,
    hints: *const libc::addrinfo,
    found: *mut *mut libc::addrinfo,
) -> c_int {
    let ask_libc = |host: *const c_char, hints: *const libc::addrinfo| {
        libc_own!(
            getaddrinfo(host, service, hints, found) as unsafe extern "C" fn(_, _, _, _) -> c_int
        )
    };
    if !interposing::is_on() {
        return ask_libc(host, hints);
    }
    let given = Arguments::of([host as usize, hints as usize]);
    // SAFETY: invariant 1, and hints that are all zero ask for anything.
    let (name, mut own_hints) =
        unsafe { (given.text(0), given.get(1).unwrap_or(std::mem::zeroed::<libc::addrinfo>())) };
    let answer = inside(|world| {
        let name = String::from_utf8_lossy(name);
        let is_name = !host.is_null() && own_hints.ai_flags & libc::AI_NUMERICHOST == 0;
        // With `AI_ADDRCONFIG`, libc would look at this machine's interfaces.
        own_hints.ai_flags = own_hints.ai_flags & !libc::AI_ADDRCONFIG | libc::AI_NUMERICHOST;
        if !is_name || name.parse::<IpAddr>().is_ok() {
            return ask_libc(host, &own_hints);
        }
        let address = match world.look_up(&name) {
            None => return libc::EAI_NONAME,
            Some(ip) if ip.is_loopback() && own_hints.ai_family == libc::AF_INET6 => {
                Ipv6Addr::LOCALHOST.into()
            }
            Some(ip) => ip,
        };
        ask_libc(CString::new(address.to_string()).unwrap_or_default().as_ptr(), &own_hints)
    });
    answer.unwrap_or_else(|| ask_libc(host, hints))
}
