//! Waiting for a time without blocking.

use super::{Instant, nanos};
use crate::context::{EventLoop, current};
use crate::seam::{Site, exact_now, state};
use crate::wait::AlarmKey;
use crate::{Error, Result};
use reloop_model::Act;
use std::fmt;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

/// The future of [`sleep`].
///
/// # Panics
/// When polled on no context and outside [`block_on`](crate::thread::block_on).
#[must_use = "a sleep does nothing unless it is awaited"]
pub struct Sleep {
    deadline: Instant,
    alarm: Option<(Arc<EventLoop>, AlarmKey)>,
}

/// Ends `duration` from now.
#[track_caller]
pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(exact_now() + duration)
}

/// Ends at `deadline`.
#[track_caller]
pub fn sleep_until(deadline: Instant) -> Sleep {
    let site = Location::caller();
    state::with(|state| {
        // Only a request's waits are worth a row: they show what it was doing when it was cut short.
        let context = state.env.if_traced().and_then(|_| crate::Context::current_reference());
        if context.is_some_and(|context| context.is_duplicate()) {
            state.env.landmark(site, || Act::Pauses(nanos(deadline - state.env.now())));
        }
    });
    Sleep::until(deadline)
}

/// Drops `future` and fails with [`Error::TimedOut`] if it is not ready `limit` from now.
#[track_caller]
pub fn timeout<F: IntoFuture>(
    limit: Duration,
    future: F,
) -> impl Future<Output = Result<F::Output>> {
    timeout_at(limit, future, Location::caller())
}

/// `site` is what a timeline gives as the source of the limit.
pub(crate) fn timeout_at<F: IntoFuture>(
    limit: Duration,
    future: F,
    site: Site,
) -> impl Future<Output = Result<F::Output>> {
    let (future, mut sleep) = (future.into_future(), Sleep::until(exact_now() + limit));
    async move {
        let mut future = pin!(future);
        poll_fn(|cx| match future.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => Pin::new(&mut sleep).poll(cx).map(|()| {
                state::with(|state| state.env.landmark(site, || Act::TimedOut(nanos(limit))));
                Err(Error::TimedOut(limit))
            }),
        })
        .await
    }
}

impl Sleep {
    fn until(deadline: Instant) -> Self {
        Self { deadline, alarm: None }
    }
}

/// `None` if `sleep` ends first.
#[cfg(feature = "tls")]
pub(crate) async fn race<F: Future>(future: F, mut sleep: Sleep) -> Option<F::Output> {
    let mut future = pin!(future);
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => Pin::new(&mut sleep).poll(cx).map(|()| None),
    })
    .await
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let deadline = self.deadline;
        state::with(|state| {
            if state.env.now() >= deadline {
                return Poll::Ready(());
            }
            // Inside `block_on` the calling thread keeps the deadline. Otherwise a loop does.
            if let Some(alarms) = &mut *state.alarms.borrow_mut() {
                if !alarms.iter().any(|(at, waker)| *at == deadline && waker.will_wake(cx.waker()))
                {
                    alarms.push((deadline, cx.waker().clone()));
                }
                return Poll::Pending;
            }
            let (event_loop, order) = match self.alarm.take() {
                Some((event_loop, (_, order))) => (event_loop, Some(order)),
                None => {
                    let context = current::of(state).context.borrow();
                    let context = context.as_ref().expect(
                        "`reloop::time::sleep` needs a context or `reloop::thread::block_on`",
                    );
                    (context.event_loop().clone(), None)
                }
            };
            let key = event_loop.set_alarm(deadline, order, cx.waker().clone());
            self.alarm = Some((event_loop, key));
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some((event_loop, key)) = &self.alarm {
            event_loop.alarms.remove(*key);
        }
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sleep").field(&self.deadline).finish()
    }
}
