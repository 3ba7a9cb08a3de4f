//! Simulated TCP: listeners, and connections made of two byte pipes.

mod stream;

use crate::engine::World;
use futures_util::future::BoxFuture;
use reloop::platform::{Accepted, Access, Listener, Network, Object, Stream};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use stream::SimStream;

const FIRST_FREE_PORT: u16 = 32_768;

/// Only the running thread takes these locks, and never across a switch.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A run's listening sockets.
#[derive(Default)]
pub(crate) struct Net {
    object: Object,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    listeners: BTreeMap<u16, Backlog>,
    ports_given: u16,
}

struct Backlog {
    host: IpAddr,
    waiting: VecDeque<SimStream>,
    acceptor: Option<Waker>,
}

impl Net {
    /// Drops the connections that nobody accepted, which would keep the world alive.
    pub(crate) fn clear(&self) {
        let _listeners = std::mem::take(&mut lock(&self.state).listeners);
    }
}

impl State {
    fn free_port(&mut self) -> io::Result<u16> {
        for _ in 0..FIRST_FREE_PORT {
            let port = FIRST_FREE_PORT + self.ports_given;
            self.ports_given = (self.ports_given + 1) % FIRST_FREE_PORT;
            if !self.listeners.contains_key(&port) {
                return Ok(port);
            }
        }
        Err(ErrorKind::AddrInUse.into())
    }
}

/// The network as one host sees it.
pub(crate) struct Interface {
    world: Arc<World>,
}

impl Interface {
    pub(crate) fn new(world: Arc<World>) -> Self {
        Self { world }
    }
}

impl Network for Interface {
    fn resolve(&self, host: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        let unknown =
            || io::Error::new(ErrorKind::NotFound, format!("no simulated host is {host:?}"));
        let found =
            (host == "localhost").then(|| vec![Ipv4Addr::LOCALHOST.into()]).ok_or_else(unknown);
        Box::pin(async { found })
    }

    fn bind(&self, mut address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        if !address.ip().is_loopback() && !address.ip().is_unspecified() {
            return Err(ErrorKind::AddrNotAvailable.into());
        }
        let mut state = lock(&self.world.net.state);
        if address.port() == 0 {
            address.set_port(state.free_port()?);
        } else if state.listeners.contains_key(&address.port()) {
            return Err(ErrorKind::AddrInUse.into());
        }
        let backlog = Backlog { host: address.ip(), waiting: VecDeque::new(), acceptor: None };
        state.listeners.insert(address.port(), backlog);
        Ok(Box::new(SimListener { world: self.world.clone(), address }))
    }

    fn connect(&self, to: SocketAddr) -> BoxFuture<'static, io::Result<Box<dyn Stream>>> {
        let world = self.world.clone();
        Box::pin(async move {
            world.switch_point(Access::Post, Some(&world.net.object), Location::caller());
            let mut state = lock(&world.net.state);
            let from = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), state.free_port()?);
            let is_local = to.ip().is_loopback() || to.ip().is_unspecified();
            let backlog = state.listeners.get_mut(&to.port());
            let backlog =
                backlog.filter(|b| is_local && (b.host == to.ip() || b.host.is_unspecified()));
            let backlog = backlog.ok_or(ErrorKind::ConnectionRefused)?;
            let (client, server) = SimStream::pair(&world, from, to);
            backlog.waiting.push_back(server);
            backlog.acceptor.take().into_iter().for_each(Waker::wake);
            Ok(Box::new(client) as Box<dyn Stream>)
        })
    }
}

struct SimListener {
    world: Arc<World>,
    address: SocketAddr,
}

impl Listener for SimListener {
    fn local_addr(&self) -> SocketAddr {
        self.address
    }

    // The reactor calls this with its own lock held, so it has no switch point.
    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Accepted>> {
        let mut state = lock(&self.world.net.state);
        let backlog =
            state.listeners.get_mut(&self.address.port()).ok_or(ErrorKind::NotConnected)?;
        let Some(stream) = backlog.waiting.pop_front() else {
            backlog.acceptor = Some(cx.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(Ok(Box::new(|| Ok(Box::new(stream) as Box<dyn Stream>))))
    }
}

impl Drop for SimListener {
    fn drop(&mut self) {
        let backlog = lock(&self.world.net.state).listeners.remove(&self.address.port());
        backlog.into_iter().flat_map(|backlog| backlog.waiting).for_each(SimStream::reset);
    }
}
