//! Tasks: futures that belong to a context, and always resume there.

use crate::completion::Purpose;
use crate::handoff::sync::Mutex;
use crate::job::Job;
use crate::thread::state;
use crate::{Completion, Context, Error, Promise, Result, Site, unwind};
use futures_util::future::{BoxFuture, LocalBoxFuture};
use futures_util::task::{ArcWake, waker_ref};
use reloop_model::Id;
use slab::Slab;
use std::cell::RefCell;
use std::fmt;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll};
use tracing::{Instrument, Span};

/// A spawned task. Awaiting it gives its output; dropping it lets the task run on.
///
/// It fails with [`Error::Panicked`] if the task panics, and with [`Error::Cancelled`] if the
/// task is aborted, its verticle is undeployed or its reactor closes first.
pub struct Task<T> {
    completion: Completion<T>,
    abort: Abort,
}

impl<T> Task<T> {
    /// Drops the task's future, on its context, instead of polling it again.
    #[track_caller]
    pub fn abort(&self) {
        self.completion.switch_to_write(Location::caller());
        self.abort.abort();
    }

    /// The task's result, for callbacks, combinators and blocking waits.
    pub fn into_completion(self) -> Completion<T> {
        self.completion
    }

    pub(crate) fn abort_handle(&self) -> Abort {
        self.abort.clone()
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.completion).poll(cx)
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.completion).finish()
    }
}

/// Empty for a task that was refused.
#[derive(Clone)]
pub(crate) struct Abort(Option<Arc<TaskCell>>);

impl Abort {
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
    future: Mutex<Option<BoxFuture<'static, ()>>>,
    unmade: Mutex<Option<MakeLocal>>,
    /// Stays set once the task has ended, so that a stale waker does nothing.
    queued: AtomicBool,
    aborted: AtomicBool,
    ended: AtomicBool,
    /// A poll found the last one still suspended on a virtual thread, so that one must repeat.
    missed: AtomicBool,
}

pub(crate) enum TaskFuture {
    Send(BoxFuture<'static, ()>),
    Local(LocalBoxFuture<'static, ()>),
}

/// Gives a launched task its future, once it is on its loop. It runs none of the user's code.
type MakeLocal = Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>;

enum NewTask {
    Made(TaskFuture),
    Unmade(MakeLocal),
}

impl TaskCell {
    pub(crate) fn poll(self: &Arc<Self>) {
        let Some(mut future) = self.take_future() else {
            return self.missed.store(true, Ordering::Relaxed);
        };
        self.queued.swap(false, Ordering::AcqRel);
        let waker = waker_ref(self);
        let mut cx = task::Context::from_waker(&waker);
        let ended = self.aborted.load(Ordering::Acquire)
            || match &mut future {
                TaskFuture::Send(future) => future.as_mut().poll(&mut cx).is_ready(),
                TaskFuture::Local(future) => future.as_mut().poll(&mut cx).is_ready(),
            };
        if ended || self.context.is_released() {
            return self.end();
        }
        self.put_future(future);
        if self.missed.load(Ordering::Relaxed) {
            self.missed.store(false, Ordering::Relaxed);
            self.context.enqueue(Job::Poll(self.clone()));
        }
    }

    /// Ends the task in place of a poll. The caller holds its context's turn.
    pub(crate) fn cancel(&self) {
        self.aborted.store(true, Ordering::Release);
        self.missed.store(true, Ordering::Relaxed);
        if let Some(future) = self.take_future() {
            self.end();
            unwind::discard(future);
        }
    }

    fn end(&self) {
        self.ended.store(true, Ordering::Release);
        self.queued.store(true, Ordering::Release);
        self.context.event_loop().tasks.remove(self.key);
    }

    #[inline]
    pub(crate) fn take_future(&self) -> Option<TaskFuture> {
        // An ended task's key may be another's by now.
        if self.ended.load(Ordering::Acquire) {
            return None;
        }
        let kept = || state::with(|state| state.local_futures.take(self.key));
        let kept = self.runs_on_loop().then(kept).flatten();
        kept.map(TaskFuture::Local)
            .or_else(|| self.future.lock().take().map(TaskFuture::Send))
            .or_else(|| self.unmade.lock().take().map(|make| TaskFuture::Local(make())))
    }

    /// After a poll. A loop keeps its own futures, so that later polls need no lock.
    #[inline]
    fn put_future(&self, future: TaskFuture) {
        match future {
            TaskFuture::Send(future) if !self.runs_on_loop() => *self.future.lock() = Some(future),
            TaskFuture::Send(future) => self.keep_on_loop(future),
            TaskFuture::Local(future) => self.keep_on_loop(future),
        }
    }

    fn keep_on_loop(&self, future: LocalBoxFuture<'static, ()>) {
        state::with(|state| state.local_futures.put(self.key, future));
    }

    fn runs_on_loop(&self) -> bool {
        self.context.shared().event_queue.is_none()
    }
}

impl ArcWake for TaskCell {
    // Other crates wake while they hold their own locks, so this has no switch point.
    fn wake_by_ref(task: &Arc<Self>) {
        if !task.queued.swap(true, Ordering::AcqRel) {
            task.context.enqueue(Job::Poll(task.clone()));
        }
    }
}

/// The unfinished tasks of one loop, so that its end can drop them. `None` after that.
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
        own.into_iter().for_each(|task| Abort(Some(task)).abort());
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
        futures[key] = Some(future);
    }
}

/// Runs `future` to its end, and settles `promise` with its output or its panic.
fn supervise<F: Future>(future: F, promise: Promise<F::Output>) -> impl Future<Output = ()> {
    settle_with(future, promise).in_current_span()
}

async fn settle_with<F: Future>(future: F, promise: Promise<F::Output>) {
    let result = {
        let mut future = pin!(future);
        poll_fn(|cx| match unwind::catch(|| future.as_mut().poll(cx)) {
            Ok(poll) => poll.map(Ok),
            Err(panic) => Poll::Ready(Err(panic)),
        })
        .await
    };
    if let Err(panic) = &result {
        promise.context().report(panic.clone());
    }
    promise.finish(result);
}

impl Context {
    /// Starts a task on this context.
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.spawn_at(future, Location::caller())
    }

    /// Starts a task that need not be `Send`. The caller must be on this context's event loop.
    #[track_caller]
    pub fn spawn_local<F: Future + 'static>(&self, future: F) -> Result<Task<F::Output>> {
        self.spawn_local_at(future, Location::caller())
    }

    /// Starts a task that need not be `Send`, from any thread: `make` builds it on this context.
    #[track_caller]
    pub fn launch<F>(&self, make: impl FnOnce() -> F + Send + 'static) -> Task<F::Output>
    where
        F: Future<Output: Send + 'static> + 'static,
    {
        self.launch_at(make, Location::caller())
    }

    pub(crate) fn launch_at<F>(
        &self,
        make: impl FnOnce() -> F + Send + 'static,
        site: Site,
    ) -> Task<F::Output>
    where
        F: Future<Output: Send + 'static> + 'static,
    {
        let (promise, completion) = self.task_promise(site);
        if self.shared().event_queue.is_some() {
            promise.finish_quietly(Err(Error::NotOnLoop { operation: "launch" }));
            return Task { completion, abort: Abort(None) };
        }
        let span = Span::current();
        let wrap: MakeLocal = Box::new(|| {
            Box::pin(settle_with(async move { make().await }, promise).instrument(span))
        });
        self.start_task(NewTask::Unmade(wrap), completion)
    }

    pub(crate) fn spawn_at<F>(&self, future: F, site: Site) -> Task<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let (promise, completion) = self.task_promise(site);
        let future = TaskFuture::Send(Box::pin(supervise(future, promise)));
        self.start_task(NewTask::Made(future), completion)
    }

    pub(crate) fn spawn_local_at<F>(&self, future: F, site: Site) -> Result<Task<F::Output>>
    where
        F: Future + 'static,
    {
        if !self.is_on_its_loop() {
            return Err(Error::NotOnLoop { operation: "spawn_local" });
        }
        let (promise, completion) = self.task_promise(site);
        let future = TaskFuture::Local(Box::pin(supervise(future, promise)));
        Ok(self.start_task(NewTask::Made(future), completion))
    }

    fn task_promise<T>(&self, site: Site) -> (Promise<T>, Completion<T>) {
        self.promise_for(Purpose { what: "task", if_dropped: Error::Cancelled, origin: site })
    }

    fn start_task<T>(&self, new: NewTask, completion: Completion<T>) -> Task<T> {
        let (id, site) = (completion.id(), completion.origin());
        self.announce_post(id, site);
        let mut tasks = self.event_loop().tasks.0.lock();
        let Some(entry) = tasks.as_mut().filter(|_| !self.is_released()).map(Slab::vacant_entry)
        else {
            drop(tasks);
            return Task { completion, abort: Abort(None) };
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
        Task { completion, abort: Abort(Some(task)) }
    }
}

/// Starts a task on the current context.
///
/// # Panics
/// If there is no current context; use [`Context::spawn`] there.
#[track_caller]
pub fn spawn<F>(future: F) -> Task<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    Context::current()
        .expect("`spawn` needs a context; use `reactor.context().spawn`")
        .spawn(future)
}

/// Starts a task that need not be `Send` on the current context, which must be on its loop.
#[track_caller]
pub fn spawn_local<F: Future + 'static>(future: F) -> Result<Task<F::Output>> {
    Context::current().ok_or(Error::NotOnLoop { operation: "spawn_local" })?.spawn_local(future)
}

/// Goes to the back of the context's queue.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
