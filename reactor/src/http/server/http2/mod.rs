//! A connection that speaks HTTP/2. Each stream is a task, on a duplicate of its own.

mod activity;
mod date;
mod preface;
mod streams;
mod tap;
mod window;

pub(super) use preface::Preface;

use super::ServerBuilder;
use super::connection::Connection;
use super::exchange::Responder;
use super::shutdown::Phase;
use super::socket::Socket;
use crate::net::wire::Transport;
use crate::net::{self, LINGER};
use activity::{Activity, Lapse, Watchdog};
use bytes::Bytes;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use reloop_model::ProtocolStep;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use streams::Streams;
use tap::Tap;

/// How much of a request's body a client may send ahead of its handler.
const STREAM_WINDOW: u32 = 256 * 1024;
/// The largest window that the protocol has.
const LARGEST_WINDOW: u32 = i32::MAX as u32;

fn protocol(settings: &ServerBuilder, streams: Streams) -> http2::Builder<Streams> {
    // With room for every stream's window, a handler that does not read holds up no other.
    let window = STREAM_WINDOW.saturating_mul(settings.stream_limit).min(LARGEST_WINDOW);
    let mut protocol = http2::Builder::new(streams);
    protocol
        .auto_date_header(false)
        .max_concurrent_streams(settings.stream_limit)
        .max_header_list_size(settings.header_limit.try_into().unwrap_or(u32::MAX))
        .max_pending_accept_reset_streams(settings.reset_limit as usize)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(window);
    protocol
}

/// `already_read` is the start of what the client has sent.
pub(super) async fn serve<R: Responder>(
    connection: &Rc<Connection<R>>,
    mut socket: Socket,
    already_read: Bytes,
) {
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let activity = Rc::new(Activity::new(waker, connection.instance.settings.reset_limit));
    let tap = Tap::new(&mut socket, already_read, activity.clone(), connection);
    let lapse = serve_streams(connection, tap, activity).await;
    // A client that has not answered may still be reading its last response. What it sent to a closed
    // socket would draw a reset, and it would lose the rest.
    let is_worth_waiting = match lapse {
        None => true,
        Some(Lapse::Idle) => !socket.wire().time_to_drain().is_zero(),
        Some(Lapse::Stalled) => false,
    };
    if is_worth_waiting {
        net::linger(&mut socket).await;
    }
}

/// Returns why it gave up on the client, if it did.
async fn serve_streams<R: Responder>(
    connection: &Rc<Connection<R>>,
    tap: Tap<'_>,
    activity: Rc<Activity>,
) -> Option<Lapse> {
    let (settings, shutdown) = (&connection.instance.settings, &connection.instance.shutdown);
    let streams = Streams::new(&connection.instance, activity.clone());
    let service = service_fn(|request| streams.answer(connection, request));
    let protocol = protocol(settings, streams.clone());
    let mut frames = pin!(protocol.serve_connection(TokioIo::new(tap), service));
    let _at_shutdown = RecordIfCutOff(connection);

    let home = connection.instance.context.event_loop().clone();
    let (mut watchdog, mut is_closing) = (Watchdog::on(home), false);
    // As in HTTP/1, the caller's wait for `Closed` also wakes this at `Draining`.
    poll_fn(|cx| {
        let mut should_close = shutdown.has_reached(Phase::Draining) || activity.is_flooded();
        loop {
            if should_close && !is_closing {
                is_closing = true;
                shutdown.record_on(&connection.recorder);
                frames.as_mut().graceful_shutdown();
                watchdog.restart();
            }
            if let Poll::Ready(ending) = frames.as_mut().poll(cx) {
                if let Err(error) = ending {
                    log_ending(&error);
                }
                return Poll::Ready(None);
            }
            // After GOAWAY, hyper waits for the client to answer a ping, which it may never do.
            let idle_limit = if is_closing { LINGER } else { settings.header_timeout };
            match ready!(watchdog.poll(cx, &activity, idle_limit, settings.stall_timeout)) {
                Lapse::Idle if !is_closing => should_close = true,
                Lapse::Idle => {
                    connection.recorder.step(ProtocolStep::GivenUp);
                    return Poll::Ready(Some(Lapse::Idle));
                }
                Lapse::Stalled => {
                    log_ending(&"the client stopped reading");
                    return Poll::Ready(Some(Lapse::Stalled));
                }
            }
        }
    })
    .await
}

fn log_ending(cause: &dyn std::fmt::Display) {
    tracing::debug!(target: "reloop::http::connection", "an HTTP/2 connection ended: {cause}");
}

/// Tells the trace if the end of a shutdown's grace is what drops the connection.
struct RecordIfCutOff<'a, R>(&'a Connection<R>);

impl<R> Drop for RecordIfCutOff<'_, R> {
    fn drop(&mut self) {
        let Connection { instance, recorder, .. } = self.0;
        if instance.shutdown.has_reached(Phase::Closed) {
            instance.shutdown.record_on(recorder);
            recorder.step(ProtocolStep::GivenUp);
        }
    }
}
