//! Telling an async handler from a synchronous one by its return type.

use crate::{Error, Result};
use futures_util::future::LocalBoxFuture;

/// A value that a handler may end with, where a `T` is wanted: `()` from a consumer or a job,
/// and a response from a route. A `Result` of one is one too.
pub trait Outcome<T> {
    /// The `T`, or the handler's failure.
    fn into_result(self) -> Result<T>;
}

impl Outcome<()> for () {
    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl<T, O: Outcome<T>, E: Into<Error>> Outcome<T> for Result<O, E> {
    fn into_result(self) -> Result<T> {
        self.map_err(Into::into)?.into_result()
    }
}

/// The signature of a handler that returns its [`Outcome`].
#[derive(Debug)]
pub enum Synchronous {}

/// The signature of a handler that returns a future of its [`Outcome`].
#[derive(Debug)]
pub enum Asynchronous {}

/// What a handler returns: an [`Outcome`], or a future of one. The compiler infers `Signature`.
///
/// The future never leaves the thread that called the handler, so it need not be `Send`.
///
/// To let handlers return a type of your own, implement [`Outcome`] for it, and not this trait.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    note = "return an `Outcome<{T}>`, a `Result` of one, or a future of either"
)]
pub trait Returned<T, Signature>: 'static {
    #[doc(hidden)]
    const IS_ASYNC: bool;

    #[doc(hidden)]
    fn finish(self) -> LocalBoxFuture<'static, Result<T>>;
}

impl<T, O: Outcome<T> + 'static> Returned<T, Synchronous> for O {
    const IS_ASYNC: bool = false;

    fn finish(self) -> LocalBoxFuture<'static, Result<T>> {
        Box::pin(async { self.into_result() })
    }
}

impl<T, F: Future<Output: Outcome<T>> + 'static> Returned<T, Asynchronous> for F {
    const IS_ASYNC: bool = true;

    fn finish(self) -> LocalBoxFuture<'static, Result<T>> {
        Box::pin(async { self.await.into_result() })
    }
}
