//! Real sockets, from tokio.

use super::{Accepted, Listener, Network, Stream};
use futures_util::future::BoxFuture;
use socket2::{Domain, SockRef, Socket, Type};
use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};

/// Connections that the kernel holds for the acceptor; it may cap this.
const BACKLOG: i32 = 4096;

pub(super) struct TokioNetwork;

impl Network for TokioNetwork {
    fn resolve(&self, host: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        let host = host.to_owned();
        Box::pin(async move {
            Ok(tokio::net::lookup_host((host, 0)).await?.map(|address| address.ip()).collect())
        })
    }

    fn bind(&self, address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // On Windows this option would let another process take the port.
        socket.set_reuse_address(cfg!(unix))?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        let bound = std::net::TcpListener::from(socket);
        let address = bound.local_addr()?;
        Ok(Box::new(TokioListener { address, bound: Some(bound), registered: None }))
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Box<dyn Stream>>> {
        Box::pin(async move { without_delay(TcpStream::connect(address).await?) })
    }
}

fn without_delay(stream: TcpStream) -> io::Result<Box<dyn Stream>> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

/// It registers with tokio at its first poll, not when it is bound, because it must belong to the
/// runtime of the acceptor's thread.
struct TokioListener {
    address: SocketAddr,
    bound: Option<std::net::TcpListener>,
    registered: Option<TcpListener>,
}

impl Listener for TokioListener {
    fn local_addr(&self) -> SocketAddr {
        self.address
    }

    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Accepted>> {
        if let Some(bound) = self.bound.take() {
            self.registered = Some(TcpListener::from_std(bound)?);
        }
        let listener = self.registered.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        let stream = ready!(listener.poll_accept(cx))?.0.into_std()?;
        Poll::Ready(Ok(Box::new(move || without_delay(TcpStream::from_std(stream)?))))
    }
}

impl Stream for TcpStream {
    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.local_addr()
    }

    fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.peer_addr()
    }

    fn try_write(&mut self, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        // tokio's own `try_write` makes no call until the socket has been reported as writable.
        match SockRef::from(&*self).send_vectored(slices) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
            written => Poll::Ready(written),
        }
    }

    fn reset_on_drop(&mut self) {
        // This fails only if the connection is broken already.
        _ = SockRef::from(&*self).set_linger(Some(Duration::ZERO));
    }
}
