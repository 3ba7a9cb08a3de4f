//! The server: starting and stopping it, its connections, and each request on one.
//!
//! It may use `http::routing` and the layers below it.

mod builder;
mod clock;
mod connection;
mod exchange;
mod host;
mod http1;
#[cfg(feature = "http2")]
mod http2;
mod loan;
mod shutdown;
mod socket;
mod start;
#[cfg(feature = "tls")]
mod tls;
mod tunnel;
#[cfg(feature = "websocket")]
mod websocket;

pub use builder::ServerBuilder;

use super::App;
use crate::net::TcpServer;
use crate::{Completion, Context, Result, time};
use reloop_model::Act;
use shutdown::{Phase, Shutdown};
use std::fmt::{self, Display};
use std::net::SocketAddr;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

/// [`ServerBuilder::listen`], with the default limits.
#[track_caller]
pub fn listen(address: impl Display, app: App) -> impl Future<Output = Result<Server>> + 'static {
    Server::builder().listen(address, app)
}

/// A listening HTTP server. Dropping it leaves the server running.
pub struct Server {
    instances: Vec<Listening>,
}

struct Listening {
    context: Context,
    tcp: TcpServer,
    shutdown: Arc<Shutdown>,
}

impl Server {
    /// Settings for a new server.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// Where it listens.
    pub fn local_addr(&self) -> SocketAddr {
        self.instances[0].tcp.local_addr()
    }

    /// Takes no more connections, closes the idle ones, and gives requests in progress `grace` to
    /// finish before it drops them. Completes when every connection is closed.
    ///
    /// An HTTP/2 connection gets GOAWAY at once, and a WebSocket a close frame with the code 1001.
    #[track_caller]
    pub fn shutdown(self, grace: Duration) -> Completion<()> {
        let caller = self.instances[0].context.reactor().context();
        caller.env().landmark(Location::caller(), || Act::ServerStops(time::nanos(grace)));
        let mut stopping = Vec::new();
        for Listening { context, tcp, shutdown } in self.instances {
            let drained = tcp.drain();
            let stop = async move {
                shutdown.drain_until(time::now() + grace);
                if time::timeout(grace, drained.clone()).await.is_err() {
                    shutdown.enter(Phase::Closed);
                    _ = drained.await;
                }
            };
            stopping.push(context.spawn(stop).into_completion());
        }
        caller.join(stopping).map(drop)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.local_addr()).finish()
    }
}
