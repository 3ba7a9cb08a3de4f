//! Blocking the calling thread on a future.

use super::ThreadKind;
use crate::context::HandlerWait;
use crate::handoff::internal::internally;
use crate::seam::{Instant, Site, Wait, state};
use crate::{Error, Result, wait};
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, Wake, Waker};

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
    // Calls can nest, and each has alarms of its own.
    struct RestoreAlarms(Option<Vec<(Instant, Waker)>>);
    impl Drop for RestoreAlarms {
        fn drop(&mut self) {
            state::with(|state| state.alarms.replace(self.0.take()));
        }
    }

    ensure_may_block()?;
    let _outer = RestoreAlarms(state::with(|state| state.alarms.replace(Some(Vec::new()))));
    let (mut future, woken) = (pin!(future), WakeFlag::new(wait::waker()));
    let flag_waker = Waker::from(woken.clone());
    let handler_wait = HandlerWait::begin(&flag_waker);
    let waker = handler_wait.as_ref().map_or(flag_waker, HandlerWait::waker);
    // Parking alone would not do: a blocking call inside the poll may have used up the thread's
    // wake. The flag still shows that the future asked for another poll.
    let park_until_woken = || {
        loop {
            let next_alarm = ring_own_alarms();
            if woken.take() {
                break;
            }
            wait::park(Wait::Future(site), next_alarm);
        }
    };
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            return Ok(output);
        }
        match &handler_wait {
            Some(handler_wait) => handler_wait.without_turn(park_until_woken)?,
            None => park_until_woken(),
        }
    }
}

/// Wakes the due sleeps of the calling thread's `block_on`, and returns the next deadline.
fn ring_own_alarms() -> Option<Instant> {
    state::with(|state| {
        let mut alarms = state.alarms.take()?;
        if !alarms.is_empty() {
            let now = state.env.now();
            for (_, waker) in alarms.extract_if(.., |(at, _)| *at <= now) {
                waker.wake();
            }
        }
        let next = alarms.iter().map(|(at, _)| *at).min();
        state.alarms.replace(Some(alarms));
        next
    })
}

/// Wakes a thread, and remembers that it did.
struct WakeFlag {
    was_woken: AtomicBool,
    thread: Waker,
}

impl WakeFlag {
    fn new(thread: Waker) -> Arc<Self> {
        Arc::new(Self { was_woken: AtomicBool::new(false), thread })
    }

    fn take(&self) -> bool {
        internally(|| self.was_woken.swap(false, Ordering::AcqRel))
    }
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, Ordering::Release);
        self.thread.wake_by_ref();
    }
}
