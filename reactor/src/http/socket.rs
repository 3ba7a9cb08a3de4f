//! A server's end of a connection, which gives up on a peer that does not read.

use crate::net::TcpStream;
use crate::time::{self, Sleep};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};

/// How long a closed connection goes on reading.
const LINGER: Duration = Duration::from_secs(2);
/// Up to this size, to copy a head and a body together and `send` them costs less than `writev`.
const SMALL_WRITE: usize = 1024;

pub(super) struct Socket {
    stream: TcpStream,
    stall_timeout: Duration,
    stalled: Option<Sleep>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, stall_timeout: Duration) -> Self {
        Self { stream, stall_timeout, stalled: None }
    }

    /// Reads until the peer closes too. Closing with unread input sends a reset, which can make a
    /// client that is still writing lose the response that says why it should stop.
    pub(super) async fn linger(mut self) {
        _ = time::timeout(LINGER, async {
            _ = self.stream.shutdown().await;
            let mut unwanted = vec![0; 8192];
            while matches!(self.stream.read(&mut unwanted).await, Ok(1..)) {}
        })
        .await;
    }

    fn timed<T>(
        &mut self,
        cx: &mut Context<'_>,
        write: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if write.is_ready() {
            self.stalled = None;
            return write;
        }
        let limit = self.stalled.get_or_insert_with(|| time::sleep(self.stall_timeout));
        ready!(Pin::new(limit).poll(cx));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client stopped reading")))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.timed(cx, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let (stream, length) = (Pin::new(&mut self.stream), slices.iter().map(|s| s.len()).sum());
        let write = if length <= SMALL_WRITE {
            let mut joined = [0; SMALL_WRITE];
            io::Write::write_vectored(&mut &mut joined[..], slices)?;
            stream.poll_write(cx, &joined[..length])
        } else {
            stream.poll_write_vectored(cx, slices)
        };
        self.timed(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// Left to [`linger`](Socket::linger), which comes after hyper has finished.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
