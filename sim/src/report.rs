//! What a test that passed explored.

use crate::harness::Totals;
use crate::{Mode, Summary};
use std::fmt;
use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;

/// What was run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Seeds,
    /// Every schedule with at most this many preemptions.
    Everything(usize),
    /// A part of the seeds, because of this variable.
    Part(&'static str),
    NativeOnly,
}

/// The result of a test that passed. Its text says how much was explored.
pub struct Report {
    pub(crate) name: String,
    pub(crate) extent: Extent,
    pub(crate) totals: Totals,
    pub(crate) mode: Mode,
    pub(crate) mode_reason: Option<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) summary: OnceLock<Summary>,
    /// Runs the seeds that the test's code names, for when a variable chose others.
    pub(crate) summarise: Box<dyn Fn() -> Summary + Send + Sync>,
    pub(crate) native_summary: Option<Summary>,
}

impl Report {
    /// The probes, notes and outcomes of the seeds that the test's code names.
    ///
    /// If a variable kept those seeds from running, this runs them, and panics if one fails.
    /// [`assert_summary!`](crate::assert_summary) skips the comparison instead.
    pub fn summary(&self) -> &Summary {
        self.summary.get_or_init(&self.summarise)
    }

    /// The summary of the native run, if there was one.
    pub fn native_summary(&self) -> Option<&Summary> {
        self.native_summary.as_ref()
    }

    /// The number of seeds or schedules that were simulated.
    pub fn runs(&self) -> u64 {
        self.totals.runs
    }

    /// How many of them took different turns. The count stops at about a million.
    pub fn distinct_schedules(&self) -> u64 {
        self.totals.schedules.len() as u64
    }

    /// A hash of every trace, in seed order.
    pub fn digest(&self) -> u64 {
        self.totals.digest
    }

    /// The virtual time of all the runs together.
    pub fn virtual_time(&self) -> Duration {
        self.totals.virtual_time
    }

    /// The switch points and waits of all the runs together.
    pub fn steps(&self) -> u64 {
        self.totals.steps
    }

    /// The mode that was used; never [`Mode::Auto`] if anything was simulated.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Threads that were stuck inside std or another crate when their run ended, and so could not
    /// be freed.
    pub fn leaked_threads(&self) -> usize {
        self.totals.leaked
    }

    /// What may make this pass mean less than it seems to.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    #[doc(hidden)]
    pub fn summary_to_compare(&self) -> Option<String> {
        let variable = match self.extent {
            Extent::Seeds | Extent::Everything(_) => return Some(self.summary().to_string()),
            Extent::Part(variable) => variable,
            Extent::NativeOnly => "RELOOP_NATIVE=only",
        };
        self.announce(&format!("the snapshot is not compared under {variable}"));
        None
    }

    pub(crate) fn announce(&self, text: &str) {
        announce(&self.name, text);
    }
}

/// Writes past the test runner's capture, which would hide the output of a test that passes.
pub(crate) fn announce(name: &str, text: &str) {
    _ = std::io::stderr().write_all(format!("reloop: `{name}`: {text}\n").as_bytes());
}

pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number if noun.ends_with("ch") => format!("{number} {noun}es"),
        number => format!("{number} {noun}s"),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` passed ", self.name)?;
        match self.extent {
            Extent::NativeOnly if self.native_summary.is_none() => return f.write_str("no run"),
            Extent::NativeOnly => return f.write_str("natively; nothing was simulated"),
            Extent::Everything(bound) => {
                let (all, bound) = (count(self.runs(), "schedule"), count(bound, "preemption"));
                write!(f, "all {all} with at most {bound}")?;
            }
            Extent::Seeds | Extent::Part(_) => {
                let distinct = count(self.distinct_schedules(), "distinct schedule");
                write!(f, "{} ({distinct})", count(self.runs(), "seed"))?;
            }
        }
        let (steps, time) = (count(self.steps(), "step"), self.virtual_time());
        write!(f, ": {steps} and {time:.1?} of virtual time, on {}", self.mode)?;
        if self.native_summary.is_some() {
            f.write_str("; and natively")?;
        }
        match &self.mode_reason {
            Some(reason) => write!(f, "\nIt runs on OS threads because {reason}"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
