//! One simulated run: its threads, its clock, and the scheduler that gives one thread a turn.

mod clock;
mod coroutines;
mod decide;
mod driver;
mod explain;
mod freeze;
pub(crate) mod here;
mod isolate;
mod locks;
pub(crate) mod os_threads;
mod overrun;
mod platform;
mod ready;
mod row;
mod state;
mod tokio_clock;
mod world;

pub(crate) use freeze::Process;
pub(crate) use isolate::{run, settle};
pub(crate) use platform::SimPlatform;
pub(crate) use row::{Feed, Leftover, run_in_a_row};
pub(crate) use state::Blocked;
pub(crate) use world::World;

use crate::config::Config;
use crate::failure::Cause;
use crate::scenario::Scenario;
use crate::search::Candidate;
use crate::search::exhaustive::Explorer;
use crate::search::order::Stretch;
use crate::search::profile::Profile;
use crate::search::recipe::needs_profile;
use crate::search::script::Move;
use reloop_model::Trace;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// What simulated threads are made of, from the fastest to the most faithful.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Engine {
    /// Coroutines on one OS thread, with one paused tokio runtime for all their timers.
    Coroutines,
    /// OS threads that take turns, with that same runtime. A seed takes the same course as on
    /// coroutines, unless the scenario can tell the difference.
    Threads,
    /// OS threads, and a tokio runtime for each loop, as in production. Needs the captures.
    Runtimes,
}

/// Who makes a run's choices.
#[derive(Clone)]
pub(crate) enum Guide {
    Seed,
    /// The seed, in the run that a [`Profile`] is made from.
    Profile,
    Script(Arc<[Move]>),
    /// Only the choices are taken from the moves.
    Order(Arc<[Stretch]>, Arc<[Move]>),
    Explorer(Explorer),
}

/// All that decides a run.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) config: Arc<Config>,
    pub(crate) scenario: Scenario,
    pub(crate) seed: u64,
    pub(crate) guide: Guide,
    pub(crate) engine: Engine,
    /// Whether to record the moves and the detail events, which costs time.
    pub(crate) explain: bool,
    /// How long a wait for a std mutex first waits in real time, in case its holder is outside.
    pub(crate) patience: Duration,
    /// By engine. Each is made when the first seed needs it.
    pub(crate) profiles: Arc<[OnceLock<Profile>; 3]>,
}

impl Plan {
    fn lacks_profile(&self) -> bool {
        matches!(self.guide, Guide::Seed)
            && needs_profile(self.seed)
            && self.profile().get().is_none()
    }

    fn profile(&self) -> &OnceLock<Profile> {
        &self.profiles[self.engine as usize]
    }
}

/// What came of a plan.
pub(crate) struct Run {
    pub(crate) engine: Engine,
    pub(crate) trace: Trace,
    /// The body's outcome, or why the run failed.
    pub(crate) verdict: Result<String, Box<Cause>>,
    /// A hash of the scheduler's decisions.
    pub(crate) schedule: u64,
    /// A hash of the trace, the schedule and the verdict.
    pub(crate) digest: u64,
    pub(crate) moves: Vec<Move>,
    /// Every step and stall, if the run was explained.
    pub(crate) turns: Vec<Candidate>,
    pub(crate) steps: u64,
    pub(crate) virtual_time: Duration,
    pub(crate) signs: Signs,
}

/// What the harness needs to know about how a run went.
#[derive(Clone, Copy, Default)]
pub(crate) struct Signs {
    /// The run was cut short, because it needs this engine, for this reason.
    pub(crate) needs: Option<(Engine, &'static str)>,
    /// A thread blocked inside std or another crate.
    pub(crate) waited_in_libc: bool,
    /// A thread outside the simulation may have changed its course.
    pub(crate) disturbed: bool,
    /// It ended with a thread waiting for a std mutex, which an outside thread may yet let go.
    pub(crate) left_waiting: bool,
    pub(crate) tasks_could_overlap: bool,
    pub(crate) switched_inside_task: bool,
    /// Threads that could not be unwound.
    pub(crate) leaked: usize,
}

impl Run {
    pub(crate) fn cause(&self) -> Option<&Cause> {
        self.verdict.as_ref().err().map(Box::as_ref)
    }
}
