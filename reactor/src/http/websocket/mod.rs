//! WebSockets, on tungstenite. [`Route::websocket`](super::Route::websocket) accepts one, and
//! [`Client::websocket`](super::Client::websocket) opens one.
//!
//! ```
//! use reloop::Reactor;
//! use reloop::http::{self, Client, Route, Router};
//!
//! let echo = Route::websocket("/echo", async |_request, mut socket| {
//!     while let Some(message) = socket.recv().await? {
//!         socket.send(message).await?;
//!     }
//!     Ok(())
//! });
//! let app = Router::new().route(echo).build()?;
//! Reactor::new()?.run(|_| async {
//!     let address = http::listen("127.0.0.1:0", app).await?.local_addr();
//!     let mut socket = Client::new().websocket(format!("ws://{address}/echo")).await?;
//!     socket.send("hello").await?;
//!     assert_eq!(socket.recv().await?, Some("hello".into()));
//!     socket.close(1000, "done").await
//! })??;
//! # Ok::<(), reloop::Error>(())
//! ```

// This folder may use `http::message` and the layers below it.

mod accept;
mod closing;
mod driver;
mod handshake;
mod message;
mod socket;

pub use accept::accept;
pub(crate) use accept::{Takeover, accept_at};
pub use closing::Close;
pub(crate) use driver::{Link, config, start};
pub use message::Message;
pub use socket::{Sender, WebSocket};

/// The default for the largest message that either end takes.
pub(crate) const MESSAGE_LIMIT: usize = 1 << 20;
