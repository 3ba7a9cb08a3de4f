//! Simulated threads as OS threads that take turns.

use super::decide::Next;
use super::state::{Phase, Status};
use super::world::Locked;
use super::{World, here};
use crate::capture;
use crate::failure::Cause;
use reloop_model::ThreadId;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

/// Where a thread waits for its turn. std's parker would not do, since the scenario may use it.
#[derive(Default)]
pub(crate) struct Gate {
    is_open: Mutex<bool>,
    opened: Condvar,
}

impl Gate {
    pub(super) fn open(&self) {
        let _captures = capture::off();
        *self.is_open.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.opened.notify_one();
    }

    pub(super) fn wait(&self) {
        let _captures = capture::off();
        let is_open = self.is_open.lock().unwrap_or_else(PoisonError::into_inner);
        *self.opened.wait_while(is_open, |open| !*open).unwrap_or_else(PoisonError::into_inner) =
            false;
    }

    /// Returns whether it is open, and leaves it so.
    pub(super) fn wait_at_most(&self, limit: Duration) -> bool {
        let is_open = self.is_open.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.opened.wait_timeout_while(is_open, limit, |open| !*open);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Gives the turn straight to the next thread, which starts if it is new, or else to the driver.
pub(super) fn pass_turn(world: &World, mut state: Locked<'_>, next: Next) {
    let Next::Run(id) = next else {
        (state.next, state.current) = (next, None);
        drop(state);
        return world.driver_gate.open();
    };
    let gate = state.thread(id).gate.get_or_insert_default().clone();
    let unstarted = state.thread(id).body.take();
    let name =
        unstarted.is_some().then(|| state.recording.trace.thread(id).name.replace('\0', " "));
    drop(state);
    gate.open();

    let (Some(body), Some(name), Some(owner)) = (unstarted, name, here::with(Arc::clone)) else {
        return;
    };
    let _captures = capture::off();
    if let Err(error) = thread::Builder::new().name(name).spawn(move || live(&owner, id, body)) {
        let mut state = world.lock();
        state.thread(id).status = Status::Done;
        state.fail(Cause::out_of_threads(&error));
        pass_turn(world, state, Next::Stop);
    }
}

/// The whole life of the OS thread that stands for `me`.
pub(crate) fn live(world: &Arc<World>, me: ThreadId, body: impl FnOnce()) {
    let gate = world.lock().thread(me).gate.clone();
    gate.into_iter().for_each(|gate| gate.wait());
    let _membership = here::enter(world);
    let runtime = world.runtime.get().map(|runtime| runtime.enter());
    // The panic hook has reported any panic.
    _ = catch_unwind(AssertUnwindSafe(body));
    drop(runtime);
    if world.lock().phase != Phase::Released {
        let (state, next) = world.end_thread(me);
        pass_turn(world, state, next);
    }
}

pub(crate) fn sleep_for_ever() -> ! {
    loop {
        thread::sleep(Duration::MAX);
    }
}
