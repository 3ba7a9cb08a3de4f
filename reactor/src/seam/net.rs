//! The seam's sockets.

use futures_util::future::BoxFuture;
use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncWrite};

/// TCP.
pub trait Network: Send + Sync {
    /// The addresses of a host name.
    fn resolve(&self, host: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>>;
    /// Starts to listen.
    fn bind(&self, address: SocketAddr) -> io::Result<Box<dyn Listener>>;
    /// Opens a connection, on the loop that polls the future.
    fn connect(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Box<dyn Stream>>>;
}

/// A listening socket.
pub trait Listener: Send {
    /// Where it listens.
    fn local_addr(&self) -> SocketAddr;
    /// The next connection.
    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Accepted>>;
}

/// A connection on its way to a loop. Calling it there gives the stream.
pub type Accepted = Box<dyn FnOnce() -> io::Result<Box<dyn Stream>> + Send>;

/// One end of a connection.
pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {
    /// This end's address.
    fn local_addr(&self) -> io::Result<SocketAddr>;
    /// The other end's address.
    fn peer_addr(&self) -> io::Result<SocketAddr>;
    /// Writes what fits now, even if the socket is not reported as writable. If nothing fits, that
    /// arranges no wake.
    fn try_write(&mut self, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>>;
    /// Makes dropping it send a reset, in place of an orderly end.
    fn reset_on_drop(&mut self);
}
