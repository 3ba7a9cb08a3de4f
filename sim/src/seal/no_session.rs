//! Where there is no `fork`, no run can have a fresh process, so none is made.

use super::{Key, Loss, Server, Start};

const NO_FORK: &str =
    "a simulated run needs `fork`, which this system lacks; use WSL, or RELOOP_NATIVE=only";

pub(crate) struct Link;

pub(crate) struct Conditions {
    pub(crate) has_fixed_addresses: bool,
}

pub(crate) fn is_child() -> bool {
    false
}

pub(crate) fn call<T>(_: Start, _: Key, _: &dyn Server, work: impl FnOnce(&Link) -> T) -> T {
    work(&Link)
}

impl Link {
    pub(crate) fn connect(&self) -> Result<Conditions, String> {
        Err(NO_FORK.into())
    }

    pub(crate) fn threads_left_behind(&self) -> usize {
        0
    }

    pub(crate) fn ask(&self, _: usize, _: bool, _: &[u8]) -> Result<Vec<u8>, Loss> {
        Err(Loss::Failed(NO_FORK.into()))
    }
}
