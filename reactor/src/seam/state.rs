//! What the reactor keeps for each thread.

use super::{Env, Instant, Platform, Site, Thread, Wait, native};
use reloop_model::{ThreadId, ThreadInfo, ThreadKind};
use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

pub(crate) struct ThreadState {
    pub(crate) env: Env,
    pub(crate) thread: Thread,
    /// What `context` keeps for this thread. Only that layer knows its type.
    pub(crate) context_state: OnceCell<Box<dyn Any>>,
    /// The deadlines of the sleeps that `block_on` is polling; `None` outside `block_on`.
    pub(crate) alarms: RefCell<Option<Vec<(Instant, Waker)>>>,
    /// On a worker: told when each task begins and ends, so that slow ones can be reported.
    pub(crate) watch: OnceCell<Arc<dyn Watcher>>,
    /// Set on a virtual thread.
    pub(crate) suspender: OnceCell<Rc<dyn Suspend>>,
    /// The values of Reloop's own `thread_local!`, by the address of their key.
    pub(crate) values: RefCell<Vec<(usize, Rc<dyn Any>)>>,
}

/// Hears when a worker begins and ends a task, so that a long one can be reported.
pub(crate) trait Watcher {
    /// The thread begins the handler or the task from `site`, which also ends any earlier one.
    fn begin(&self, site: Site);
    /// The thread is idle.
    fn end(&self);
}

/// How a virtual thread waits without blocking the OS thread that it runs on.
pub(crate) trait Suspend {
    /// Ends the current or next [`suspend`](Self::suspend).
    fn waker(&self) -> Waker;
    /// Lets other virtual threads run until this one is woken or `until` comes. May return early.
    fn suspend(&self, env: &Env, wait: Wait, until: Option<Instant>);
}

impl ThreadState {
    pub(crate) fn new(env: Env, thread: Thread) -> Rc<Self> {
        Rc::new(Self {
            env,
            thread,
            context_state: OnceCell::new(),
            alarms: RefCell::default(),
            watch: OnceCell::new(),
            suspender: OnceCell::new(),
            values: RefCell::default(),
        })
    }

    /// The state of a thread that Reloop did not start, made when it first calls into Reloop.
    #[cold]
    fn outside() -> Rc<Self> {
        let name = std::thread::current().name().unwrap_or("unnamed").to_owned();
        let info = Arc::new(ThreadInfo::new(name, ThreadKind::Other));
        Self::new(Env::new(native()), Thread { id: ThreadId::OUTSIDE, info })
    }
}

std::thread_local! {
    static STATE: RefCell<Option<Rc<ThreadState>>> = const { RefCell::new(None) };
}

/// Lends the calling thread's state. `use_it` may give way to another coroutine.
#[inline]
pub(crate) fn with<R>(use_it: impl FnOnce(&ThreadState) -> R) -> R {
    let state =
        STATE.try_with(|state| state.borrow_mut().get_or_insert_with(ThreadState::outside).clone());
    use_it(&state.unwrap_or_else(|_| ThreadState::outside()))
}

/// As [`with`], but it makes no state for a thread that has none.
#[inline]
pub(crate) fn peek<R>(look: impl FnOnce(Option<&ThreadState>) -> R) -> R {
    let state = STATE.try_with(|state| state.borrow().clone());
    look(state.ok().flatten().as_deref())
}

/// Makes the reactor's thread-local before any other of the calling thread, so that the others'
/// destructors can use it.
pub fn prepare_thread() {
    STATE.with(|_| ());
}

/// Runs `body` as the whole life of the registered thread `id` of `platform`.
pub fn run_as(platform: Arc<Platform>, id: ThreadId, info: Arc<ThreadInfo>, body: impl FnOnce()) {
    run_thread(Env::new(platform), Thread { id, info }, body);
}

/// Runs `body` as `thread`, and then puts the previous state back, even after a panic.
pub(crate) fn run_thread(env: Env, thread: Thread, body: impl FnOnce()) {
    struct Restore(Option<Rc<ThreadState>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            // Dropped first, so that their destructors still see this thread as current.
            drop(with(|state| state.values.take()));
            drop(STATE.replace(self.0.take()));
        }
    }
    let _restore = Restore(STATE.replace(Some(ThreadState::new(env, thread))));
    body();
}
