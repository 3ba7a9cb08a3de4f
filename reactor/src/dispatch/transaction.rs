//! The user's begin, commit and rollback, round a handler.

use super::action::caught;
use crate::{Error, Result, thread};
use futures_util::future::LocalBoxFuture;
use std::fmt;
use std::sync::Arc;

/// Transactions whose steps block, for [`Mark::transactional`](super::Mark::transactional).
///
/// The steps run on the handler's thread and context, so `begin` can leave its connection in a
/// [`ContextLocal`](crate::ContextLocal). After a `begin` that succeeds, exactly one of the other
/// two follows.
pub trait Transactions: Send + Sync + 'static {
    /// Runs before the handler. If it fails, the handler does not run.
    fn begin(&self) -> Result<()>;
    /// Runs after a handler that succeeded. If it fails, so does the call.
    fn commit(&self) -> Result<()>;
    /// Runs after a handler that returned an error or panicked.
    fn rollback(&self) -> Result<()>;
}

/// As [`Transactions`], with steps that never block, for
/// [`Mark::transactional_async`](super::Mark::transactional_async).
pub trait AsyncTransactions: Send + Sync + 'static {
    /// Runs before the handler. If it fails, the handler does not run.
    fn begin(&self) -> impl Future<Output = Result<()>>;
    /// Runs after a handler that succeeded. If it fails, so does the call.
    fn commit(&self) -> impl Future<Output = Result<()>>;
    /// Runs after a handler that returned an error or panicked.
    fn rollback(&self) -> impl Future<Output = Result<()>>;
}

/// The steps that a transactional [`Mark`](super::Mark) holds.
#[derive(Clone)]
pub struct TransactionHook {
    pub(super) blocks: bool,
    steps: Arc<dyn Steps>,
}

enum Step {
    Begin,
    Commit,
    Rollback,
}

trait Steps: Send + Sync {
    fn take(&self, step: Step) -> LocalBoxFuture<'_, Result<()>>;
}

impl<H: AsyncTransactions> Steps for H {
    fn take(&self, step: Step) -> LocalBoxFuture<'_, Result<()>> {
        match step {
            Step::Begin => Box::pin(self.begin()),
            Step::Commit => Box::pin(self.commit()),
            Step::Rollback => Box::pin(self.rollback()),
        }
    }
}

struct Blocking<H>(H);

impl<H: Transactions> AsyncTransactions for Blocking<H> {
    async fn begin(&self) -> Result<()> {
        thread::ensure_may_block().map_err(|_| Error::TransactionOnLoop)?;
        self.0.begin()
    }

    async fn commit(&self) -> Result<()> {
        self.0.commit()
    }

    async fn rollback(&self) -> Result<()> {
        self.0.rollback()
    }
}

impl TransactionHook {
    pub(super) fn blocking(hook: impl Transactions) -> Self {
        Self { blocks: true, steps: Arc::new(Blocking(hook)) }
    }

    pub(super) fn asynchronous(hook: impl AsyncTransactions) -> Self {
        Self { blocks: false, steps: Arc::new(hook) }
    }

    pub(super) async fn surround<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.steps.take(Step::Begin).await?;
        let result = caught(work).await;
        if result.is_ok() {
            self.steps.take(Step::Commit).await?;
        } else if let Err(error) = self.steps.take(Step::Rollback).await {
            // The caller needs the handler's failure, which is the cause.
            tracing::error!("a rollback failed: {error}");
        }
        result
    }
}

impl fmt::Debug for TransactionHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionHook").field("blocks", &self.blocks).finish()
    }
}
