//! The HTTP server and client, natively and in simulation.

mod bad_input;
mod client;
mod conformance;
mod filters;
mod floods;
pub mod frames;
mod heads;
mod http2;
mod http2_limits;
mod lab;
mod mounted;
mod pem;
mod routing;
mod shutdown;
mod slow_readers;
mod streaming;
mod tls;
mod websocket;

use reloop::http::websocket::WebSocket;
use reloop::http::{Body, Client, Route, Router, Server, ServerBuilder};
use reloop::net::tls::{Acceptor, Connector};
use reloop::{Completion, Reactor, Result, net};
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// A server on the caller's loop, with `/ping` beside the routes given, and a client for it.
pub struct Site {
    pub server: Server,
    pub client: Client,
    scheme: &'static str,
}

impl Site {
    pub async fn of(routes: impl IntoIterator<Item = Route>) -> Result<Self> {
        Self::with(Server::builder(), routes.into_iter().fold(Router::new(), Router::route)).await
    }

    pub async fn with(settings: ServerBuilder, router: Router) -> Result<Self> {
        Ok(Self::at(settings.listen("127.0.0.1:0", with_ping(router)?).await?))
    }

    pub fn at(server: Server) -> Self {
        Self { server, client: Client::new(), scheme: "http" }
    }

    pub async fn secure(
        server: Acceptor,
        client: Connector,
        routes: impl IntoIterator<Item = Route>,
    ) -> Result<Self> {
        let app = with_ping(routes.into_iter().fold(Router::new(), Router::route))?;
        let server = Server::builder().tls(server).listen("127.0.0.1:0", app).await?;
        Ok(Self { server, client: Client::new().tls(client), scheme: "https" })
    }

    pub fn over_http2(self) -> Self {
        Self { client: self.client.http2_prior_knowledge(), ..self }
    }

    pub async fn websocket(&self, path: &str) -> Result<WebSocket> {
        self.client.websocket(self.url(path).replacen("http", "ws", 1)).await
    }

    pub fn address(&self) -> SocketAddr {
        self.server.local_addr()
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address())
    }

    /// The status and the body, as `200 pong`.
    pub async fn get(&self, path: &str) -> Result<String> {
        Ok(line(&self.client.get(self.url(path)).await?))
    }

    pub async fn still_serves(&self) -> Result<()> {
        assert_eq!(self.get("/ping").await?, "200 pong");
        Ok(())
    }

    /// A connection on which `bytes` have been sent.
    pub async fn open(&self, bytes: impl AsRef<[u8]>) -> Result<net::TcpStream> {
        let mut stream = net::connect(self.address()).await?;
        stream.write_all(bytes.as_ref()).await?;
        Ok(stream)
    }

    /// All that the server says to `bytes` before it closes the connection.
    pub async fn raw(&self, bytes: impl AsRef<[u8]>) -> Result<String> {
        rest_of(self.open(bytes).await?).await
    }
}

fn with_ping(router: Router) -> Result<reloop::http::App> {
    router.route(Route::get("/ping", |_| async { "pong" })).build()
}

pub fn line(response: &reloop::http::Response<reloop::http::Bytes>) -> String {
    format!("{} {}", response.status().as_u16(), String::from_utf8_lossy(response.body()))
}

async fn rest_of(mut stream: net::TcpStream) -> Result<String> {
    let mut text = String::new();
    stream.read_to_string(&mut text).await?;
    Ok(text)
}

/// A route at `/` whose body never ends, and the news that such a body has been dropped.
fn endless(reactor: &Reactor, chunk_size: usize) -> (Route, Completion<()>) {
    let (dropped, body_is_dropped) = reactor.context().promise();
    let handler = move |_| {
        let dropped = dropped.clone();
        let guard = OnDrop(move || _ = dropped.complete(()));
        Body::from_stream(futures_util::stream::repeat_with(move || {
            let _kept = &guard;
            Ok(vec![0; chunk_size])
        }))
    };
    (Route::get("/", handler), body_is_dropped)
}

/// Calls its closure when it is dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
