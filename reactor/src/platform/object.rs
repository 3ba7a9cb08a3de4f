//! The identity of a piece of shared state.

use super::Access;
use crate::Site;
use crate::thread::state;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a switch point touches. An address would not do: the allocator reuses addresses
/// differently from run to run.
#[derive(Debug, Default)]
pub struct Object(AtomicU64);

impl Object {
    pub(crate) const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// A number that no other object of this process has, given on first use.
    #[inline]
    pub fn identity(&self) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        match self.0.load(Relaxed) {
            0 => {
                let fresh = NEXT.fetch_add(1, Relaxed);
                self.0.compare_exchange(0, fresh, Relaxed, Relaxed).err().unwrap_or(fresh)
            }
            known => known,
        }
    }

    /// A change to this object in a destructor, which is no place to switch. The exhaustive search
    /// must still know that its order matters.
    #[track_caller]
    pub(crate) fn change_quietly(&self) {
        self.touch(Access::Unlock, std::panic::Location::caller());
    }

    /// A switch point before `access` to this object.
    #[inline]
    pub(crate) fn touch(&self, access: Access, site: Site) -> bool {
        state::with(|thread| thread.env.switch_point(access, Some(self), site))
    }
}
