//! The world that the calling thread belongs to.

use super::World;
use crate::schedule::membership;
use crate::threads::interposing;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

thread_local! {
    // It has no destructor, since the destructors of other thread-locals need it.
    static WORLD: ManuallyDrop<RefCell<Option<Arc<World>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

pub(crate) struct Membership(());

/// Makes the calling thread part of `world`, interposing and all, until the result is dropped.
pub(crate) fn enter(world: &Arc<World>) -> Membership {
    WORLD.with(|own| own.replace(Some(world.clone())));
    membership::join(world);
    interposing::set(true);
    Membership(())
}

impl Drop for Membership {
    fn drop(&mut self) {
        membership::leave();
        drop(WORLD.with(|own| own.take()));
    }
}

/// `None` outside a simulation.
#[inline(always)]
pub(crate) fn with<R>(use_it: impl FnOnce(&Arc<World>) -> R) -> Option<R> {
    if !membership::is_in_any() {
        return None;
    }
    WORLD.with(|world| world.borrow().as_ref().map(use_it))
}
