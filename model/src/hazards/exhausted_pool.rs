//! `pool-exhausted`: a task waits too long for a pool whose workers are mostly held by tasks from
//! another source line.

use crate::rules::{At, Verdict};
use crate::{Id, Kind, ThreadId};
use std::collections::BTreeMap;
use std::time::Duration;

struct Task {
    id: Id,
    /// The root whose ordered queue it is in.
    queue: Option<Id>,
    site: String,
    submitted: usize,
    /// When it was submitted, plus the length of each stall and spell of work since.
    since: u64,
    worker: Option<ThreadId>,
}

struct Pool {
    name: String,
    size: usize,
    /// Unfinished, oldest first.
    tasks: Vec<Task>,
}

pub(super) struct Pools {
    limit: Duration,
    pools: BTreeMap<Id, Pool>,
    /// The time of the latest event.
    now: u64,
}

impl Pools {
    pub(super) fn new(limit: Duration) -> Self {
        Self { limit, pools: BTreeMap::new(), now: 0 }
    }

    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        // A wait only grows when time passes.
        if self.now != at.event.at {
            self.now = at.event.at;
            for pool in self.pools.values() {
                self.check(at, pool)?;
            }
        }
        let pools = self.pools.values_mut();
        match &at.event.kind {
            Kind::PoolCreated { pool, name, size } => {
                self.pools
                    .insert(*pool, Pool { name: name.to_string(), size: *size, tasks: Vec::new() });
            }
            Kind::Submitted { task, context, pool, ordered, site } => {
                let (queue, site) = (ordered.then_some(context.root), site.to_string());
                let task = Task {
                    id: *task,
                    queue,
                    site,
                    submitted: at.index,
                    since: at.event.at,
                    worker: None,
                };
                if let Some(pool) = self.pools.get_mut(pool) {
                    pool.tasks.push(task);
                }
            }
            Kind::Started { task: id, .. } => {
                for task in pools.flat_map(|pool| &mut pool.tasks) {
                    if task.id == *id {
                        task.worker = Some(at.event.thread);
                    }
                }
            }
            Kind::Stalled { duration } | Kind::Worked { duration } => {
                for task in pools.flat_map(|pool| &mut pool.tasks) {
                    task.since += duration;
                }
            }
            // A pause or a crash is not the fault of the task that it stops.
            Kind::Frozen { .. } => {
                for pool in pools {
                    pool.tasks.retain(|task| task.worker != Some(at.event.thread));
                }
            }
            Kind::Finished { task: id } | Kind::Discarded { task: id } => {
                for pool in pools {
                    pool.tasks.retain(|task| task.id != *id);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn check(&self, at: &At, pool: &Pool) -> Verdict {
        let mut holders = BTreeMap::<&str, usize>::new();
        for task in pool.tasks.iter().filter(|task| task.worker.is_some()) {
            *holders.entry(&task.site).or_default() += 1;
        }
        let is_full = holders.values().sum::<usize>() == pool.size;
        let most = holders.into_iter().max_by_key(|(_, count)| *count);
        let Some((busiest_site, held)) = most.filter(|_| is_full) else { return Ok(()) };
        // A task behind another in its ordered queue would wait even if a worker were free.
        let waits_in_order = |task: &Task| {
            let mut others = self.pools.values().flat_map(|pool| &pool.tasks);
            task.queue.is_some()
                && others.any(|other| other.queue == task.queue && other.submitted < task.submitted)
        };
        let mut waiting = pool.tasks.iter().filter(|task| task.worker.is_none());
        let Some(victim) = waiting.find(|task| task.site != busiest_site && !waits_in_order(task))
        else {
            return Ok(());
        };
        let waited = Duration::from_nanos(at.event.at.saturating_sub(victim.since));
        if waited < self.limit {
            return Ok(());
        }
        let (name, size, site) = (&pool.name, pool.size, &victim.site);
        let text = format!(
            "the task from {site} waited {waited:?} for pool {name:?}, while tasks from {busiest_site} held \
             {held} of its {size} workers; give those a named pool"
        );
        at.broke("pool-exhausted", Some(victim.submitted), text)
    }
}
