//! Opening a WebSocket.

use super::connect::on_own_root;
use super::target::{Schemes, Target};
use super::{Client, current_context, request_for};
use crate::http::websocket::{self, Link, WebSocket};
use crate::http::{Method, Request, Response, header};
use crate::seam::Site;
use crate::{Error, Result, time};
use std::fmt::Display;
use std::io;
use std::panic::Location;
use tokio_tungstenite::client_async_with_config;
use tokio_tungstenite::tungstenite::Error as WireError;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

const WS: Schemes = ["ws", "wss"];

impl Client {
    /// The largest message that its WebSockets take. The default is 1 MiB.
    pub fn message_limit(mut self, bytes: usize) -> Self {
        self.message_limit = bytes;
        self
    }

    /// Opens a WebSocket to a `ws://` or `wss://` URL, on a new connection on the caller's loop. If
    /// the caller is a verticle, its undeploy closes the socket.
    #[track_caller]
    pub fn websocket<U: Display>(
        &self,
        url: U,
    ) -> impl Future<Output = Result<WebSocket>> + Send + use<U> {
        let (client, site) = (self.clone(), Location::caller());
        let request = request_for(Method::GET, &url, ());
        async move { Ok(client.open_websocket(request?, site).await?.into_body()) }
    }

    /// As [`websocket`](Self::websocket), with the URL and the headers of `request`. The socket is
    /// the body of the server's response.
    #[track_caller]
    pub fn websocket_with(
        &self,
        request: Request<()>,
    ) -> impl Future<Output = Result<Response<WebSocket>>> + Send + use<> {
        self.clone().open_websocket(request, Location::caller())
    }

    async fn open_websocket(self, request: Request<()>, site: Site) -> Result<Response<WebSocket>> {
        let (caller, target) = (current_context()?, Target::of(&request, WS)?);
        let url = target.url(WS)?;
        let mut handshake = url.into_client_request().map_err(Error::other)?;
        handshake.headers_mut().extend(request.into_parts().0.headers);
        handshake.headers_mut().insert(header::HOST, target.host);
        #[cfg_attr(not(feature = "tls"), expect(unused_mut))]
        let mut dialer = self.dialer;
        #[cfg(feature = "tls")]
        dialer.tls.protocols.clear();

        let owner = caller.clone();
        let open = async move {
            let stream = dialer.dial(&target.origin, &["http/1.1"]).await?;
            let link = Link { recorder: stream.recorder(), patience: self.timeout };
            let config = Some(websocket::config(self.message_limit));
            let opened = client_async_with_config(handshake, stream, config).await;
            let (stream, response) =
                opened.map_err(|error| explain(&target.origin.address, error))?;
            // tungstenite leaves out this step of RFC 6455, 4.1.
            if let Some(extension) = response.headers().get(header::SEC_WEBSOCKET_EXTENSIONS) {
                let cause =
                    format!("it chose the extension {extension:?}, and this client has none");
                let error = io::Error::new(io::ErrorKind::InvalidData, cause);
                return Err(explain(&target.origin.address, error.into()));
            }
            let (socket, _driver) = websocket::start(stream, link, &owner, site)?;
            Ok((response.map(|_| socket), async {}))
        };
        time::timeout_at(self.timeout, on_own_root(&caller, site, open), site).await?
    }
}

fn explain(address: &str, error: WireError) -> Error {
    let (kind, cause) = match error {
        WireError::Io(error) => (error.kind(), error.to_string()),
        WireError::Http(response) => {
            (io::ErrorKind::ConnectionRefused, format!("it answered {}", response.status()))
        }
        other => (io::ErrorKind::InvalidData, other.to_string()),
    };
    io::Error::new(kind, format!("cannot open a WebSocket to {address}: {cause}")).into()
}
