//! `POST /quote`: the [`pricing`] service behind HTTP.

use super::{Answer, probed};
use crate::pricing::{self, Service};
use reloop::http::{Json, Rejection, Request, RequestExt, StatusCode};
use reloop::{Context, Error, Reactor, Result, thread};
use std::time::Duration;

/// The SKU whose price comes too late, to show the timeout.
pub const SLOW_SKU: &str = "slow";

/// Deploys the verticles that `POST /quote` asks. Without them it answers 503.
pub async fn deploy_pricing(reactor: &Reactor) -> Result<()> {
    let catalogue = |sku: &str| {
        if sku == SLOW_SKU {
            thread::sleep(pricing::TIMEOUT + Duration::from_secs(1));
        }
        pricing::fruit(sku)
    };
    Service::new(catalogue).deploy(reactor).await
}

pub(super) async fn quote(request: Request) -> Result<Json<Answer>> {
    let bus = Context::current().ok_or_else(|| Error::other("no context"))?.reactor().bus();
    let quote = pricing::quote(&bus, request.json()?).await.map_err(|error| {
        let status = u16::try_from(pricing::code(&error)).ok().and_then(|c| c.try_into().ok());
        Rejection::new(status.unwrap_or(StatusCode::SERVICE_UNAVAILABLE), error)
    })?;
    Ok(probed("quote", serde_json::to_value(quote).map_err(Error::other)?))
}
