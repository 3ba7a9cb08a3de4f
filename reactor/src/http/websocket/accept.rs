//! Answering a request for a WebSocket.

use super::{WebSocket, handshake};
use crate::dispatch::caught;
use crate::handoff::sync::Mutex;
use crate::http::{Request, Response, StatusCode};
use crate::seam::Site;
use crate::{Context, Error, Result, Task, net};
use hyper::upgrade::OnUpgrade;
use std::panic::Location;
use std::sync::Arc;
use tokio::sync::oneshot;

/// What the server needs in order to give a connection to a handler that waits for it.
pub(crate) struct Takeover {
    pub(crate) upgrade: OnUpgrade,
    pub(crate) context: Context,
    pub(crate) site: Site,
    pub(crate) handler: Task<()>,
    pub(crate) hand_over: oneshot::Sender<WebSocket>,
}

/// Carries a takeover in a response's extensions, which must be `Clone`.
#[derive(Clone)]
struct Carried(Arc<Mutex<Option<Takeover>>>);

impl Takeover {
    pub(crate) fn from_response(response: &mut Response) -> Option<Self> {
        response.extensions_mut().remove::<Carried>()?.0.lock().take()
    }
}

/// The response that turns `request`'s connection into a WebSocket, or 426 if it asks for none, or
/// 400 if it asks wrongly. Once the first is sent, `handler` runs on the request's context, with the
/// request and the socket.
///
/// [`Route::websocket`](crate::http::Route::websocket) does this for you. Call it yourself to refuse
/// some requests, to add a header such as `Sec-WebSocket-Protocol`, or in a handler that is not
/// `Send`. The caller must be on the request's event loop, as an async handler is.
///
/// An I/O error from `handler` only ends the socket. Any other error, or a panic, also goes to the
/// context's [failure handler](Context::on_failure).
#[track_caller]
pub fn accept<B: 'static, F: Future<Output = Result<()>> + 'static>(
    request: Request<B>,
    handler: impl FnOnce(Request<B>, WebSocket) -> F + 'static,
) -> Result<Response> {
    accept_at(request, handler, Location::caller())
}

pub(crate) fn accept_at<B: 'static, F: Future<Output = Result<()>> + 'static>(
    mut request: Request<B>,
    handler: impl FnOnce(Request<B>, WebSocket) -> F + 'static,
    site: Site,
) -> Result<Response> {
    let context = net::loop_context("websocket::accept")?;
    let mut response = handshake::answer(&request);
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Ok(response);
    }
    let upgrade = hyper::upgrade::on(&mut request);
    let (hand_over, handed_over) = oneshot::channel::<WebSocket>();
    let own_context = context.clone();
    let life = async move {
        // If the response is never sent, no socket comes.
        let Ok(socket) = handed_over.await else { return };
        let closing = socket.closing();
        if let Err(error) = caught(async { handler(request, socket).await }).await {
            closing.handler_failed();
            match error {
                Error::Io(error) => tracing::debug!("a WebSocket ended: {error}"),
                error => own_context.report(error),
            }
        }
    };
    let handler = context.spawn_local_at(life, site)?;
    let takeover = Takeover { upgrade, context, site, handler, hand_over };
    response.extensions_mut().insert(Carried(Arc::new(Mutex::new(Some(takeover)))));
    Ok(response)
}
