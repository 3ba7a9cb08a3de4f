//! `execute_blocking`: work that leaves the loop for a pool, in order or not.

use crate::completion::Purpose;
use crate::handoff::ordered_queue::{Next, OrderedQueue};
use crate::platform::{Access, Object};
use crate::pool::{Pool, Work};
use crate::{Completion, Context, Error, Site, unwind};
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
        let if_dropped = Error::PoolClosed { pool: pool.name.clone() };
        let (promise, completion) =
            self.promise_for(Purpose { what: "blocking task", if_dropped, origin: site });
        let ticket = self.announce_submission(completion.id(), pool, order, site);
        let run = Box::new(move || {
            let mut ticket = ticket;
            let result = ticket.run(|| unwind::catch(work));
            promise.finish(result);
        });
        self.hand_over(completion.id(), pool, order, Work { site, run });
        completion
    }

    fn announce_submission(&self, task: Id, pool: &Pool, order: Order, site: Site) -> Ticket {
        let ordered = order == Order::Ordered;
        let queue = if ordered { &self.shared().ordered.0.object } else { &pool.object };
        queue.touch(Access::Post, site);
        let (context, pool) = (self.reference(), pool.id);
        self.env().trace(|| Kind::Submitted { task, context, pool, ordered, site: site.into() });
        Ticket { task, context: self.clone(), started: false }
    }

    fn hand_over(&self, task: Id, pool: &Pool, order: Order, work: Work) {
        match order {
            Order::Ordered => self.shared().ordered.push(pool, work),
            Order::Unordered => _ = pool.submit(work),
        }
        self.env().trace(|| Kind::Queued { task });
    }
}

/// Tells the trace how a submitted task ended.
struct Ticket {
    task: Id,
    context: Context,
    started: bool,
}

impl Ticket {
    fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.started = true;
        let (task, env) = (self.task, self.context.env());
        let _runtime = self.context.event_loop().runtime.as_ref().map(|runtime| runtime.enter());
        let _entered = self.context.enter();
        env.trace(|| Kind::Started { task, context: Context::current_reference() });
        let result = work();
        env.trace(|| Kind::Finished { task });
        result
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if !self.started {
            self.context.env().trace(|| Kind::Discarded { task: self.task });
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
            _ = pool.submit(Work { site: self.site, run: Box::new(|| self.drain()) });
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
            if !self.pool.as_ref().is_some_and(Pool::is_closed)
                && let Err(error) = unwind::catch(work.run)
            {
                tracing::error!("a destructor {error}");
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
