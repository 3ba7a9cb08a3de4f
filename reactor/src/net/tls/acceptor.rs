//! The server's side of a handshake.

use super::{HANDSHAKE_TIMEOUT, Identity, Roots, explain, protocol_names, provider};
use crate::net::{TcpStream, linger};
use crate::{Result, time};
use reloop_model::ProtocolStep;
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};
use tokio::io::AsyncReadExt;

/// The first byte that a TLS client sends.
const HANDSHAKE_RECORD: u8 = 0x16;

/// A server's TLS settings. Clones are cheap.
#[derive(Clone)]
#[must_use]
pub struct Acceptor {
    identity: Identity,
    config: Arc<ServerConfig>,
    handshake_timeout: Duration,
}

/// How a client began.
pub(crate) enum Opening {
    Tls(TcpStream),
    /// With something other than TLS. The caller can still answer it in plain text.
    Plain(#[cfg_attr(not(feature = "http"), expect(dead_code))] TcpStream, io::Error),
}

fn config_for(identity: &Identity, clients: Arc<dyn ClientCertVerifier>) -> ServerConfig {
    ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_client_cert_verifier(clients)
        .with_cert_resolver(identity.0.clone())
}

impl Acceptor {
    /// Presents `identity`, and asks clients for no certificate.
    pub fn new(identity: Identity) -> Self {
        let config = Arc::new(config_for(&identity, WebPkiClientVerifier::no_client_auth()));
        Self { identity, config, handshake_timeout: HANDSHAKE_TIMEOUT }
    }

    /// Refuses a client that has no certificate signed by one of `roots`.
    pub fn require_client_certificate(mut self, roots: Roots) -> Self {
        let clients = WebPkiClientVerifier::builder_with_provider(roots.0, provider()).build();
        let mut config = config_for(&self.identity, clients.expect("`Roots` is never empty"));
        config.alpn_protocols.clone_from(&self.config.alpn_protocols);
        self.config = Arc::new(config);
        self
    }

    /// The protocols that a client can choose by ALPN, the preferred one first. An HTTP server
    /// offers all that it speaks, unless this says otherwise.
    ///
    /// # Panics
    /// If a name is empty, or longer than 255 bytes.
    pub fn alpn(mut self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Arc::make_mut(&mut self.config).alpn_protocols = protocol_names(protocols);
        self
    }

    /// How long a client has to finish its handshake. The default is 10 s.
    pub fn handshake_timeout(mut self, limit: Duration) -> Self {
        self.handshake_timeout = limit;
        self
    }

    /// Shakes hands with the client on `stream`. It must be awaited on that stream's loop.
    pub fn accept(
        &self,
        stream: TcpStream,
    ) -> impl Future<Output = Result<TcpStream>> + Send + use<> {
        let acceptor = self.clone();
        async move {
            match acceptor.open(stream).await? {
                Opening::Tls(stream) => Ok(stream),
                Opening::Plain(_, error) => Err(error.into()),
            }
        }
    }

    #[cfg(feature = "http")]
    pub(crate) fn alpn_unless_set(self, protocols: &[&str]) -> Self {
        if self.config.alpn_protocols.is_empty() { self.alpn(protocols) } else { self }
    }

    pub(crate) async fn open(&self, mut stream: TcpStream) -> io::Result<Opening> {
        let peer = stream.peer_addr()?.to_string();
        let failed = |error: io::Error| explain::failed_handshake(&peer, &error);
        let too_slow = || failed(explain::too_slow(self.handshake_timeout));
        let deadline = time::now() + self.handshake_timeout;
        stream.opened.0.step(ProtocolStep::HandshakeBegan);

        let first = time::race(stream.read_u8(), time::sleep_until(deadline)).await;
        if first.ok_or_else(too_slow)?.map_err(failed)? != HANDSHAKE_RECORD {
            let error = failed(io::Error::new(io::ErrorKind::InvalidData, explain::NOT_TLS));
            return Ok(Opening::Plain(stream, error));
        }
        let TcpStream { opened, inner, .. } = stream;
        let acceptor = tokio_rustls::TlsAcceptor::from(self.config.clone());
        let handshake = acceptor.accept_with(inner, |connection| {
            connection.read_tls(&mut &[HANDSHAKE_RECORD][..]).expect("its buffer is empty");
        });
        let outcome = time::race(handshake.into_fallible(), time::sleep_until(deadline)).await;
        match outcome.ok_or_else(too_slow)? {
            Ok(stream) => Ok(Opening::Tls(TcpStream::encrypted(opened, stream.into()))),
            Err((error, mut inner)) => {
                linger(&mut *inner).await;
                Err(failed(error))
            }
        }
    }
}

impl fmt::Debug for Acceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = &self.handshake_timeout;
        f.debug_struct("Acceptor").field("handshake_timeout", limit).finish_non_exhaustive()
    }
}
