//! What decides a run.

use super::{Config, Pacing};
use crate::search::burst::Trigger;
use crate::search::exhaustive::Path;
use crate::search::order::Stretch;
use crate::search::profile::Profile;
use crate::search::script::Move;
use crate::threads::Engine;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

/// Who makes a run's choices.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Guide {
    Seed,
    /// The seed, in the run that a [`Profile`] is made from.
    Profile,
    Script(Arc<[Move]>),
    /// Only the choices are taken from the moves.
    Order(Arc<[Stretch]>, Arc<[Move]>),
    Path(Path),
    /// With a seed of its own. Only the choices are taken from the moves.
    Burst(Trigger, u64, Arc<[Move]>),
}

/// Which switch points and waits a run has. A stored schedule counts them, so each set stays as it
/// was released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Points {
    /// Format 1: Reloop's own, and waits inside std. One tokio runtime keeps all timers.
    OneRuntime,
    /// Format 1: the same, but each loop waits inside a tokio runtime of its own.
    OwnRuntimes,
    /// Reloop's own, and the system calls at which another thread could be noticed.
    Calls,
    /// Those, and each `sched_yield`. Only a sealed run can count these, since a lock's holder
    /// outside the run would change how often its waiters yield.
    Yields,
    /// Those of its venue, and one before and one after each atomic operation. It needs the hooks.
    Atomics,
}

/// What differs between the runs of one test.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) guide: Guide,
    pub(crate) points: Points,
    pub(crate) max_steps: u64,
    /// Whether some seeds decide at [these switch points](super::handover).
    pub(crate) may_heed_handovers: bool,
    pub(crate) pacing: Pacing,
    /// Whether it has [no switch point in plain code](super::careful).
    pub(crate) is_careful: bool,
    /// Whether to record the moves and each step, which costs time.
    pub(crate) explain: bool,
    /// Whether a report will be made of it, so that it needs stacks, its trace and its output.
    pub(crate) wants_story: bool,
    /// Whether what the scenario prints goes to the terminal, instead of into the story.
    pub(crate) shows_output: bool,
    /// How long a wait for a std mutex first waits in real time, in case its holder is outside.
    pub(crate) patience: Duration,
    #[serde(skip)]
    pub(crate) profile: Option<Arc<Profile>>,
}

impl Plan {
    pub(crate) fn needs_profile(&self) -> bool {
        self.points == Points::Atomics || matches!(self.guide, Guide::Seed)
    }

    pub(crate) fn of_seed(seed: u64, points: Points, config: &Config) -> Self {
        Self {
            seed,
            guide: Guide::Seed,
            points,
            max_steps: config.max_steps,
            may_heed_handovers: true,
            pacing: Pacing::Nothing,
            is_careful: false,
            explain: false,
            wants_story: false,
            shows_output: false,
            patience: Duration::ZERO,
            profile: None,
        }
    }
}

/// What is the same for all the runs of one test.
#[derive(Clone)]
pub(crate) struct Setting {
    pub(crate) config: Arc<Config>,
    pub(crate) engine: Engine,
    /// Whether the process is put back after the run. Then nothing needs tearing down, and there
    /// is no thread outside it.
    pub(crate) is_sealed: bool,
    /// Where to show the run's progress to a watcher in another process.
    pub(crate) pulse: Option<&'static AtomicU64>,
}

impl Setting {
    /// Whether the run has the switch points and waits that came with `since`.
    pub(crate) fn has_points(&self, plan: &Plan, since: Points) -> bool {
        plan.points >= since && (since != Points::Yields || self.is_sealed || plan.points == since)
    }

    /// Whether one tokio runtime must keep the timers of all the loops.
    pub(crate) fn has_one_runtime(&self, plan: &Plan) -> bool {
        plan.points == Points::OneRuntime || self.engine == Engine::SharedLocals || !cfg!(captures)
    }
}
