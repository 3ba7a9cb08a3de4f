//! `/dispatch`: one handler for each way to choose a thread.

use super::probed;
use reloop::Result;
use reloop::dispatch::{Mark, Transactions};
use reloop::http::{Filter, Group, Route};
use reloop::probe;

/// Transactions with nothing behind them. The lab shows only where they may run.
pub(crate) struct NoDatabase;

impl Transactions for NoDatabase {
    fn begin(&self) -> Result<()> {
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        Ok(())
    }

    fn rollback(&self) -> Result<()> {
        Ok(())
    }
}

pub(super) fn routes() -> Group {
    let synchronous = |path, label| Route::get(path, move |_| probed(label, "done"));
    let asynchronous =
        |path, label| Route::get(path, move |_| async move { probed(label, "done") });
    // The refusal comes before the handler, so a filter shows the thread.
    let before_the_transaction = Filter::new(|_| {
        probe::mark("filter");
        Ok(())
    });
    Group::new("/dispatch")
        .route(synchronous("/sync", "sync"))
        .route(asynchronous("/uni", "uni"))
        .route(asynchronous("/blocking-uni", "blocking-uni").mark(Mark::Blocking))
        .route(synchronous("/non-blocking", "non-blocking").mark(Mark::NonBlocking))
        .route(synchronous("/virtual", "virtual").mark(Mark::VirtualThread))
        .route(asynchronous("/virtual-uni", "virtual-uni").mark(Mark::VirtualThread))
        .route(
            asynchronous("/transactional-uni", "transactional-uni")
                .mark(Mark::transactional(NoDatabase))
                .filter(before_the_transaction),
        )
}
