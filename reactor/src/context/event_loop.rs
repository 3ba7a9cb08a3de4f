//! One event loop: a thread that runs the jobs in its mailbox, and wakes whatever waits for one
//! of its deadlines.
//!
//! It works in *turns*, each a batch of jobs. Between turns its platform polls the sockets, or
//! waits.
//!
//! # Invariants
//!
//! - **L1.** A loop is given only the jobs of its own contexts, and only its thread runs them.
//! - **L2.** A job skips the mailbox only if the loop queues it during a turn, while the mailbox is
//!   empty. The loop runs such jobs first, and never waits while it has one. So the two queues
//!   together are first in, first out.

use super::job::Job;
use super::task_cell::Tasks;
use super::{Settings, current};
use crate::error::unwind::discard;
use crate::handoff::mailbox::{Mailbox, Received};
use crate::handoff::wait_group::Member;
use crate::observe::checker::{Checker, Watch};
use crate::seam::state::Watcher;
use crate::seam::{Access, Env, Instant, LoopRuntime, Object, Thread, Turn};
use crate::wait::{self, AlarmKey, Alarms};
use metrics::Histogram;
use reloop_model::{Id, ThreadInfo};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::task::Waker;

/// Jobs between two looks at the sockets.
const JOBS_PER_TURN: usize = 128;

struct QueuedJob {
    job: Job,
    /// Set if metrics are on.
    queued_at: Option<Instant>,
}

/// The jobs that a loop queued for itself while its mailbox was empty (L2). They need no lock.
#[derive(Default)]
pub(crate) struct OwnJobs {
    /// The loop's id, while it is in a turn. Between turns a job must go through the mailbox, which
    /// wakes the loop.
    in_turn: Cell<Option<Id>>,
    jobs: RefCell<VecDeque<QueuedJob>>,
    /// False until the platform has been told, with [`Turn::FirstJob`], that a job is about to run.
    has_had_a_job: Cell<bool>,
}

pub(crate) struct EventLoop {
    pub(crate) id: Id,
    pub(crate) thread: Thread,
    pub(crate) runtime: Option<Arc<dyn LoopRuntime>>,
    pub(crate) object: Object,
    pub(super) tasks: Tasks,
    pub(crate) alarms: Alarms,
    mailbox: Mailbox<QueuedJob>,
    latency: Option<Histogram>,
    watch: Arc<Watch>,
    env: Env,
}

/// Releases what the loop holds, however its thread ends, and even if it never starts.
struct ReleaseOnDrop(Arc<EventLoop>);

impl EventLoop {
    pub(crate) fn start(
        env: &Env,
        info: ThreadInfo,
        member: Member,
        settings: &Settings,
        checker: &Arc<Checker>,
    ) -> io::Result<Arc<Self>> {
        let driver = env.driver()?;
        let thread = Thread::register(env, info);
        let event_loop = Arc::new(Self {
            id: env.next_id(),
            latency: settings.meters.loop_latency(thread.name()),
            watch: checker.watch(thread.clone(), settings.loop_time_limit),
            thread,
            runtime: driver.runtime(),
            object: Object::new(),
            tasks: Tasks::new(),
            alarms: Alarms::new(),
            mailbox: Mailbox::new(),
            env: env.clone(),
        });
        let guard = ReleaseOnDrop(event_loop.clone());
        event_loop.thread.start(env, move || {
            let (_member, guard) = (member, guard);
            let event_loop = &guard.0;
            current::with(|state| {
                state.event_loop.set(Some(event_loop.id));
                driver.run(&mut |waker| {
                    state.own_jobs.in_turn.set(Some(event_loop.id));
                    let turn = event_loop.turn(&state.own_jobs, waker);
                    state.own_jobs.in_turn.set(None);
                    event_loop.watch.end();
                    turn
                });
            });
        })?;
        Ok(event_loop)
    }

    /// Whether the calling thread is this loop. An OS thread id cannot tell, since simulated
    /// threads share one.
    pub(crate) fn is_current(&self) -> bool {
        current::with(|state| state.event_loop.get() == Some(self.id))
    }

    /// Lets a worker use this loop's tokio timers and sockets. A virtual thread must not enter a
    /// runtime: its carrier already has, and tokio needs such guards to be dropped in order.
    pub(crate) fn enter_runtime(&self) -> Option<tokio::runtime::EnterGuard<'_>> {
        if wait::is_virtual() {
            return None;
        }
        Some(self.runtime.as_ref()?.handle()?.enter())
    }

    /// A job for a stopped loop is dropped.
    #[inline]
    pub(super) fn enqueue(&self, job: Job) {
        debug_assert!(self.owns(&job), "L1: another loop's job was queued");
        let queued = QueuedJob { job, queued_at: self.latency.as_ref().map(|_| self.env.now()) };
        current::peek(|state| match state.map(|state| &state.own_jobs) {
            Some(own) if own.in_turn.get() == Some(self.id) && self.mailbox.is_quiet() => {
                // M2 in `handoff/mailbox.rs` makes that check safe without the lock.
                debug_assert!(self.is_current(), "L2: another thread skipped the mailbox");
                own.jobs.borrow_mut().push_back(queued);
            }
            _ => _ = self.mailbox.push(queued),
        });
    }

    /// Wakes `waker` at `deadline`. Ties ring by `order`, which is by default that of the calls.
    pub(crate) fn set_alarm(
        &self,
        deadline: Instant,
        order: Option<u64>,
        waker: Waker,
    ) -> AlarmKey {
        let (key, earliest) = self.alarms.insert(deadline, order, waker);
        if earliest && !self.is_current() {
            self.mailbox.nudge();
        }
        key
    }

    /// When the running job began, which costs less than the clock. Only that job may ask.
    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn job_began(&self) -> Instant {
        self.watch.since()
    }

    /// The loop runs what is queued, drops its tasks and ends.
    pub(crate) fn stop(&self) {
        self.mailbox.close();
    }

    fn owns(&self, job: &Job) -> bool {
        let root = job.context().shared();
        root.event_queue.is_none() && root.event_loop.id == self.id
    }

    fn turn(&self, own: &OwnJobs, waker: &Waker) -> Turn {
        debug_assert!(self.is_current(), "L1: a loop runs on another thread");
        for _ in 0..JOBS_PER_TURN {
            // Only a simulator, which always traces, lets time pass between here and the job.
            let now = self.alarms.ring_due(&self.env).filter(|_| self.env.if_traced().is_none());
            let own_job = own.jobs.borrow_mut().pop_front();
            let received = match own_job {
                Some(queued) => Received::Item(queued),
                None => self.mailbox.pop(waker),
            };
            match received {
                Received::Item(queued) if !own.has_had_a_job.replace(true) => {
                    own.jobs.borrow_mut().push_front(queued);
                    return Turn::FirstJob;
                }
                Received::Item(QueuedJob { job, queued_at }) => {
                    debug_assert!(self.owns(&job), "L1: another loop's job was received");
                    self.env.switch_point(Access::Dispatch, Some(&self.object), job.site());
                    if let (Some(latency), Some(queued_at)) = (&self.latency, queued_at) {
                        latency.record(self.env.now() - queued_at);
                    }
                    self.watch.begin_at(now.unwrap_or_else(|| self.env.now()), job.site());
                    let id = job.id();
                    job.run();
                    // Inside a runtime, tokio's `yield_now` lets its tasks run before the next poll.
                    let is_own_next = own.jobs.borrow().back().is_some_and(|it| it.job.id() == id);
                    if (is_own_next || !self.mailbox.is_quiet())
                        && self.runtime.as_ref().is_some_and(|it| it.waits_to_be_driven())
                    {
                        break;
                    }
                }
                Received::Empty => {
                    debug_assert!(own.jobs.borrow().is_empty(), "L2: the loop waits on a job");
                    // The mailbox now has the waker (M1), so an alarm that another thread sets
                    // after this read still wakes the loop.
                    return Turn::Idle(self.alarms.next_deadline());
                }
                Received::Closed => {
                    self.release();
                    return Turn::Done;
                }
            }
            // tokio allows so many socket operations in one poll. Past that, each would be pending
            // until the next turn.
            if !tokio::task::coop::has_budget_remaining() {
                break;
            }
        }
        Turn::Again
    }

    /// Drops every job, task and alarm that is left. A second call finds nothing.
    fn release(&self) {
        self.mailbox.close();
        let own = current::peek(|state| {
            let state = state.filter(|state| state.event_loop.get() == Some(self.id));
            state.map(|state| state.own_jobs.jobs.take())
        });
        for job in own.unwrap_or_default() {
            discard(job);
        }
        while let Received::Item(job) = self.mailbox.pop(Waker::noop()) {
            discard(job);
        }
        for task in self.tasks.close() {
            discard(task.take_future());
        }
        for waker in self.alarms.close() {
            discard(waker);
        }
    }
}

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        self.0.release();
    }
}
