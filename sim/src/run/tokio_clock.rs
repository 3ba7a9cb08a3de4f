//! One paused tokio runtime, kept in step with virtual time, so that `tokio::time` works without the
//! interposing, where tokio cannot see the simulated clock.

use super::loops::{tokio_builder, under_own_name};
use super::platform::{park, waker};
use crate::os::World;
use crate::schedule::RunError;
use crate::threads::Stack;
use reloop::platform::{Driver, LoopRuntime, Turn, Wait};
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use tokio::runtime::{Handle, Runtime};
use tokio::time::Instant;

/// tokio's timers fall on whole milliseconds.
const TICK: u64 = 1_000_000;
/// A tokio timer further off than this, a year, counts as never.
const HORIZON: u64 = 365 * 24 * 3_600 * 1_000_000_000;

pub(super) struct TokioClock {
    runtime: Runtime,
    origin: Instant,
}

impl TokioClock {
    pub(super) fn new(world: &World) -> io::Result<Self> {
        let runtime = tokio_builder(world.plan.seed, 0).start_paused(true).build()?;
        world.runtime.get_or_init(|| runtime.handle().clone());
        let origin = {
            let _entered = runtime.enter();
            Instant::now()
        };
        Ok(Self { runtime, origin })
    }

    /// A task of this runtime would run on no loop of ours. Returns whether there is one.
    pub(super) fn refuse_tasks(&self, world: &World) -> bool {
        let has_tasks = self.runtime.metrics().num_alive_tasks() > 0;
        if has_tasks {
            world.lock().fail(RunError::Uncontrolled {
                what: "called `tokio::spawn`, which cannot be simulated here".into(),
                advice: "Use `reloop::spawn`.".into(),
                stack: Stack::default(),
            });
        }
        has_tasks
    }

    /// Lets time pass up to `limit`, or until a tokio timer wakes a thread. Returns the new time,
    /// or `None` if there was no limit and no such timer.
    pub(super) fn advance(&self, world: &World, limit: Option<u64>) -> Option<u64> {
        if self.refuse_tasks(world) {
            return None;
        }
        let _entered = self.runtime.enter();
        let target = limit.unwrap_or(world.now().saturating_add(HORIZON));
        let last_tick = target / TICK * TICK;
        if last_tick > world.now() {
            let was_interrupted = self.runtime.block_on(self.sleep_until(world, last_tick));
            if was_interrupted {
                return Some(self.now());
            }
            limit?;
        }
        // The first poll moves the clock, and no timer lies in what is left.
        let rest =
            pin!(tokio::time::advance(Duration::from_nanos(target.saturating_sub(self.now()))));
        _ = rest.poll(&mut Context::from_waker(Waker::noop()));
        Some(self.now())
    }

    fn now(&self) -> u64 {
        (Instant::now() - self.origin).as_nanos() as u64
    }

    /// A paused runtime jumps from timer to timer by itself, and there is no asking for its next.
    async fn sleep_until(&self, world: &World, time: u64) -> bool {
        let mut sleep = pin!(tokio::time::sleep_until(self.origin + Duration::from_nanos(time)));
        let mut is_armed = false;
        poll_fn(|cx| {
            let mut state = world.lock();
            if std::mem::replace(&mut is_armed, true) && state.set_interrupt(None).is_none() {
                return Poll::Ready(true);
            }
            let poll = sleep.as_mut().poll(cx);
            state.set_interrupt(poll.is_pending().then(|| cx.waker().clone()));
            poll.map(|()| false)
        })
        .await
    }
}

/// A loop that parks in the scheduler.
pub(super) struct ParkingDriver(pub(super) Arc<World>);

impl Driver for ParkingDriver {
    fn runtime(&self) -> Option<Arc<dyn LoopRuntime>> {
        // Every simulated thread has it entered already.
        None
    }

    fn run(self: Box<Self>, turn: &mut dyn FnMut(&Waker) -> Turn) {
        let (world, waker) = (&self.0, waker(&self.0));
        let run = async {
            loop {
                match turn(&waker) {
                    Turn::FirstJob | Turn::Again => {}
                    Turn::Idle(until) => park(world, Wait::Idle, until),
                    Turn::Done => break,
                }
            }
        };
        // There tokio refuses its own blocking calls, as it does natively.
        under_own_name(|| Handle::current().block_on(tokio::task::unconstrained(run)));
    }
}
