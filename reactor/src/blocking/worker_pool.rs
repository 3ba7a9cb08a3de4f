//! Named pools, shared by name and counted by handle.

use super::Order;
use crate::completion::Purpose;
use crate::context::HookGuard;
use crate::handoff::internal::internally;
use crate::handoff::sync::Mutex;
use crate::pool::{Pool, PoolFactory};
use crate::seam::{Access, Object, Site};
use crate::{Completion, Context, Error, Reactor, Result};
use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A reactor's named pools.
pub(crate) struct NamedPools {
    object: Object,
    factory: PoolFactory,
    /// `None` once the reactor has closed.
    pools: Mutex<Option<Counted>>,
}

/// Each pool by its name, with the number of references to it.
type Counted = BTreeMap<Arc<str>, (Pool, usize)>;

impl Reactor {
    pub(crate) fn named_pools(&self) -> &NamedPools {
        self.attachments().named_pools.get()
    }
}

impl NamedPools {
    pub(crate) fn new(factory: PoolFactory) -> Self {
        Self { object: Object::new(), factory, pools: Mutex::new(Some(BTreeMap::new())) }
    }

    fn acquire(&self, name: &str, size: usize, limit: Option<Duration>) -> Result<Pool> {
        let mut pools = self.pools.lock();
        let entry = pools.as_mut().ok_or(Error::Closed)?.entry(name.into());
        let (pool, references) =
            entry.or_insert_with(|| (self.factory.create(Some(name), size, limit), 0));
        *references += 1;
        Ok(pool.clone())
    }

    fn release(&self, pool: &Pool) {
        let mut guard = self.pools.lock();
        let Some(pools) = guard.as_mut() else { return };
        let Some((_, references)) = pools.get_mut(&pool.name) else { return };
        *references -= 1;
        if *references == 0 {
            pools.remove(&pool.name);
            drop(guard);
            pool.close();
        }
    }

    pub(crate) fn close(&self) {
        let pools = self.pools.lock().take();
        for (pool, _) in pools.unwrap_or_default().into_values() {
            pool.close();
        }
    }
}

/// One reference to a named pool, from [`Reactor::worker_pool`]. Clones share that reference.
///
/// Dropping it does not release the pool; [`close`](Self::close) does, and so does undeploying
/// the verticle that took it.
#[derive(Clone)]
pub struct WorkerPool(Arc<Reference>);

struct Reference {
    reactor: Reactor,
    pool: Pool,
    released: AtomicBool,
    hook_guard: Mutex<Option<HookGuard>>,
}

impl Reactor {
    /// A reference to the pool called `name`, whose threads are `name-0`, `name-1` and so on.
    /// If the pool exists, it keeps the size that its first creator gave.
    #[track_caller]
    pub fn worker_pool(&self, name: &str, size: usize) -> Result<WorkerPool> {
        self.owned_pool_reference(name, size, None, Location::caller())
    }

    /// As [`worker_pool`](Self::worker_pool), with the time after which the checker warns of one
    /// of its tasks. The first creator's limit holds.
    #[track_caller]
    pub fn worker_pool_with_time_limit(
        &self,
        name: &str,
        size: usize,
        limit: Duration,
    ) -> Result<WorkerPool> {
        self.owned_pool_reference(name, size, Some(limit), Location::caller())
    }

    /// A reference that is also released when the calling verticle, if any, is undeployed.
    fn owned_pool_reference(
        &self,
        name: &str,
        size: usize,
        limit: Option<Duration>,
        site: Site,
    ) -> Result<WorkerPool> {
        let pool = self.pool_reference(name, size, limit, site)?;
        if let Some(context) = Context::current().filter(|context| context.reactor() == self) {
            let owned = pool.clone();
            let hook_guard = context.on_release(move || owned.close_at(site));
            let hook_guard = hook_guard.inspect_err(|_| pool.close_at(site))?;
            *pool.0.hook_guard.lock() = hook_guard;
        }
        Ok(pool)
    }

    pub(crate) fn pool_reference(
        &self,
        name: &str,
        size: usize,
        limit: Option<Duration>,
        site: Site,
    ) -> Result<WorkerPool> {
        if size == 0 {
            return Err(Error::Invalid(format!("worker pool {name:?} needs at least 1 thread")));
        }
        self.named_pools().object.touch(Access::Write, site);
        let pool = self.named_pools().acquire(name, size, limit)?;
        let (released, hook_guard) = Default::default();
        Ok(WorkerPool(Arc::new(Reference { reactor: self.clone(), pool, released, hook_guard })))
    }
}

impl WorkerPool {
    /// As [`Context::execute_blocking`](crate::Context::execute_blocking), on this pool.
    ///
    /// The order is that of the *caller's* root, so one root's ordered tasks run one at a time
    /// however large the pool is.
    #[track_caller]
    pub fn execute_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Completion<T> {
        self.submit(&self.0.reactor.context(), Order::Ordered, Location::caller(), work)
    }

    /// Runs `work` as soon as one of this pool's workers is free.
    #[track_caller]
    pub fn execute_blocking_unordered<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Completion<T> {
        self.submit(&self.0.reactor.context(), Order::Unordered, Location::caller(), work)
    }

    /// The most tasks that it runs at once.
    pub fn size(&self) -> usize {
        self.0.pool.size
    }

    /// Releases this reference, which then takes no more tasks; a second call does nothing. The
    /// last release closes the pool: running tasks finish, and the rest fail with
    /// [`Error::PoolClosed`].
    #[track_caller]
    pub fn close(&self) {
        self.close_at(Location::caller());
    }

    pub(crate) fn close_at(&self, site: Site) {
        let pools = self.0.reactor.named_pools();
        pools.object.touch(Access::Write, site);
        let _hook_guard = self.0.hook_guard.lock().take();
        if !internally(|| self.0.released.swap(true, Ordering::AcqRel)) {
            pools.release(&self.0.pool);
        }
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.0.pool
    }

    pub(crate) fn submit<T: Send + 'static>(
        &self,
        context: &Context,
        order: Order,
        site: Site,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Completion<T> {
        let Reference { reactor, pool, released, .. } = &*self.0;
        reactor.named_pools().object.touch(Access::Read, site);
        if released.load(Ordering::Acquire) {
            let purpose =
                Purpose { what: "blocking task", if_dropped: pool.refusal(), origin: site };
            // The promise is dropped at once, which fails the completion with `if_dropped`.
            let (_, refused) = context.promise_for(purpose);
            return refused;
        }
        context.submit(pool, order, site, work)
    }
}

impl fmt::Debug for WorkerPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Reference { pool, .. } = &*self.0;
        f.debug_struct("WorkerPool").field("name", &pool.name).field("size", &pool.size).finish()
    }
}
