//! What the reactor keeps for each thread. It is one value, so that a coroutine can take it along.

use super::Thread;
use crate::Context;
use crate::checker::Watch;
use crate::event_loop::OwnJobs;
use crate::event_queue::Handler;
use crate::platform::{self, Env, Platform};
use crate::spans::SavedSpans;
use crate::task::LocalFutures;
use crate::time::Instant;
use crate::virtual_thread::Suspender;
use reloop_model::{Id, ThreadId, ThreadInfo, ThreadKind};
use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

pub(crate) struct ThreadState {
    pub(crate) env: Env,
    pub(crate) thread: Thread,
    pub(crate) context: RefCell<Option<Context>>,
    /// The loop that this thread runs.
    pub(crate) event_loop: Cell<Option<Id>>,
    pub(crate) own_jobs: OwnJobs,
    pub(crate) local_futures: LocalFutures,
    /// A reactor, and the loop of it that this thread gets when it has no context.
    pub(crate) lent_loop: Cell<Option<(Id, usize)>>,
    /// `Some` inside `block_on`, which then keeps time for the sleeps that it polls.
    pub(crate) alarms: RefCell<Option<Vec<(Instant, Waker)>>>,
    /// What a worker or a virtual thread is running from a context's event queue.
    pub(crate) handler: RefCell<Option<Handler>>,
    /// Set on a worker.
    pub(crate) watch: OnceCell<Arc<Watch>>,
    /// Set on a virtual thread.
    pub(crate) suspender: OnceCell<Rc<Suspender>>,
    /// The values of `thread_local!`, by the address of their key.
    pub(super) values: RefCell<Vec<(usize, Rc<dyn Any>)>>,
}

impl ThreadState {
    pub(crate) fn new(env: Env, thread: Thread) -> Rc<Self> {
        Rc::new(Self {
            env,
            thread,
            context: RefCell::default(),
            event_loop: Cell::default(),
            own_jobs: OwnJobs::default(),
            local_futures: LocalFutures::default(),
            lent_loop: Cell::default(),
            alarms: RefCell::default(),
            handler: RefCell::default(),
            watch: OnceCell::new(),
            suspender: OnceCell::new(),
            values: RefCell::default(),
        })
    }

    #[cold]
    fn outside() -> Rc<Self> {
        let name = std::thread::current().name().unwrap_or("unnamed").to_owned();
        let info = Arc::new(ThreadInfo::new(name, ThreadKind::Other));
        Self::new(Env::new(platform::native()), Thread { id: ThreadId::OUTSIDE, info })
    }
}

std::thread_local! {
    static STATE: RefCell<Option<Rc<ThreadState>>> = const { RefCell::new(None) };
}

/// Lends the calling thread's state. `use_it` may switch threads.
#[inline]
pub(crate) fn with<R>(use_it: impl FnOnce(&ThreadState) -> R) -> R {
    let state =
        STATE.try_with(|state| state.borrow_mut().get_or_insert_with(ThreadState::outside).clone());
    use_it(&state.unwrap_or_else(|_| ThreadState::outside()))
}

/// As [`with`], but a thread that has no state is given none.
#[inline]
pub(crate) fn peek<R>(look: impl FnOnce(Option<&ThreadState>) -> R) -> R {
    let state = STATE.try_with(|state| state.borrow().clone());
    look(state.ok().flatten().as_deref())
}

/// The state of a thread that is not running, for whoever runs several on one OS thread.
#[derive(Default)]
pub struct SavedThread(Option<Rc<ThreadState>>, SavedSpans);

impl SavedThread {
    /// Trades places with the running thread's state.
    #[inline]
    pub fn swap(&mut self) {
        STATE.with_borrow_mut(|state| std::mem::swap(state, &mut self.0));
        self.1.swap();
    }
}

/// Runs `body` as the whole life of the registered thread `id` of `platform`.
pub fn run_as(
    platform: Arc<dyn Platform>,
    id: ThreadId,
    info: Arc<ThreadInfo>,
    body: impl FnOnce(),
) {
    live(Env::new(platform), Thread { id, info }, body);
}

pub(crate) fn live(env: Env, thread: Thread, body: impl FnOnce()) {
    struct Life(SavedThread);
    impl Drop for Life {
        fn drop(&mut self) {
            // The destructors of thread-locals still run as this thread.
            drop(with(|state| state.values.take()));
            self.0.swap();
        }
    }
    let mut life = Life(SavedThread(Some(ThreadState::new(env, thread)), SavedSpans::default()));
    life.0.swap();
    body();
}
