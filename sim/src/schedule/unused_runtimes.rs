//! The tokio runtimes of event loops that are not driving them, since they have nothing to do.
//!
//! tokio does not say when that changes, so we look. A task shows in the runtime's metrics, and a
//! timer cannot be made without reading the clock.

use super::State;
use reloop_model::ThreadId;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use tokio::runtime::RuntimeMetrics;

/// Whether one loop's runtime has had something to do. A wake says that it has.
#[derive(Default)]
pub(crate) struct RuntimeUsage {
    is_in_use: AtomicBool,
    pub(crate) metrics: OnceLock<RuntimeMetrics>,
    pub(crate) own_loop: OnceLock<(ThreadId, Waker)>,
}

impl RuntimeUsage {
    #[inline]
    pub(crate) fn is_in_use(&self) -> bool {
        self.is_in_use.load(Relaxed)
            || self.metrics.get().is_some_and(|it| it.num_alive_tasks() > 0)
    }

    /// Tells its loop to drive it from now on. Returns that loop's thread, once it has started.
    pub(crate) fn put_to_use(&self) -> Option<ThreadId> {
        let was_in_use = self.is_in_use.swap(true, Relaxed);
        self.own_loop.get().filter(|_| !was_in_use).map(|(thread, _)| *thread)
    }
}

impl Wake for RuntimeUsage {
    fn wake(self: Arc<Self>) {
        if let (Some(_), Some((_, waker))) = (self.put_to_use(), self.own_loop.get()) {
            waker.wake_by_ref();
        }
    }
}

#[derive(Default)]
pub(super) struct UnusedRuntimes {
    all: Vec<Arc<RuntimeUsage>>,
    /// The one to look at next.
    turn: usize,
    has_clock_been_read: bool,
}

impl State {
    pub(crate) fn watch_runtime(&mut self, runtime: Arc<RuntimeUsage>) {
        self.unused_runtimes.all.push(runtime);
        if self.unused_runtimes.has_clock_been_read {
            self.note_clock_read();
        }
    }

    #[inline]
    pub(crate) fn note_clock_read(&mut self) {
        self.unused_runtimes.has_clock_been_read = true;
        while !self.unused_runtimes.all.is_empty() {
            self.put_runtime_to_use(0);
        }
    }

    fn put_runtime_to_use(&mut self, index: usize) {
        if let Some(thread) = self.unused_runtimes.all.swap_remove(index).put_to_use() {
            self.unpark(thread);
        }
    }

    /// At each step. Looking at all would make a step's cost grow with the number of loops.
    #[inline]
    pub(super) fn look_at_one_runtime(&mut self) {
        let UnusedRuntimes { all, turn, .. } = &mut self.unused_runtimes;
        *turn = if *turn + 1 < all.len() { *turn + 1 } else { 0 };
        if all.get(*turn).is_some_and(|runtime| runtime.is_in_use()) {
            let index = *turn;
            self.put_runtime_to_use(index);
        }
    }

    /// Before it is concluded that no thread can run.
    pub(super) fn look_at_all_runtimes(&mut self) {
        for index in (0..self.unused_runtimes.all.len()).rev() {
            if self.unused_runtimes.all[index].is_in_use() {
                self.put_runtime_to_use(index);
            }
        }
    }
}
