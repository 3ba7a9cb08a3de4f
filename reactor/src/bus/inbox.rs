//! One consumer's messages, between their routing and their delivery.

use super::message::Envelope;
use crate::Context;
use crate::error::unwind;
use crate::handoff::demand::{Change, Demand};
use crate::handoff::sync::{Mutex, MutexGuard};
use crate::seam::{Access, Env, Object, Site};
use reloop_model::{Id, Kind};
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

const DEFAULT_MAX_BUFFERED: usize = 1000;

pub(super) struct Inbox {
    pub(super) id: Id,
    pub(super) address: Arc<str>,
    pub(super) local_only: bool,
    pub(super) object: Object,
    env: Env,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Envelope>,
    demand: Demand,
    max_buffered: usize,
    /// A handler takes whatever it has demand for, so those messages do not count as buffered.
    has_handler: bool,
    closed: bool,
    max_pending: Option<usize>,
    /// The handlers that have not ended, and the places that are kept for waiting senders.
    busy: usize,
    senders: Vec<Waker>,
}

impl State {
    fn pending(&self) -> usize {
        self.queue.len() + self.busy
    }

    fn has_room(&self) -> bool {
        self.pending() < self.max_pending.unwrap_or(self.max_buffered).max(1)
    }
}

fn unlock_and_wake_senders(mut state: MutexGuard<'_, State>) {
    if state.has_room() || state.closed {
        let senders = std::mem::take(&mut state.senders);
        drop(state);
        senders.into_iter().for_each(Waker::wake);
    }
}

/// Counts as one pending message until it is dropped.
pub(super) struct Place(Arc<Inbox>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.update(|state| state.busy -= 1);
    }
}

/// What a closed inbox held.
pub(super) struct Leftovers {
    undelivered: VecDeque<Envelope>,
    reader: Option<Waker>,
}

impl Inbox {
    pub(super) fn new(env: Env, address: Arc<str>, local_only: bool) -> Arc<Self> {
        let state = Mutex::new(State { max_buffered: DEFAULT_MAX_BUFFERED, ..State::default() });
        Arc::new(Self { id: env.next_id(), address, local_only, object: Object::new(), env, state })
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        unlock_and_wake_senders(state);
    }

    /// A place for one message. If there is none, `sender` is woken when there may be.
    pub(super) fn reserve(self: &Arc<Self>, sender: &Waker) -> Option<Place> {
        let mut state = self.state.lock();
        if !state.has_room() {
            state.senders.push(sender.clone());
            return None;
        }
        state.busy += 1;
        Some(Place(self.clone()))
    }

    /// For the handler of the message that was just taken, which is counted already.
    pub(super) fn place_of_handler(self: &Arc<Self>) -> Place {
        Place(self.clone())
    }

    /// A message that has a `place` is never turned away for want of room.
    pub(super) fn push(&self, envelope: Envelope, place: Option<Place>, site: Site) {
        self.object.touch(Access::Post, site);
        let mut state = self.state.lock();
        let wanted = if state.has_handler { state.demand.items() } else { 0 };
        let reached = match state.max_pending {
            Some(limit) if state.pending() >= limit => Some(limit),
            _ => {
                Some(state.max_buffered).filter(|it| state.queue.len() >= it.saturating_add(wanted))
            }
        };
        let (closed, reached) = (state.closed, reached.filter(|_| place.is_none()));
        if closed || reached.is_some() {
            drop(state);
            if let (false, Some(limit)) = (closed, reached) {
                tracing::warn!(
                    "discarding a message for {:?}: {limit} are already buffered",
                    self.address
                );
            }
            return self.discard(envelope);
        }
        state.queue.push_back(envelope);
        let reader = state.demand.reader_if_wanted();
        drop(state);
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    /// The next message, once there is one and there is demand for it. `None` once it is closed.
    pub(super) fn poll_take(&self, reader: &Waker, site: Site) -> Poll<Option<Envelope>> {
        self.object.touch(Access::Write, site);
        let mut state = self.state.lock();
        if state.closed {
            return Poll::Ready(None);
        }
        let next = if state.demand.items() > 0 { state.queue.pop_front() } else { None };
        let Some(envelope) = next else {
            let _replaced = state.demand.wait(reader);
            drop(state);
            return Poll::Pending;
        };
        state.demand.spend_one();
        self.env.trace(|| Kind::MessageDelivered {
            message: envelope.id,
            context: Context::current_reference().filter(|_| state.has_handler),
        });
        state.busy += usize::from(state.has_handler);
        unlock_and_wake_senders(state);
        Poll::Ready(Some(envelope))
    }

    pub(super) fn change_demand(&self, change: Change, site: Site) {
        self.object.touch(Access::Write, site);
        let reader = self.state.lock().demand.change(change);
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    pub(super) fn set_max_buffered(&self, limit: usize, site: Site) {
        self.object.touch(Access::Write, site);
        self.update(|state| state.max_buffered = limit);
    }

    pub(super) fn set_max_pending(&self, limit: usize, site: Site) {
        self.object.touch(Access::Write, site);
        self.update(|state| state.max_pending = Some(limit));
    }

    /// Whether its handler has a long queue although it is not paused, so that its thread is too
    /// slow. The cluster then stops reading from the link.
    #[cfg(feature = "cluster")]
    pub(super) fn is_behind(&self) -> bool {
        let state = self.state.lock();
        state.has_handler && state.queue.len().min(state.demand.items()) >= DEFAULT_MAX_BUFFERED
    }

    pub(super) fn attach_handler(&self) {
        self.state.lock().has_handler = true;
    }

    pub(super) fn close(&self) -> Leftovers {
        let mut state = self.state.lock();
        state.closed = true;
        self.env.trace(|| Kind::ConsumerUnregistered { consumer: self.id });
        Leftovers {
            undelivered: std::mem::take(&mut state.queue),
            reader: state.demand.change(Change::Resume),
        }
    }

    /// Runs wakers and the user's destructors, so the caller must hold no lock.
    pub(super) fn clear_up(&self, Leftovers { undelivered, reader }: Leftovers) {
        self.update(|_| ());
        for envelope in undelivered {
            self.discard(envelope);
        }
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    fn discard(&self, envelope: Envelope) {
        self.env.trace(|| Kind::MessageDiscarded { message: envelope.id });
        envelope.responder.discard();
        unwind::discard(envelope);
    }
}
