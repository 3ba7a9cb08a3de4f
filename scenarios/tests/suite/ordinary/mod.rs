//! Code written with std and the tokio ecosystem, and not for Reloop, under the simulator.

mod ecosystem;
mod escapes;
mod false_passes;
mod modes;
mod panics;
mod stand_in;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod std_locks;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod std_threads;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod std_values;
mod teardown;

use crate::support::{assert_says, ms};
use reloop::Reactor;
use reloop_sim::{Mode, Outcome, Sim};
use std::collections::BTreeSet;
use std::time::Duration;

const LONG: Duration = Duration::from_secs(10);

/// A short sweep, with no stalls.
fn sim() -> Sim {
    Sim::new().loops(2).seeds(32).max_stall(ms(0)).native(false).ignore_variables()
}

/// In whole microseconds, since a sleep of std's ends a nanosecond late.
fn since(start: impl std::borrow::Borrow<std::time::Instant>) -> Duration {
    Duration::from_micros(start.borrow().elapsed().as_micros() as u64)
}

fn both_modes() -> [Sim; 2] {
    [Mode::Sealed, Mode::Threads].map(|mode| sim().mode(mode))
}

/// The words that `scenario` ends with, over a sweep that is shown to repeat.
fn outcomes<F>(
    sim: Sim,
    scenario: impl Fn(Reactor) -> F + Copy + Send + Sync + 'static,
) -> BTreeSet<String>
where
    F: Future<Output: Outcome> + 'static,
{
    let noting = move |reactor| {
        let running = scenario(reactor);
        async move { running.await.into_outcome().map(|word| reloop::probe::note("word", word)) }
    };
    let sim = sim.jobs(1);
    let report = sim.run(noting);
    assert_eq!(report.digest(), sim.run(noting).digest());
    report.summary().noted("word").into_iter().map(String::from).collect()
}
