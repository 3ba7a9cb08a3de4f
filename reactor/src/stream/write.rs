//! The writing side: one queue for every thread's writes, with a high and a low mark.
//!
//! # Invariants
//!
//! - **W1.** `State::bytes` is the size of all that has been accepted and not yet written.

use super::flusher::Flusher;
use crate::completion::Purpose;
use crate::handoff::sync::{Mutex, MutexGuard};
use crate::seam::{Access, Object, ObjectKind, Site};
use crate::{Completion, Context, Error, Promise};
use bytes::Bytes;
use reloop_model::{Id, Kind};
use std::collections::VecDeque;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;
use std::{fmt, io, mem};
use tokio::io::AsyncWrite;
use tracing::Span;

const DEFAULT_MAX_SIZE: usize = 64 * 1024;

/// Takes writes from any thread, in order and without limit, and sends them from its context.
///
/// [`write_queue_full`](Self::write_queue_full) is only advice: a producer that ignores it buffers
/// whatever a slow reader has not taken. Dropping the last clone [ends](Self::end) the queue.
#[derive(Clone)]
pub struct WriteQueue(Arc<Handle>);

/// What the clones of a queue share, but its flusher does not. Dropping it ends the queue.
struct Handle(Arc<Shared>);

pub(super) struct Shared {
    pub(super) id: Id,
    pub(super) context: Context,
    pub(super) object: Object,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// The writes that the flusher has not yet taken.
    pub(super) queued: VecDeque<Write>,
    /// Set while the flusher waits for a write.
    pub(super) flusher: Option<Waker>,
    /// Accepted, and not yet taken by the writer (W1).
    pub(super) bytes: usize,
    pub(super) ending: bool,
    /// Set when the flusher has gone.
    pub(super) outcome: Option<crate::Result<()>>,
    pub(super) awaiting_end: Vec<Promise<()>>,
    pub(super) awaiting_drain: Vec<Promise<()>>,
    pub(super) on_drain: Option<DrainHandler>,
    pub(super) full: bool,
    max_size: usize,
    writes: u64,
}

pub(super) struct Write {
    pub(super) number: u64,
    pub(super) bytes: Bytes,
    pub(super) written: Promise<()>,
}

#[derive(Clone)]
pub(super) struct DrainHandler(Arc<dyn Fn() + Send + Sync>, Site);

impl WriteQueue {
    /// A queue in front of `writer`, which only a task of `context` will touch.
    #[track_caller]
    pub fn new(context: &Context, writer: impl AsyncWrite + Send + 'static) -> Self {
        let site = Location::caller();
        let shared = Arc::new(Shared {
            id: context.env().next_id(),
            context: context.clone(),
            object: Object::of(ObjectKind::WriteQueue),
            state: Mutex::new(State { max_size: DEFAULT_MAX_SIZE, ..State::default() }),
        });
        context.spawn_at(Flusher::new(shared.clone(), site).run(writer), site);
        Self(Arc::new(Handle(shared)))
    }

    /// Queues `bytes` behind every earlier write. The completion succeeds once the writer has
    /// taken them all, and fails if the connection dies first or the queue has ended.
    #[track_caller]
    pub fn write(&self, bytes: impl Into<Bytes>) -> Completion<()> {
        self.write_at(bytes.into(), Location::caller())
    }

    /// True from when it holds more than its maximum size until it holds less than half of that.
    #[track_caller]
    pub fn write_queue_full(&self) -> bool {
        self.lock(Access::Read, Location::caller()).full
    }

    /// Sets that maximum, in bytes; by default 64 KiB.
    #[track_caller]
    pub fn set_write_queue_max_size(&self, bytes: usize) {
        let mut state = self.lock(Access::Write, Location::caller());
        state.max_size = bytes;
        self.0.0.update_fullness(state);
    }

    /// Queues `handler` on the queue's context at each change from full to not full.
    ///
    /// It is not called for a change that came before this call, so a producer on another thread
    /// can miss one between its check and this. [`drained`](Self::drained) has no such gap.
    #[track_caller]
    pub fn on_drain(&self, handler: impl Fn() + Send + Sync + 'static) {
        let (site, span) = (Location::caller(), Span::current());
        let mut handler = Some(DrainHandler(Arc::new(move || span.in_scope(&handler)), site));
        let mut state = self.lock(Access::Write, site);
        if state.outcome.is_none() {
            mem::swap(&mut state.on_drain, &mut handler);
        }
    }

    /// Completes once the queue is not full, at once if it is not. Fails if the connection dies.
    #[track_caller]
    pub fn drained(&self) -> Completion<()> {
        self.drained_at(Location::caller())
    }

    /// Takes no more writes, sends those that it has, and shuts the writer down.
    #[track_caller]
    pub fn end(&self) -> Completion<()> {
        self.end_at(Location::caller())
    }

    pub(super) fn write_at(&self, bytes: Bytes, site: Site) -> Completion<()> {
        let (written, completion) = self.promise("write", site);
        let mut state = self.lock(Access::Post, site);
        if let Some(refusal) = state.refusal() {
            written.finish_without_switch(Err(refusal));
            return completion;
        }
        debug_assert!(
            state.flusher.is_none() || state.bytes == 0,
            "W1: an idle queue counts bytes"
        );
        state.writes += 1;
        state.bytes += bytes.len();
        let (queue, write, held) = (self.0.0.id, state.writes, state.bytes);
        self.0.0.context.env().trace(|| Kind::WriteQueued {
            queue,
            write,
            bytes: held,
            site: site.into(),
        });
        state.queued.push_back(Write { number: write, bytes, written });
        let flusher = state.flusher.take();
        self.0.0.update_fullness(state);
        if let Some(flusher) = flusher {
            flusher.wake();
        }
        completion
    }

    pub(super) fn drained_at(&self, site: Site) -> Completion<()> {
        let (promise, completion) = self.promise("drain", site);
        let mut state = self.lock(Access::Write, site);
        match state.refusal() {
            Some(refusal) => promise.finish_without_switch(Err(refusal)),
            None if state.full => state.awaiting_drain.push(promise),
            None => promise.finish_without_switch(Ok(())),
        }
        completion
    }

    pub(super) fn end_at(&self, site: Site) -> Completion<()> {
        let (promise, completion) = self.promise("end of a write queue", site);
        let mut state = self.lock(Access::Write, site);
        match state.outcome.clone() {
            Some(outcome) => promise.finish_without_switch(outcome),
            None => state.awaiting_end.push(promise),
        }
        begin_to_end(state);
        completion
    }

    fn promise(&self, what: &'static str, origin: Site) -> (Promise<()>, Completion<()>) {
        let context = Context::current().unwrap_or_else(|| self.0.0.context.clone());
        context.promise_for(Purpose { what, if_dropped: Error::Cancelled, origin })
    }

    fn lock(&self, access: Access, site: Site) -> MutexGuard<'_, State> {
        self.0.0.object.touch(access, site);
        self.0.0.state.lock()
    }
}

fn begin_to_end(mut state: MutexGuard<'_, State>) {
    state.ending = true;
    let flusher = state.flusher.take();
    drop(state);
    if let Some(flusher) = flusher {
        flusher.wake();
    }
}

impl State {
    fn refusal(&self) -> Option<Error> {
        let ended =
            || io::Error::new(io::ErrorKind::BrokenPipe, "the write queue has ended").into();
        self.outcome.clone().and_then(Result::err).or_else(|| self.ending.then(ended))
    }
}

impl Shared {
    /// Updates `full`, and tells those who wait if the queue has drained. Call it after each change
    /// of size.
    pub(super) fn update_fullness(&self, mut state: MutexGuard<'_, State>) {
        state.full |= state.bytes > state.max_size;
        if !state.full || state.bytes >= (state.max_size / 2).max(1) {
            return;
        }
        state.full = false;
        let (waiting, handler) = (mem::take(&mut state.awaiting_drain), state.on_drain.clone());
        drop(state);
        for promise in waiting {
            promise.finish_without_switch(Ok(()));
        }
        if let Some(DrainHandler(handler, site)) = handler {
            self.context.enqueue_call(self.context.env().next_id(), site, move || handler());
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        begin_to_end(self.0.state.lock());
    }
}

impl fmt::Debug for WriteQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WriteQueue({})", self.0.0.id)
    }
}
