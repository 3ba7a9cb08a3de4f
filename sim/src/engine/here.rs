//! Which simulation, if any, the calling OS thread belongs to.

use super::World;
use crate::capture;
use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::Arc;

thread_local! {
    static WORLD: RefCell<Option<Arc<World>>> = const { RefCell::new(None) };
    /// The address of that world, or 0 once the thread has left it.
    static ADDRESS: Cell<usize> = const { Cell::new(0) };
}

pub(super) struct Membership(());

/// Makes the calling thread part of `world`, captures and all, until the result is dropped.
pub(super) fn enter(world: &Arc<World>) -> Membership {
    WORLD.set(Some(world.clone()));
    ADDRESS.set(Arc::as_ptr(world).addr());
    std::mem::forget(capture::on());
    Membership(())
}

/// From now on the calling thread is an ordinary one.
pub(super) fn leave() {
    capture::leave();
    ADDRESS.set(0);
}

impl Drop for Membership {
    fn drop(&mut self) {
        leave();
        // A coroutine that was leaked inside a captured call still borrows it.
        drop(WORLD.with(|world| world.try_borrow_mut().map(|mut world| world.take())));
    }
}

#[inline]
pub(crate) fn is_in(world: &World) -> bool {
    ADDRESS.get() == ptr::from_ref(world).addr()
}

/// `None` outside a simulation.
#[inline]
pub(crate) fn with<R>(use_it: impl FnOnce(&Arc<World>) -> R) -> Option<R> {
    if ADDRESS.get() == 0 {
        return None;
    }
    WORLD.with_borrow(|world| world.as_ref().map(use_it))
}
