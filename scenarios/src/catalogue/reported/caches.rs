//! Caches whose loads take a while.

use super::{Version, names, twins};
use crate::Scenario;
use futures_util::future::try_join_all;
use reloop::sync::atomic::{AtomicU32, Ordering::SeqCst};
use reloop::sync::{Arc, Mutex};
use reloop::{Completion, Context, ContextLocal, Reactor, Result};
use std::cell::{Cell, RefCell};

pub(super) fn all() -> Vec<[Scenario; 2]> {
    vec![
        twins(
            names!("cached-future-context"),
            "went on as another request",
            &["future-bound-context"],
            cached_future_context,
        ),
        twins(
            names!("cache-stampede"),
            "asked more than once",
            &["future-complete-once"],
            stampede,
        ),
        twins(
            names!("stale-cache-load"),
            "outlived the invalidation",
            &["blocking-keeps-context"],
            stale_load,
        ),
    ]
}

/// <https://github.com/quarkusio/quarkus/issues/37078>
async fn cached_future_context(reactor: Reactor, version: Version) -> Result<()> {
    static USER: ContextLocal<&str> = ContextLocal::new("user");
    type Cache = Mutex<Option<Completion<u32>>>;

    fn get(cache: &Cache, caller: Context, version: Version, then: impl FnOnce() + Send + 'static) {
        let start_load = || caller.execute_blocking_unordered(|| 42);
        let load = cache.lock().unwrap().get_or_insert_with(start_load).clone();
        match version {
            _ if load.is_complete() => then(),
            Version::Planted => load.on_complete(|_| then()),
            Version::Fixed => load.on_complete(move |_| caller.run_on_context(then)),
        }
    }

    let cache = Arc::new(Cache::default());
    let requests = ["first", "second"].map(|user| {
        let (request, cache) = (reactor.context().duplicate(), cache.clone());
        request.clone().spawn(async move {
            USER.put(user)?;
            request.execute_blocking_unordered(|| "authenticate").await?;
            let (respond, response) = request.promise();
            get(&cache, request, version, move || _ = respond.settle(USER.get()));
            assert_eq!(response.await?, Some(user), "a request went on as another request");
            Ok(())
        })
    });
    try_join_all(requests).await?.into_iter().collect()
}

/// <https://github.com/quarkusio/quarkus/issues/31681>
async fn stampede(reactor: Reactor, version: Version) -> Result<()> {
    let (context, calls) = (reactor.context(), Arc::new(AtomicU32::new(0)));
    let cache = RefCell::new(None::<Completion<u32>>);
    let request = async || {
        context.execute_blocking_unordered(|| "authenticate").await?;
        let cached = cache.borrow().clone();
        if let Some(load) = cached {
            return load.await;
        }
        let calls = calls.clone();
        let load = context.execute_blocking_unordered(move || calls.fetch_add(1, SeqCst));
        if version == Version::Planted {
            load.clone().await?;
        }
        cache.replace(Some(load.clone()));
        load.await
    };
    futures_util::try_join!(request(), request(), request())?;
    assert_eq!(calls.load(SeqCst), 1, "the backend was asked more than once");
    Ok(())
}

/// <https://github.com/google/guava/issues/1881>
async fn stale_load(reactor: Reactor, version: Version) -> Result<()> {
    let (context, row) = (reactor.context(), Arc::new(AtomicU32::new(1)));
    let (cache, generation) = (Cell::new(None), Cell::new(0));
    let read = async || {
        if let Some(value) = cache.get() {
            return Ok(value);
        }
        let (row, began_in) = (row.clone(), generation.get());
        let value = context.execute_blocking_unordered(move || row.load(SeqCst)).await?;
        if version == Version::Planted || generation.get() == began_in {
            cache.set(Some(value));
        }
        Result::<u32>::Ok(value)
    };
    let write = async || {
        let row = row.clone();
        context.execute_blocking_unordered(move || row.store(2, SeqCst)).await?;
        cache.set(None);
        generation.set(generation.get() + 1);
        Ok(())
    };
    futures_util::try_join!(read(), write())?;
    assert_eq!(read().await?, 2, "a load outlived the invalidation");
    Ok(())
}
