//! TCP servers and clients. A connection lives on one event loop for its whole life.
//!
//! ```
//! use reloop::{Reactor, net};
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//!
//! let greeting = Reactor::new()?.run(|_| async {
//!     let server = net::listen("127.0.0.1:0", |mut stream| async move {
//!         Ok(stream.write_all(b"hello").await?)
//!     })
//!     .await?;
//!     let mut greeting = String::new();
//!     net::connect(server.local_addr()).await?.read_to_string(&mut greeting).await?;
//!     Ok::<_, reloop::Error>(greeting)
//! })??;
//! assert_eq!(greeting, "hello");
//! # Ok::<(), reloop::Error>(())
//! ```

// This folder may use `task`, `blocking` and the layers below them.

pub(crate) mod address;
#[cfg(any(feature = "http", feature = "tls"))]
mod linger;
mod port;
mod recorder;
mod server;
mod stream;
#[cfg(feature = "tls")]
pub mod tls;
pub(crate) mod wire;

#[cfg(feature = "http2")]
pub(crate) use linger::LINGER;
#[cfg(any(feature = "http", feature = "tls"))]
pub(crate) use linger::linger;
#[cfg(feature = "websocket")]
pub(crate) use linger::time_to_answer;
pub(crate) use port::Ports;
#[cfg(feature = "http")]
pub(crate) use recorder::Recorder;
#[cfg(feature = "http")]
pub(crate) use server::listen_at;
pub use server::{TcpServer, listen};
pub use stream::{TcpStream, connect};

use crate::{Context, Error, Result};

/// The current context, if the caller is on its loop.
pub(crate) fn loop_context(operation: &'static str) -> Result<Context> {
    let context = Context::current().filter(Context::is_on_its_loop);
    context.ok_or(Error::NotOnLoop { operation })
}
