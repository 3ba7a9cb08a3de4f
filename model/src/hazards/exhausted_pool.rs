//! `pool-exhausted`.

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
    /// When it was submitted, moved on by each stall.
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
    /// The time of the last look.
    now: u64,
}

impl Pools {
    pub(super) fn new(limit: Duration) -> Self {
        Self { limit, pools: BTreeMap::new(), now: 0 }
    }

    pub(super) fn observe(&mut self, at: At) -> Verdict {
        if std::mem::replace(&mut self.now, at.event.at) != at.event.at {
            self.pools.values().try_for_each(|pool| self.look(at, pool))?;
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
                self.pools.entry(*pool).and_modify(|pool| pool.tasks.push(task));
            }
            Kind::Started { task: id, .. } => {
                pools
                    .flat_map(|pool| &mut pool.tasks)
                    .filter(|task| task.id == *id)
                    .for_each(|task| task.worker = Some(at.event.thread));
            }
            Kind::Stalled { duration } => {
                pools.flat_map(|pool| &mut pool.tasks).for_each(|task| task.since += duration);
            }
            // A pause or a crash is not the fault of the task that it stops.
            Kind::Frozen { .. } => {
                pools.for_each(|pool| {
                    pool.tasks.retain(|task| task.worker != Some(at.event.thread))
                });
            }
            Kind::Finished { task: id } | Kind::Discarded { task: id } => {
                pools.for_each(|pool| pool.tasks.retain(|task| task.id != *id));
            }
            _ => {}
        }
        Ok(())
    }

    fn look(&self, at: At, pool: &Pool) -> Verdict {
        let mut holders = BTreeMap::<&str, usize>::new();
        for task in pool.tasks.iter().filter(|task| task.worker.is_some()) {
            *holders.entry(&task.site).or_default() += 1;
        }
        let is_full = holders.values().sum::<usize>() == pool.size;
        let most = holders.into_iter().max_by_key(|(_, count)| *count);
        let Some((hog, held)) = most.filter(|_| is_full) else { return Ok(()) };
        let waits_in_order = |task: &Task| {
            let mut others = self.pools.values().flat_map(|pool| &pool.tasks);
            task.queue.is_some()
                && others.any(|other| other.queue == task.queue && other.submitted < task.submitted)
        };
        let mut waiting = pool.tasks.iter().filter(|task| task.worker.is_none());
        let Some(victim) = waiting.find(|task| task.site != hog && !waits_in_order(task)) else {
            return Ok(());
        };
        let waited = Duration::from_nanos(at.event.at.saturating_sub(victim.since));
        if waited < self.limit {
            return Ok(());
        }
        let (name, size, site) = (&pool.name, pool.size, &victim.site);
        let text = format!(
            "the task from {site} waited {waited:?} for pool {name:?}, while tasks from {hog} held \
             {held} of its {size} workers; give those a named pool"
        );
        at.broke("pool-exhausted", Some(victim.submitted), text)
    }
}
