//! The client's side of a handshake.

use super::{HANDSHAKE_TIMEOUT, Identity, Roots, explain, protocol_names, provider};
use crate::handoff::sync::Mutex;
use crate::net::address::Address;
use crate::net::{self, TcpStream};
use crate::{Error, Result, time};
use reloop_model::ProtocolStep;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

/// A client's TLS settings. It always verifies the server's certificate and name.
///
/// Clones are cheap, and share the system's roots, which are read at the first handshake.
#[derive(Clone)]
#[must_use]
pub struct Connector {
    roots: Option<Roots>,
    identity: Option<Identity>,
    pub(crate) protocols: Vec<Vec<u8>>,
    handshake_timeout: Duration,
    /// Made from `roots` and `identity` at the first handshake.
    config: Arc<Mutex<Option<Arc<ClientConfig>>>>,
}

impl Default for Connector {
    fn default() -> Self {
        let (roots, identity, protocols, config) = Default::default();
        Self { roots, identity, protocols, handshake_timeout: HANDSHAKE_TIMEOUT, config }
    }
}

impl Connector {
    /// Trusts the [system's roots](Roots::system), and has no certificate of its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts `roots`, in place of the system's.
    pub fn roots(self, roots: Roots) -> Self {
        Self { roots: Some(roots), config: Arc::default(), ..self }
    }

    /// Presents `identity` to a server that asks for a certificate.
    pub fn identity(self, identity: Identity) -> Self {
        Self { identity: Some(identity), config: Arc::default(), ..self }
    }

    /// The protocols to offer by ALPN, the preferred one first. An HTTP client offers all that it
    /// speaks, unless this says otherwise.
    ///
    /// # Panics
    /// If a name is empty, or longer than 255 bytes.
    pub fn alpn(self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Self { protocols: protocol_names(protocols), ..self }
    }

    /// How long a server has to finish its handshake. The default is 10 s.
    pub fn handshake_timeout(self, limit: Duration) -> Self {
        Self { handshake_timeout: limit, ..self }
    }

    /// As [`net::connect`], and then shakes hands with a server whose certificate names that host.
    pub fn connect<A: Display>(
        &self,
        address: A,
    ) -> impl Future<Output = Result<TcpStream>> + Send + use<A> {
        let (connector, address) = (self.clone(), address.to_string());
        async move {
            let host = Address::parse(&address)?.host;
            connector.handshake(&host, net::connect(address).await?).await
        }
    }

    /// Shakes hands on `stream` with a server whose certificate is for `name`, which is a host name
    /// or an IP address. It must be awaited on that stream's loop.
    pub fn handshake(
        &self,
        name: &str,
        stream: TcpStream,
    ) -> impl Future<Output = Result<TcpStream>> + Send + use<> {
        let (connector, name) = (self.clone(), name.to_owned());
        async move {
            let server = ServerName::try_from(name.clone())
                .map_err(|_| Error::Invalid(format!("{name:?} is no host name or IP address")))?;
            let rustls = tokio_rustls::TlsConnector::from(connector.config()?);
            let TcpStream { opened, inner, .. } = stream;
            opened.0.step(ProtocolStep::HandshakeBegan);
            let handshake = rustls.with_alpn(connector.protocols).connect(server, inner);
            let limit = connector.handshake_timeout;
            let outcome = time::race(handshake, time::sleep(limit)).await;
            match outcome.unwrap_or_else(|| Err(explain::too_slow(limit))) {
                Ok(stream) => Ok(TcpStream::encrypted(opened, stream.into())),
                Err(error) => Err(explain::failed_handshake(&name, &error).into()),
            }
        }
    }

    fn config(&self) -> Result<Arc<ClientConfig>> {
        if let Some(config) = &*self.config.lock() {
            return Ok(config.clone());
        }
        let roots = self.roots.clone().map_or_else(Roots::system, Ok)?;
        let verifying = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(roots.0);
        let config = match &self.identity {
            Some(identity) => verifying.with_client_cert_resolver(identity.0.clone()),
            None => verifying.with_no_client_auth(),
        };
        Ok(self.config.lock().get_or_insert(Arc::new(config)).clone())
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").field("roots", &self.roots).finish_non_exhaustive()
    }
}
