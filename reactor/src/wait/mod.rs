//! Blocking the calling thread, whether it is real, simulated or virtual, and the deadlines that
//! wake one. Every blocking wait of the crate comes through [`park`].
//!
//! It may use `seam` and `handoff`.

mod alarms;

pub(crate) use alarms::{AlarmKey, Alarms};

use crate::seam::{self, Instant, Wait, state};
use reloop_model::Kind;
use std::task::Waker;

/// Ends the calling thread's current or next [`park`].
pub(crate) fn waker() -> Waker {
    state::with(|state| state.suspender.get().map_or_else(|| state.env.waker(), |own| own.waker()))
}

/// Blocks until the thread's [`waker`] is woken, or `until` comes. It may return early. A virtual
/// thread is suspended instead, which frees its carrier.
pub(crate) fn park(wait: Wait, until: Option<Instant>) {
    state::with(|state| {
        let Some(suspender) = state.suspender.get() else { return state.env.park(wait, until) };
        let reported = match wait {
            Wait::For(what, site) => Some((what, site)),
            Wait::Join(_, site) => Some(("a thread", site)),
            Wait::Future(site) => Some(("a future", site)),
            _ => None,
        };
        if let Some((what, site)) = reported {
            state.env.trace(|| Kind::Suspended { what: what.into(), site: site.into() });
        }
        suspender.suspend(&state.env, wait, until);
        if reported.is_some() {
            state.env.trace(|| Kind::Resumed);
        }
    });
}

pub(crate) fn is_virtual() -> bool {
    state::with(|state| state.suspender.get().is_some())
}

/// Blocks until `done` returns true. Before it returns false, it must arrange for the waker to be
/// woken. Returns false if `deadline` came first.
pub(crate) fn until(
    wait: Wait,
    deadline: Option<Instant>,
    mut done: impl FnMut(&Waker) -> bool,
) -> bool {
    let waker = waker();
    while !done(&waker) {
        if deadline.is_some_and(|deadline| seam::exact_now() >= deadline) {
            return false;
        }
        park(wait, deadline);
    }
    true
}
