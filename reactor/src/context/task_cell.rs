//! A task as its context sees it: a future to poll, and the waker that queues the next poll.
//!
//! # Invariants
//!
//! - **T1.** At most one poll of a task is queued. `queued` is set before that, and cleared only
//!   when the poll has the future. So no wake is lost, and none is queued twice.
//! - **T2.** A task's future is in one place at a time, and nowhere once the task has ended. Only
//!   then can another task take its key.

use super::job::Job;
use super::{Context, current};
use crate::error::unwind;
use crate::handoff::internal::internally;
use crate::handoff::sync::Mutex;
use crate::seam::Site;
use futures_util::future::{BoxFuture, LocalBoxFuture};
use futures_util::task::{ArcWake, waker_ref};
use reloop_model::{Act, Id};
use slab::Slab;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self};

/// The means to abort one task.
#[derive(Clone)]
pub(crate) struct Abort(Option<Arc<TaskCell>>);

impl Abort {
    /// For a task that was refused, and so never began.
    pub(crate) const NONE: Self = Self(None);

    pub(crate) fn abort(&self) {
        if let Some(task) = &self.0 {
            task.aborted.store(true, Ordering::Release);
            TaskCell::wake_by_ref(task);
        }
    }
}

pub(crate) struct TaskCell {
    pub(crate) id: Id,
    pub(crate) context: Context,
    pub(crate) site: Site,
    /// Its place in its loop's [`Tasks`], and in [`LocalFutures`] once that loop has polled it.
    key: usize,
    /// The future, if it is `Send` and no loop keeps it.
    future: Mutex<Option<BoxFuture<'static, ()>>>,
    /// For a task from `launch`, until its first poll.
    unmade: Mutex<Option<MakeLocal>>,
    /// Stays set once the task has ended, so that a stale waker does nothing.
    queued: AtomicBool,
    aborted: AtomicBool,
    ended: AtomicBool,
    /// Set by a poll that found the future taken, because an earlier poll is still suspended on a
    /// virtual thread. That earlier poll queues another when it ends.
    missed: AtomicBool,
}

pub(crate) enum TaskFuture {
    Send(BoxFuture<'static, ()>),
    Local(LocalBoxFuture<'static, ()>),
}

/// Gives a launched task its future, once it is on its loop. It runs none of the user's code.
pub(crate) type MakeLocal = Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>;

pub(crate) enum NewTask {
    Made(TaskFuture),
    Unmade(MakeLocal),
}

impl TaskCell {
    pub(crate) fn poll(self: &Arc<Self>) {
        let Some(mut future) = self.take_future() else {
            return self.missed.store(true, Ordering::Relaxed);
        };
        let was_queued = internally(|| self.queued.swap(false, Ordering::AcqRel));
        debug_assert!(was_queued, "T1: a poll ran that no wake had queued");
        let waker = waker_ref(self);
        let mut cx = task::Context::from_waker(&waker);
        let is_aborted = self.aborted.load(Ordering::Acquire);
        let is_done = !is_aborted
            && match &mut future {
                TaskFuture::Send(future) => future.as_mut().poll(&mut cx).is_ready(),
                TaskFuture::Local(future) => future.as_mut().poll(&mut cx).is_ready(),
            };
        if is_done {
            return self.end();
        }
        if is_aborted || self.context.is_released() {
            return self.cut_short();
        }
        self.put_future(future);
        if self.missed.load(Ordering::Relaxed) {
            self.missed.store(false, Ordering::Relaxed);
            self.queue_poll();
        }
    }

    #[inline]
    fn queue_poll(self: &Arc<Self>) {
        debug_assert!(self.queued.load(Ordering::Relaxed), "T1: a poll is queued without the flag");
        self.context.enqueue(Job::Poll(self.clone()));
    }

    /// Ends the task in place of a poll. No other handler of its context may be running (C1).
    pub(crate) fn cancel(&self) {
        self.aborted.store(true, Ordering::Release);
        self.missed.store(true, Ordering::Relaxed);
        if let Some(future) = self.take_future() {
            self.cut_short();
            unwind::discard(future);
        }
    }

    fn cut_short(&self) {
        self.context.env().landmark(self.site, || Act::Dropped(self.id));
        self.end();
    }

    fn end(&self) {
        debug_assert!(!self.ended.load(Ordering::Relaxed), "T2: a task ended twice");
        self.ended.store(true, Ordering::Release);
        self.queued.store(true, Ordering::Release);
        self.context.event_loop().tasks.remove(self.key);
    }

    #[inline]
    pub(crate) fn take_future(&self) -> Option<TaskFuture> {
        // An ended task's key may be another's by now (T2).
        if self.ended.load(Ordering::Acquire) {
            return None;
        }
        if self.runs_on_loop()
            && let Some(future) = current::with(|state| state.local_futures.take(self.key))
        {
            return Some(TaskFuture::Local(future));
        }
        if let Some(future) = self.future.lock().take() {
            return Some(TaskFuture::Send(future));
        }
        let make = self.unmade.lock().take()?;
        Some(TaskFuture::Local(make()))
    }

    /// Stores the future after a poll. A loop keeps it on its own thread, so later polls need no
    /// lock.
    #[inline]
    fn put_future(&self, future: TaskFuture) {
        match future {
            TaskFuture::Send(future) if !self.runs_on_loop() => *self.future.lock() = Some(future),
            TaskFuture::Send(future) => self.keep_on_loop(future),
            TaskFuture::Local(future) => self.keep_on_loop(future),
        }
    }

    fn keep_on_loop(&self, future: LocalBoxFuture<'static, ()>) {
        current::with(|state| state.local_futures.put(self.key, future));
    }

    fn runs_on_loop(&self) -> bool {
        self.context.shared().event_queue.is_none()
    }
}

impl ArcWake for TaskCell {
    // Other crates wake while they hold their own locks, so this has no switch point.
    fn wake_by_ref(task: &Arc<Self>) {
        if !internally(|| task.queued.swap(true, Ordering::AcqRel)) {
            task.queue_poll();
        }
    }
}

/// The unfinished tasks of one loop, so that it can drop them when it stops. `None` after that.
pub(crate) struct Tasks(Mutex<Option<Slab<Arc<TaskCell>>>>);

impl Tasks {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Some(Slab::new())))
    }

    fn remove(&self, key: usize) {
        let _task = self.0.lock().as_mut().map(|tasks| tasks.remove(key));
    }

    pub(crate) fn abort_those_of(&self, root: &Context) {
        let tasks = self.0.lock();
        let all = tasks.iter().flatten().map(|(_, task)| task);
        let root = root.reference().root;
        let own: Vec<_> =
            all.filter(|task| task.context.reference().root == root).cloned().collect();
        drop(tasks);
        for task in own {
            Abort(Some(task)).abort();
        }
    }

    pub(crate) fn close(&self) -> impl Iterator<Item = Arc<TaskCell>> + use<> {
        self.0.lock().take().into_iter().flatten().map(|(_, task)| task)
    }
}

/// The futures that a loop's thread keeps, by their task's key.
#[derive(Default)]
pub(crate) struct LocalFutures(RefCell<Vec<Option<LocalBoxFuture<'static, ()>>>>);

impl LocalFutures {
    #[inline]
    fn take(&self, key: usize) -> Option<LocalBoxFuture<'static, ()>> {
        self.0.borrow_mut().get_mut(key)?.take()
    }

    #[inline]
    fn put(&self, key: usize, future: LocalBoxFuture<'static, ()>) {
        let mut futures = self.0.borrow_mut();
        if futures.len() <= key {
            futures.resize_with(key + 1, || None);
        }
        debug_assert!(futures[key].is_none(), "T2: two futures have one key");
        futures[key] = Some(future);
    }
}

impl Context {
    /// Registers a task with this context's loop, and queues its first poll.
    pub(crate) fn add_task(&self, new: NewTask, id: Id, site: Site) -> Abort {
        self.announce_post(id, site);
        let mut tasks = self.event_loop().tasks.0.lock();
        let Some(entry) = tasks.as_mut().filter(|_| !self.is_released()).map(Slab::vacant_entry)
        else {
            drop(tasks);
            return Abort::NONE;
        };
        let task = Arc::new(TaskCell {
            id,
            context: self.clone(),
            site,
            key: entry.key(),
            future: Mutex::new(None),
            unmade: Mutex::new(None),
            queued: AtomicBool::new(false),
            aborted: AtomicBool::new(false),
            ended: AtomicBool::new(false),
            missed: AtomicBool::new(false),
        });
        match new {
            NewTask::Made(TaskFuture::Send(future)) => *task.future.lock() = Some(future),
            NewTask::Made(TaskFuture::Local(future)) => task.keep_on_loop(future),
            NewTask::Unmade(make) => *task.unmade.lock() = Some(make),
        }
        entry.insert(task.clone());
        drop(tasks);
        TaskCell::wake_by_ref(&task);
        Abort(Some(task))
    }
}
