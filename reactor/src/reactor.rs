//! The runtime as a whole: its loops and pools, from start to close.

use crate::builder::Settings;
use crate::bus::Routes;
use crate::census::Census;
use crate::checker::Checker;
use crate::completion::Purpose;
use crate::context::FailureHandler;
use crate::event_loop::EventLoop;
use crate::handoff::sync::Mutex;
use crate::net::Ports;
use crate::platform::{Access, Env, Object};
use crate::pool::{Pool, PoolFactory};
use crate::thread::{self, ThreadKind, state};
use crate::verticle::Family;
use crate::virtual_thread::Carriers;
use crate::worker_pool::NamedPools;
use crate::{Builder, Completion, Context, Error, Promise, Result, Site};
use reloop_model::{Id, ThreadInfo};
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Event loops and worker pools. A clone is another handle to the same reactor, which runs until
/// it is [closed](Self::close).
#[derive(Clone)]
pub struct Reactor(Arc<Shared>);

struct Shared {
    id: Id,
    env: Env,
    object: Object,
    settings: Settings,
    loops: Vec<Arc<EventLoop>>,
    rotation: AtomicUsize,
    acceptor: Mutex<Option<Arc<EventLoop>>>,
    default_pool: Pool,
    virtual_pool: Pool,
    named_pools: NamedPools,
    ports: Ports,
    routes: Arc<Routes>,
    deployments: Arc<Family>,
    checker: Arc<Checker>,
    live_loops: Census,
    live_workers: Census,
    closers: Mutex<Closers>,
}

impl Reactor {
    /// A reactor with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Settings for a new reactor.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn start(env: Env, settings: Settings) -> Result<Self> {
        let (live_loops, live_workers) = (Census::default(), Census::default());
        let checker = Checker::new(&env, settings.check_interval, settings.meters.clone());
        let mut loops = Vec::<Arc<EventLoop>>::new();
        for index in 0..settings.loops {
            let name = format!("{}event-loop-{index}", settings.thread_prefix);
            let info = ThreadInfo::new(name, ThreadKind::EventLoop);
            let started = EventLoop::start(&env, info, live_loops.join(), &settings, &checker);
            loops.push(started.inspect_err(|_| loops.iter().for_each(|other| other.stop()))?);
        }
        let started = checker.start(&settings.thread_prefix, live_loops.join());
        started.inspect_err(|_| loops.iter().for_each(|event_loop| event_loop.stop()))?;
        let pools = PoolFactory {
            env: env.clone(),
            thread_prefix: settings.thread_prefix.clone(),
            census: live_workers.clone(),
            checker: checker.clone(),
            meters: settings.meters.clone(),
            time_limit: settings.worker_time_limit,
        };
        let runtimes = loops.iter().filter_map(|event_loop| event_loop.runtime.clone()).collect();
        let carriers = Carriers::new(&env, &settings, runtimes, live_workers.clone());
        let id = env.next_id();
        Ok(Self(Arc::new(Shared {
            id,
            routes: Routes::new(id, env.clone()),
            deployments: Arc::default(),
            checker,
            env,
            object: Object::new(),
            loops,
            rotation: AtomicUsize::new(0),
            acceptor: Mutex::new(None),
            default_pool: pools.create(None, settings.workers, None),
            virtual_pool: pools.create_virtual(carriers),
            named_pools: NamedPools::new(pools),
            ports: Ports::default(),
            settings,
            live_loops,
            live_workers,
            closers: Mutex::new(Closers::Open),
        })))
    }

    /// The number of event loops.
    pub fn loops(&self) -> usize {
        self.0.loops.len()
    }

    /// The size of the default worker pool.
    pub fn workers(&self) -> usize {
        self.0.default_pool.size
    }

    /// The current context, if it is this reactor's.
    ///
    /// Any other thread gets a new root from each call, always on the same loop. Its ordered
    /// tasks are therefore in order only if it keeps one context for them.
    pub fn context(&self) -> Context {
        Context::current().filter(|context| context.reactor() == self).unwrap_or_else(|| {
            let index = state::with(|state| {
                let lent = state.lent_loop.get().filter(|(reactor, _)| *reactor == self.0.id);
                let index = lent.map_or_else(|| self.next_loop(), |(_, index)| index);
                state.lent_loop.set(Some((self.0.id, index)));
                index
            });
            self.root_on(index)
        })
    }

    /// A new root context, on the next loop in rotation.
    #[track_caller]
    pub fn new_context(&self) -> Context {
        self.switch_point(Location::caller());
        self.root_on(self.next_loop())
    }

    /// The whole life of a program: runs `main` on a new root context, closes the reactor when it
    /// returns, and blocks until the reactor's threads have ended. Refused on an event loop.
    #[track_caller]
    pub fn run<F>(self, main: impl FnOnce(Self) -> F + Send + 'static) -> Result<F::Output>
    where
        F: Future<Output: Send + 'static> + 'static,
    {
        thread::ensure_may_block()?;
        let reactor = self.clone();
        let output = self.new_context().launch(|| main(reactor)).into_completion().wait();
        drop(self.close());
        thread::block_on(self.0.live_loops.emptied())?;
        output
    }

    /// Closes in order: verticles are undeployed, the bus closes, servers stop accepting, blocking
    /// tasks that have not begun fail, running ones and virtual threads finish, and the completion
    /// settles. Then each loop runs what it has queued, drops its tasks and timers, and ends.
    ///
    /// A thread cannot be interrupted, so a blocking task that never returns holds this up.
    #[track_caller]
    pub fn close(&self) -> Completion<()> {
        let site = Location::caller();
        self.0.object.touch(Access::Write, site);
        let context = Context::current().filter(|context| context.reactor() == self);
        let purpose = Purpose { what: "close", if_dropped: Error::Closed, origin: site };
        let (promise, completion) = context.unwrap_or_else(|| self.root_on(0)).promise_for(purpose);
        let mut closers = self.0.closers.lock();
        match &mut *closers {
            Closers::Open => {
                *closers = Closers::Waiting(vec![promise]);
                drop(closers);
                self.root_on(0).spawn(Closing(self.clone()).run());
            }
            Closers::Waiting(waiting) => waiting.push(promise),
            Closers::Done => {
                drop(closers);
                promise.finish(Ok(()));
            }
        }
        completion
    }

    pub(crate) fn is_closing(&self) -> bool {
        !matches!(*self.0.closers.lock(), Closers::Open)
    }

    pub(crate) fn switch_point(&self, site: Site) {
        self.0.object.touch(Access::Write, site);
    }

    pub(crate) fn next_event_loop(&self) -> &Arc<EventLoop> {
        &self.0.loops[self.next_loop()]
    }

    fn next_loop(&self) -> usize {
        self.0.rotation.fetch_add(1, Ordering::Relaxed) % self.loops()
    }

    pub(crate) fn root_on(&self, index: usize) -> Context {
        Context::new_root(self, self.0.loops[index].clone())
    }

    /// A new root on the acceptor's thread, which starts on first use.
    pub(crate) fn acceptor(&self) -> Result<Context> {
        let mut acceptor = self.0.acceptor.lock();
        if self.is_closing() {
            return Err(Error::Closed);
        }
        let event_loop = match &*acceptor {
            Some(running) => running,
            None => {
                let name = format!("{}acceptor", self.0.settings.thread_prefix);
                let info = ThreadInfo::new(name, ThreadKind::Acceptor);
                let Shared { env, live_loops, settings, checker, .. } = &*self.0;
                acceptor.insert(EventLoop::start(env, info, live_loops.join(), settings, checker)?)
            }
        };
        Ok(Context::new_root(self, event_loop.clone()))
    }

    pub(crate) fn env(&self) -> &Env {
        &self.0.env
    }

    pub(crate) fn default_pool(&self) -> &Pool {
        &self.0.default_pool
    }

    pub(crate) fn virtual_pool(&self) -> &Pool {
        &self.0.virtual_pool
    }

    pub(crate) fn named_pools(&self) -> &NamedPools {
        &self.0.named_pools
    }

    pub(crate) fn routes(&self) -> &Arc<Routes> {
        &self.0.routes
    }

    pub(crate) fn deployments(&self) -> &Arc<Family> {
        &self.0.deployments
    }

    pub(crate) fn ports(&self) -> &Ports {
        &self.0.ports
    }

    pub(crate) fn failure_handler(&self) -> Option<&FailureHandler> {
        self.0.settings.on_failure.as_ref()
    }
}

/// Who waits for the close.
enum Closers {
    Open,
    Waiting(Vec<Promise<()>>),
    Done,
}

/// A close in progress. Its last step is its drop, so that no waiter is left if it is cut short.
struct Closing(Reactor);

impl Closing {
    async fn run(self) {
        let shared = &self.0.0;
        shared.deployments.dismiss().await;
        shared.routes.close();
        shared.ports.close();
        shared.named_pools.close();
        shared.default_pool.close();
        shared.virtual_pool.close();
        shared.live_workers.emptied().await;
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        let shared = &self.0.0;
        let closers = std::mem::replace(&mut *shared.closers.lock(), Closers::Done);
        if let Closers::Waiting(waiting) = closers {
            waiting.into_iter().for_each(|promise| promise.finish_quietly(Ok(())));
        }
        shared.checker.stop();
        let acceptor = shared.acceptor.lock().take();
        shared.loops.iter().chain(&acceptor).for_each(|event_loop| event_loop.stop());
    }
}

impl PartialEq for Reactor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Reactor {}

impl fmt::Debug for Reactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut reactor = f.debug_struct("Reactor");
        reactor.field("loops", &self.loops()).field("workers", &self.workers()).finish()
    }
}
