//! One end of a connection.

use super::address::Address;
use super::recorder::Opened;
use super::wire::{Transport, Wire};
use crate::seam::Stream;
use crate::{Context, Error, Result};
use std::fmt::{self, Display};
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{self, Poll};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A TCP connection, closed when dropped. After a TLS handshake it encrypts all that it carries, and
/// may keep what was written until it is flushed.
///
/// It is `Send`, so that any task of its own loop can hold it. Using it from another thread
/// breaks `connection-affinity`, which fails a test.
pub struct TcpStream {
    pub(super) opened: Opened,
    pub(super) inner: Box<dyn Transport>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<std::sync::Arc<super::tls::Session>>,
}

/// Connects to `host:port`. The connection lives on the caller's event loop.
pub fn connect(address: impl Display) -> impl Future<Output = Result<TcpStream>> + Send + 'static {
    let address = Address::parse(&address.to_string());
    async move {
        let (address, context) = (address?, super::loop_context("connect")?);
        let mut outcome = Err(Error::Invalid(format!("cannot connect to port {}", address.port)));
        for candidate in address.resolve(context.env()).await? {
            if address.port > 0 && outcome.is_err() {
                outcome = context.env().network().connect(candidate).await.map_err(Error::from);
            }
        }
        Ok(TcpStream::new(&context, outcome?))
    }
}

impl TcpStream {
    pub(super) fn new(home: &Context, socket: Box<dyn Stream>) -> Self {
        Self {
            opened: Opened::on(home),
            inner: Box::new(Wire::new(socket)),
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// This end's address.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.wire().socket.local_addr()
    }

    /// The other end's address.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.wire().socket.peer_addr()
    }

    #[cfg(feature = "http")]
    pub(crate) fn recorder(&self) -> super::Recorder {
        self.opened.0.clone()
    }

    #[inline]
    fn used(self: Pin<&mut Self>) -> Pin<&mut dyn Transport> {
        let this = self.get_mut();
        this.opened.0.used();
        Pin::new(&mut *this.inner)
    }
}

impl Transport for TcpStream {
    fn wire(&self) -> &Wire {
        self.inner.wire()
    }

    fn wire_mut(&mut self) -> &mut Wire {
        self.inner.wire_mut()
    }
}

impl AsyncRead for TcpStream {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.used().poll_read(cx, buffer)
    }
}

impl AsyncWrite for TcpStream {
    #[inline]
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.used().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.used().poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.inner).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        self.used().poll_shutdown(cx)
    }
}

impl fmt::Debug for TcpStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TcpStream").field("peer", &self.peer_addr().ok()).finish()
    }
}
