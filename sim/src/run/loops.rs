//! What an event loop runs on in simulation.

use super::life::under_name;
use super::platform::{park, waker};
use super::tokio_clock;
use crate::os::World;
use crate::schedule::{IdleLoop, Points};
use crate::threads::Engine;
use reloop::platform::{Driver, LoopRuntime, TokioDriver, Turn, Wait};
use reloop::time::Instant;
use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

pub(super) fn driver(world: &Arc<World>) -> io::Result<Box<dyn Driver>> {
    #[cfg(captures)]
    if world.plan.points >= Points::Calls && !world.setting.has_one_runtime(&world.plan) {
        return Ok(Box::new(super::lazy_runtime::LazyDriver::new(world)));
    }
    if world.plan.points != Points::OwnRuntimes || world.setting.has_one_runtime(&world.plan) {
        return Ok(Box::new(ParkingDriver(world.clone())));
    }
    let runtime = tokio_clock::builder(world.plan.seed, world.next_id()).build()?;
    let epoch = std::time::Instant::now() - Duration::from_nanos(world.now());
    Ok(Box::new(NativeDriver(world.clone(), Box::new(TokioDriver::new(runtime, epoch)))))
}

pub(super) fn under_own_name(world: &World, body: impl FnOnce()) {
    under_name(world.setting.engine, reloop::thread::current().name().into(), body);
}

/// One turn of a loop that then waits inside tokio, where the scheduler must still know it as idle.
pub(super) fn turn_inside_tokio(
    world: &World,
    turn: &mut dyn FnMut(&Waker) -> Turn,
    waker: &Waker,
) -> Turn {
    let set = |idle_loop| {
        let mut state = world.lock();
        state.running_thread().and_then(|it| std::mem::replace(&mut it.idle_loop, idle_loop))
    };
    drop(set(None));
    world.unwind_if_stopped();
    let outcome = turn(waker);
    let until = match outcome {
        Turn::Idle(until) => until.map(Instant::as_nanos),
        Turn::FirstJob | Turn::Again => None,
        Turn::Done => return outcome,
    };
    drop(set(Some(IdleLoop { waker: waker.clone(), until })));
    outcome
}

/// A loop that parks in the scheduler. The run's one runtime keeps its tokio timers.
struct ParkingDriver(Arc<World>);

impl Driver for ParkingDriver {
    fn runtime(&self) -> Option<Arc<dyn LoopRuntime>> {
        // Every simulated thread has it entered already.
        None
    }

    fn run(self: Box<Self>, turn: &mut dyn FnMut(&Waker) -> Turn) {
        let (world, waker) = (&self.0, waker(&self.0));
        let mut run = || loop {
            match turn(&waker) {
                Turn::FirstJob | Turn::Again => {}
                Turn::Idle(until) => park(world, Wait::Idle, until),
                Turn::Done => break,
            }
        };
        match world.runtime.get().filter(|_| world.setting.engine != Engine::SharedLocals) {
            // There tokio refuses its own blocking calls, as it does natively.
            Some(runtime) => under_own_name(world, || {
                runtime.block_on(tokio::task::unconstrained(async { run() }))
            }),
            None => run(),
        }
    }
}

/// A loop on the native driver, with tokio's timers for its own. Format 1 counts its waits.
struct NativeDriver(Arc<World>, Box<TokioDriver>);

impl Driver for NativeDriver {
    fn runtime(&self) -> Option<Arc<dyn LoopRuntime>> {
        self.1.runtime()
    }

    fn run(self: Box<Self>, turn: &mut dyn FnMut(&Waker) -> Turn) {
        let Self(world, driver) = *self;
        under_own_name(&world, || driver.run(&mut |waker| turn_inside_tokio(&world, turn, waker)));
    }
}
