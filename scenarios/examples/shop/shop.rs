//! Prices, kept in a database and cached.

use reloop::sync::{Arc, Mutex};
use reloop::{Context, Reactor, Result};
use std::collections::HashMap;

/// All that the shop needs from outside. Its calls block.
pub trait Database: Send + Sync + 'static {
    fn load(&self, item: u32) -> Result<Option<u64>>;
    fn store(&self, item: u32, cents: u64) -> Result<()>;
}

#[derive(Clone)]
pub struct Shop {
    database: Arc<dyn Database>,
    cache: Arc<Mutex<HashMap<u32, u64>>>,
    /// One root for every loop's requests, since each root has an ordered queue of its own.
    queue: Context,
    /// False is the guide's first draft, which has a bug.
    pub ordered: bool,
}

impl Shop {
    pub fn new(reactor: &Reactor, database: impl Database) -> Self {
        let (database, queue) = (Arc::new(database), reactor.new_context());
        Self { database, cache: Arc::default(), queue, ordered: true }
    }

    pub async fn price(&self, item: u32) -> Result<Option<u64>> {
        if let Some(cents) = self.cache.lock().unwrap().get(&item) {
            return Ok(Some(*cents));
        }
        self.on_a_worker(move |shop| {
            let price = shop.database.load(item)?;
            shop.cache.lock().unwrap().extend(price.map(|cents| (item, cents)));
            Ok(price)
        })
        .await
    }

    pub async fn set_price(&self, item: u32, cents: u64) -> Result<()> {
        self.on_a_worker(move |shop| {
            let stored = shop.database.store(item, cents);
            shop.cache.lock().unwrap().remove(&item);
            stored
        })
        .await
    }

    async fn on_a_worker<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shop = self.clone();
        if self.ordered {
            self.queue.execute_blocking(|| work(shop)).await?
        } else {
            self.queue.execute_blocking_unordered(|| work(shop)).await?
        }
    }
}
