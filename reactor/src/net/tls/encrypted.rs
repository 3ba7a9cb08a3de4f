//! A connection after its handshake.

use super::explain;
use crate::Error;
use crate::net::TcpStream;
use crate::net::recorder::Opened;
use crate::net::wire::{Transport, Wire};
use bytes::Bytes;
use reloop_model::ProtocolStep;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsStream;

/// What a handshake settled.
pub(crate) struct Session {
    protocol: Option<Vec<u8>>,
    certificates: Vec<Bytes>,
    /// The first TLS error in a read. In TLS 1.3 a client hears only there that its certificate was
    /// refused, perhaps before anyone waits for a response.
    pub(crate) failure: OnceLock<Error>,
}

struct Encrypted {
    stream: TlsStream<Box<dyn Transport>>,
    session: Arc<Session>,
}

impl TcpStream {
    pub(super) fn encrypted(opened: Opened, stream: TlsStream<Box<dyn Transport>>) -> Self {
        opened.0.step(ProtocolStep::HandshakeSucceeded);
        let (_, state) = stream.get_ref();
        let chain = state.peer_certificates().unwrap_or_default();
        let session = Arc::new(Session {
            protocol: state.alpn_protocol().map(Vec::from),
            certificates: chain.iter().map(|one| Bytes::copy_from_slice(one)).collect(),
            failure: OnceLock::new(),
        });
        let inner = Box::new(Encrypted { stream, session: session.clone() });
        Self { opened, inner, tls: Some(session) }
    }

    /// The protocol that a TLS handshake agreed on by ALPN, if any.
    pub fn alpn_protocol(&self) -> Option<&[u8]> {
        self.tls.as_ref()?.protocol.as_deref()
    }

    /// The verified certificate of the other end, and then its chain, in DER. It is empty without
    /// TLS, and for a client that was not asked for one.
    pub fn peer_certificates(&self) -> &[Bytes] {
        self.tls.as_ref().map_or(&[], |session| &session.certificates)
    }
}

impl Transport for Encrypted {
    fn wire(&self) -> &Wire {
        self.stream.get_ref().0.wire()
    }

    fn wire_mut(&mut self) -> &mut Wire {
        self.stream.get_mut().0.wire_mut()
    }
}

impl AsyncRead for Encrypted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer).map_err(|error| {
            let Some(cause) = explain::cause(&error) else { return error };
            let explained = || io::Error::new(error.kind(), format!("TLS failed: {cause}"));
            _ = self.session.failure.set(explained().into());
            explained()
        })
    }
}

impl AsyncWrite for Encrypted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
