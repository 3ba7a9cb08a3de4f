//! One request and its response, on a context of their own.

use super::connection::{Connection, Instance};
use super::{ServerBuilder, host};
use crate::dispatch::Outcome;
use crate::error::unwind;
use crate::http::message::receive::{BodyLimits, Fault, receive};
use crate::http::message::request_line;
use crate::http::routing::Destination;
use crate::http::{App, Body, HeaderValue, Rejection, Request, Response, StatusCode, header};
use crate::net::Recorder;
use crate::{Context, Error, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use hyper::body::{Body as HttpBody, Frame, Incoming, SizeHint};
use reloop_model::{Act, ContextRef, Id, ProtocolStep};
use std::cell::OnceCell;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{self, Poll};

/// The rest of a request's work. It is boxed, so that the futures round it are small.
type Work<'a> = LocalBoxFuture<'a, Result<Response>>;

/// What a server instance answers with.
pub(super) trait Responder: 'static {
    fn begin<'a>(&'a self, request: Request<Incoming>, on: &Exchange<'a>) -> Result<Work<'a>>;
}

impl Responder for App {
    #[inline]
    fn begin<'a>(&'a self, request: Request<Incoming>, on: &Exchange<'a>) -> Result<Work<'a>> {
        let (mut head, incoming) = request.into_parts();
        let endpoint = match self.route(&mut head)? {
            Destination::Endpoint(endpoint) => endpoint,
            Destination::WrongMethod(response) => return Ok(Box::pin(async { Ok(response) })),
        };
        let body = on.receive(incoming, endpoint.body_limit)?;
        Ok(endpoint.call(on.context, head, body))
    }
}

/// One handler for every request, on the loop.
pub(super) struct Unrouted<H>(pub(super) H);

impl<H, F> Responder for Unrouted<H>
where
    H: Fn(Request<Body>) -> F + 'static,
    F: Future<Output: Outcome<Response>> + 'static,
{
    fn begin<'a>(&'a self, request: Request<Incoming>, on: &Exchange<'a>) -> Result<Work<'a>> {
        let (head, incoming) = request.into_parts();
        let handler = self.0(Request::from_parts(head, on.receive(incoming, None)?));
        Ok(Box::pin(handler.map(Outcome::into_result)))
    }
}

pub(super) struct Exchange<'a> {
    pub(super) context: &'a Context,
    settings: &'a ServerBuilder,
    /// The first fault in the request's body. It becomes the response, even if the handler caught
    /// the error.
    fault: OnceCell<Arc<OnceLock<Rejection>>>,
}

impl Exchange<'_> {
    pub(super) fn receive(&self, incoming: Incoming, limit: Option<u64>) -> Result<Body> {
        if incoming.is_end_stream() {
            return Ok(Body::empty());
        }
        let bytes = limit.unwrap_or(self.settings.body_limit);
        let limits = BodyLimits { bytes, pause: self.settings.stall_timeout };
        let first = self.fault.get_or_init(Arc::default).clone();
        receive(incoming, limits, move |fault| first.get_or_init(|| reject(fault)).clone().into())
    }

    /// The response for a handler that failed.
    fn explain(&self, error: Error) -> Response {
        if let Some(rejection) = Rejection::within(&error) {
            return rejection.to_response();
        }
        let shown = self.settings.expose_errors || matches!(error, Error::TransactionOnLoop);
        let message = if shown { error.to_string() } else { "internal server error".into() };
        match error {
            Error::Panicked(_) => self.context.report(error),
            _ => tracing::error!(target: "reloop::http::exchange", "a request failed: {error}"),
        }
        Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, message).to_response()
    }

    /// The response to send, given what the handler returned.
    fn conclude(&self, result: Result<Response>) -> Response {
        let response = result.unwrap_or_else(|error| self.explain(error));
        if let Some(fault) = self.fault.get().and_then(|fault| fault.get()) {
            return last_response(fault);
        }
        if response.body().is_whole() {
            return response;
        }
        response.map(|body| Body::boxed(BodyOnContext { context: self.context.clone(), body }))
    }
}

/// A refusal after which the connection is closed.
fn last_response(rejection: &Rejection) -> Response {
    let mut response = rejection.to_response();
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

fn reject(fault: Fault) -> Rejection {
    match fault {
        Fault::TooLarge(limit) => Rejection::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is larger than the limit of {limit} bytes"),
        ),
        Fault::Stalled(pause) => Rejection::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("no more of the body came for {pause:?}"),
        ),
        Fault::Broken(_) => {
            Rejection::new(StatusCode::BAD_REQUEST, "the body is malformed, or was cut short")
        }
    }
}

impl<R: Responder> Connection<R> {
    /// Answers one request on `context`, which is a new duplicate, as the rules `request-duplicate`
    /// and `stream-duplicate` say. In HTTP/1 it is polled inside its connection's task, which saves
    /// a task and a trip through the loop's queue.
    #[inline]
    pub(super) fn answer<'a>(
        &'a self,
        context: &'a Context,
        request: Request<Incoming>,
    ) -> impl Future<Output = Response> + 'a {
        let Instance { responder, settings, .. } = &*self.instance;
        let exchange = Exchange { context, settings, fault: OnceCell::new() };
        let (mut request, mut running) = (Some(request), DropOnContext { context, work: None });
        poll_fn(move |cx| {
            let _entered = context.enter();
            let work = &mut running.work;
            if let Some(mut request) = request.take() {
                note(context, |id| Act::Serves(id, request_line(&request)));
                if let Err(rejection) = host::settle(&mut request) {
                    return Poll::Ready(last_response(&rejection));
                }
                request.extensions_mut().insert(self.peer.clone());
                match unwind::catch(|| responder.begin(request, &exchange)) {
                    Ok(Ok(begun)) => *work = Some(begun),
                    Ok(Err(error)) | Err(error) => {
                        return Poll::Ready(exchange.conclude(Err(error)));
                    }
                }
            }
            let polled = unwind::catch(|| work.as_mut().expect("it has not ended").poll_unpin(cx));
            let result = task::ready!(polled.unwrap_or_else(|panic| Poll::Ready(Err(panic))));
            *work = None;
            Poll::Ready(exchange.conclude(result))
        })
        .inspect(|response| note(context, |id| Act::Responds(id, response.status().as_u16())))
    }
}

/// Shows a step of the request with this context in a timeline.
#[inline]
fn note(context: &Context, act: impl FnOnce(Id) -> Act) {
    context.env().landmark(Location::caller(), || act(context.reference().id));
}

/// Shows a request in the trace, as cancelled unless it is answered.
pub(super) struct Traced {
    recorder: Recorder,
    context: ContextRef,
    is_answered: bool,
}

impl Traced {
    /// `None` if nobody traces.
    pub(super) fn begin(recorder: &Recorder, context: &Context) -> Option<Self> {
        context.env().if_traced()?;
        recorder.step(ProtocolStep::RequestBegan(context.reference()));
        Some(Self { recorder: recorder.clone(), context: context.reference(), is_answered: false })
    }

    pub(super) fn answered(mut self) {
        self.is_answered = true;
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        self.recorder.step(if self.is_answered {
            ProtocolStep::RequestAnswered(self.context)
        } else {
            ProtocolStep::RequestCancelled(self.context)
        });
    }
}

/// Drops an unfinished handler on its own context, where its destructors find their locals.
struct DropOnContext<'a> {
    context: &'a Context,
    work: Option<Work<'a>>,
}

impl Drop for DropOnContext<'_> {
    fn drop(&mut self) {
        if self.work.is_some() {
            let _entered = self.context.enter();
            note(self.context, Act::HandlerDropped);
            self.work = None;
        }
    }
}

/// A response's body, polled and dropped on its request's context.
struct BodyOnContext {
    context: Context,
    body: Body,
}

impl HttpBody for BodyOnContext {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        let _entered = self.context.enter();
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        HttpBody::size_hint(&self.body)
    }
}

impl Drop for BodyOnContext {
    fn drop(&mut self) {
        let _entered = self.context.enter();
        self.body = Body::empty();
    }
}
