//! The shop's HTTP interface, in plain axum.

use crate::shop::Shop;
use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use reloop::http::{App, Route, Router};
use reloop::probe;

pub fn app(shop: Shop) -> reloop::Result<App> {
    let prices = axum::Router::new().route("/prices/{item}", get(read).post(write));
    Router::new().route(Route::mount("/", prices.with_state::<()>(shop))).build()
}

async fn read(State(shop): State<Shop>, Path(item): Path<u32>) -> Result<Json<u64>, StatusCode> {
    let _busy = probe::track("read");
    shop.price(item).await.map_err(unavailable)?.map(Json).ok_or(StatusCode::NOT_FOUND)
}

async fn write(
    State(shop): State<Shop>,
    Path(item): Path<u32>,
    Json(cents): Json<u64>,
) -> Result<StatusCode, StatusCode> {
    shop.set_price(item, cents).await.map_err(unavailable)?;
    Ok(StatusCode::NO_CONTENT)
}

fn unavailable(error: reloop::Error) -> StatusCode {
    eprintln!("the database failed: {error}");
    StatusCode::SERVICE_UNAVAILABLE
}
