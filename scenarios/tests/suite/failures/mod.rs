//! What becomes of a failure.

mod files;
mod hangs;
mod odd_runs;
mod regressions;
mod reports;
mod services;
mod shrinking;
