//! A small service of two verticles, which several scenarios and the lab's `POST /quote` run.
//!
//! The front verticle asks the pricing verticle over the bus. That one owns a cache with no lock,
//! and loads what it lacks from a blocking [`Catalogue`], on a named pool.
//!
//! ```
//! use reloop_scenarios::pricing::{self, Order, Service};
//!
//! let quote = reloop::Reactor::new()?.run(|reactor| async move {
//!     Service::new(pricing::fruit).deploy(&reactor).await?;
//!     pricing::quote(&reactor.bus(), Order { sku: "pear".into(), quantity: 3 }).await
//! })??;
//! assert_eq!(quote.total_cents, 3 * 45);
//! # Ok::<(), reloop::Error>(())
//! ```

use reloop::bus::{Bus, Failure, Message};
use reloop::verticle::{Plan, State, Verticle};
use reloop::{Completion, Error, Reactor, Result, WorkerPool, probe, time};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// The front verticle's address. It takes an [`Order`], and replies with a [`Quote`].
pub const QUOTES: &str = "quotes";
/// The pricing verticle's address. It takes a SKU as a `String`, and replies with cents as a `u64`.
pub const PRICES: &str = "prices";
/// How long the front verticle waits for a price.
pub const TIMEOUT: Duration = Duration::from_secs(2);
/// The threads of the pool `catalogue-db`.
pub const POOL_SIZE: usize = 10;
/// The most loads, running or queued, of one pricing instance. Further misses fail at once.
pub const MAX_LOADS: usize = 2 * POOL_SIZE;

/// The failure code of an order whose total is too large to hold.
pub const BAD_ORDER: i32 = 400;
/// The failure code of a SKU that the catalogue does not list.
pub const UNKNOWN_SKU: i32 = 404;
/// The failure code of a price that cannot be had now.
pub const UNAVAILABLE: i32 = 503;

/// Where prices come from. A call may block.
pub trait Catalogue: Send + Sync + 'static {
    /// The price in cents, or `None` if there is no such product.
    fn price(&self, sku: &str) -> Result<Option<u64>>;
}

impl<F: Fn(&str) -> Result<Option<u64>> + Send + Sync + 'static> Catalogue for F {
    fn price(&self, sku: &str) -> Result<Option<u64>> {
        self(sku)
    }
}

/// A catalogue of `apple`, `pear` and `plum`.
pub fn fruit(sku: &str) -> Result<Option<u64>> {
    let prices = [("apple", 30), ("pear", 45), ("plum", 20)];
    Ok(prices.into_iter().find(|(name, _)| *name == sku).map(|(_, cents)| cents))
}

/// What a customer asks about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// The product.
    pub sku: String,
    /// How many.
    pub quantity: u32,
}

/// What an order would cost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    /// The product.
    pub sku: String,
    /// The price of one.
    pub unit_cents: u64,
    /// The price of the order.
    pub total_cents: u64,
}

/// Asks a front verticle. See [`code`] for what a failure means.
#[track_caller]
pub fn quote(bus: &Bus, order: Order) -> Completion<Quote> {
    bus.request(QUOTES, order)
}

/// The failure code, and HTTP status, of a request that failed. No answer is [`UNAVAILABLE`].
pub fn code(error: &Error) -> i32 {
    match error {
        Error::Request { failure: Failure::Recipient, code, .. } => *code,
        _ => UNAVAILABLE,
    }
}

/// The settings of the two verticles.
#[derive(Clone)]
#[must_use]
pub struct Service {
    catalogue: Arc<dyn Catalogue>,
    ordered: bool,
}

impl Service {
    /// One that loads from `catalogue`, up to [`POOL_SIZE`] prices at once.
    pub fn new(catalogue: impl Catalogue) -> Self {
        Self { catalogue: Arc::new(catalogue), ordered: false }
    }

    /// Loads with the plain `execute_blocking`, which uses one thread of the pool at a time.
    pub fn ordered(self) -> Self {
        Self { ordered: true, ..self }
    }

    /// The front verticle, at [`QUOTES`].
    pub fn front() -> Plan {
        Plan::event_loop(|| Front)
    }

    /// The pricing verticle, at [`PRICES`].
    pub fn pricing(self) -> Plan {
        Plan::event_loop(move || Pricing {
            service: self.clone(),
            cache: HashMap::new(),
            loads: HashMap::new(),
        })
    }

    /// Deploys one instance of each.
    pub async fn deploy(self, reactor: &Reactor) -> Result<()> {
        reactor.deploy(self.pricing()).await?;
        reactor.deploy(Self::front()).await.map(drop)
    }
}

struct Front;

impl Verticle for Front {
    async fn start(this: State<Self>) -> Result<()> {
        let bus = this.context().reactor().bus().timeout(TIMEOUT);
        bus.consumer(QUOTES)?.handle(move |message: Message<Order>| {
            probe::mark("front");
            let (Order { sku, quantity }, customer) = message.into_parts();
            let price = bus.request::<u64>(PRICES, sku.clone());
            async move {
                match price.await.map(|cents| (cents, cents.checked_mul(quantity.into()))) {
                    Ok((unit_cents, Some(total_cents))) => {
                        customer.reply(Quote { sku, unit_cents, total_cents });
                    }
                    Ok((_, None)) => customer.fail(BAD_ORDER, "the total is too large"),
                    Err(error) => customer.fail(code(&error), error.to_string()),
                }
                Ok(())
            }
        });
        Ok(())
    }
}

struct Pricing {
    service: Service,
    cache: HashMap<String, u64>,
    /// Every request for a SKU waits for the same load.
    loads: HashMap<String, Completion<Option<u64>>>,
}

impl Verticle for Pricing {
    async fn start(this: State<Self>) -> Result<()> {
        let reactor = this.context().reactor().clone();
        let pool = reactor.worker_pool("catalogue-db", POOL_SIZE)?;
        reactor.bus().consumer(PRICES)?.handle_local(move |message: Message<String>| {
            probe::mark("pricing");
            let (this, pool) = (this.clone(), pool.clone());
            async move {
                let sku = message.body();
                match Self::price(&this, &pool, sku).await {
                    Ok(Some(cents)) => message.reply(cents),
                    Ok(None) => message.fail(UNKNOWN_SKU, format!("no product has SKU {sku:?}")),
                    Err(error) => message.fail(UNAVAILABLE, error.to_string()),
                }
                Ok(())
            }
        })?;
        Ok(())
    }
}

impl Pricing {
    async fn price(this: &State<Self>, pool: &WorkerPool, sku: &str) -> Result<Option<u64>> {
        if let Some(cents) = this.with(|pricing| pricing.cache.get(sku).copied()) {
            return Ok(Some(cents));
        }
        let load = match this.with(|pricing| pricing.loads.get(sku).cloned()) {
            Some(load) => load,
            None => Self::load(this, pool, sku)?,
        };
        // Its caller has given up by then, and a stuck load must not gather waiters.
        time::timeout(TIMEOUT, load).await?
    }

    fn load(this: &State<Self>, pool: &WorkerPool, sku: &str) -> Result<Completion<Option<u64>>> {
        let (service, loads) = this.with(|pricing| (pricing.service.clone(), pricing.loads.len()));
        if loads >= MAX_LOADS {
            return Err(Error::other("the catalogue is too far behind"));
        }
        let wanted = sku.to_owned();
        let query = move || service.catalogue.price(&wanted);
        let row = if service.ordered {
            pool.execute_blocking(query)
        } else {
            pool.execute_blocking_unordered(query)
        };
        let (owner, key) = (this.clone(), sku.to_owned());
        let (loaded, load) = this.context().promise();
        this.context().spawn_local(async move {
            let price = row.await.and_then(|price| price);
            owner.with(|pricing| {
                pricing.loads.remove(&key);
                pricing.cache.extend(price.iter().flatten().map(|cents| (key.clone(), *cents)));
            });
            _ = loaded.settle(price);
        })?;
        this.with(|pricing| pricing.loads.insert(sku.to_owned(), load.clone()));
        Ok(load)
    }
}
