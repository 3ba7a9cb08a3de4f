//! The cases of `model/oracle/quarkus`. A few that repeat a Vert.x case are beside that one.

mod background;
mod mutiny;
mod rest;

use super::Observed;
use serde_json::json;

pub const ALL: &[super::Cases] = &[background::CASES, mutiny::CASES, rest::CASES];

/// What became of a declaration that Quarkus refuses.
fn built<T>(result: reloop::Result<T>) -> Observed {
    Ok(json!({"stage": result.is_err().then_some("build"), "outcome": super::watch::kind(result)}))
}
