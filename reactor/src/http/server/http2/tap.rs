//! The socket, as hyper holds it during HTTP/2.

use super::activity::Activity;
use super::preface::PREFACE;
use super::window::Opening;
use crate::http::server::connection::Connection;
use crate::http::server::socket::Socket;
use crate::net::Recorder;
use bytes::Bytes;
use reloop_model::ProtocolStep;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(super) const HEADER_SIZE: usize = 9;
const RST_STREAM: u8 = 3;

/// Gives hyper the bytes that were read before the protocol was known, and tells the [`Activity`] what
/// it needs to time the client. If the run is traced, it also records each reset on the wire, which is
/// what `stream-reset-isolated` holds cancellations against.
pub(super) struct Tap<'a> {
    socket: &'a mut Socket,
    already_read: Bytes,
    activity: Rc<Activity>,
    /// Until the client's window is known.
    opening: Option<Opening>,
    inward: Option<Frames>,
    outward: Option<Frames>,
}

/// Follows the frames of one direction.
struct Frames {
    recorder: Recorder,
    /// The bytes that are left before the next frame's header.
    to_skip: usize,
    header: Vec<u8>,
}

impl<'a> Tap<'a> {
    pub(super) fn new<R>(
        socket: &'a mut Socket,
        already_read: Bytes,
        activity: Rc<Activity>,
        of: &Connection<R>,
    ) -> Self {
        let is_traced = of.instance.context.env().if_traced().is_some();
        let frames = |to_skip| {
            is_traced.then(|| Frames { recorder: of.recorder.clone(), to_skip, header: Vec::new() })
        };
        Self {
            socket,
            already_read,
            activity,
            opening: Some(Opening::default()),
            inward: frames(PREFACE.len()),
            outward: frames(0),
        }
    }
}

impl Frames {
    fn follow<'a>(&mut self, bytes: impl IntoIterator<Item = &'a u8>) {
        for byte in bytes {
            if self.to_skip > 0 {
                self.to_skip -= 1;
                continue;
            }
            self.header.push(*byte);
            if let Ok([high, middle, low, kind, ..]) = <[u8; HEADER_SIZE]>::try_from(&*self.header)
            {
                self.to_skip = u32::from_be_bytes([0, high, middle, low]) as usize;
                self.header.clear();
                if kind == RST_STREAM {
                    self.recorder.step(ProtocolStep::StreamReset);
                }
            }
        }
    }
}

impl AsyncRead for Tap<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        if self.already_read.is_empty() {
            ready!(Pin::new(&mut *self.socket).poll_read(cx, buffer))?;
        } else {
            let count = self.already_read.len().min(buffer.remaining());
            buffer.put_slice(&self.already_read.split_to(count));
        }
        if let Some(window) =
            self.opening.as_mut().and_then(|it| it.follow(&buffer.filled()[start..]))
        {
            self.activity.window.set(window);
            self.opening = None;
        }
        if let Some(frames) = &mut self.inward {
            frames.follow(&buffer.filled()[start..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Tap<'_> {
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
        let write = Pin::new(&mut *self.socket).poll_write_vectored(cx, slices);
        let count = ready!(self.activity.note_write(write))?;
        if let Some(frames) = &mut self.outward {
            frames.follow(slices.iter().flat_map(|slice| slice.iter()).take(count));
        }
        Poll::Ready(Ok(count))
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flush = Pin::new(&mut *self.socket).poll_flush(cx);
        self.activity.note_write(flush)
    }

    /// The connection's task closes the socket, after hyper has finished.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
