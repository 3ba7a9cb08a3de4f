//! One stream: its task, its request and the chunks of its response.

use super::activity::{Activity, CountedChunk};
use super::date::Date;
use crate::context::{NewTask, TaskFuture};
use crate::error::unwind;
use crate::http::server::connection::{Connection, Instance};
use crate::http::server::exchange::{Responder, Traced};
use crate::http::{Body, Method, Request, Response, StatusCode, header};
use crate::seam::Site;
use crate::{Context, Error, Result};
use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use hyper::body::{Body as HttpBody, Frame, Incoming, SizeHint};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{self, Poll};
use tracing::{Instrument, Span};

/// Starts the streams of one connection. hyper asks for each one's future, and straight afterwards
/// to run it.
#[derive(Clone)]
pub(super) struct Streams(Rc<Shared>);

struct Shared {
    root: Context,
    site: Site,
    span: Span,
    activity: Rc<Activity>,
    date: Date,
    /// The context of the stream that is between those two calls.
    newest: Cell<Option<Context>>,
}

impl Streams {
    pub(super) fn new<R>(instance: &Instance<R>, activity: Rc<Activity>) -> Self {
        let (root, site, span) = (instance.context.clone(), instance.site, Span::current());
        Self(Rc::new(Shared {
            root,
            site,
            span,
            activity,
            date: Date::default(),
            newest: Cell::new(None),
        }))
    }

    /// An error resets the stream.
    pub(super) fn answer<R: Responder>(
        &self,
        connection: &Rc<Connection<R>>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<Sending>, h2::Error>> + use<R> {
        let (connection, context) = (connection.clone(), self.0.root.duplicate());
        self.0.newest.set(Some(context.clone()));
        let shared = self.0.clone();
        let traced = if shared.activity.is_flooded() {
            None
        } else {
            Traced::begin(&connection.recorder, &context)
        };
        async move {
            let activity = &shared.activity;
            if activity.is_flooded() {
                return Err(h2::Reason::REFUSED_STREAM.into());
            }
            let mut unanswered = CountAsReset(Some(activity));
            let is_head = request.method() == Method::HEAD;
            let mut response = connection.answer(&context, request).await;
            unanswered.0 = None;
            drop(unanswered);
            if let Some(traced) = traced {
                traced.answered();
            }
            drop_forbidden_body(&mut response, is_head);
            let date = || shared.date.now(context.event_loop());
            response.headers_mut().entry(header::DATE).or_insert_with(date);
            Ok(response.map(|body| Sending { body, activity: activity.clone() }))
        }
    }
}

impl<F: Future<Output = ()> + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let Shared { root, site, span, activity, newest, .. } = &*self.0;
        let context = newest.take().unwrap_or_else(|| root.duplicate());
        let counted = activity.count_stream();
        // Nobody awaits the task, so it goes without the promise that `spawn_local` would make.
        // Nor is it an `async` block, which would hold two copies of hyper's large future.
        let task = AssertUnwindSafe(stream).catch_unwind().map(move |ended| {
            drop(counted);
            if let Err(panic) = unwind::catch(|| ended.unwrap_or_else(|panic| resume_unwind(panic)))
            {
                Context::current().expect("a task has a context").report(panic);
            }
        });
        let task = TaskFuture::Local(Box::pin(task.instrument(span.clone())));
        context.add_task(NewTask::Made(task), context.env().next_id(), site);
    }
}

struct CountAsReset<'a>(Option<&'a Activity>);

impl Drop for CountAsReset<'_> {
    fn drop(&mut self) {
        if let Some(activity) = self.0 {
            activity.count_reset();
        }
    }
}

/// hyper does this only for HTTP/1.
fn drop_forbidden_body(response: &mut Response, is_head: bool) {
    if matches!(response.status(), StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        *response.body_mut() = Body::empty();
    } else if is_head {
        let unsent = std::mem::take(response.body_mut());
        if let Some(length @ 1..) = unsent.size_hint().exact() {
            response.headers_mut().entry(header::CONTENT_LENGTH).or_insert(length.into());
        }
    }
}

/// A response's body. hyper keeps its chunks for as long as the client's window is shut, even after
/// the stream's task has ended, so each chunk tells the connection how far it has come.
pub(super) struct Sending {
    body: Body,
    activity: Rc<Activity>,
}

pub(super) struct Chunk {
    bytes: Bytes,
    counted: CountedChunk,
}

impl HttpBody for Sending {
    type Data = Chunk;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Chunk>>>> {
        Pin::new(&mut self.body).poll_frame(cx).map_ok(|frame| {
            frame.map_data(|bytes| Chunk { bytes, counted: self.activity.count_chunk() })
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.counted.note_progress(count);
        self.bytes.advance(count);
    }
}
