//! Listening and connecting, as a host's reactor does them.

use super::ports::{Backlog, Binding, BindingKey, Protocol, Sharing};
use super::stream::SimStream;
use super::{Fabric, HostId};
use crate::os::World;
use futures_util::future::BoxFuture;
use reloop::platform::{Accepted, Access, Listener, Network, Stream};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::panic::Location;
use std::sync::Arc;
use std::task::{Context, Poll};

impl Fabric<'_> {
    fn open(&mut self, client: HostId, to: SocketAddr) -> io::Result<SimStream> {
        let route = self.names.route_to(client, to).ok_or(ErrorKind::HostUnreachable)?;
        let from = SocketAddr::new(route.source, self.machine(client).free_port(Protocol::Tcp)?);
        let id = self.begin_connection(client, from, route);
        Ok(SimStream::new(self, id))
    }
}

/// The network as one host sees it.
pub(crate) struct Interface {
    world: Arc<World>,
    host: HostId,
}

impl Interface {
    pub(crate) fn new(world: Arc<World>, host: HostId) -> Self {
        Self { world, host }
    }
}

impl Network for Interface {
    fn resolve(&self, host: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        Box::pin(std::future::ready(Fabric::of(&self.world).names.resolve(host)))
    }

    fn bind(&self, mut address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        let sharing = Sharing { reuses_address: true, ..Sharing::default() };
        let mut binding = Binding::new(address.ip().to_canonical(), sharing);
        binding.backlog = Some(Backlog::new(usize::MAX, None));
        let (world, host) = (self.world.clone(), self.host);
        let key = Fabric::of(&world).take_port(host, Protocol::Tcp, address.port(), binding)?;
        address.set_port(key.port);
        Ok(Box::new(SimListener { world, host, key, address }))
    }

    fn connect(&self, to: SocketAddr) -> BoxFuture<'static, io::Result<Box<dyn Stream>>> {
        let (world, host) = (self.world.clone(), self.host);
        Box::pin(async move {
            world.switch_point(Access::Post, &world.net.object, Location::caller());
            let stream = Fabric::of(&world).open(host, to)?;
            poll_fn(|cx| stream.poll_opened(cx)).await?;
            Ok(Box::new(stream) as Box<dyn Stream>)
        })
    }
}

/// One of a crashed host outlives its socket, but is not touched again until the run has stopped.
struct SimListener {
    world: Arc<World>,
    host: HostId,
    key: BindingKey,
    address: SocketAddr,
}

impl Listener for SimListener {
    fn local_addr(&self) -> SocketAddr {
        self.address
    }

    // The reactor calls this with its own lock held, so it has no switch point.
    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Accepted>> {
        let mut fabric = Fabric::of(&self.world);
        let backlog = fabric.backlog(self.host, self.key).ok_or(ErrorKind::NotConnected)?;
        let Some(id) = backlog.waiting.pop_front() else {
            backlog.acceptor = Some(cx.waker().clone());
            return Poll::Pending;
        };
        let stream = SimStream::new(&fabric, id);
        Poll::Ready(Ok(Box::new(|| Ok(Box::new(stream) as Box<dyn Stream>))))
    }
}

impl Drop for SimListener {
    fn drop(&mut self) {
        Fabric::of(&self.world).release_port(self.host, self.key);
    }
}
