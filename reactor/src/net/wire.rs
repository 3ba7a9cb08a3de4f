//! A socket beneath any TLS, where it shows how fast the peer reads.

use crate::seam::Stream;
use crate::time::{self, Instant, Sleep};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Where a peer's reading cannot be seen, it is taken to read this much in each stall timeout.
const SLOWEST_READING: u32 = 256 << 10;
/// The most that Linux's send buffer holds by default.
const MOST_UNREAD: usize = 4 << 20;
/// Smaller writes are added up before the clock is read for them.
const WORTH_COUNTING: usize = 16 << 10;
const TRIES_PER_TIMEOUT: u32 = 8;
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the slowest reader takes over `bytes`.
pub(crate) fn time_to_read(bytes: usize, stall_timeout: Duration) -> Duration {
    stall_timeout.saturating_mul(bytes.try_into().unwrap_or(u32::MAX)) / SLOWEST_READING
}

/// A [`Wire`], or TLS over one.
pub(crate) trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {
    fn wire(&self) -> &Wire;
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    fn wire_mut(&mut self) -> &mut Wire;
}

pub(crate) struct Wire {
    pub(crate) socket: Box<dyn Stream>,
    /// How long the peer may make no room for a write. There is no limit until this is set.
    pub(crate) stall_timeout: Option<Duration>,
    stall: Option<Stall>,
    backlog: Backlog,
}

/// What the peer may have yet to read, which no portable call tells.
struct Backlog {
    /// How long the slowest reader needed for it at `counted_at`.
    time: Duration,
    counted_at: Instant,
    uncounted: usize,
    /// Whether the buffer has been full since then, however much time has passed.
    was_full: bool,
}

impl Backlog {
    fn time_left(&self, now: Instant) -> Duration {
        self.time.saturating_sub(now - self.counted_at)
    }

    #[inline]
    fn add(&mut self, written: usize, stall_timeout: Duration) {
        self.uncounted += written;
        if self.uncounted >= WORTH_COUNTING || self.was_full {
            let now = time::now();
            let left = if self.was_full { self.time } else { self.time_left(now) };
            let time = left.saturating_add(time_to_read(self.uncounted, stall_timeout));
            let time = time.min(time_to_read(MOST_UNREAD, stall_timeout));
            *self = Self { time, counted_at: now, uncounted: 0, was_full: false };
        }
    }
}

/// A time during which the socket is not reported as writable. Linux reports that only when a third of
/// its buffer is free, which takes a slow reader minutes. So the write is also tried now and then.
struct Stall {
    gives_up_at: Instant,
    next_try: Sleep,
}

impl Wire {
    pub(super) fn new(socket: Box<dyn Stream>) -> Self {
        let backlog = Backlog {
            time: Duration::ZERO,
            counted_at: Instant::ZERO,
            uncounted: 0,
            was_full: false,
        };
        Self { socket, stall_timeout: None, stall: None, backlog }
    }

    /// How much longer the slowest reader could need for what has been written.
    #[cfg(any(feature = "http", feature = "tls"))]
    pub(crate) fn time_to_drain(&self) -> Duration {
        self.backlog.time_left(time::now())
    }

    /// Follows up the `outcome` of an ordinary write of `slices`.
    #[inline]
    fn finish_write(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
        outcome: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        self.backlog.was_full |= outcome.is_pending();
        let written = match (outcome, self.stall_timeout) {
            (Poll::Pending, None) => return Poll::Pending,
            (Poll::Pending, Some(timeout)) => ready!(self.poll_stalled(cx, slices, timeout)),
            (Poll::Ready(written), _) => {
                self.stall = None;
                written
            }
        }?;
        self.backlog.add(written, self.stall_timeout.unwrap_or(STALL_TIMEOUT));
        Poll::Ready(Ok(written))
    }

    fn poll_stalled(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
        timeout: Duration,
    ) -> Poll<io::Result<usize>> {
        let pause = (timeout / TRIES_PER_TIMEOUT).max(Duration::from_millis(1));
        let stall = self.stall.get_or_insert_with(|| Stall {
            gives_up_at: time::now() + timeout,
            next_try: time::sleep(pause),
        });
        loop {
            ready!(Pin::new(&mut stall.next_try).poll(cx));
            let now = time::now();
            if let Poll::Ready(written) = self.socket.try_write(slices) {
                // The next try stays due, so that all the room is used up before the next wait.
                *stall = Stall { gives_up_at: now + timeout, next_try: time::sleep_until(now) };
                return Poll::Ready(written);
            }
            if now >= stall.gives_up_at {
                let error = io::Error::new(io::ErrorKind::TimedOut, "the peer stopped reading");
                return Poll::Ready(Err(error));
            }
            stall.next_try = time::sleep_until(stall.gives_up_at.min(now + pause));
        }
    }
}

impl Transport for Wire {
    fn wire(&self) -> &Wire {
        self
    }

    fn wire_mut(&mut self) -> &mut Wire {
        self
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut *self.socket).poll_write(cx, bytes);
        self.finish_write(cx, &[IoSlice::new(bytes)], outcome)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut *self.socket).poll_write_vectored(cx, slices);
        self.finish_write(cx, slices, outcome)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_shutdown(cx)
    }
}
