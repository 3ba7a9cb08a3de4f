//! What a connection's streams are doing, and the limits on that which hyper does not have.

use crate::context::EventLoop;
use crate::http::server::clock::Deadline;
use crate::net::wire::time_to_read;
use crate::time::{self, Instant};
use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// The period that `reset_limit` counts in, as in Vert.x.
const RESET_PERIOD: Duration = Duration::from_secs(30);
/// A larger window earns no longer wait.
const LARGEST_WINDOW_TIMED: usize = 16 << 20;

pub(super) struct Activity {
    /// The connection's task.
    waker: Waker,
    streams: Cell<usize>,
    /// Chunks of responses that hyper has taken, and has not written whole.
    unsent_chunks: Cell<usize>,
    /// Whether the wait that the [`Watchdog`] is timing has ended since it last looked.
    has_moved: Cell<bool>,
    /// While a write waits for room in the socket, that does the timing.
    is_socket_full: Cell<bool>,
    /// What the client lets each stream send ahead of its reader.
    pub(super) window: Cell<usize>,
    /// The bytes of all the responses so far.
    sent: Cell<usize>,
    reset_limit: u32,
    resets: Cell<u32>,
    reset_period_ends: Cell<Instant>,
}

impl Activity {
    pub(super) fn new(waker: Waker, reset_limit: u32) -> Self {
        let (streams, unsent_chunks, has_moved, is_socket_full, window, sent, resets) =
            Default::default();
        let reset_period_ends = Cell::new(Instant::ZERO);
        Self {
            waker,
            streams,
            unsent_chunks,
            has_moved,
            is_socket_full,
            window,
            sent,
            reset_limit,
            resets,
            reset_period_ends,
        }
    }

    /// Passes on the outcome of a write or a flush. Only the connection's task makes those.
    pub(super) fn note_write<T>(&self, outcome: Poll<T>) -> Poll<T> {
        if self.is_socket_full.replace(outcome.is_pending()) {
            self.has_moved.set(true);
        }
        outcome
    }

    /// Many clients say nothing of their reading until they have read half a window. So one that holds
    /// much gets the time that a slow reader would take over it.
    fn time_to_make_room(&self, stall_timeout: Duration) -> Duration {
        let held = self.window.get().min(self.sent.get()).min(LARGEST_WINDOW_TIMED);
        stall_timeout.max(time_to_read(held, stall_timeout))
    }

    pub(super) fn count_stream(self: &Rc<Self>) -> CountedStream {
        self.streams.update(|count| count + 1);
        CountedStream(self.clone())
    }

    pub(super) fn count_chunk(self: &Rc<Self>) -> CountedChunk {
        if self.unsent_chunks.replace(self.unsent_chunks.get() + 1) == 0 {
            self.begin_another_wait();
        }
        CountedChunk(self.clone())
    }

    /// Counts a request that was dropped before its response, whichever end reset its stream.
    pub(super) fn count_reset(&self) {
        let now = time::now();
        if now >= self.reset_period_ends.get() && !self.is_flooded() {
            self.reset_period_ends.set(now + RESET_PERIOD);
            self.resets.set(0);
        }
        self.resets.update(|count| count.saturating_add(1));
        if self.is_flooded() {
            self.waker.wake_by_ref();
        }
    }

    /// Once it is true, it stays so.
    pub(super) fn is_flooded(&self) -> bool {
        self.resets.get() > self.reset_limit
    }

    fn begin_another_wait(&self) {
        self.has_moved.set(true);
        self.waker.wake_by_ref();
    }
}

/// Counts a stream as open until it is dropped.
pub(super) struct CountedStream(Rc<Activity>);

impl Drop for CountedStream {
    fn drop(&mut self) {
        self.0.streams.update(|count| count - 1);
        if self.0.streams.get() == 0 && self.0.unsent_chunks.get() == 0 {
            self.0.begin_another_wait();
        }
    }
}

/// Counts a chunk as unsent until it is dropped.
pub(super) struct CountedChunk(Rc<Activity>);

impl CountedChunk {
    /// Only the connection's task writes, so this needs no wake.
    pub(super) fn note_progress(&self, bytes: usize) {
        self.0.sent.update(|sent| sent.saturating_add(bytes));
        self.0.has_moved.set(true);
    }
}

impl Drop for CountedChunk {
    fn drop(&mut self) {
        self.0.unsent_chunks.update(|count| count - 1);
        // A chunk is dropped unsent if its stream is reset.
        if self.0.unsent_chunks.get() == 0 && !self.0.has_moved.get() {
            self.0.begin_another_wait();
        }
    }
}

pub(super) enum Lapse {
    /// There has been no stream.
    Idle,
    /// There are bytes to send, and the client has made room for none.
    Stalled,
}

/// Times how long a connection has waited for its client.
pub(super) struct Watchdog {
    since: Instant,
    deadline: Option<Deadline>,
    home: Arc<EventLoop>,
}

impl Watchdog {
    pub(super) fn on(home: Arc<EventLoop>) -> Self {
        Self { since: home.job_began(), deadline: None, home }
    }

    pub(super) fn restart(&mut self) {
        self.since = self.home.job_began();
    }

    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        activity: &Activity,
        idle_limit: Duration,
        stall_limit: Duration,
    ) -> Poll<Lapse> {
        if activity.has_moved.take() {
            self.restart();
        }
        let (lapse, limit) = match (activity.unsent_chunks.get(), activity.streams.get()) {
            _ if activity.is_socket_full.get() => return Poll::Pending,
            (0, 0) => (Lapse::Idle, idle_limit),
            (0, _) => return Poll::Pending,
            _ => (Lapse::Stalled, activity.time_to_make_room(stall_limit)),
        };
        let at = self.since + limit;
        let deadline = self.deadline.get_or_insert_with(|| Deadline::new(at, self.home.clone()));
        deadline.move_to(at);
        Pin::new(deadline).poll(cx).map(|()| lapse)
    }
}
