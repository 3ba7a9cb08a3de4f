//! Built routes, and a request's way through them.

use super::exchange::{Exchange, Responder};
use super::request::Params;
use super::route::Handler;
use super::{Filter, Head, Method, Rejection, Request, Response, StatusCode, Uri, filter, header};
use crate::blocking::Order;
use crate::dispatch::{Executor, Table};
use crate::{Error, Result};
use hyper::body::Incoming;
use std::fmt;
use std::sync::Arc;

/// Routes whose threads are decided, from [`Router::build`](super::Router::build). Clones share
/// them.
#[derive(Clone)]
pub struct App(Arc<Routes>);

pub(super) struct Routes {
    pub(super) table: Table,
    pub(super) pre_matching: Vec<Filter>,
    pub(super) paths: matchit::Router<Vec<(Method, Endpoint)>>,
    /// The longest prefix comes first.
    pub(super) mounts: Vec<(String, Endpoint)>,
}

pub(super) struct Endpoint {
    pub(super) early_filters: Vec<Filter>,
    pub(super) executor: Executor,
    pub(super) handler: Handler,
    pub(super) body_limit: Option<u64>,
}

enum Found<'a> {
    Route(&'a Endpoint),
    OtherMethods(&'a [(Method, Endpoint)]),
}

impl App {
    pub(super) fn new(routes: Routes) -> Self {
        Self(Arc::new(routes))
    }

    /// What was decided.
    pub fn table(&self) -> &Table {
        &self.0.table
    }

    fn find(&self, head: &mut Head) -> Result<Found<'_>> {
        let Ok(matched) = self.0.paths.at(head.uri.path()) else {
            return self.find_mount(head).map(Found::Route);
        };
        if !matched.params.is_empty() {
            let params = matched.params.iter().map(|(name, value)| (name.into(), value.into()));
            head.extensions.insert(Params(params.collect()));
        }
        let methods = matched.value;
        let endpoint = |wanted: &Method| methods.iter().find(|(method, _)| method == wanted);
        let found = match endpoint(&head.method) {
            None if head.method == Method::HEAD => endpoint(&Method::GET),
            found => found,
        };
        Ok(found.map_or(Found::OtherMethods(methods), |(_, endpoint)| Found::Route(endpoint)))
    }

    fn find_mount(&self, head: &mut Head) -> Result<&Endpoint> {
        let path = head.uri.path();
        for (prefix, endpoint) in &self.0.mounts {
            let Some(rest) = path.strip_prefix(prefix.as_str()) else { continue };
            if !rest.is_empty() && !rest.starts_with('/') {
                continue;
            }
            if !prefix.is_empty() {
                let rest = if rest.is_empty() { "/" } else { rest };
                let query = head.uri.query().map_or(String::new(), |query| format!("?{query}"));
                head.uri = Uri::builder().path_and_query(format!("{rest}{query}")).build()?;
            }
            return Ok(endpoint);
        }
        Err(Rejection::new(StatusCode::NOT_FOUND, format!("no route matches {path}")).into())
    }
}

impl Responder for App {
    async fn respond(&self, request: Request<Incoming>, on: &Exchange<'_>) -> Result<Response> {
        let (mut head, incoming) = request.into_parts();
        filter::apply(&self.0.pre_matching, &mut head)?;
        let endpoint = match self.find(&mut head)? {
            Found::Route(endpoint) => endpoint,
            Found::OtherMethods(methods) => return method_not_allowed(&head, methods),
        };
        filter::apply(&endpoint.early_filters, &mut head)?;
        let body = on.receive(incoming, endpoint.body_limit)?;
        // `rest-hop-unordered`: one request's hop never waits for another's.
        let target = (&endpoint.executor, Order::Unordered);
        match &endpoint.handler {
            Handler::Whole(action) => {
                let body = body.bytes().await?;
                action.run(on.context, target, Request::from_parts(head, body)).await
            }
            Handler::Streaming(action) => {
                action.run(on.context, target, Request::from_parts(head, body)).await
            }
        }
    }
}

fn method_not_allowed(head: &Head, methods: &[(Method, Endpoint)]) -> Result<Response> {
    let mut allowed: Vec<_> = methods.iter().map(|(method, _)| method.as_str()).collect();
    if allowed.contains(&"GET") && !allowed.contains(&"HEAD") {
        allowed.push("HEAD");
    }
    let allowed = allowed.join(", ");
    let message = format!("{} takes {allowed}, not {}", head.uri.path(), head.method);
    let mut response = Rejection::new(StatusCode::METHOD_NOT_ALLOWED, message).to_response();
    response.headers_mut().insert(header::ALLOW, allowed.try_into().map_err(Error::other)?);
    Ok(response)
}

impl fmt::Debug for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("App").field(self.table()).finish()
    }
}
