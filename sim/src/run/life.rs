//! A simulated thread from its first turn to its last.

use crate::os::{World, here};
use reloop::platform::ThreadBody;
use reloop_model::ThreadId;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// The destructors of the thread's thread-locals run while it still takes turns.
#[cfg(interposing)]
pub(super) fn live(world: &Arc<World>, me: ThreadId, body: ThreadBody) {
    use crate::threads::{Engine, destructors};
    let _membership = here::enter(world);
    let as_itself = |work: ThreadBody| {
        let info = world.lock().recording.trace().threads[me.0 as usize].clone();
        reloop::platform::run_as(super::platform_of(world), me, info, work);
    };
    destructors::take_charge(true);
    reloop::platform::prepare_thread();
    let of_reactor = destructors::count();
    // Reloop's own threads say who they are. The panic hook has reported any panic.
    let is_pthread = world.is_pthread(me);
    _ = catch_unwind(AssertUnwindSafe(|| if is_pthread { as_itself(body) } else { body() }));
    if destructors::count() > of_reactor {
        as_itself(Box::new(move || destructors::run_down_to(of_reactor)));
    }
    destructors::run_down_to(0);
    // When an OS thread ends, libc runs these itself.
    if world.setting.engine == Engine::Kernel {
        destructors::run_keyed();
    }
    destructors::take_charge(false);
}

#[cfg(not(interposing))]
pub(super) fn live(world: &Arc<World>, _: ThreadId, body: ThreadBody) {
    let _membership = here::enter(world);
    let _runtime = world.runtime.get().map(|runtime| runtime.enter());
    // The panic hook has reported any panic.
    _ = catch_unwind(AssertUnwindSafe(body));
}

/// Runs `body` on the calling thread, which std then knows by `name`, as it would natively. That
/// takes time, so it is done only where the scenario's code may run.
pub(super) fn under_name(name: String, body: impl FnOnce()) {
    #[cfg(interposing)]
    crate::capture::as_std_thread(name.replace('\0', " "), body);
    // Its OS thread has that name already.
    #[cfg(not(interposing))]
    (drop(name), body()).1
}
