//! A fixed-size pool of worker threads, started as they are needed.

use crate::census::{Census, Member};
use crate::handoff::backlog::{Backlog, Popped, Pushed};
use crate::platform::{Access, Env, Object, Wait};
use crate::thread::{Thread, ThreadKind, wait};
use crate::{Site, unwind};
use reloop_model::{Id, Kind, ThreadInfo};
use std::ops::Deref;
use std::sync::Arc;

/// Dropping it unrun is how it learns that its pool has closed.
pub(crate) struct Work {
    pub(crate) site: Site,
    pub(crate) run: Box<dyn FnOnce() + Send>,
}

#[derive(Clone)]
pub(crate) struct Pool(Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) id: Id,
    pub(crate) name: Arc<str>,
    pub(crate) size: usize,
    pub(crate) object: Object,
    is_named: bool,
    thread_prefix: String,
    backlog: Backlog<Work>,
    census: Census,
    env: Env,
}

/// What all the pools of a reactor have in common.
pub(crate) struct PoolFactory {
    pub(crate) env: Env,
    pub(crate) thread_prefix: String,
    pub(crate) census: Census,
}

impl PoolFactory {
    /// With no name, the default pool.
    pub(crate) fn create(&self, name: Option<&str>, size: usize) -> Pool {
        let (is_named, name) = (name.is_some(), name.unwrap_or("worker"));
        let id = self.env.next_id();
        self.env.trace(|| Kind::PoolCreated { pool: id, name: name.to_owned().into(), size });
        Pool(Arc::new(Inner {
            id,
            name: name.into(),
            size,
            object: Object::new(),
            is_named,
            thread_prefix: self.thread_prefix.clone(),
            backlog: Backlog::new(size),
            census: self.census.clone(),
            env: self.env.clone(),
        }))
    }
}

impl Pool {
    /// Has no switch point. Gives the work back if the pool is closed.
    pub(crate) fn submit(&self, work: Work) -> Result<(), Work> {
        match self.backlog.push(work) {
            Pushed::Queued => {}
            Pushed::NeedsWorker(number) => self.start_worker(number),
            Pushed::Refused(work) => return Err(work),
        }
        Ok(())
    }

    /// Drops the work that has not begun. Running work goes on to its end.
    pub(crate) fn close(&self) {
        drop(self.backlog.close());
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.backlog.is_closed()
    }

    fn start_worker(&self, number: usize) {
        let name = format!("{}{}-{number}", self.thread_prefix, self.name);
        let mut info = ThreadInfo::new(name, ThreadKind::Worker);
        info.pool = self.is_named.then(|| self.name.to_string());
        let worker = Worker { pool: self.clone(), number, _member: self.census.join() };
        if let Err(error) = Thread::register(&self.env, info).start(&self.env, || worker.work()) {
            tracing::error!("pool {:?} could not start a worker: {error}", self.name);
        }
    }
}

impl Deref for Pool {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

impl PartialEq for Pool {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

struct Worker {
    pool: Pool,
    number: usize,
    _member: Member,
}

impl Worker {
    fn work(self) {
        let waker = wait::waker();
        loop {
            match self.pool.backlog.pop(self.number, &waker) {
                Popped::Work(work) => {
                    self.pool.env.switch_point(Access::Dispatch, None, work.site);
                    if let Err(error) = unwind::catch(work.run) {
                        tracing::error!("a destructor {error}");
                    }
                }
                Popped::Idle => wait::park(Wait::Idle, None),
                Popped::Closed => return,
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        drop(self.pool.backlog.retire(self.number));
    }
}
