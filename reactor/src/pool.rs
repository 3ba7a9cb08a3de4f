//! Where blocking work runs: a fixed number of workers, started as they are needed, or a new
//! virtual thread for each task.

use crate::census::{Census, Member};
use crate::handoff::backlog::{Backlog, Popped, Pushed};
use crate::platform::{Access, Env, Object, Wait};
use crate::thread::{Thread, ThreadKind, wait};
use crate::virtual_thread::Carriers;
use crate::{Error, Site, unwind};
use reloop_model::{Id, Kind, ThreadInfo};
use std::ops::Deref;
use std::sync::Arc;

/// Dropping it unrun is how it learns that its pool has closed.
pub(crate) struct Work {
    pub(crate) site: Site,
    pub(crate) run: Box<dyn FnOnce() + Send>,
}

impl Work {
    pub(crate) fn perform(self) {
        if let Err(error) = unwind::catch(self.run) {
            tracing::error!("a destructor {error}");
        }
    }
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
    /// If set, these run the work, and the backlog stays empty.
    carriers: Option<Carriers>,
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
        let pool = self.assemble(name, size, None);
        self.env.trace(|| Kind::PoolCreated {
            pool: pool.id,
            name: pool.name.to_string().into(),
            size,
        });
        pool
    }

    pub(crate) fn create_virtual(&self, carriers: Carriers) -> Pool {
        self.assemble(Some("virtual"), carriers.count, Some(carriers))
    }

    fn assemble(&self, name: Option<&str>, size: usize, carriers: Option<Carriers>) -> Pool {
        let (is_named, name) = (name.is_some(), name.unwrap_or("worker"));
        Pool(Arc::new(Inner {
            id: self.env.next_id(),
            carriers,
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
        if let Some(carriers) = &self.carriers {
            return carriers.submit(work);
        }
        match self.backlog.push(work) {
            Pushed::Queued => {}
            Pushed::NeedsWorker(number) => self.start_worker(number),
            Pushed::Refused(work) => return Err(work),
        }
        Ok(())
    }

    /// Drops the work that has not begun. Running work goes on to its end.
    pub(crate) fn close(&self) {
        self.carriers.iter().for_each(Carriers::close);
        self.backlog.close().into_iter().for_each(unwind::discard);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.backlog.is_closed()
    }

    /// Why work was dropped unrun.
    pub(crate) fn refusal(&self) -> Error {
        match &self.carriers {
            Some(carriers) if carriers.is_closed() => Error::Closed,
            Some(carriers) => Error::NoStack { alive: carriers.alive() },
            None => Error::PoolClosed { pool: self.name.clone() },
        }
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
                    work.perform();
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
