//! What a test that passed explored.

use super::hooks::UNEXPLORED;
use super::run::Carried;
use super::venue::Ran;
use crate::failure::count;
use crate::{Mode, Summary};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::io::Write;
use std::sync::{Once, OnceLock};
use std::time::Duration;

/// What was run.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Extent {
    Seeds,
    /// Every schedule with at most this many preemptions.
    Everything(usize),
    Replay,
    Shard,
    NativeOnly,
}

/// All that a report says.
#[derive(Serialize, Deserialize)]
pub(super) struct Pass {
    pub(super) name: String,
    pub(super) extent: Extent,
    pub(super) ran: Ran,
    pub(super) runs: u64,
    pub(super) distinct_schedules: u64,
    pub(super) steps: u64,
    pub(super) virtual_time: Duration,
    pub(super) digest: u64,
    pub(super) leaked: usize,
    pub(super) has_no_native_form: bool,
    pub(super) counted_cores: bool,
    pub(super) warnings: Vec<String>,
    /// `None` if a variable kept some of the test's own seeds from running.
    pub(super) summary: Option<Carried>,
    pub(super) native_summary: Option<Carried>,
}

/// The result of a test that passed. Its text says how much was explored.
pub struct Report {
    pub(super) pass: Pass,
    /// Runs the seeds that the test's code names, for when a variable chose others.
    pub(super) summarise: Box<dyn Fn() -> Summary + Send + Sync>,
    pub(super) late_summary: OnceLock<Summary>,
}

impl Report {
    /// The probes, notes and outcomes of the seeds that the test's code names.
    ///
    /// If a variable kept those seeds from running, this runs them, and panics if one fails.
    /// [`assert_summary!`](crate::assert_summary) skips the comparison instead.
    pub fn summary(&self) -> &Summary {
        match &self.pass.summary {
            Some(summary) => &summary.0,
            None => self.late_summary.get_or_init(&self.summarise),
        }
    }

    /// The summary of the native run, if there was one.
    pub fn native_summary(&self) -> Option<&Summary> {
        self.pass.native_summary.as_ref().map(|summary| &summary.0)
    }

    /// The number of seeds or schedules that were simulated.
    pub fn runs(&self) -> u64 {
        self.pass.runs
    }

    /// How many of them took different turns. The count stops at about a million.
    pub fn distinct_schedules(&self) -> u64 {
        self.pass.distinct_schedules
    }

    /// A hash of every trace, in seed order.
    pub fn digest(&self) -> u64 {
        self.pass.digest
    }

    /// The virtual time of all the runs together.
    pub fn virtual_time(&self) -> Duration {
        self.pass.virtual_time
    }

    /// The switch points and waits of all the runs together.
    pub fn steps(&self) -> u64 {
        self.pass.steps
    }

    /// The mode that was used; never [`Mode::Auto`] if anything was simulated.
    pub fn mode(&self) -> Mode {
        self.pass.ran.mode
    }

    /// Threads that were stuck inside std or another crate when their run ended, and so could not
    /// be freed. A sealed run leaves none.
    pub fn leaked_threads(&self) -> usize {
        self.pass.leaked
    }

    /// What may make this pass mean less than it seems to.
    pub fn warnings(&self) -> &[String] {
        &self.pass.warnings
    }

    #[doc(hidden)]
    pub fn summary_to_compare(&self) -> Option<String> {
        let variable = match self.pass.extent {
            Extent::Seeds | Extent::Everything(_) => return Some(self.summary().to_string()),
            Extent::Replay => "RELOOP_SEED",
            Extent::Shard => "RELOOP_SHARD",
            Extent::NativeOnly => "RELOOP_NATIVE=only",
        };
        self.announce(&format!("the snapshot is not compared under {variable}"));
        None
    }

    pub(super) fn announce_warnings(&self) {
        static UNEXPLORED_IS_SAID: Once = Once::new();
        for warning in self.warnings() {
            if warning.starts_with(UNEXPLORED) {
                UNEXPLORED_IS_SAID.call_once(|| self.announce(warning));
            } else {
                self.announce(warning);
            }
        }
    }

    pub(crate) fn announce(&self, text: &str) {
        announce(&self.pass.name, text);
    }
}

/// Writes past the test runner's capture, which would hide the output of a test that passes.
pub(crate) fn announce(name: &str, text: &str) {
    _ = std::io::stderr().write_all(format!("reloop: `{name}`: {text}\n").as_bytes());
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.pass.extent == Extent::Shard && self.runs() == 0 {
            return write!(f, "`{}` has no seeds in this shard", self.pass.name);
        }
        write!(f, "`{}` passed ", self.pass.name)?;
        match self.pass.extent {
            Extent::NativeOnly if self.pass.native_summary.is_none() => {
                return f.write_str("no run");
            }
            Extent::NativeOnly => return f.write_str("natively; nothing was simulated"),
            Extent::Everything(bound) => {
                let (all, bound) = (count(self.runs(), "schedule"), count(bound, "preemption"));
                write!(f, "all {all} with at most {bound}")?;
            }
            Extent::Seeds | Extent::Replay | Extent::Shard => {
                let distinct = count(self.distinct_schedules(), "distinct schedule");
                write!(f, "{} ({distinct})", count(self.runs(), "seed"))?;
            }
        }
        let (steps, time) = (count(self.steps(), "step"), self.virtual_time());
        write!(f, ": {steps} and {time:.1?} of virtual time, {}", self.pass.ran)?;
        if self.pass.native_summary.is_some() {
            f.write_str("; and natively")?;
        }
        self.pass.ran.caveat.iter().try_for_each(|caveat| write!(f, "\n{caveat}"))
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
