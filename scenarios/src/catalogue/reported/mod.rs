//! Bugs reduced from public reports against Vert.x, Quarkus, Netty, Actix and Guava.
//!
//! Each body is both the bug and its twin, `NAME-fixed`, so that the fix is all that differs.

mod caches;
mod handovers;
mod timers;
mod workers;

use crate::Scenario;
use reloop::{Reactor, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    Planted,
    Fixed,
}

fn twins<F: Future<Output = Result<()>> + 'static>(
    [bug, fixed]: [&'static str; 2],
    cause: &'static str,
    rules: &'static [&'static str],
    body: fn(Reactor, Version) -> F,
) -> [Scenario; 2] {
    [
        Scenario::bug(bug, cause, rules, move |reactor| body(reactor, Version::Planted)),
        Scenario::rule(fixed, rules, move |reactor| body(reactor, Version::Fixed)),
    ]
}

macro_rules! names {
    ($bug:literal) => {
        [$bug, concat!($bug, "-fixed")]
    };
}
use names;

pub(super) fn scenarios() -> Vec<Scenario> {
    [workers::all(), caches::all(), timers::all(), handovers::all()].concat().concat()
}
