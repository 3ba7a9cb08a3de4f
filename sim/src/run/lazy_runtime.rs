//! A loop with a tokio runtime of its own, as it has natively, that pays only for what it uses.
//!
//! The runtime is built when code first runs that could ask for it. Until that code spawns a task,
//! sets a timer or opens a socket there, the runtime has nothing to do, and the loop parks in the
//! scheduler. The runtime's epoll tells us of a socket, and the scheduler looks out for the rest.

use super::loops::{turn_inside_tokio, under_own_name};
use super::platform::{park, waker};
use super::tokio_clock;
use crate::os::net::lock;
use crate::os::{World, clock};
use crate::schedule::{Mishap, RuntimeUsage};
use crate::threads::captures;
use reloop::platform::{Driver, LoopRuntime, Turn, Wait};
use std::future::poll_fn;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::{Poll, Waker};
use tokio::runtime::{Handle, Runtime};

/// tokio sets aside room for this many events.
const EVENTS_PER_TICK: usize = 32;

struct LazyRuntime {
    world: Weak<World>,
    usage: Arc<RuntimeUsage>,
    handle: OnceLock<Option<Handle>>,
    /// Until the loop takes it.
    runtime: Mutex<Option<Owned>>,
}

/// A plain drop would wait for `spawn_blocking` tasks, and panics on another loop's thread.
struct Owned(Option<Runtime>);

impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl LazyRuntime {
    fn build(&self) -> Option<Handle> {
        let world = self.world.upgrade()?;
        let thread = reloop::platform::current_thread();
        let mut builder = tokio_clock::builder(world.plan.seed, thread.0.into());
        builder.enable_io().max_io_events_per_tick(EVENTS_PER_TICK);
        // tokio's timers fall on whole milliseconds from when their runtime was built.
        let built = clock::at_origin(|| builder.build());
        let runtime = built.inspect_err(|e| world.lock().fail(Mishap::out_of_threads(e))).ok()?;
        world.watch_own_newest_epoll(self.usage.clone().into());
        let handle = runtime.handle().clone();
        self.usage.metrics.get_or_init(|| handle.metrics());
        world.lock().watch_runtime(self.usage.clone());
        *lock(&self.runtime) = Some(Owned(Some(runtime)));
        Some(handle)
    }

    fn take(&self) -> Option<Owned> {
        lock(&self.runtime).take()
    }
}

impl LoopRuntime for LazyRuntime {
    fn handle(&self) -> Option<&Handle> {
        self.handle.get_or_init(|| self.build()).as_ref()
    }
}

pub(super) struct LazyDriver {
    world: Arc<World>,
    runtime: Arc<LazyRuntime>,
}

impl LazyDriver {
    pub(super) fn new(world: &Arc<World>) -> Self {
        let (usage, handle, runtime) = Default::default();
        let runtime = LazyRuntime { world: Arc::downgrade(world), usage, handle, runtime };
        Self { world: world.clone(), runtime: Arc::new(runtime) }
    }

    fn is_in_use(&self) -> bool {
        // What is only looked at must be no switch point.
        let _captures = captures::off();
        self.runtime.usage.is_in_use()
    }

    /// This and the next return whether the loop goes on.
    fn await_first_job(&self, turn: &mut dyn FnMut(&Waker) -> Turn, waker: &Waker) -> bool {
        while !self.is_in_use() {
            match turn(waker) {
                Turn::FirstJob | Turn::Again => break,
                Turn::Idle(until) => park(&self.world, Wait::Idle, until),
                Turn::Done => return false,
            }
        }
        true
    }

    fn run_beside_runtime(&self, turn: &mut dyn FnMut(&Waker) -> Turn, waker: &Waker) -> bool {
        let Some(handle) = self.runtime.handle() else { return false };
        handle.block_on(poll_fn(|cx| {
            if self.is_in_use() {
                return Poll::Ready(true);
            }
            match turn(waker) {
                Turn::Idle(until) if !self.is_in_use() => park(&self.world, Wait::Idle, until),
                Turn::Done => return Poll::Ready(false),
                _ => {}
            }
            // Each poll has a fresh budget, as each turn has natively.
            cx.waker().wake_by_ref();
            Poll::Pending
        }))
    }

    fn run_inside_runtime(&self, turn: &mut dyn FnMut(&Waker) -> Turn) {
        let Some(Owned(Some(runtime))) = &self.runtime.take() else { return };
        runtime.block_on(poll_fn(|cx| {
            match turn_inside_tokio(&self.world, turn, cx.waker()) {
                Turn::Done => return Poll::Ready(()),
                Turn::FirstJob | Turn::Again => cx.waker().wake_by_ref(),
                Turn::Idle(_) => {}
            }
            Poll::Pending
        }));
    }
}

impl Driver for LazyDriver {
    fn runtime(&self) -> Option<Arc<dyn LoopRuntime>> {
        Some(self.runtime.clone())
    }

    fn run(self: Box<Self>, turn: &mut dyn FnMut(&Waker) -> Turn) {
        let waker = waker(&self.world);
        self.runtime
            .usage
            .own_loop
            .get_or_init(|| (reloop::platform::current_thread(), waker.clone()));
        if !self.await_first_job(turn, &waker) {
            return;
        }
        under_own_name(&self.world.clone(), move || {
            if self.run_beside_runtime(turn, &waker) {
                self.run_inside_runtime(turn);
            }
        });
    }
}

impl Drop for LazyDriver {
    /// The runtime's tasks end with the loop, on its thread.
    fn drop(&mut self) {
        self.runtime.usage.put_to_use();
        drop(self.runtime.take());
    }
}
