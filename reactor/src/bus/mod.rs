//! The event bus: typed messages between contexts, by address, with no serialisation.
//!
//! ```
//! use reloop::{Reactor, bus::Message};
//! use std::time::Duration;
//!
//! let length = Reactor::new()?.run(|reactor| async move {
//!     let bus = reactor.bus();
//!     bus.consumer("length")?.handle(|message: Message<&str>| async move {
//!         message.reply(message.body().len());
//!         Ok(())
//!     });
//!     bus.timeout(Duration::from_secs(2)).request::<usize>("length", "four").await
//! })??;
//! assert_eq!(length, 4);
//! # Ok::<(), reloop::Error>(())
//! ```

// This folder may use `task`, `blocking` and the layers below them.

mod consumer;
#[cfg(feature = "cluster")]
mod digest;
mod inbox;
#[cfg(feature = "cluster")]
mod json;
mod message;
#[cfg(feature = "cluster")]
pub(crate) mod other_nodes;
#[cfg(feature = "cluster")]
pub(crate) mod remote;
mod request;
mod routes;

pub use crate::error::Failure;
pub use consumer::{Consumer, Registration};
pub use message::Message;
pub use request::Responder;
pub(crate) use routes::{Reach, Routes};

use crate::completion::Purpose;
use crate::seam::Site;
use crate::{Completion, Error, Reactor, Result};
use message::{Body, BodyType, Envelope, Headers};
use request::Request;
use routes::Target;
use std::future::poll_fn;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;
use tracing::Span;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_TIMEOUT: Duration = Duration::from_millis(1);

/// A handle to a reactor's event bus, with the headers and the timeout that it sends with.
///
/// All the consumers of an address take one body type. Sending another fails with
/// [`Error::WrongBodyType`]. Delivery is always queued, and only
/// [`send_when_ready`](Self::send_when_ready) feels backpressure.
#[derive(Clone, Debug)]
pub struct Bus {
    reactor: Reactor,
    headers: Headers,
    timeout: Duration,
}

impl Reactor {
    /// Its event bus, with no headers and a timeout of 30 s.
    pub fn bus(&self) -> Bus {
        Bus { reactor: self.clone(), headers: Headers::default(), timeout: DEFAULT_TIMEOUT }
    }
}

impl Bus {
    /// A handle that also sends this header, in place of any of the same name in any letter case.
    #[must_use]
    pub fn header(&self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { headers: self.headers.with(name.into(), value.into()), ..self.clone() }
    }

    /// A handle whose requests time out after `timeout`, of at least 1 ms.
    #[must_use]
    pub fn timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Registers a consumer at `address`, for the current context.
    #[track_caller]
    pub fn consumer<T: Send + 'static>(&self, address: &str) -> Result<Consumer<T>> {
        Consumer::register(self.reactor.context(), address, false, Location::caller())
    }

    /// As [`consumer`](Self::consumer), but other nodes of a cluster never send to it.
    #[track_caller]
    pub fn local_consumer<T: Send + 'static>(&self, address: &str) -> Result<Consumer<T>> {
        Consumer::register(self.reactor.context(), address, true, Location::caller())
    }

    /// Sends to one consumer of `address`, each in its turn. With none, the message is dropped.
    #[track_caller]
    pub fn send<T: Send + 'static>(&self, address: &str, body: T) -> Result<()> {
        let site = Location::caller();
        #[cfg(feature = "cluster")]
        if self.forward(address, &body, Reach::One, site)? {
            return Ok(());
        }
        if let Some(target) = self.route::<T>(address, Reach::One, site)?.pop() {
            self.post(target, Body::new(body), Responder::none(), site);
        }
        Ok(())
    }

    /// As [`send`](Self::send), but it waits for the consumer whose turn it is, if that has too
    /// many messages [pending](Registration::set_max_pending): with no limit set, as many as it
    /// [buffers](Registration::set_max_buffered). A message for another node does not wait.
    #[track_caller]
    pub fn send_when_ready<T: Send + 'static>(
        &self,
        address: &str,
        body: T,
    ) -> impl Future<Output = Result<()>> + Send {
        let site = Location::caller();
        async move {
            #[cfg(feature = "cluster")]
            if self.forward(address, &body, Reach::One, site)? {
                return Ok(());
            }
            let (routes, kind) = (self.reactor.routes(), BodyType::of::<T>());
            let chosen = poll_fn(|cx| routes.poll_choose(address, kind, cx.waker(), site));
            if let Some(target) = chosen.await? {
                self.post(target, Body::new(body), Responder::none(), site);
            }
            Ok(())
        }
    }

    /// Sends a clone to every consumer that `address` has now.
    #[track_caller]
    pub fn publish<T: Clone + Send + 'static>(&self, address: &str, body: T) -> Result<()> {
        let site = Location::caller();
        #[cfg(feature = "cluster")]
        self.forward(address, &body, Reach::All, site)?;
        let targets = self.route::<T>(address, Reach::All, site)?;
        let bodies = std::iter::repeat_n(body, targets.len());
        for (target, body) in targets.into_iter().zip(bodies) {
            self.post(target, Body::new(body), Responder::none(), site);
        }
        Ok(())
    }

    /// As [`send`](Self::send), and completes with the reply, on the current context.
    ///
    /// It fails with [`Error::Request`] if there is no consumer, if the consumer calls `fail`, or
    /// if the timeout passes. A timeout does not withdraw the message.
    #[track_caller]
    pub fn request<R: Send + 'static>(
        &self,
        address: &str,
        body: impl Send + 'static,
    ) -> Completion<R> {
        let site = Location::caller();
        let purpose = Purpose { what: "reply", if_dropped: Error::Closed, origin: site };
        let (promise, completion) = self.reactor.context().promise_for(purpose);
        let body = Body::new(body);
        #[cfg(feature = "cluster")]
        let Some(promise) = self.forward_request(address, &body, promise, site) else {
            return completion;
        };
        match self.recipient(address, body.kind, site) {
            Ok(target) => {
                let responder = Request::open(&target, promise, self.timeout);
                self.post(target, body, responder, site);
            }
            Err(error) => promise.finish_without_switch(Err(error)),
        }
        completion
    }

    fn recipient(&self, address: &str, body: BodyType, site: Site) -> Result<Target> {
        if self.timeout < MIN_TIMEOUT {
            let text =
                format!("a request cannot have a timeout < 1 ms, such as {:?}", self.timeout);
            return Err(Error::Invalid(text));
        }
        let target = self.reactor.routes().choose(address, body, Reach::One, false, site)?.pop();
        target
            .ok_or_else(|| Failure::NoHandlers.error(format!("No handlers for address {address}")))
    }

    fn route<T: 'static>(&self, address: &str, reach: Reach, site: Site) -> Result<Vec<Target>> {
        self.reactor.routes().choose(address, BodyType::of::<T>(), reach, false, site)
    }

    fn post(&self, target: Target, body: Body, responder: Responder, site: Site) {
        let (id, address) = (target.message, Arc::clone(&target.inbox.address));
        let (headers, span) = (self.headers.clone(), Span::current());
        target.inbox.push(
            Envelope { id, address, headers, body, span, responder },
            target.place,
            site,
        );
    }
}
