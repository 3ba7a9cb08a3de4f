//! One end of a simulated connection.

use super::lock;
use crate::engine::World;
use reloop::platform::{Access, Object, Stream};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::panic::Location;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The bytes that may be unread before a writer has to wait.
const WINDOW: usize = 64 * 1024;

#[derive(Default)]
struct Connection {
    object: Object,
    /// Each end reads the pipe with its own number, and writes the other.
    pipes: Mutex<[Pipe; 2]>,
}

#[derive(Default)]
struct Pipe {
    bytes: VecDeque<u8>,
    reader: Option<Waker>,
    writer: Option<Waker>,
    /// The writer has finished.
    is_shut: bool,
    reader_is_gone: bool,
    is_reset: bool,
}

impl Pipe {
    fn wake_both(&mut self) {
        [self.reader.take(), self.writer.take()].into_iter().flatten().for_each(Waker::wake);
    }
}

pub(super) struct SimStream {
    world: Arc<World>,
    connection: Arc<Connection>,
    end: usize,
    local: SocketAddr,
    peer: SocketAddr,
}

impl SimStream {
    pub(super) fn pair(world: &Arc<World>, client: SocketAddr, server: SocketAddr) -> (Self, Self) {
        let connection = Arc::<Connection>::default();
        let end = |end, local, peer| Self {
            world: world.clone(),
            connection: connection.clone(),
            end,
            local,
            peer,
        };
        (end(0, client, server), end(1, server, client))
    }

    pub(super) fn reset(self) {
        lock(&self.connection.pipes).iter_mut().for_each(|pipe| pipe.is_reset = true);
    }

    #[track_caller]
    fn switch_point(&self) {
        self.world.switch_point(Access::Write, Some(&self.connection.object), Location::caller());
    }
}

impl AsyncRead for SimStream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.switch_point();
        let pipe = &mut lock(&self.connection.pipes)[self.end];
        if pipe.bytes.is_empty() && pipe.is_reset {
            return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
        }
        if pipe.bytes.is_empty() && !pipe.is_shut && buffer.remaining() > 0 {
            pipe.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let count = pipe.bytes.len().min(buffer.remaining());
        let (front, back) = pipe.bytes.as_slices();
        buffer.put_slice(&front[..count.min(front.len())]);
        buffer.put_slice(&back[..count.saturating_sub(front.len())]);
        pipe.bytes.drain(..count);
        pipe.writer.take().into_iter().for_each(Waker::wake);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for SimStream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.switch_point();
        let pipe = &mut lock(&self.connection.pipes)[1 - self.end];
        if pipe.is_shut || pipe.is_reset {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        if pipe.bytes.len() == WINDOW {
            pipe.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let before = pipe.bytes.len();
        for slice in slices {
            pipe.bytes.extend(&slice[..slice.len().min(WINDOW - pipe.bytes.len())]);
        }
        // As in TCP, the first write to a closed peer succeeds, and draws the reset.
        pipe.is_reset = pipe.reader_is_gone;
        pipe.reader.take().into_iter().for_each(Waker::wake);
        Poll::Ready(Ok(pipe.bytes.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.switch_point();
        let pipe = &mut lock(&self.connection.pipes)[1 - self.end];
        pipe.is_shut = true;
        pipe.wake_both();
        Poll::Ready(Ok(()))
    }
}

impl Stream for SimStream {
    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.local)
    }

    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.peer)
    }
}

impl Drop for SimStream {
    fn drop(&mut self) {
        let mut pipes = lock(&self.connection.pipes);
        // As in TCP, closing with bytes unread resets the connection.
        let has_unread = !pipes[self.end].bytes.is_empty();
        pipes[self.end].reader_is_gone = true;
        pipes[self.end].reader = None;
        pipes[1 - self.end].writer = None;
        pipes[1 - self.end].is_shut = true;
        for pipe in pipes.iter_mut() {
            pipe.is_reset |= has_unread;
            pipe.wake_both();
        }
    }
}
