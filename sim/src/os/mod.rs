//! The operating system that a run sees: its clocks, futexes, threads, descriptors, network and
//! disks.
//!
//! It is safe code on plain values, but for [`real`], which asks Linux itself. It uses `schedule`
//! and the folders below that.

#[cfg(captures)]
pub(crate) mod clock;
#[cfg(captures)]
pub(crate) mod descriptors;
pub(crate) mod disk;
#[cfg(captures)]
pub(crate) mod futex;
#[cfg(captures)]
pub(crate) mod guests;
pub(crate) mod here;
pub(crate) mod net;
#[cfg(captures)]
pub(crate) mod process;
#[cfg(captures)]
pub(crate) mod real;
#[cfg(kernel)]
pub(crate) mod signals;
#[cfg(captures)]
pub(crate) mod table;

use crate::schedule::{Plan, Scheduler, Setting};
use net::Net;
use reloop::platform::{Platform, ThreadBody};
use reloop_model::{Kind, ThreadId};
use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, OnceLock, Weak};

/// What a system call returns, or its error number.
pub(crate) type Answer = Result<usize, i32>;

/// What a simulated thread does from its first turn to its last, round its body.
pub(crate) type Life = fn(&Arc<World>, ThreadId, ThreadBody);

/// A run's hosts, as the layers that do not know what a host is keep them.
pub(crate) trait Hosts: Any + Send + Sync {
    /// Drops them, since they would keep the run alive.
    fn clear(&self);
}

/// Runs the scenario's own code, such as a waker, from inside a system call. If the run ends
/// meanwhile, the unwinding stops here, since libc's frames cannot be unwound.
pub(crate) fn as_scenario(work: impl FnOnce()) {
    let _captures = crate::threads::captures::on();
    _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
}

/// One run: its scheduler, and all that the scheduler's threads share.
pub(crate) struct World {
    #[cfg(captures)]
    this: Weak<Self>,
    scheduler: Scheduler,
    pub(crate) net: Net,
    disks: crate::threads::Lock<disk::Disks>,
    #[cfg(captures)]
    files: crate::threads::Lock<descriptors::Files>,
    #[cfg(captures)]
    process: process::Process,
    /// For the hosts whose date has been set: what their wall clocks showed when the run began.
    #[cfg(captures)]
    wall_origins: crate::threads::Lock<rustc_hash::FxHashMap<net::HostId, std::time::Duration>>,
    pub(crate) hosts: OnceLock<Box<dyn Hosts>>,
    /// The runtime that keeps tokio's timers, unless each loop has its own.
    pub(crate) runtime: OnceLock<tokio::runtime::Handle>,
    /// That of the threads which are on no host. It holds the world.
    pub(crate) first_platform: OnceLock<Weak<Platform>>,
    life: Life,
}

impl World {
    pub(crate) fn new(plan: Plan, setting: Setting, life: Life) -> Arc<Self> {
        #[cfg(captures)]
        let process::Legacy { files, process } = process::Legacy::take();
        Arc::new_cyclic(|_this| Self {
            #[cfg(captures)]
            this: _this.clone(),
            disks: crate::threads::Lock::new(disk::Disks::new(&setting.config.real_files)),
            scheduler: Scheduler::new(plan, setting),
            net: Net::default(),
            #[cfg(captures)]
            files: crate::threads::Lock::new(files),
            #[cfg(captures)]
            process,
            #[cfg(captures)]
            wall_origins: Default::default(),
            hosts: OnceLock::new(),
            runtime: OnceLock::new(),
            first_platform: OnceLock::new(),
            life,
        })
    }

    /// The whole life of the OS thread that stands for `me`. It must have a gate.
    pub(crate) fn live_on_os_thread(self: &Arc<Self>, me: ThreadId, body: ThreadBody) {
        let gate = self.lock().thread(me).gate.clone();
        if let Some(gate) = gate {
            gate.wait();
        }
        (self.life)(self, me, body);
        if self.lock().phase != crate::schedule::Phase::Released {
            let (state, next) = self.end_thread(me);
            self.pass_turn(state, next);
        }
    }

    /// That of the running thread.
    pub(crate) fn own_host(&self) -> net::HostId {
        self.lock().own_process().host()
    }

    /// Puts a fault, or its undo, into the trace.
    pub(crate) fn record_fault(&self, action: &'static str, target: String, site: net::Site) {
        let fault = Kind::Fault { action: action.into(), target: target.into(), site: site.into() };
        let mut state = self.lock();
        let thread = state.current.unwrap_or(ThreadId::OUTSIDE);
        state.record(self.now(), thread, fault);
    }

    /// Drops the wakers that it holds, which would keep it alive.
    pub(crate) fn clear(&self) {
        if let Some(hosts) = self.hosts.get() {
            hosts.clear();
        }
        self.net.clear();
    }
}

impl Deref for World {
    type Target = Scheduler;

    #[inline]
    fn deref(&self) -> &Scheduler {
        &self.scheduler
    }
}
