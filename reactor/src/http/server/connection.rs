//! One server instance, and the life of each of its connections.

use super::ServerBuilder;
use super::exchange::Responder;
use super::http1::{self, Sequel};
use super::shutdown::{Phase, Shutdown};
use super::socket::Socket;
use crate::http::Peer;
use crate::net::{self, Recorder, TcpStream};
use crate::{Context, Result};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

pub(super) struct Instance<R> {
    pub(super) responder: R,
    pub(super) settings: ServerBuilder,
    pub(super) context: Context,
    pub(super) http1: hyper::server::conn::http1::Builder,
    pub(super) shutdown: Arc<Shutdown>,
    /// Where the server was started, which the trace gives as the source of its streams' tasks.
    #[cfg(feature = "http2")]
    pub(super) site: crate::seam::Site,
}

/// What the requests of one connection share.
pub(super) struct Connection<R> {
    pub(super) instance: Rc<Instance<R>>,
    pub(super) peer: Peer,
    pub(super) recorder: Recorder,
}

impl<R: Responder> Instance<R> {
    pub(super) fn new(
        responder: R,
        settings: ServerBuilder,
        context: Context,
        #[cfg_attr(not(feature = "http2"), expect(unused_variables))] site: crate::seam::Site,
    ) -> Rc<Self> {
        Rc::new(Self {
            responder,
            http1: http1::protocol(&settings, &context),
            settings,
            context,
            shutdown: Arc::default(),
            #[cfg(feature = "http2")]
            site,
        })
    }

    // The boxes here keep the rarer protocols out of the size of every connection's future.
    pub(super) async fn serve(self: Rc<Self>, stream: TcpStream) -> Result<()> {
        #[cfg(feature = "tls")]
        let stream = match &self.settings.tls {
            None => stream,
            Some(acceptor) => {
                let mut handshake = Box::pin(super::tls::accept(acceptor, stream));
                match self.shutdown.unless(Phase::Draining, handshake.as_mut()).await {
                    Some(Some(stream)) => stream,
                    _ => return Ok(()),
                }
            }
        };
        let (peer, recorder) = (Peer::of(&stream)?, stream.recorder());
        let connection = Rc::new(Connection { instance: self.clone(), peer, recorder });
        let is_traced = self.context.env().if_traced().is_some();
        let socket = Socket::new(stream, self.settings.stall_timeout, is_traced);
        #[cfg_attr(not(feature = "websocket"), expect(unused_variables))]
        let left = self.shutdown.unless(Phase::Closed, pin!(connection.speak_http(socket))).await;
        // A WebSocket sees to its own shutdown, since it has a close frame to send.
        #[cfg(feature = "websocket")]
        if let Some(Some(Sequel::WebSocket(takeover))) = left {
            Box::pin(super::websocket::serve(&connection, takeover)).await;
        }
        Ok(())
    }
}

impl<R: Responder> Connection<R> {
    /// Returns what is left to do, if the connection has become a WebSocket.
    async fn speak_http(self: &Rc<Self>, socket: Socket) -> Option<Sequel> {
        #[cfg(all(feature = "http2", feature = "tls"))]
        if socket.stream.alpn_protocol() == Some(b"h2") {
            Box::pin(super::http2::serve(self, socket, bytes::Bytes::new())).await;
            return None;
        }
        match http1::serve(self, socket).await? {
            Sequel::Linger(mut socket) => net::linger(&mut socket).await,
            Sequel::Tunnel(tunnel) => Box::pin(tunnel.run()).await,
            #[cfg(feature = "http2")]
            Sequel::Http2(socket, read) => Box::pin(super::http2::serve(self, socket, read)).await,
            #[cfg(feature = "websocket")]
            websocket @ Sequel::WebSocket(_) => return Some(websocket),
        }
        None
    }
}
