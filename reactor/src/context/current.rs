//! What contexts and event loops keep for each thread.

use super::Context;
use super::event_loop::OwnJobs;
use super::event_queue::Handler;
use super::task_cell::LocalFutures;
use crate::seam::state::{self, ThreadState};
use reloop_model::Id;
use std::cell::{Cell, RefCell};

/// It is stored in the thread's [`ThreadState`].
#[derive(Default)]
pub(crate) struct Current {
    pub(crate) context: RefCell<Option<Context>>,
    /// The loop that this thread runs.
    pub(super) event_loop: Cell<Option<Id>>,
    pub(super) own_jobs: OwnJobs,
    pub(super) local_futures: LocalFutures,
    /// A reactor, and the index of the loop that its `context()` gives this thread.
    pub(super) lent_loop: Cell<Option<(Id, usize)>>,
    /// What a worker or a virtual thread is running from a context's event queue.
    pub(crate) handler: RefCell<Option<Handler>>,
}

/// This layer's part of `state`, made on first use.
#[inline]
pub(crate) fn of(state: &ThreadState) -> &Current {
    let current = state.context_state.get_or_init(|| Box::new(Current::default()));
    current.downcast_ref().expect("only this function fills it")
}

/// Lends the calling thread's. `use_it` may switch threads.
#[inline]
pub(crate) fn with<R>(use_it: impl FnOnce(&Current) -> R) -> R {
    state::with(|state| use_it(of(state)))
}

/// As [`with`], but it makes no state for a thread that has none.
#[inline]
pub(super) fn peek<R>(look: impl FnOnce(Option<&Current>) -> R) -> R {
    state::peek(|state| look(state.and_then(|state| state.context_state.get()?.downcast_ref())))
}
