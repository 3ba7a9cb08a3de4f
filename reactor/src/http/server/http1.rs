//! A connection for as long as it speaks HTTP/1.

use super::ServerBuilder;
use super::clock::Timer;
use super::connection::Connection;
use super::exchange::{Responder, Traced};
use super::loan::{Loan, Terms};
use super::shutdown::Phase;
use super::socket::Socket;
use super::tunnel::Tunnel;
use crate::Context;
use crate::http::{Method, Request, Response, StatusCode, Version};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use std::cell::Cell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::io::AsyncWriteExt;

/// hyper's own default, which the largest head must fit in.
const BUFFER_SIZE: usize = 408 * 1024;

/// What becomes of a connection after its last HTTP/1 request.
pub(super) enum Sequel {
    /// The client may still be writing.
    Linger(Socket),
    /// A handler has taken it over, through `hyper::upgrade`.
    Tunnel(Tunnel),
    /// It spoke HTTP/2 from the start, and these bytes of that have been read.
    #[cfg(feature = "http2")]
    Http2(Socket, bytes::Bytes),
    #[cfg(feature = "websocket")]
    WebSocket(crate::http::websocket::Takeover),
}

pub(super) fn protocol(settings: &ServerBuilder, home: &Context) -> http1::Builder {
    let mut protocol = http1::Builder::new();
    protocol
        .timer(Timer::on(home.event_loop().clone()))
        .header_read_timeout(settings.header_timeout)
        .max_header_size(settings.header_limit)
        .max_buf_size(settings.header_limit.max(BUFFER_SIZE));
    protocol
}

/// What the responses so far mean for the end of their connection.
struct Progress {
    last_had_body: Cell<bool>,
    is_upgrading: Cell<bool>,
    /// The socket's flag of the same name.
    is_mid_response: Arc<AtomicBool>,
    terms: Arc<Terms>,
    sequel: Cell<Option<Sequel>>,
}

impl Progress {
    async fn answer(
        &self,
        connection: &Connection<impl Responder>,
        request: Request<Incoming>,
    ) -> Result<Response, Infallible> {
        self.last_had_body.set(!request.body().is_end_stream());
        let has_chunks = request.version() != Version::HTTP_10;
        let is_connect = request.method() == Method::CONNECT;
        let context = connection.instance.context.duplicate();
        let is_secure = connection.peer.is_secure();
        let traced = is_secure.then(|| Traced::begin(&connection.recorder, &context)).flatten();
        let mut response = connection.answer(&context, request).await;
        if let Some(traced) = traced {
            traced.answered();
        }
        let status = response.status();
        if status == StatusCode::SWITCHING_PROTOCOLS || (is_connect && status.is_success()) {
            self.prepare_upgrade(&mut response);
        } else if !has_chunks && response.body().size_hint().exact().is_none() {
            self.is_mid_response.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }

    #[cfg_attr(not(feature = "websocket"), expect(unused_variables))]
    fn prepare_upgrade(&self, response: &mut Response) {
        self.is_upgrading.set(true);
        #[cfg(feature = "websocket")]
        if let Some(takeover) = crate::http::websocket::Takeover::from_response(response) {
            return self.sequel.set(Some(Sequel::WebSocket(takeover)));
        }
        self.terms.ask_for_tunnel();
    }
}

/// Answers requests until the connection ends, or changes its protocol.
pub(super) async fn serve(
    connection: &Connection<impl Responder>,
    socket: Socket,
) -> Option<Sequel> {
    let instance = &connection.instance;
    let progress = &Progress {
        last_had_body: Cell::new(false),
        is_upgrading: Cell::new(false),
        is_mid_response: socket.is_mid_response.clone(),
        terms: Arc::default(),
        sequel: Cell::new(None),
    };
    let loan = TokioIo::new(Loan::new(socket, progress.terms.clone(), &connection.peer));
    let service = service_fn(|request| progress.answer(connection, request));
    let mut requests = instance.http1.serve_connection(loan, service).with_upgrades();
    let mut draining = false;
    // This needs no waker for `Draining`: the caller waits for `Closed` in the same task, and that
    // wait is woken at each change of phase.
    let ending = poll_fn(|cx| {
        if !draining && instance.shutdown.has_reached(Phase::Draining) {
            draining = true;
            // hyper would hand the socket over at once, without the response that is unsent.
            if !progress.is_upgrading.get() {
                Pin::new(&mut requests).graceful_shutdown();
            }
        }
        Pin::new(&mut requests).poll(cx)
    })
    .await;

    if let Some(tunnel) = progress.terms.take_tunnel() {
        return Some(Sequel::Tunnel(tunnel));
    }
    let Some(loan) = requests.into_parts().map(|parts| parts.io.into_inner()) else {
        return progress.sequel.take();
    };
    #[cfg(feature = "http2")]
    if let Some(read) = loan.http2_opening() {
        return Some(Sequel::Http2(loan.into_socket()?, read));
    }
    let mut socket = loan.into_socket()?;
    if let Err(error) = ending {
        tracing::debug!(target: "reloop::http::connection", "an HTTP connection ended: {error}");
        return error.is_parse().then_some(Sequel::Linger(socket));
    }
    progress.is_mid_response.store(false, Ordering::Relaxed);
    if progress.last_had_body.get() && !draining {
        return Some(Sequel::Linger(socket));
    }
    if connection.peer.is_secure() {
        // Without TLS's own farewell, the client could not tell the end from a cut.
        _ = socket.shutdown().await;
    }
    None
}
