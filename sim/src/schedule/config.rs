//! The settings that can change the course of a run.

use super::scheduler::LEAST_EVENT_BUDGET;
use reloop_model::{Hazard, Limits};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) reactor: reloop::Builder,
    pub(crate) cores: usize,
    pub(crate) max_steps: u64,
    pub(crate) max_stall: Duration,
    pub(crate) wall_limit: Duration,
    pub(crate) memory_limit: u64,
    pub(crate) expected_panics: Vec<String>,
    pub(crate) limits: Limits,
    pub(crate) allowed: Vec<Hazard>,
    pub(crate) fails_on_blocking_calls: bool,
    /// What the wall clock shows when a run starts, if the test has chosen that.
    pub(crate) date: Option<SystemTime>,
    /// The paths that are not copied on write. Each is absolute, with no link in it.
    pub(crate) real_files: Vec<PathBuf>,
}

impl Config {
    /// What `available_parallelism` gives. With one core, rayon and tokio would start one worker,
    /// and no race between two could be found.
    pub(crate) fn visible_cores(&self) -> usize {
        self.cores.max(2)
    }

    /// The most events of one run, simulated or native. Its steps alone would not bound its memory.
    pub(crate) fn most_events(&self) -> u64 {
        const EVENTS_PER_STEP: u64 = 8;
        self.max_steps.saturating_mul(EVENTS_PER_STEP).max(LEAST_EVENT_BUDGET)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            reactor: reloop::Reactor::builder(),
            cores: 1,
            max_steps: 1_000_000,
            max_stall: Duration::from_millis(20),
            wall_limit: Duration::from_secs(30),
            memory_limit: 2 << 30,
            expected_panics: Vec::new(),
            limits: Limits::default(),
            allowed: Vec::new(),
            fails_on_blocking_calls: false,
            date: None,
            real_files: Vec::new(),
        }
    }
}

impl Config {
    /// What a simulated run is held to.
    pub(crate) fn hazard_limits(&self) -> Limits {
        let mut limits = self.limits.clone();
        limits.loop_budget.get_or_insert(reloop::platform::loop_time_limit(&self.reactor));
        self.allowed.iter().fold(limits, |limits, hazard| limits.allowing(*hazard))
    }
}
