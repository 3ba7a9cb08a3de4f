//! A reactor's loops and pools. `lifecycle` builds and closes it.

use super::{Attachments, Context, EventLoop, FailureHandler, Settings, current};
use crate::handoff::internal::internally;
use crate::handoff::sync::Mutex;
use crate::handoff::wait_group::WaitGroup;
use crate::observe::checker::Checker;
use crate::pool::{Carriers, Pool, PoolFactory};
use crate::seam::{Access, Env, Object, Site};
use crate::{Error, Result};
use reloop_model::{Id, ThreadInfo, ThreadKind};
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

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
    attachments: Attachments,
    checker: Arc<Checker>,
    live_loops: WaitGroup,
    live_workers: WaitGroup,
    is_closing: AtomicBool,
}

impl Reactor {
    /// Starts the loops and the checker. `attach` is given the new reactor's id.
    pub(crate) fn start(
        env: Env,
        settings: Settings,
        attach: impl FnOnce(Id, PoolFactory) -> Attachments,
    ) -> Result<Self> {
        let (live_loops, live_workers) = (WaitGroup::default(), WaitGroup::default());
        let checker = Checker::new(&env, settings.check_interval, settings.meters.clone());
        let mut loops = Vec::<Arc<EventLoop>>::new();
        for index in 0..settings.loops {
            let name = format!("{}event-loop-{index}", settings.thread_prefix);
            let info = ThreadInfo::new(name, ThreadKind::EventLoop);
            let started = EventLoop::start(&env, info, live_loops.join(), &settings, &checker);
            loops.push(started.inspect_err(|_| stop_all(&loops))?);
        }
        let started = checker.start(&settings.thread_prefix, live_loops.join());
        started.inspect_err(|_| stop_all(&loops))?;
        let pools = PoolFactory {
            env: env.clone(),
            thread_prefix: settings.thread_prefix.clone(),
            live_workers: live_workers.clone(),
            checker: checker.clone(),
            meters: settings.meters.clone(),
            time_limit: settings.worker_time_limit,
        };
        let runtimes = loops.iter().filter_map(|event_loop| event_loop.runtime.clone()).collect();
        let carriers = Carriers::new(
            &env,
            &settings.thread_prefix,
            settings.cores,
            settings.max_virtual_threads,
            runtimes,
            live_workers.clone(),
        );
        let id = env.next_id();
        Ok(Self(Arc::new(Shared {
            id,
            checker,
            env,
            object: Object::new(),
            loops,
            rotation: AtomicUsize::new(0),
            acceptor: Mutex::new(None),
            default_pool: pools.create(None, settings.workers, None),
            virtual_pool: pools.create_virtual(carriers),
            attachments: attach(id, pools),
            settings,
            live_loops,
            live_workers,
            is_closing: AtomicBool::new(false),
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
            let index = current::with(|state| {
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

    /// Whether `close` has been called.
    pub(crate) fn is_closing(&self) -> bool {
        self.0.is_closing.load(Ordering::Acquire)
    }

    /// From now on no server starts, and nothing is deployed.
    pub(crate) fn begin_closing(&self) {
        self.0.is_closing.store(true, Ordering::Release);
    }

    /// Stops the checker and every loop. Each loop first runs what it has queued.
    pub(crate) fn stop_loops(&self) {
        self.0.checker.stop();
        let acceptor = self.0.acceptor.lock().take();
        stop_all(&self.0.loops);
        stop_all(acceptor.as_slice());
    }

    /// The threads of its loops and of its checker.
    pub(crate) fn live_loops(&self) -> &WaitGroup {
        &self.0.live_loops
    }

    /// Its workers and carriers.
    pub(crate) fn live_workers(&self) -> &WaitGroup {
        &self.0.live_workers
    }

    pub(crate) fn switch_point(&self, site: Site) {
        self.0.object.touch(Access::Write, site);
    }

    pub(crate) fn next_event_loop(&self) -> &Arc<EventLoop> {
        &self.0.loops[self.next_loop()]
    }

    fn next_loop(&self) -> usize {
        internally(|| self.0.rotation.fetch_add(1, Ordering::Relaxed)) % self.loops()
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

    pub(crate) fn attachments(&self) -> &Attachments {
        &self.0.attachments
    }

    pub(crate) fn failure_handler(&self) -> Option<&FailureHandler> {
        self.0.settings.on_failure.as_ref()
    }
}

fn stop_all(loops: &[Arc<EventLoop>]) {
    for event_loop in loops {
        event_loop.stop();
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
