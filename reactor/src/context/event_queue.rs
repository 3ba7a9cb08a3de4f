//! The queue of a worker or virtual-thread context. Its jobs run on a pool, one at a time.
//!
//! Whoever runs a job has the *turn*. A handler on a virtual thread gives the turn up while it
//! waits for a future, and gets it back ahead of every queued job.
//!
//! # Invariants
//!
//! - **Q1.** There is one turn. Only its holder takes a job, waits for a future, or passes it on.
//! - **Q2.** While a job is queued or a woken handler waits, somebody has the turn.

use super::job::Job;
use super::{Context, current};
use crate::handoff::internal::internally;
use crate::handoff::sync::{Mutex, MutexGuard};
use crate::observe::checker;
use crate::pool::{Pool, Work};
use crate::seam::{Access, Site};
use crate::{Error, Result, wait};
use reloop_model::{Id, Kind};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

pub(crate) struct EventQueue {
    pool: Pool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    turn_taken: bool,
    /// The handlers that wait for a future, each with the waker that gives it the turn.
    waiting: BTreeMap<Id, Waker>,
    /// The handlers whose future has woken them. The last to be woken gets the turn first.
    returning: Vec<(Id, Waker)>,
    /// Whether the verticle's `start` has succeeded.
    started: bool,
    /// While this is set, every wait fails with [`Error::Undeployed`].
    interrupted: bool,
}

impl State {
    fn has_work(&self) -> bool {
        !self.jobs.is_empty() || !self.returning.is_empty()
    }
}

/// The handler that a thread is running from an event queue.
#[derive(Clone)]
pub(crate) struct Handler {
    pub(crate) context: Context,
    id: Id,
    site: Site,
    /// Set while it must not give up the turn.
    pub(crate) keeps_turn: bool,
}

impl EventQueue {
    pub(crate) fn new(pool: Pool) -> Arc<Self> {
        Arc::new(Self { pool, state: Mutex::default() })
    }

    /// Has no switch point, so a waker may call it.
    pub(crate) fn push(self: &Arc<Self>, job: Job) {
        let mut state = self.state.lock();
        debug_assert!(state.turn_taken || !state.has_work(), "Q2: work was forgotten");
        state.jobs.push_back(job);
        self.offer_turn(state);
    }

    /// Makes every wait fail, now and from now on.
    pub(crate) fn interrupt(self: &Arc<Self>) {
        self.interrupt_waits(self.state.lock());
    }

    /// As [`interrupt`](Self::interrupt), but only until the verticle has started.
    pub(crate) fn interrupt_start(self: &Arc<Self>) {
        let state = self.state.lock();
        if !state.started {
            self.interrupt_waits(state);
        }
    }

    pub(crate) fn mark_started(&self) {
        let mut state = self.state.lock();
        (state.started, state.interrupted) = (true, false);
    }

    fn interrupt_waits(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        state.interrupted = true;
        let waiting = std::mem::take(&mut state.waiting);
        state.returning.extend(waiting);
        self.offer_turn(state);
    }

    /// If nobody has the turn, gives it to the work that was just added (Q2).
    fn offer_turn(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if !std::mem::replace(&mut state.turn_taken, true) {
            self.pass_turn(state);
        }
    }

    /// Gives the caller's turn to a woken handler, or else to a thread of the pool if a job is
    /// queued. With neither, the turn is left free.
    fn pass_turn(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        debug_assert!(state.turn_taken, "Q1: the turn is passed on by one who lacks it");
        if let Some((_, handler)) = state.returning.pop() {
            drop(state);
            handler.wake();
        } else if let Some(site) = state.jobs.front().map(Job::site) {
            drop(state);
            let runner = Runner(Some(self.clone()));
            _ = self.pool.submit(Work { site, task: None, run: Box::new(|| runner.run()) });
        } else {
            debug_assert!(!state.has_work(), "Q2: work is forgotten");
            state.turn_taken = false;
        }
    }

    /// The next job for the holder of the turn. `None` means that the turn has been passed on.
    fn next_job(self: &Arc<Self>) -> Option<Job> {
        let mut state = self.state.lock();
        debug_assert!(state.turn_taken, "Q1: a job is taken without the turn");
        let job = if state.returning.is_empty() { state.jobs.pop_front() } else { None };
        if job.is_none() {
            self.pass_turn(state);
        }
        job
    }
}

/// The turn, on its way to a thread of the pool. Empty once it has been passed on.
struct Runner(Option<Arc<EventQueue>>);

impl Runner {
    fn run(mut self) {
        while let Some(job) = self.0.as_ref().and_then(EventQueue::next_job) {
            let (context, id, site) = (job.context().clone(), job.id(), job.site());
            context.event_loop().object.touch(Access::Dispatch, site);
            let handler = Handler { context: context.clone(), id, site, keeps_turn: false };
            current::with(|state| state.handler.replace(Some(handler)));
            let _runtime = context.event_loop().enter_runtime();
            checker::watched(site, || job.run());
            current::with(|state| state.handler.take());
        }
        self.0 = None;
    }
}

impl Drop for Runner {
    /// If the pool had no thread for it, the queued jobs are dropped and the turn goes on (Q2).
    fn drop(&mut self) {
        let Some(queue) = self.0.take() else { return };
        loop {
            let mut state = queue.state.lock();
            let Some(job) = state.jobs.pop_front() else { return queue.pass_turn(state) };
            drop(state);
            if !queue.pool.is_closed() && !std::thread::panicking() {
                tracing::error!(
                target: "reloop::event_queue",
                                   "the handler from {} is lost: {}",
                                   job.site(),
                                   queue.pool.refusal()
                               );
            }
            job.discard();
        }
    }
}

/// One `block_on` by a handler on a virtual thread. The queue's other jobs run while it waits.
pub(crate) struct HandlerWait {
    handler: Handler,
    return_waker: Arc<ReturnWaker>,
    /// Woken when the handler has the turn again.
    returned: Waker,
}

/// The waker of the awaited future. It puts the handler in line for the turn.
struct ReturnWaker {
    queue: Arc<EventQueue>,
    key: Id,
    /// Set by a wake that came while the handler still had the turn, so that it polls again.
    missed: AtomicBool,
}

impl HandlerWait {
    /// `None` unless the caller is a handler on a virtual thread, and may give up its turn.
    pub(crate) fn begin(returned: &Waker) -> Option<Self> {
        let handler = if wait::is_virtual() {
            current::with(|state| state.handler.borrow().clone())
        } else {
            None
        };
        let handler = handler.filter(|handler| !handler.keeps_turn)?;
        let (queue, key) =
            (handler.context.shared().event_queue.clone()?, handler.context.env().next_id());
        let return_waker = Arc::new(ReturnWaker { queue, key, missed: AtomicBool::new(false) });
        Some(Self { handler, return_waker, returned: returned.clone() })
    }

    /// What the awaited future must wake.
    pub(crate) fn waker(&self) -> Waker {
        self.return_waker.clone().into()
    }

    /// Gives up the turn and calls `wait`, which must block until `returned` is woken. The caller
    /// has the turn again when this returns.
    pub(crate) fn without_turn(&self, wait: impl FnOnce()) -> Result<()> {
        let ReturnWaker { queue, key, missed } = &*self.return_waker;
        let Handler { context, id: handler, site, .. } = &self.handler;
        let (env, context, handler) = (context.env(), context.reference(), *handler);
        let mut state = queue.state.lock();
        if state.interrupted {
            return Err(Error::Undeployed);
        }
        if internally(|| missed.swap(false, Ordering::Relaxed)) {
            return Ok(());
        }
        env.trace(|| Kind::Exited { handler, context });
        state.waiting.insert(*key, self.returned.clone());
        queue.pass_turn(state);
        wait();
        env.trace(|| Kind::Entered { handler, context, site: (*site).into() });
        if queue.state.lock().interrupted { Err(Error::Undeployed) } else { Ok(()) }
    }
}

impl Drop for HandlerWait {
    /// Matters only if the thread is unwound during the wait.
    fn drop(&mut self) {
        let mut state = self.return_waker.queue.state.lock();
        state.waiting.remove(&self.return_waker.key);
        state.returning.retain(|(key, _)| *key != self.return_waker.key);
    }
}

impl Wake for ReturnWaker {
    fn wake(self: Arc<Self>) {
        let mut state = self.queue.state.lock();
        match state.waiting.remove_entry(&self.key) {
            Some(handler) => {
                state.returning.push(handler);
                self.queue.offer_turn(state);
            }
            None => self.missed.store(true, Ordering::Relaxed),
        }
    }
}
