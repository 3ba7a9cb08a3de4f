//! The threading lab: an HTTP service whose every answer says which thread gave it.
//!
//! ```
//! use reloop::thread::ThreadKind;
//!
//! let app = reloop_scenarios::lab::routes().build()?;
//! assert_eq!(app.table().thread_of("GET /dispatch/sync"), Some(ThreadKind::Worker));
//! # Ok::<(), reloop::Error>(())
//! ```

mod context;
mod dispatch;
mod overlap;
mod quote;
mod work;

pub use context::TAG_HEADER;
pub(crate) use dispatch::NoDatabase;
pub(crate) use overlap::Overlap;
pub use quote::{SLOW_SKU, deploy_pricing};

use reloop::http::{App, Json, Route, Router, Server};
use reloop::net::tls::{Acceptor, Identity};
use reloop::{Context, Reactor, Result, probe, thread};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::net::Ipv4Addr;

/// The largest request body.
pub const BODY_LIMIT: u64 = 64 * 1024;

/// What an endpoint answers, unless it fails.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    /// Where the result was made.
    pub thread: Place,
    /// What the endpoint found.
    pub result: Value,
}

/// A thread, and the context that was current on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The thread's name.
    pub name: String,
    /// `event-loop`, `worker` or `virtual`.
    pub kind: String,
    /// Whether the context was a duplicate.
    pub duplicated: bool,
}

impl Place {
    fn here() -> Self {
        let (thread, context) = (thread::current(), Context::current());
        let duplicated = context.is_some_and(|context| context.is_duplicate());
        Self { name: thread.name().into(), kind: thread.kind().to_string(), duplicated }
    }
}

fn answer(result: impl Into<Value>) -> Json<Answer> {
    Json(Answer { thread: Place::here(), result: result.into() })
}

/// An answer that also shows in the summary, under `label`.
#[track_caller]
fn probed(label: &'static str, result: impl Into<Value>) -> Json<Answer> {
    probe::mark(label);
    answer(result)
}

/// Every endpoint.
pub fn routes() -> Router {
    Router::new()
        .route(Route::get("/health", |_| async { answer("ok") }))
        .route(Route::get("/event-loops/current", |_| async { answer("ok") }))
        .route(Route::post("/quote", quote::quote))
        .route(echo())
        .group(dispatch::routes())
        .group(work::awaits())
        .group(work::execute_blocking())
        .group(work::cpu())
        .filter(context::pre_matching_filter())
        .group(context::routes())
}

/// A WebSocket at `/ws/echo` that sends each message back.
pub fn echo() -> Route {
    Route::websocket("/ws/echo", async |_, mut socket| {
        while let Some(message) = socket.recv().await? {
            socket.send(message).await?;
        }
        Ok(())
    })
}

/// Serves `app` on loopback, from every loop. Its errors are the lesson, so they are shown.
pub async fn listen(reactor: &Reactor, port: u16, app: App) -> Result<Server> {
    listen_with_tls(reactor, port, app, None).await
}

/// As [`listen`], but `https` if there is an `identity`.
pub async fn listen_with_tls(
    reactor: &Reactor,
    port: u16,
    app: App,
    identity: Option<Identity>,
) -> Result<Server> {
    let limits = Server::builder().body_limit(BODY_LIMIT).expose_errors(true);
    let server = match identity {
        Some(identity) => limits.tls(Acceptor::new(identity)),
        None => limits,
    };
    server.listen_on_every_loop(reactor, format!("{}:{port}", Ipv4Addr::LOCALHOST), app).await
}
