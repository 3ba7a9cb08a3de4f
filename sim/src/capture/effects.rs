//! What each captured call does inside a simulation. Nothing here unwinds.

use super::Word;
use crate::engine::{Blocked, Engine, World, here, os_threads};
use crate::failure::{Cause, FailureKind};
use reloop_model::{Kind, Site, ThreadId, ThreadInfo, ThreadKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// 2025-01-01 00:00:00 UTC.
pub(super) const WALL_ORIGIN: Duration = Duration::from_secs(1_735_689_600);
/// Far enough from zero that code can subtract from `Instant::now()`.
pub(super) const MONOTONIC_ORIGIN: Duration = Duration::from_secs(1_000_000);

pub(super) fn now() -> Duration {
    Duration::from_nanos(here::with(|world| world.now()).unwrap_or(0))
}

pub(super) fn read_clock(origin: Duration) -> Duration {
    if origin == MONOTONIC_ORIGIN {
        here::with(|world| world.may_have_tokio_timers.store(true, Relaxed));
    }
    origin + now()
}

pub(super) fn fill_random(buffer: &mut [u8]) {
    here::with(|world| world.lock().fill_system_random(buffer));
}

/// False on the scheduler's own stack, whose waits are real.
pub(super) fn may_block() -> bool {
    here::with(|world| world.lock().current.is_some()).unwrap_or(false)
}

fn deadline(world: &World, after: Duration) -> u64 {
    world.now().saturating_add(after.as_nanos().try_into().unwrap_or(u64::MAX))
}

pub(super) fn sleep(length: Duration) {
    here::with(|world| {
        let until = deadline(world, length);
        let mut state = world.lock();
        let Some(me) = state.current else { return };
        let site = Site::from(String::from("std::thread::sleep"));
        state.record(world.now(), me, Kind::Sleeps { duration: until - world.now(), site });
        drop(state);
        while world.block(Blocked::StdSleep, Some(until)) && world.now() < until {}
    });
}

/// std's locks and channels yield a few times while they spin, and how often can depend on outside
/// threads. So only a long run of yields gives way, for a time that grows as the run goes on.
pub(super) fn yield_now() {
    const YIELDS_PER_PAUSE: u64 = 256;
    const LONGEST_PAUSE: u64 = 1_000_000;
    here::with(|world| {
        let yields = world.lock().count_std_yield();
        if yields > 0 && yields.is_multiple_of(YIELDS_PER_PAUSE) {
            world.block(Blocked::StdYield, Some(world.now() + yields.min(LONGEST_PAUSE)));
        }
    });
}

/// False if the time ran out. A return with no wake is allowed, as it is to the kernel.
pub(super) fn futex_wait(
    word: Word,
    limit: Option<Duration>,
    wait_for_real: impl FnOnce(Duration) -> bool,
) -> bool {
    here::with(|world| {
        // The holder may be outside the simulation. Waiting for it in real time leaves no mark.
        let patience = world.plan.patience;
        // Teardown comes back here many times for a mutex that is never released.
        let may_wait = word.is_mutex() && !patience.is_zero() && !world.lock().has_stopped();
        let let_go = may_wait && wait_for_real(patience);
        if let_go || word.has_changed() {
            return true;
        }
        // Real time never stands still: std waits again until more than its limit has passed.
        let until = limit.map(|limit| deadline(world, limit.max(Duration::from_nanos(1))));
        world.block(Blocked::Futex(word), until);
        until.is_none_or(|until| world.now() < until)
    })
    .unwrap_or(true)
}

pub(super) fn futex_wake(address: usize, count: usize) -> usize {
    here::with(|world| world.lock().wake_futex(address, count)).unwrap_or(0)
}

pub(super) fn refuse_network(what: &str) {
    here::with(|world| {
        let _off = super::off();
        let headline = format!("the scenario {what}, which no seed can control");
        let mut cause = Cause::new(FailureKind::Uncontrolled, headline);
        cause.details.push(
            "Use `reloop::net::{listen, connect}` or `reloop::http` in place of `std::net` and \
             `tokio::net`, and `reloop_sim::StandIn` in place of a database client."
                .into(),
        );
        cause.details.extend(crate::failure::callers());
        world.lock().fail(cause);
    });
}

/// A thread that the scenario starts through libc, as `std::thread::spawn` does.
#[derive(Clone)]
pub(super) struct Guest {
    world: Arc<World>,
    id: ThreadId,
    info: Arc<ThreadInfo>,
}

impl Guest {
    /// `None` if this run cannot schedule it. The run is then repeated on an engine that can.
    pub(super) fn invite() -> Option<Self> {
        here::with(|world| {
            let mut state = world.lock();
            if world.plan.engine != Engine::Runtimes {
                let why = "it starts threads through std or tokio's `spawn_blocking`";
                state.need(Engine::Runtimes, why);
            }
            if state.has_stopped() {
                return None;
            }
            let name = format!("std-thread-{}", state.guests.len());
            let info = Arc::new(ThreadInfo::new(name, ThreadKind::Other));
            let id = state.register(&info);
            state.join_own_process(id);
            state.thread(id).gate = Some(Arc::default());
            Some(Self { world: world.clone(), id, info })
        })
        .flatten()
    }

    /// The thread exists, and may be given a turn.
    pub(super) fn admit(self, handle: usize) {
        let mut state = self.world.lock();
        state.guests.push((handle, self.id));
        state.begin(self.id, None);
    }

    pub(super) fn live<T>(self, body: impl FnOnce() -> T) -> T {
        let mut output = None;
        let platform = self.world.platform();
        os_threads::live(&self.world, self.id, || {
            reloop::platform::run_as(platform, self.id, self.info, || output = Some(body()));
        });
        output.unwrap_or_else(|| std::process::abort())
    }
}

/// Waits until the real join will not block. False if the run stopped, so that it might for ever.
pub(super) fn join(handle: usize) -> bool {
    here::with(|world| {
        loop {
            let mut state = world.lock();
            // libc reuses the handles of threads that have ended.
            let Some(&(_, guest)) = state.guests.iter().rfind(|guest| guest.0 == handle) else {
                return !state.has_stopped();
            };
            if state.thread(guest).is_done() || !here::is_in(world) {
                return true;
            }
            state.thread(guest).joiner = state.current;
            drop(state);
            world.block(Blocked::StdJoin(guest), None);
        }
    })
    .unwrap_or(true)
}
