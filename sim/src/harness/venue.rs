//! Where a test's runs are made. The choice never depends on what the scenario does.

use super::in_process;
use super::run::Run;
#[cfg(kernel)]
use super::sealed::{Restart, Sealed};
use crate::Mode;
use crate::run::Scenario;
use crate::schedule::{Config, Pacing, Plan, Points, Setting};
use crate::threads::Engine;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// Runs of one plan, whose seeds begin at the plan's and go up by `stride`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Batch {
    pub(super) count: u64,
    pub(super) stride: u64,
    pub(super) wants_summaries: bool,
}

impl Batch {
    pub(super) const ONE: Self = Self { count: 1, stride: 1, wants_summaries: true };
}

/// Carries a mode between processes, without making that a part of the public API.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Mode")]
enum CarriedMode {
    Auto,
    Coroutines,
    Threads,
    Sealed,
}

/// What ran, as a report tells it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ran {
    #[serde(with = "CarriedMode")]
    pub(super) mode: Mode,
    /// If that is less than was asked for: why, and what it leaves uncontrolled.
    pub(super) caveat: Option<String>,
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mode {
            Mode::Sealed => f.write_str("sealed"),
            mode => write!(f, "on {mode}"),
        }
    }
}

/// All that it takes to open a venue, now or later.
#[derive(Clone)]
pub(super) struct Booking {
    pub(super) config: Arc<Config>,
    pub(super) scenario: Scenario,
    /// Not `Auto` if that stands for `Sealed`.
    pub(super) mode: Mode,
    /// `None` if the test cannot be started again by name.
    #[cfg(kernel)]
    pub(super) restart: Option<Restart>,
}

pub(super) struct Venue {
    setting: Setting,
    scenario: Scenario,
    #[cfg(kernel)]
    sealed: Option<Sealed>,
    pub(super) ran: Ran,
}

impl Booking {
    /// With `shows_output`, the runs of job 0 may print where the test does.
    #[cfg_attr(not(kernel), expect(unused_variables))]
    pub(super) fn open(&self, jobs: usize, shows_output: bool) -> Venue {
        crate::run::install_hook();
        let statics = "Statics carry over from seed to seed";
        let (engine, caveat) = match (self.mode, crate::capture::obstacle_to_kernel()) {
            (Mode::Threads, _) => (Engine::Threads, None),
            (_, None) => (Engine::Kernel, None),
            (Mode::Coroutines, Some(why)) => {
                let caveat = format!("Its coroutines share std's thread-locals, because {why}.");
                (Engine::SharedLocals, Some(caveat))
            }
            (_, Some(why)) => {
                let real = match cfg!(captures) {
                    true => "system calls that bypass libc's functions are real",
                    false => "std's clocks, sleeps, locks and threads are real",
                };
                let caveat =
                    format!("It ran on OS threads, because {why}.\n{statics}, and {real}.");
                (Engine::Threads, Some(caveat))
            }
        };
        let mode = if engine == Engine::Threads { Mode::Threads } else { Mode::Coroutines };
        #[cfg_attr(not(kernel), expect(unused_mut))]
        let mut venue = Venue {
            setting: Setting { config: self.config.clone(), engine, is_sealed: false, pulse: None },
            scenario: self.scenario.clone(),
            #[cfg(kernel)]
            sealed: None,
            ran: Ran { mode, caveat },
        };
        #[cfg(kernel)]
        if self.mode == Mode::Sealed && engine == Engine::Kernel {
            let restart = self.restart.as_ref().ok_or("it is no test that has a name".into());
            match restart.and_then(|restart| Sealed::start(restart, self, jobs, shows_output)) {
                Ok(sealed) => {
                    venue.ran = Ran { mode: Mode::Sealed, caveat: sealed.caveat() };
                    venue.sealed = Some(sealed);
                }
                Err(why) => {
                    let effect = format!("{statics}, and a crash would end the process.");
                    venue.ran.caveat = Some(format!("It was not sealed, because {why}.\n{effect}"));
                }
            }
        }
        venue
    }
}

impl Venue {
    pub(super) fn is_sealed(&self) -> bool {
        self.ran.mode == Mode::Sealed
    }

    pub(super) fn config(&self) -> &Config {
        &self.setting.config
    }

    /// Why its runs cannot have switch points at atomics, if they cannot.
    pub(super) fn obstacle_to_hooks(&self) -> Option<&'static str> {
        if !crate::capture::has_hooks() {
            return Some("the hooks do not fire in this build");
        }
        let is_shared = self.setting.engine == Engine::SharedLocals;
        is_shared.then_some("its coroutines share their thread-locals")
    }

    /// The switch points that its seeds have without the hooks.
    pub(super) fn plain_points(&self) -> Points {
        if self.is_sealed() { Points::Yields } else { Points::Calls }
    }

    /// How many of the `wanted` jobs it has.
    pub(super) fn jobs(&self, wanted: usize) -> usize {
        #[cfg(kernel)]
        if let Some(sealed) = &self.sealed {
            return wanted.min(sealed.jobs());
        }
        wanted
    }

    pub(super) fn job(&self, number: usize) -> Job<'_> {
        Job { venue: self, number }
    }
}

/// Makes one run at a time.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    venue: &'a Venue,
    number: usize,
}

impl Job<'_> {
    pub(super) fn run(self, plan: &Plan) -> Run {
        self.run_batch(plan, Batch::ONE).swap_remove(0)
    }

    /// Makes at least the first run of `batch`, and none after one that fails.
    ///
    /// A run that spends its steps is made again, paced. That one counts, unless it spends them too.
    pub(super) fn run_batch(self, plan: &Plan, batch: Batch) -> Vec<Run> {
        let mut runs = self.run_as_planned(plan, batch);
        let seed = plan.seed + (runs.len() as u64 - 1) * batch.stride;
        let may_pace = plan.pacing < Pacing::Work && plan.points >= Points::Calls;
        if let Some(last) = runs.last_mut().filter(|last| may_pace && last.has_spent_its_steps()) {
            let paced = Plan { seed, pacing: Pacing::Work, ..plan.clone() };
            let again = self.run_as_planned(&paced, Batch { count: 1, ..batch }).swap_remove(0);
            if !again.has_spent_its_steps() {
                *last = again;
            }
        }
        runs
    }

    pub(super) fn run_as_planned(self, plan: &Plan, batch: Batch) -> Vec<Run> {
        #[cfg(kernel)]
        if let Some(sealed) = &self.venue.sealed {
            return sealed.run_batch(self.number, plan, batch);
        }
        in_process::run_batch(&self.venue.setting, &self.venue.scenario, plan, batch)
    }
}
