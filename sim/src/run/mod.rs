//! One run: it builds the world, drives it and ends it. This is the simulated side of the reactor's
//! seam, and the recording side of a native run.
//!
//! It uses `capture` and the folders below that.

mod driver;
mod fiber;
#[cfg(interposing)]
mod lazy_runtime;
mod life;
mod loopback;
mod loops;
pub(crate) mod native;
mod panics;
mod platform;
#[cfg(not(interposing))]
mod tokio_clock;

pub(crate) use driver::drive;
pub(crate) use loopback::Loopback;
pub(crate) use panics::{install_hook, message as panic_message};
pub(crate) use platform::platform_for;
use platform::platform_of;

use crate::os::{Config, Setting, World};
use crate::schedule::{Plan, Returned, RunError};
use reloop::platform::Platform;
use reloop_model::{Service, ThreadInfo, ThreadKind};
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// Is told how the body of a scenario ended.
pub(crate) type Reporter = Arc<dyn Fn(Result<Returned, RunError>) + Send + Sync>;

type Main = dyn Fn(&Config, Reporter) + Send + Sync;

/// What a run's main thread does.
#[derive(Clone)]
pub(crate) struct Scenario {
    pub(crate) main: Arc<Main>,
    /// Whether it is a plain function, whose end is the run's, as `main`'s is a program's.
    pub(crate) is_plain: bool,
    /// The name of its body's type, which tells it from others in another process.
    pub(crate) type_name: &'static str,
    /// The addresses of the values that its body has captured. They last as long as `main`.
    pub(crate) captured: Range<usize>,
}

impl Scenario {
    fn start(
        &self,
        config: &Arc<Config>,
        platform: Arc<Platform>,
        report: Reporter,
    ) -> io::Result<()> {
        let (main, config) = (self.main.clone(), config.clone());
        let info = match self.is_plain {
            true => ThreadInfo::new("main", ThreadKind::Other),
            false => ThreadInfo::of_service("main", Service::Launcher),
        };
        start_thread(platform, info, move || main(&config, report))
    }
}

/// Starts a thread of the run that belongs to no reactor.
pub(crate) fn start_thread(
    platform: Arc<Platform>,
    info: ThreadInfo,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let info = Arc::new(info);
    let id = platform.tracer.as_ref().expect("every run is traced").register_thread(&info);
    let (own_platform, own_info) = (platform.clone(), info.clone());
    let body = move || reloop::platform::run_as(own_platform, id, own_info, body);
    platform.machine.spawn(id, &info, Box::new(body))
}

pub(crate) fn new_world(plan: Plan, setting: Setting) -> Arc<World> {
    World::new(plan, setting, life::live)
}
