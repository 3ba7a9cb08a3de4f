//! An HTTP server and client, on hyper and the types of the `http` crate. They speak HTTP/1.1, and
//! the cargo features `tls`, `http2` and `websocket` add the rest.
//!
//! Each request gets a new duplicated context on its connection's loop, and its handler runs
//! where [`dispatch`](crate::dispatch) decided when the routes were built.
//!
//! ```
//! use reloop::http::{self, Client, RequestExt, Route, Router};
//! use reloop::{Reactor, thread};
//!
//! let app = Router::new()
//!     .route(Route::get("/async", |_| async { thread::current().kind().to_string() }))
//!     .route(Route::get("/sync/{name}", |request| {
//!         let name: String = request.param("name")?;
//!         Ok::<_, reloop::Error>(format!("{name} on a {}", thread::current().kind()))
//!     }))
//!     .build()?;
//! Reactor::new()?.run(|_| async {
//!     let address = http::listen("127.0.0.1:0", app).await?.local_addr();
//!     let client = Client::new();
//!     assert_eq!(client.get(format!("http://{address}/async")).await?.body(), "event-loop");
//!     assert_eq!(client.get(format!("http://{address}/sync/ada")).await?.body(), "ada on a worker");
//!     Ok::<_, reloop::Error>(())
//! })??;
//! # Ok::<(), reloop::Error>(())
//! ```

// This folder may use `dispatch`, `net` and the layers below them.

mod client;
mod message;
mod routing;
mod server;
#[cfg(feature = "websocket")]
pub mod websocket;

pub use client::Client;
pub use message::{Body, Json, Peer, Rejection, Request, RequestExt, Response, ResponseExt};
pub use routing::{App, Filter, Group, Route, Router};
pub use server::{Server, ServerBuilder, listen};

pub use ::http::request::Parts as Head;
pub use ::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, Version, header};
pub use bytes::Bytes;
