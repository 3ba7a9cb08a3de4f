//! Who can run, what time it is, and what has happened: one run's scheduler.
//!
//! It uses `threads` and `search`.
//!
//! Invariants:
//! 1. One thread runs at a time: `State::current`, or else the run's driver.
//! 2. A thread is in the ready set exactly when its status is `Ready`, it is not frozen, and it is
//!    not the contender, which is the thread that ran last.
//! 3. Virtual time never goes back.
//! 4. Nobody switches threads while it holds the state's lock, and the captures are off under it.
//! 5. What a run records only when it is explained changes neither its course nor its digest.

#[cfg_attr(not(kernel), expect(dead_code, reason = "only x86-64 Linux has the hooks"))]
mod atomics;
mod careful;
mod config;
mod deadlines;
mod decide;
mod explain;
mod freeze;
mod futexes;
mod handover;
mod linger;
mod locks;
pub(crate) mod membership;
mod mishap;
mod overlap;
mod pace;
mod plan;
mod pulse;
mod ready;
mod record;
mod recording;
mod remarks;
mod scheduler;
mod state;
mod unused_runtimes;

#[cfg(kernel)]
pub(crate) use atomics::Atomic;
pub(crate) use config::Config;
pub(crate) use deadlines::{Alarm, AlarmKey};
pub(crate) use decide::Next;
pub(crate) use freeze::Process;
pub(crate) use mishap::{Ending, Hold, Mishap};
pub(crate) use pace::Pacing;
pub(crate) use plan::{Guide, Plan, Points, Setting};
pub(crate) use record::{Course, Signs, Story, as_json};
pub(crate) use recording::Recording;
pub(crate) use remarks::{MOST_REMARKS, Remark, Topic};
pub(crate) use scheduler::Scheduler;
pub(crate) use state::{Blocked, Guest, IdleLoop, Phase, State, Status, room_for_threads};
pub(crate) use unused_runtimes::RuntimeUsage;

use reloop_model::ThreadId;

/// The thread that runs the scenario, or builds the reactor that does.
pub(crate) const MAIN: ThreadId = ThreadId(1);
