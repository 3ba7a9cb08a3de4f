//! Threads that the simulator can schedule, as a drop-in for the common parts of [`std::thread`].
//!
//! ```
//! use reloop::thread;
//! use std::time::Duration;
//!
//! let sleeper = thread::spawn(|| {
//!     thread::sleep(Duration::from_millis(1));
//!     thread::current().kind()
//! });
//! assert_eq!(sleeper.join().unwrap(), thread::ThreadKind::Other);
//! ```

mod join;
mod local_key;
pub(crate) mod state;
pub(crate) mod wait;

pub use join::{JoinHandle, spawn, spawn_named};
pub use local_key::LocalKey;
pub use reloop_model::ThreadKind;
pub use wait::{block_on, ensure_may_block, sleep};

use crate::platform::{Access, Env, Wait};
use reloop_model::{ThreadId, ThreadInfo};
use std::panic::Location;
use std::sync::Arc;
use std::{fmt, io};

/// A thread's identity, the same natively and in simulation.
#[derive(Clone)]
pub struct Thread {
    id: ThreadId,
    info: Arc<ThreadInfo>,
}

impl Thread {
    pub(crate) fn register(env: &Env, info: ThreadInfo) -> Self {
        let info = Arc::new(info);
        Self { id: env.register_thread(&info), info }
    }

    pub(crate) fn start(&self, env: &Env, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let (its_env, thread) = (env.clone(), self.clone());
        env.spawn(self.id, &self.info, Box::new(move || state::live(its_env, thread, body)))
    }

    pub(crate) fn id(&self) -> ThreadId {
        self.id
    }

    /// Its name, such as `event-loop-0` or `worker-3`.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// Its role.
    pub fn kind(&self) -> ThreadKind {
        self.info.kind
    }
}

impl PartialEq for Thread {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.info, &other.info)
    }
}

impl Eq for Thread {}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Thread").field(&self.name()).finish()
    }
}

/// The calling thread.
pub fn current() -> Thread {
    state::with(|state| state.thread.clone())
}

/// Lets other threads run. A spin loop should call it, so that virtual time can pass.
#[track_caller]
pub fn yield_now() {
    let site = Location::caller();
    state::with(|state| state.env.switch_point(Access::Yield, None, site));
    if wait::is_virtual() {
        wait::waker().wake();
        wait::park(Wait::Idle, None);
    }
}

/// Marks a place where the simulator may run another thread. Natively it does nothing.
///
/// Put it between operations that the simulator cannot see, such as two on a `DashMap`.
#[track_caller]
pub fn switch_point() {
    let site = Location::caller();
    state::with(|state| state.env.switch_point(Access::Write, None, site));
}
