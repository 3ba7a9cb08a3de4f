//! One end of a simulated connection, as its owner uses it.

use super::Fabric;
use super::connection::{EndId, Phase};
use crate::os::World;
use reloop::platform::{Access, Object, Stream};
use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(super) struct SimStream {
    world: Arc<World>,
    object: Arc<Object>,
    id: EndId,
    local: SocketAddr,
    peer: SocketAddr,
    resets_on_drop: bool,
    /// Whether a write has filled the buffer. tokio then tries no other until it is writable.
    has_filled_buffer: bool,
}

impl SimStream {
    pub(super) fn new(fabric: &Fabric, id: EndId) -> Self {
        let connection = &fabric.connections[id.connection];
        let [local, peer] = [id, id.peer()].map(|id| connection.ends[id.side].address);
        Self {
            world: fabric.world.clone(),
            object: connection.object.clone(),
            id,
            local,
            peer,
            resets_on_drop: false,
            has_filled_buffer: false,
        }
    }

    pub(super) fn poll_opened(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        let mut fabric = self.fabric()?;
        let end = fabric.end(self.id);
        if end.phase == Phase::Opening {
            end.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        // If the server has spoken, it was open, whatever has happened since.
        let error = end.error.filter(|_| end.readable == 0 && !end.peer_has_finished);
        Poll::Ready(error.map_or(Ok(()), |error| Err(error.into())))
    }

    /// Fails for a stream that has outlived its run.
    #[inline]
    fn fabric(&self) -> io::Result<Fabric<'_>> {
        let fabric = Fabric::of(&self.world);
        let exists = fabric.connections.contains(self.id.connection);
        if exists { Ok(fabric) } else { Err(ErrorKind::NotConnected.into()) }
    }

    #[track_caller]
    #[inline]
    fn take_turn(&self) -> io::Result<Fabric<'_>> {
        self.world.switch_point(Access::Write, &self.object, Location::caller());
        self.fabric()
    }

    /// With no `waiter`, it takes whatever room there is.
    #[inline]
    fn write(&mut self, slices: &[IoSlice<'_>], waiter: Option<&Waker>) -> Poll<io::Result<usize>> {
        let (mut fabric, id) = (self.take_turn()?, self.id);
        let must_wait = waiter.is_some() && self.has_filled_buffer && !fabric.is_writable(id);
        let (room, end) = (if must_wait { 0 } else { fabric.room(id) }, fabric.end(id));
        if end.has_finished || end.phase == Phase::Gone {
            let timed_out = end.error.filter(|error| *error == ErrorKind::TimedOut);
            return Poll::Ready(Err(timed_out.unwrap_or(ErrorKind::BrokenPipe).into()));
        }
        let offered: usize = slices.iter().map(|slice| slice.len()).sum();
        if offered == 0 {
            return Poll::Ready(Ok(0));
        }
        let written = if room > 0 {
            Poll::Ready(Ok(fabric.put_in(id, slices, offered.min(room))))
        } else {
            end.writer = waiter.cloned().or(end.writer.take());
            Poll::Pending
        };
        drop(fabric);
        if waiter.is_some() {
            self.has_filled_buffer = offered > room;
        }
        written
    }
}

impl Fabric<'_> {
    /// Whether its bytes come as time passes, so that no other thread's turn would add to a read.
    /// At the end of the stream a read is a switch point again, so that a loop on it is seen.
    #[inline]
    fn is_fed_by_time(&mut self, id: EndId) -> bool {
        let has_latency = self.link(id.peer()).latency.least > 0;
        has_latency && self.end(id).phase == Phase::Open && !self.end(id).peer_has_finished
    }
}

impl AsyncRead for SimStream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (mut fabric, id) = (self.fabric()?, self.id);
        if buffer.remaining() == 0 || !fabric.is_fed_by_time(id) {
            drop(fabric);
            fabric = self.take_turn()?;
        }
        let end = fabric.end(id);
        if buffer.remaining() == 0 || (end.readable == 0 && end.peer_has_finished) {
            return Poll::Ready(Ok(()));
        }
        if let (0, Some(error)) = (end.readable, end.error) {
            return Poll::Ready(Err(error.into()));
        }
        let count = end.readable.min(buffer.remaining());
        let count = fabric.pace(id, count);
        if count == 0 {
            fabric.end(id).reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        fabric.take_out(id, count, |bytes| buffer.put_slice(bytes));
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
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.write(slices, Some(cx.waker()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.take_turn()?.finish(self.id);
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

    fn try_write(&mut self, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        self.write(slices, None)
    }

    fn reset_on_drop(&mut self) {
        self.resets_on_drop = true;
    }
}

impl Drop for SimStream {
    fn drop(&mut self) {
        Fabric::of(&self.world).disown(self.id, self.resets_on_drop);
    }
}
