//! A simulated thread from its first turn to its last.

use super::platform_of;
use crate::os::{World, here};
use crate::threads::{Engine, captures};
use reloop::platform::{ThreadBody, run_as};
use reloop_model::ThreadId;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(super) fn live(world: &Arc<World>, me: ThreadId, body: ThreadBody) {
    if world.setting.engine == Engine::SharedLocals {
        // It has the driver's thread-locals, which belong to the run already.
        captures::set(true);
        return body();
    }
    let _membership = here::enter(world);
    let (info, is_guest) = {
        let mut state = world.lock();
        (state.recording.trace.threads[me.0 as usize].clone(), state.thread(me).guest.is_some())
    };
    let as_itself = |work: ThreadBody| run_as(platform_of(world), me, info.clone(), work);
    let locals = Locals::begin();
    // The panic hook has reported any panic.
    _ = catch_unwind(AssertUnwindSafe(|| {
        let _runtime = world.runtime.get().map(|runtime| runtime.enter());
        // Reloop's own threads say who they are.
        if is_guest { as_itself(body) } else { body() }
    }));
    locals.end(world.setting.engine, as_itself);
}

/// Runs `body` on the calling thread, which std then knows by `name`, as it would natively. That
/// takes time, so it is done only where the scenario's code may run.
pub(super) fn under_name(engine: Engine, name: String, body: impl FnOnce()) {
    #[cfg(captures)]
    if engine != Engine::SharedLocals {
        let name = if name.contains('\0') { name.replace('\0', " ") } else { name };
        return crate::capture::as_std_thread(name, body);
    }
    // An OS thread has that name already.
    _ = (engine, name);
    body();
}

/// The thread-locals of the calling thread, whose destructors are to run while it takes turns.
struct Locals {
    /// How many of the destructors are the reactor's own.
    #[cfg(captures)]
    of_reactor: usize,
}

#[cfg(captures)]
impl Locals {
    fn begin() -> Self {
        use crate::threads::destructors;
        destructors::take_charge(true);
        // The reactor's thread-local is used first, so that it is destroyed last.
        reloop::platform::SavedThread::default().swap();
        Self { of_reactor: destructors::count() }
    }

    fn end(self, engine: Engine, as_itself: impl FnOnce(ThreadBody)) {
        use crate::threads::destructors;
        if destructors::count() > self.of_reactor {
            as_itself(Box::new(move || destructors::run_down_to(self.of_reactor)));
        }
        destructors::run_down_to(0);
        // When an OS thread ends, libc runs these itself.
        if engine == Engine::Kernel {
            destructors::run_keyed();
        }
        destructors::take_charge(false);
    }
}

#[cfg(not(captures))]
impl Locals {
    fn begin() -> Self {
        Self {}
    }

    fn end(self, _: Engine, _: impl FnOnce(ThreadBody)) {}
}
