//! `ordered-blocking-serial`, `pool-fixed-fifo`, `blocking-keeps-context` and `blocking-runs-once`.

use super::{At, Verdict};
use crate::{ContextRef, Id, Kind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// An unfinished blocking task. Each number is the index of an event.
struct Task {
    context: ContextRef,
    pool: Id,
    ordered: bool,
    submitted: usize,
    queued: Option<usize>,
    started: Option<usize>,
}

/// The ordered queue of one root.
#[derive(Default)]
struct Order {
    /// The event that started the task which is running.
    running: Option<usize>,
    /// The tasks whose submitting call has returned, by the index of that event. Two calls that
    /// overlap have no order, so a task can only overtake one that was here before it was
    /// submitted.
    waiting: BTreeMap<usize, Id>,
}

struct Pool {
    size: usize,
    busy: usize,
    created: usize,
}

#[derive(Default)]
pub(super) struct Blocking {
    tasks: FxHashMap<Id, Task>,
    roots: FxHashMap<Id, Order>,
    pools: FxHashMap<Id, Pool>,
}

impl Blocking {
    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        match at.event.kind {
            Kind::PoolCreated { pool, size, .. } => {
                self.pools.insert(pool, Pool { size, busy: 0, created: at.index });
            }
            Kind::Submitted { task, context, pool, ordered, .. } => {
                let (submitted, queued, started) = (at.index, None, None);
                self.tasks
                    .insert(task, Task { context, pool, ordered, submitted, queued, started });
            }
            Kind::Queued { task: id } => {
                if let Some(task) = self.tasks.get_mut(&id)
                    && task.ordered
                    && task.started.is_none()
                {
                    task.queued = Some(at.index);
                    self.roots.entry(task.context.root).or_default().waiting.insert(at.index, id);
                }
            }
            Kind::Started { task, context } => return self.start(at, task, context),
            Kind::Finished { task } | Kind::Discarded { task } => self.end(task),
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, at: &At, id: Id, context: Option<ContextRef>) -> Verdict {
        let Some(task) = self.tasks.get_mut(&id).filter(|task| task.started.is_none()) else {
            return at.broke("blocking-runs-once", None, format!("task {id} was not waiting"));
        };
        task.started = Some(at.index);
        if context != Some(task.context) {
            let message = format!("task {id} did not run on {}, which submitted it", task.context);
            return at.broke("blocking-keeps-context", Some(task.submitted), message);
        }
        if let Some(pool) = self.pools.get_mut(&task.pool) {
            pool.busy += 1;
            if pool.busy > pool.size {
                let message = format!("a pool of {} ran {} tasks at once", pool.size, pool.busy);
                return at.broke("pool-fixed-fifo", Some(pool.created), message);
            }
        }
        if !task.ordered {
            return Ok(());
        }
        let root = task.context.root;
        let order = self.roots.entry(root).or_default();
        if let Some(other) = order.running.replace(at.index) {
            let message = format!("two ordered tasks of root {root} ran at once");
            return at.broke("ordered-blocking-serial", Some(other), message);
        }
        if let Some(queued) = task.queued.take() {
            order.waiting.remove(&queued);
        }
        match order.waiting.first_key_value() {
            Some((&queued, first)) if queued < task.submitted => {
                let message = format!("ordered task {id} overtook task {first} of root {root}");
                at.broke("ordered-blocking-serial", Some(queued), message)
            }
            _ => Ok(()),
        }
    }

    fn end(&mut self, id: Id) {
        let Some(task) = self.tasks.remove(&id) else { return };
        if let Some(order) = self.roots.get_mut(&task.context.root) {
            if let Some(queued) = task.queued {
                order.waiting.remove(&queued);
            }
            if order.running == task.started {
                order.running = None;
            }
        }
        if let (Some(pool), Some(_)) = (self.pools.get_mut(&task.pool), task.started) {
            pool.busy -= 1;
        }
    }
}
