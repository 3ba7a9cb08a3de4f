//! `execute_blocking`: work that leaves the loop for a pool, in order or not.

use crate::census::Member;
use crate::completion::Purpose;
use crate::handoff::ordered_queue::{Next, OrderedQueue};
use crate::platform::{Access, Object};
use crate::pool::{Pool, Work};
use crate::time::Instant;
use crate::{Completion, Context, Error, Promise, Site, spans, unwind};
use reloop_model::{Id, Kind};
use std::panic::Location;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Ordered,
    Unordered,
}

impl Context {
    /// Runs `work` on a worker, after all the ordered work that this context's root was given
    /// before. This context, and so its locals, are current there.
    ///
    /// The duplicates of a root share its queue, so unrelated requests wait for each other.
    /// Use [`execute_blocking_unordered`](Self::execute_blocking_unordered) if they should not.
    /// A panic in `work` fails the completion and nothing else.
    #[track_caller]
    pub fn execute_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Completion<T> {
        self.submit(&self.shared().pool, Order::Ordered, Location::caller(), work)
    }

    /// Runs `work` as soon as a worker is free, with this context current.
    #[track_caller]
    pub fn execute_blocking_unordered<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Completion<T> {
        self.submit(&self.shared().pool, Order::Unordered, Location::caller(), work)
    }

    pub(crate) fn submit<T: Send + 'static>(
        &self,
        pool: &Pool,
        order: Order,
        site: Site,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Completion<T> {
        let purpose = Purpose { what: "blocking task", if_dropped: Error::Closed, origin: site };
        let (promise, completion) = self.promise_for(purpose);
        let task = completion.id();
        self.announce_submission(task, pool, order, site);
        let owner = self.shared().owner.as_ref().filter(|_| order == Order::Ordered);
        let _counted = owner.map(|owner| owner.ordered_tasks.join());
        let queued_at = pool.meters.as_ref().map(|meters| {
            meters.queue_depth.increment(1);
            self.env().now()
        });
        let ticket =
            Ticket { task, promise, pool: pool.clone(), started: false, queued_at, _counted };
        let work = spans::carry(work);
        let run = Box::new(|| ticket.run(work));
        self.hand_over(task, pool, order, Work { site, task: Some(task), run });
        completion
    }

    fn announce_submission(&self, task: Id, pool: &Pool, order: Order, site: Site) {
        let ordered = order == Order::Ordered;
        let queue = if ordered { &self.shared().ordered.0.object } else { &pool.object };
        queue.touch(Access::Post, site);
        let (context, pool) = (self.reference(), pool.id);
        self.env().trace(|| Kind::Submitted { task, context, pool, ordered, site: site.into() });
    }

    fn hand_over(&self, task: Id, pool: &Pool, order: Order, work: Work) {
        match order {
            Order::Ordered => self.shared().ordered.push(pool, work),
            Order::Unordered => _ = pool.submit(work),
        }
        self.env().trace(|| Kind::Queued { task });
    }
}

/// Tells the trace and the submitter how a task ended.
struct Ticket<T> {
    task: Id,
    promise: Promise<T>,
    pool: Pool,
    started: bool,
    /// Set if metrics are on.
    queued_at: Option<Instant>,
    /// Holds up its verticle's undeploy.
    _counted: Option<Member>,
}

impl<T> Ticket<T> {
    fn run(mut self, work: impl FnOnce() -> T) {
        self.started = true;
        let (task, context) = (self.task, self.promise.context());
        if let (Some(meters), Some(queued_at)) = (&self.pool.meters, self.queued_at) {
            meters.queue_depth.decrement(1);
            meters.queue_wait.record(context.env().now() - queued_at);
        }
        let result = {
            let (_runtime, _entered) = (context.event_loop().enter_runtime(), context.enter());
            context.env().trace(|| Kind::Started { task, context: Context::current_reference() });
            unwind::catch(work)
        };
        context.env().trace(|| Kind::Finished { task });
        self.promise.finish(result);
    }
}

impl<T> Drop for Ticket<T> {
    fn drop(&mut self) {
        if !self.started {
            self.pool.meters.iter().for_each(|meters| meters.queue_depth.decrement(1));
            self.promise.context().env().trace(|| Kind::Discarded { task: self.task });
            self.promise.finish_quietly(Err(self.pool.refusal()));
        }
    }
}

/// A root's ordered queue.
#[derive(Clone)]
pub(crate) struct Ordered(Arc<Queue>);

struct Queue {
    object: Object,
    tasks: OrderedQueue<Pool, Work>,
}

impl Ordered {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Queue { object: Object::new(), tasks: OrderedQueue::new() }))
    }

    fn push(&self, pool: &Pool, work: Work) {
        let site = work.site;
        if self.0.tasks.push(pool.clone(), work) {
            Turn { queue: self.clone(), pool: Some(pool.clone()), site }.send();
        }
    }
}

/// The right to run a queue's tasks. It travels from pool to pool as the tasks ask.
struct Turn {
    queue: Ordered,
    /// Where the next task runs; `None` once the turn is given up.
    pool: Option<Pool>,
    site: Site,
}

impl Turn {
    fn send(mut self) {
        // Skipping closed pools here keeps the drop of a refused turn from recursing.
        while self.pool.as_ref().is_some_and(Pool::is_closed) {
            self.next();
        }
        if let Some(pool) = self.pool.clone() {
            _ = pool.submit(Work { site: self.site, task: None, run: Box::new(|| self.drain()) });
        }
    }

    /// The next task for this pool. `None` means that `self.pool` has changed.
    fn next(&mut self) -> Option<Work> {
        self.pool = match self.queue.0.tasks.next(self.pool.as_ref()?) {
            Next::Run(work) => return Some(work),
            Next::Elsewhere(pool) => Some(pool),
            Next::Empty => None,
        };
        None
    }

    /// Keeps its worker until the queue is empty, or the next task is for another pool.
    fn drain(mut self) {
        while let Some(work) = self.next() {
            let site = work.site;
            match &self.pool {
                Some(pool) if !pool.is_closed() => work.perform(),
                _ => unwind::discard(work),
            }
            self.queue.0.object.touch(Access::Dispatch, site);
        }
        self.send();
    }
}

impl Drop for Turn {
    /// The pool dropped the turn, so its tasks fail, and those for other pools go on.
    fn drop(&mut self) {
        if self.pool.is_some() {
            while self.next().is_some() {}
            Self { queue: self.queue.clone(), pool: self.pool.take(), site: self.site }.send();
        }
    }
}
