//! A server's end of a connection, which gives up on a peer that does not read.

use crate::net::TcpStream;
use crate::net::wire::{Transport, Wire};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Up to this size, to copy a head and a body together and `send` them costs less than `writev`.
const SMALL_WRITE: usize = 1024;

pub(super) struct Socket {
    pub(super) stream: TcpStream,
    is_traced: bool,
    has_yielded: bool,
    /// Set while a response is being sent that only the end of the connection delimits.
    pub(super) is_mid_response: Arc<AtomicBool>,
}

impl Drop for Socket {
    fn drop(&mut self) {
        // After an orderly end, the client would take what it has for the whole response.
        if self.is_mid_response.load(Ordering::Relaxed) {
            self.wire_mut().socket.reset_on_drop();
        }
    }
}

impl Socket {
    pub(super) fn new(mut stream: TcpStream, stall_timeout: Duration, is_traced: bool) -> Self {
        stream.wire_mut().stall_timeout = Some(stall_timeout);
        Self { stream, is_traced, has_yielded: false, is_mid_response: Arc::default() }
    }

    /// Writes a response of HTTP/1, in one piece if it is small.
    #[inline]
    pub(super) fn poll_write_response(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = slices.iter().map(|slice| slice.len()).sum();
        if length > SMALL_WRITE {
            return Pin::new(self).poll_write_vectored(cx, slices);
        }
        if self.is_traced {
            ready!(self.yield_once(cx));
        }
        let mut joined = [0; SMALL_WRITE];
        io::Write::write_vectored(&mut &mut joined[..], slices)?;
        Pin::new(self).poll_write(cx, &joined[..length])
    }

    /// Goes to the back of the loop's queue, as a write that must wait for room would. Schedules
    /// that the first release stored count this step, so a traced run still takes it.
    fn yield_once(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if std::mem::replace(&mut self.has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Once a write has ended, the next one yields again.
    #[inline]
    fn note<T>(&mut self, write: Poll<T>) -> Poll<T> {
        self.has_yielded &= write.is_pending();
        write
    }
}

impl Transport for Socket {
    fn wire(&self) -> &Wire {
        self.stream.wire()
    }

    fn wire_mut(&mut self) -> &mut Wire {
        self.stream.wire_mut()
    }
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    #[inline]
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.note(write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.note(write)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flush = Pin::new(&mut self.stream).poll_flush(cx);
        self.note(flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let shutdown = Pin::new(&mut self.stream).poll_shutdown(cx);
        self.note(shutdown)
    }
}
