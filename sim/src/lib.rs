//! Runs a Reloop program under a seeded scheduler that owns its threads, its time and its network.
//!
//! Write a scenario as an `async fn` that takes a [`reloop::Reactor`], and mark it with
//! [`macro@test`] or hand it to a [`Sim`]. Each seed is another schedule, and always the same one.
//!
//! ```
//! use reloop::{Reactor, probe, thread};
//! use reloop_sim::Sim;
//! use std::time::Duration;
//!
//! async fn two_queries(reactor: Reactor) -> reloop::Result<()> {
//!     let query = || {
//!         let _busy = probe::track("query");
//!         thread::sleep(Duration::from_secs(60));
//!     };
//!     let context = reactor.context();
//!     let (a, b) = (context.execute_blocking(query), context.execute_blocking(query));
//!     a.await.and(b.await)
//! }
//!
//! let report = Sim::new().native(false).run(two_queries);
//! assert_eq!(report.summary().peak("query"), Some(1));
//! ```
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `capture` | on | On Linux with glibc: std's clocks, sleeps, locks, threads and randomness follow the seed |

mod capture;
mod config;
mod engine;
mod failure;
mod harness;
mod hazards;
pub mod hosts;
mod native;
mod net;
mod panics;
mod random;
mod recording;
mod report;
mod scenario;
mod search;
mod sim;
mod stand_in;

pub use failure::{Failure, FailureKind};
pub use reloop_model::{Hazard, Summary, Trace};
pub use reloop_sim_macros::test;
pub use report::Report;
pub use scenario::Outcome;
pub use search::exhaustive::Exhaustive;
pub use sim::{Mode, Sim};
pub use stand_in::{StandIn, StandInError};

#[doc(hidden)]
pub use insta;

/// Compares a [`Report`]'s summary with an insta snapshot, optionally named.
///
/// Under `RELOOP_SEED`, `RELOOP_SHARD` or `RELOOP_NATIVE=only` it is skipped, and says so.
#[macro_export]
macro_rules! assert_summary {
    ($name:expr, $report:expr $(,)?) => {
        if let Some(summary) = $report.summary_to_compare() {
            $crate::insta::assert_snapshot!($name, summary, "summary");
        }
    };
    ($report:expr $(,)?) => {
        if let Some(summary) = $report.summary_to_compare() {
            $crate::insta::assert_snapshot!(summary);
        }
    };
}
