//! The reactor's handle to its platform, and what it does where that has no tracer or simulator.

use super::{Access, Instant, Machine, Network, Object, Odds, Platform, Site, Tracer, state};
use reloop_model::{Act, Id, Kind, Landmark, ThreadId};
use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

#[derive(Clone)]
pub(crate) struct Env(Arc<Platform>);

impl Env {
    pub(crate) fn new(platform: Arc<Platform>) -> Self {
        Self(platform)
    }

    /// The calling thread's platform.
    pub(crate) fn current() -> Self {
        state::with(|thread| thread.env.clone())
    }

    pub(crate) fn network(&self) -> &dyn Network {
        &*self.0.network
    }

    pub(crate) fn cores(&self) -> usize {
        let real = || std::thread::available_parallelism().map_or(1, usize::from);
        self.0.cores.unwrap_or_else(real)
    }

    #[inline]
    pub(crate) fn tracer(&self) -> Option<&dyn Tracer> {
        self.0.tracer.as_deref()
    }

    #[inline]
    pub(crate) fn if_traced(&self) -> Option<&Self> {
        self.tracer().map(|_| self)
    }

    /// Records an event of the calling thread. `event` runs only if someone traces.
    #[inline]
    pub(crate) fn trace(&self, event: impl FnOnce() -> Kind) {
        if let Some(tracer) = self.tracer() {
            tracer.record(current_thread(), event());
        }
    }

    /// As [`trace`](Self::trace), for an event that only a timeline needs.
    #[inline]
    pub(crate) fn landmark(&self, site: Site, act: impl FnOnce() -> Act) {
        self.trace(|| Kind::Landmark(Landmark::new(act(), site.into())));
    }

    #[inline]
    pub(crate) fn next_id(&self) -> Id {
        self.tracer().map_or_else(next_untraced_id, Tracer::next_id)
    }

    /// See [`Simulator::switch_point`](super::Simulator::switch_point).
    #[inline]
    pub(crate) fn switch_point(&self, access: Access, object: Option<&Object>, site: Site) -> bool {
        if let Some(simulator) = &self.0.simulator {
            return simulator.switch_point(access, object, site);
        }
        if access == Access::Yield {
            std::thread::yield_now();
        }
        true
    }

    pub(crate) fn read_clock(&self) -> Instant {
        if let Some(simulator) = &self.0.simulator {
            simulator.before_clock_read();
        }
        self.now()
    }

    /// Natively, the work itself takes the time.
    pub(crate) fn spend(&self, cost: Option<Duration>, site: Site) {
        if let Some(simulator) = &self.0.simulator {
            simulator.spend(cost, site);
        }
    }

    pub(crate) fn random(&self) -> u64 {
        self.0.simulator.as_ref().map_or_else(|| fastrand::u64(..), |it| it.random())
    }

    pub(crate) fn choose(&self, label: &'static str, odds: Odds, site: Site) -> u64 {
        match (&self.0.simulator, odds) {
            (Some(simulator), _) => simulator.choose(label, odds, site),
            (None, Odds::Fair(options)) => fastrand::u64(..options),
            (None, Odds::Explored(_) | Odds::Fault | Odds::Chance(_)) => 0,
        }
    }
}

impl Deref for Env {
    type Target = dyn Machine;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &*self.0.machine
    }
}

/// Threads take ids in blocks, so that busy loops do not fight over one counter.
fn next_untraced_id() -> Id {
    const BLOCK: u64 = 1 << 16;
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });
    let id = match NEXT.get() {
        next if next % BLOCK == 0 => BLOCKS.fetch_add(BLOCK, Relaxed),
        next => next,
    };
    NEXT.set(id + 1);
    Id(id)
}

/// The calling thread's platform.
pub fn current() -> Arc<Platform> {
    Env::current().0
}

/// The calling thread's id in the trace.
#[inline]
pub fn current_thread() -> ThreadId {
    state::with(|state| state.thread.id())
}
