//! Blocking the calling thread. Every blocking wait of the crate comes through [`park`].

use super::{ThreadKind, state};
use crate::event_queue::Absence;
use crate::platform::Wait;
use crate::time::{self, Instant};
use crate::{Error, Result, Site};
use reloop_model::Kind;
use std::panic::Location;
use std::pin::pin;
use std::task::{self, Poll, Waker};
use std::time::Duration;

/// Ends the calling thread's current or next [`park`].
pub(crate) fn waker() -> Waker {
    state::with(|state| {
        state.suspender.get().map_or_else(|| state.env.waker(), |own| own.waker.clone())
    })
}

/// May return early.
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

/// Blocks until `done`, which must arrange a wake when it says no. False if `deadline` came first.
pub(crate) fn until(
    wait: Wait,
    deadline: Option<Instant>,
    mut done: impl FnMut(&Waker) -> bool,
) -> bool {
    let waker = waker();
    while !done(&waker) {
        if deadline.is_some_and(|deadline| time::now() >= deadline) {
            return false;
        }
        park(wait, deadline);
    }
    true
}

/// Blocks the calling thread for `duration`, as real blocking work would.
///
/// It is not refused on an event loop, where it holds up every other handler.
#[track_caller]
pub fn sleep(duration: Duration) {
    let site = Location::caller();
    state::with(|state| {
        state.env.trace(|| Kind::Sleeps { duration: time::nanos(duration), site: site.into() });
    });
    until(Wait::Sleep(site), Some(time::now() + duration), |_| false);
}

/// Fails with [`Error::CannotBlock`] on an event loop. A wrapper round a blocking client calls it
/// first, to refuse as Reloop's own waits do.
pub fn ensure_may_block() -> Result<()> {
    state::with(|state| match state.thread.kind() {
        ThreadKind::EventLoop | ThreadKind::Acceptor => {
            Err(Error::CannotBlock { thread: state.thread.name().into() })
        }
        _ => Ok(()),
    })
}

/// Polls `future` on the calling thread, and blocks between polls. Refused on an event loop.
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> Result<F::Output> {
    block_on_at(future.into_future(), Location::caller())
}

pub(crate) fn block_on_at<F: Future>(future: F, site: Site) -> Result<F::Output> {
    struct Keeper(Option<Vec<(Instant, Waker)>>);
    impl Drop for Keeper {
        fn drop(&mut self) {
            state::with(|state| state.alarms.replace(self.0.take()));
        }
    }

    ensure_may_block()?;
    let _outer = Keeper(state::with(|state| state.alarms.replace(Some(Vec::new()))));
    let (mut future, woken) = (pin!(future), time::Bell::new(waker()));
    let bell = Waker::from(woken.clone());
    let absence = Absence::begin(&bell);
    let waker = absence.as_ref().map_or(bell, Absence::waker);
    // The flag matters: a wait inside the poll may have used up the thread's wake.
    let await_bell = || {
        loop {
            let next_alarm = time::ring_own_alarms();
            if woken.take() {
                break;
            }
            park(Wait::Future(site), next_alarm);
        }
    };
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            return Ok(output);
        }
        match &absence {
            Some(absence) => absence.spend(await_bell)?,
            None => await_bell(),
        }
    }
}
