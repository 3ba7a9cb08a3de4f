//! A server's settings.

use crate::{Error, Result};
use std::time::Duration;

/// As good as no limit, yet safe to add to any clock.
const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// A server's settings, and the ways to start it. Addresses are as for [`net::listen`](crate::net::listen).
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerBuilder {
    pub(super) body_limit: u64,
    pub(super) header_limit: usize,
    pub(super) header_timeout: Duration,
    pub(super) stall_timeout: Duration,
    pub(super) expose_errors: bool,
    #[cfg(feature = "http2")]
    pub(super) stream_limit: u32,
    #[cfg(feature = "http2")]
    pub(super) reset_limit: u32,
    #[cfg(feature = "websocket")]
    pub(super) message_limit: usize,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<crate::net::tls::Acceptor>,
}

impl Default for ServerBuilder {
    fn default() -> Self {
        Self {
            body_limit: 2 << 20,
            header_limit: 32 << 10,
            header_timeout: Duration::from_secs(30),
            stall_timeout: crate::net::wire::STALL_TIMEOUT,
            expose_errors: false,
            #[cfg(feature = "http2")]
            stream_limit: 100,
            #[cfg(feature = "http2")]
            reset_limit: 200,
            #[cfg(feature = "websocket")]
            message_limit: crate::http::websocket::MESSAGE_LIMIT,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }
}

impl ServerBuilder {
    /// The largest request body; a larger one gets 413. The default is 2 MiB.
    pub fn body_limit(mut self, bytes: u64) -> Self {
        self.body_limit = bytes;
        self
    }

    /// The largest request line and headers together; more gets 431. The default is 32 KiB.
    pub fn header_limit(mut self, bytes: usize) -> Self {
        self.header_limit = bytes;
        self
    }

    /// How long a new or idle connection has to send a whole head before it is closed. The
    /// default is 30 s.
    pub fn header_timeout(mut self, limit: Duration) -> Self {
        self.header_timeout = limit.min(FOREVER);
        self
    }

    /// How long a client may send no more of a body, which gets 408, or read no more of a
    /// response, which closes its connection. The default is 30 s.
    pub fn stall_timeout(mut self, limit: Duration) -> Self {
        self.stall_timeout = limit;
        self
    }

    /// Whether a 500 carries the text of its error or panic. By default it does not.
    pub fn expose_errors(mut self, expose: bool) -> Self {
        self.expose_errors = expose;
        self
    }

    /// The most requests at once on one HTTP/2 connection. A client is told, and makes the others
    /// wait. The default is 100.
    #[cfg(feature = "http2")]
    pub fn stream_limit(mut self, streams: u32) -> Self {
        self.stream_limit = streams;
        self
    }

    /// The most requests that one HTTP/2 connection may reset in 30 s, before their responses. After
    /// more it gets GOAWAY, and no new request is served on it. The default is 200.
    #[cfg(feature = "http2")]
    pub fn reset_limit(mut self, resets: u32) -> Self {
        self.reset_limit = resets;
        self
    }

    /// The largest message that a WebSocket takes; a larger one closes it with 1009. The default is
    /// 1 MiB.
    #[cfg(feature = "websocket")]
    pub fn message_limit(mut self, bytes: usize) -> Self {
        self.message_limit = bytes;
        self
    }

    /// Serves `https`, and nothing else.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, acceptor: crate::net::tls::Acceptor) -> Self {
        // A client that offers only a protocol which is not listed fails its handshake.
        let protocols = [crate::http::message::ALPN, &["http/1.0"]].concat();
        self.tls = Some(acceptor.alpn_unless_set(&protocols));
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.header_limit == 0 || self.header_timeout.is_zero() || self.stall_timeout.is_zero() {
            let why = "`header_limit`, `header_timeout` and `stall_timeout` must be above zero";
            return Err(Error::Invalid(why.into()));
        }
        #[cfg(feature = "http2")]
        if self.stream_limit == 0 {
            return Err(Error::Invalid("`stream_limit` must be above zero".into()));
        }
        Ok(())
    }
}
