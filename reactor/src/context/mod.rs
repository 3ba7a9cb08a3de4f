//! Contexts, where handlers run one at a time, and the loops and queues that run them.
//!
//! A context belongs to a [`Reactor`], which owns the event loops, whose jobs each name a context.
//! These need each other, so they share this folder. Higher layers add their own methods to
//! `Context` and `Reactor`, such as `spawn` and `bus`.
//!
//! It may use `pool` and the layers below it.
//!
//! # Invariants
//!
//! - **C1.** The handlers of a root run in one place: on its event loop, or, if it has an event
//!   queue, on the thread that has that queue's turn. With L1 in `event_loop.rs` and Q1 in
//!   `event_queue.rs`, this is why a context runs one handler at a time.

mod attachment;
pub(crate) mod current;
mod event_loop;
mod event_queue;
mod job;
mod locals;
mod owner;
mod reactor;
mod settings;
mod task_cell;

pub(crate) use attachment::{Attachment, Attachments};
pub(crate) use event_loop::EventLoop;
pub(crate) use event_queue::{EventQueue, HandlerWait};
pub use locals::ContextLocal;
pub(crate) use owner::{HookGuard, Owner};
pub use reactor::Reactor;
pub(crate) use settings::Settings;
pub(crate) use task_cell::{Abort, MakeLocal, NewTask, TaskFuture};

use crate::Error;
use crate::error::unwind;
use crate::handoff::sync::Mutex;
use crate::observe::spans;
use crate::pool::{Ordered, Pool};
use crate::seam::{Access, Env, Site, state};
use job::Job;
use locals::Locals;
use reloop_model::{ContextRef, Id, Kind};
use std::cell::RefCell;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

pub(crate) type FailureHandler = Arc<dyn Fn(&Error) + Send + Sync>;

/// Where code runs. A context keeps to one event loop, and runs one handler at a time.
///
/// A *root* is long-lived and shared, such as a server instance's. A *duplicate* stands for one
/// request: it has [locals](crate::ContextLocal) of its own and shares all else with its root,
/// the ordered blocking queue included.
#[derive(Clone)]
pub struct Context(Arc<Inner>);

struct Inner {
    id: Id,
    root: Arc<Root>,
    locals: Locals,
}

/// What a root and its duplicates share.
pub(crate) struct Root {
    id: Id,
    reactor: Reactor,
    event_loop: Arc<EventLoop>,
    pub(crate) pool: Pool,
    pub(crate) ordered: Ordered,
    /// Where its handlers run, if not on the loop.
    pub(crate) event_queue: Option<Arc<EventQueue>>,
    /// Set for a verticle instance.
    pub(crate) owner: Option<Arc<Owner>>,
    on_failure: Mutex<Option<FailureHandler>>,
}

/// Makes the previous context current again when it is dropped.
pub(crate) struct Entered(Option<Context>);

impl Drop for Entered {
    fn drop(&mut self) {
        current::with(|state| state.context.replace(self.0.take()));
    }
}

impl Context {
    pub(crate) fn new_root(reactor: &Reactor, event_loop: Arc<EventLoop>) -> Self {
        Self::new_root_with(reactor, event_loop, reactor.default_pool(), None, None)
    }

    pub(crate) fn new_root_with(
        reactor: &Reactor,
        event_loop: Arc<EventLoop>,
        pool: &Pool,
        event_queue: Option<Arc<EventQueue>>,
        owner: Option<Arc<Owner>>,
    ) -> Self {
        let id = reactor.env().next_id();
        let root = Arc::new(Root {
            id,
            reactor: reactor.clone(),
            event_loop,
            pool: pool.clone(),
            event_queue,
            owner,
            ordered: Ordered::new(),
            on_failure: Mutex::new(None),
        });
        Self::with_root(id, root)
    }

    fn with_root(id: Id, root: Arc<Root>) -> Self {
        Self(Arc::new(Inner { id, root, locals: Locals::default() }))
    }

    /// The context of the handler, task or blocking task that is running.
    pub fn current() -> Option<Self> {
        current::with(|state| state.context.borrow().clone())
    }

    /// Its reactor.
    pub fn reactor(&self) -> &Reactor {
        &self.0.root.reactor
    }

    /// Whether this is a duplicate, and so may hold locals.
    pub fn is_duplicate(&self) -> bool {
        self.reference().is_duplicate()
    }

    /// The root of a duplicate, or a root itself.
    #[must_use]
    pub fn root(&self) -> Self {
        Self::with_root(self.0.root.id, self.0.root.clone())
    }

    /// A new duplicate of this context's root, with no locals.
    #[must_use]
    pub fn duplicate(&self) -> Self {
        Self::with_root(self.env().next_id(), self.0.root.clone())
    }

    /// This context if it is a duplicate, else a new duplicate of it.
    #[must_use]
    pub fn to_duplicate(&self) -> Self {
        if self.is_duplicate() { self.clone() } else { self.duplicate() }
    }

    /// Queues `handler`, behind all that this context's root has queued. It never runs inline.
    ///
    /// If the reactor has closed, or the context's verticle is undeployed, `handler`
    /// is dropped.
    #[track_caller]
    pub fn run_on_context(&self, handler: impl FnOnce() + Send + 'static) {
        let (id, site) = (self.env().next_id(), Location::caller());
        self.announce_post(id, site);
        self.enqueue_call(id, site, spans::carry(handler));
    }

    /// Sets who hears of a panic in a handler of this context's root. Without one the reactor's
    /// handler does, and without that the log.
    pub fn on_failure(&self, handler: impl Fn(&Error) + Send + Sync + 'static) {
        let _previous = self.0.root.on_failure.lock().replace(Arc::new(handler));
    }

    pub(crate) fn env(&self) -> &Env {
        self.reactor().env()
    }

    pub(crate) fn shared(&self) -> &Root {
        &self.0.root
    }

    pub(crate) fn event_loop(&self) -> &Arc<EventLoop> {
        &self.0.root.event_loop
    }

    /// Whether its handlers run on an event loop, and the calling thread is that loop.
    pub(crate) fn is_on_its_loop(&self) -> bool {
        self.0.root.event_queue.is_none() && self.event_loop().is_current()
    }

    fn locals(&self) -> &Locals {
        &self.0.locals
    }

    pub(crate) fn reference(&self) -> ContextRef {
        ContextRef { id: self.0.id, root: self.0.root.id }
    }

    /// The current context, as the trace names it.
    pub(crate) fn current_reference() -> Option<ContextRef> {
        current::with(|state| state.context.borrow().as_ref().map(Self::reference))
    }

    /// The switch point and the event that come before new work is queued.
    pub(crate) fn announce_post(&self, handler: Id, site: Site) {
        self.event_loop().object.touch(Access::Post, site);
        self.env().trace(|| Kind::Posted { handler, context: self.reference(), site: site.into() });
    }

    /// Queues `job` where this context's handlers run. It has no switch point, so a waker may call
    /// it.
    #[inline]
    fn enqueue(&self, job: Job) {
        debug_assert!(Arc::ptr_eq(&job.context().0.root, &self.0.root), "C1: another root's job");
        match &self.0.root.event_queue {
            Some(queue) => queue.push(job),
            None => self.event_loop().enqueue(job),
        }
    }

    pub(crate) fn enqueue_call(&self, id: Id, site: Site, call: impl FnOnce() + Send + 'static) {
        self.enqueue(Job::call(self.clone(), id, site, call));
    }

    /// Makes this the current context.
    #[inline]
    pub(crate) fn enter(&self) -> Entered {
        Entered(current::with(|state| state.context.replace(Some(self.clone()))))
    }

    /// Runs one handler, with this context current. The caller is its loop or its event queue (C1).
    #[inline]
    fn dispatch(&self, handler: Id, site: Site, run: impl FnOnce()) {
        // As `enter`, but this is the hot path, so it looks the thread's state up only once.
        struct Restore<'a>(&'a RefCell<Option<Context>>, Option<Context>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.replace(self.1.take());
            }
        }

        debug_assert!(self.may_run_here(), "C1: a handler of {self:?} is on the wrong thread");
        state::with(|state| {
            let current = &current::of(state).context;
            let _restore = Restore(current, current.replace(Some(self.clone())));
            let (tracer, thread, context) =
                (self.env().tracer(), state.thread.id(), self.reference());
            if let Some(tracer) = tracer {
                tracer.record_entry(thread, handler, context, site);
            }
            if let Err(panic) = unwind::catch(run) {
                self.report(panic);
            }
            if let Some(tracer) = tracer {
                tracer.record_exit(thread, handler, context);
            }
        });
    }

    fn may_run_here(&self) -> bool {
        if self.0.root.event_queue.is_none() {
            return self.event_loop().is_current();
        }
        current::with(|current| {
            current.handler.borrow().as_ref().is_some_and(|handler| handler.context == *self)
        })
    }

    /// Passes on a failure that has no caller to go to.
    pub(crate) fn report(&self, error: Error) {
        self.offer_to_handler(&error);
    }

    /// As [`report`](Self::report), for an error that a test must not miss, though it comes after
    /// the test's last check.
    pub(crate) fn report_failed_clean_up(&self, error: Error, site: Site) {
        if !self.offer_to_handler(&error) {
            self.env()
                .landmark(site, || reloop_model::Act::CleanUpFailed(error.to_string().into()));
        }
    }

    /// Returns whether a handler took it. Otherwise it is logged.
    fn offer_to_handler(&self, error: &Error) -> bool {
        let own = self.0.root.on_failure.lock().clone();
        let was_handled = match own.as_ref().or(self.reactor().failure_handler()) {
            Some(handler) => unwind::catch(|| handler(error)).is_ok(),
            None => false,
        };
        if !was_handled {
            tracing::error!("unhandled failure on {self:?}: {error}");
        }
        was_handled
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id && Arc::ptr_eq(&self.0.root, &other.0.root)
    }
}

impl Eq for Context {}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.reference(), self.event_loop().thread.name())
    }
}
