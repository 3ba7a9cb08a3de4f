//! Starting a server's instances.

use super::connection::Instance;
use super::exchange::{Responder, Unrouted};
use super::{Listening, Server, ServerBuilder};
use crate::dispatch::Outcome;
use crate::http::{App, Body, Request, Response};
use crate::seam::Site;
use crate::{Context, Error, Reactor, Result, net};
use std::fmt::Display;
use std::panic::Location;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

impl ServerBuilder {
    /// Starts one instance, on the current context. The caller must be on its event loop, which
    /// then serves every connection that this instance takes.
    #[track_caller]
    pub fn listen(
        self,
        address: impl Display,
        app: App,
    ) -> impl Future<Output = Result<Server>> + 'static {
        self.start(address.to_string(), app, Location::caller())
    }

    /// As [`listen`](Self::listen), with no routes: `handler` takes every request, on the loop. It
    /// need not be `Send`, so it can hold a verticle's state.
    #[track_caller]
    pub fn listen_with<F: Future<Output: Outcome<Response>> + 'static>(
        self,
        address: impl Display,
        handler: impl Fn(Request<Body>) -> F + 'static,
    ) -> impl Future<Output = Result<Server>> + 'static {
        self.start(address.to_string(), Unrouted(handler), Location::caller())
    }

    /// Starts an instance on each loop of `reactor`, all on one socket, as Quarkus does.
    #[track_caller]
    pub fn listen_on_every_loop(
        self,
        reactor: &Reactor,
        address: impl Display,
        app: App,
    ) -> impl Future<Output = Result<Server>> + Send + 'static {
        let (reactor, site) = (reactor.clone(), Location::caller());
        let address = shareable(address.to_string());
        async move {
            let mut server = Server { instances: Vec::new() };
            for index in 0..reactor.loops() {
                let (this, address, app) = (self.clone(), address.clone(), app.clone());
                let started = reactor.root_on(index).launch(move || this.start(address, app, site));
                match started.await.and_then(|started| started) {
                    Ok(one) => server.instances.extend(one.instances),
                    Err(error) if server.instances.is_empty() => return Err(error),
                    Err(error) => return server.shutdown(Duration::ZERO).await.and(Err(error)),
                }
            }
            Ok(server)
        }
    }

    async fn start(self, address: String, responder: impl Responder, site: Site) -> Result<Server> {
        self.check()?;
        let context = Context::current().ok_or(Error::NotOnLoop { operation: "listen" })?;
        let instance = Instance::new(responder, self, context.clone(), site);
        let shutdown = instance.shutdown.clone();
        let tcp =
            net::listen_at(address, move |stream| instance.clone().serve(stream), site).await?;
        Ok(Server { instances: vec![Listening { context, tcp, shutdown }] })
    }
}

/// An address that several instances can share. Each would get a socket of its own for port 0, so
/// that is replaced by a negative port that no other server uses; see [`net::listen`].
fn shareable(address: String) -> String {
    static UNUSED: AtomicI32 = AtomicI32::new(i32::MIN);
    match address.rsplit_once(':') {
        Some((host, port)) if port.trim().parse() == Ok(0) => {
            format!("{host}:{}", UNUSED.fetch_add(1, Ordering::Relaxed))
        }
        _ => address,
    }
}
