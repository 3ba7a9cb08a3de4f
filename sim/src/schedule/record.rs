//! What is left of a run when it has ended.

use super::overlap::could_overlap;
use super::{Ending, Pacing, Remark, State};
use crate::search::Step;
use crate::search::exhaustive::Fork;
use crate::search::script::Move;
use crate::threads::Stack;
use reloop_model::Trace;
use serde::{Deserialize, Serialize};
use std::mem::take;
use std::time::Duration;

/// The decisions of a run.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Course {
    /// A hash of them.
    pub(crate) schedule: u64,
    pub(crate) steps: u64,
    pub(crate) virtual_time: Duration,
    /// These two are kept only if the run was explained.
    pub(crate) moves: Vec<Move>,
    pub(crate) turns: Vec<Step>,
    pub(crate) forks: Vec<Fork>,
    pub(crate) signs: Signs,
    pub(crate) remarks: Vec<Remark>,
}

/// What the harness needs to know about how a run went.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Signs {
    /// A thread blocked inside std or another crate.
    pub(crate) waited_in_libc: bool,
    /// A thread outside the simulation may have changed its course.
    pub(crate) disturbed: bool,
    /// It ended with a thread waiting for a std mutex, which an outside thread may yet let go.
    pub(crate) left_waiting: bool,
    /// Two threads were free to run the scenario's code side by side.
    pub(crate) could_overlap: bool,
    /// It used what only a simulation has, or what would natively reach beyond this machine.
    pub(crate) has_no_native_form: bool,
    /// It talked to another process, or sent a signal.
    pub(crate) had_outside_peer: bool,
    /// That of its plan.
    pub(crate) pacing: Pacing,
    /// A thread read the clock until it was taken to be waiting for it to move.
    pub(crate) spun_on_clock: bool,
    /// It asked how many cores there are.
    pub(crate) counted_cores: bool,
    /// It had switch points that a [careful](super::careful) run has not, and some were at real files.
    pub(crate) switched_in_plain_code: bool,
    pub(crate) switched_at_real_files: bool,
    /// It was stuck in real time, and a [careful](super::careful) run might not be.
    pub(crate) may_be_spin_lock: bool,
    /// Threads that could not be unwound.
    pub(crate) leaked: usize,
    /// It was given up on, or its record is not whole. Another run would cost as much for nothing.
    pub(crate) was_cut_off: bool,
}

/// What a report is made from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Story {
    #[serde(with = "as_json")]
    pub(crate) trace: Trace,
    pub(crate) ending: Ending,
    /// See [`Recording::foreign_site`](super::Recording::foreign_site).
    pub(crate) stacks: Vec<Stack>,
    pub(crate) output: Vec<u8>,
    /// System calls that no seed controls, by name, each with the stack of its first use.
    pub(crate) unknown_calls: Vec<(String, Stack)>,
}

/// A trace's stored form names its fields, so it can be nested in a compact format only as text.
pub(crate) mod as_json {
    use reloop_model::Trace;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub(crate) fn serialize<S: Serializer>(trace: &Trace, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(trace).map_err(ser::Error::custom)?)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Trace, D::Error> {
        serde_json::from_str(<&str>::deserialize(from)?).map_err(de::Error::custom)
    }
}

impl Story {
    /// For a run of which nothing else is known.
    pub(crate) fn of(ending: Ending) -> Self {
        let (trace, stacks, output, unknown_calls) = Default::default();
        Self { trace, ending, stacks, output, unknown_calls }
    }
}

impl State {
    pub(super) fn conclude(&mut self, now: u64) -> (Course, Story) {
        let ending = self.ending.take().unwrap_or_else(|| Ok("unfinished".into()));
        let explanation = self.decider.explanation.take().unwrap_or_default();
        let course = Course {
            schedule: self.decider.hash,
            steps: self.decider.steps,
            virtual_time: Duration::from_nanos(self.body_ended_at.unwrap_or(now)),
            moves: explanation.moves,
            turns: explanation.turns,
            forks: self.decider.strategy.take_forks(),
            signs: Signs {
                could_overlap: self.guests_started > 0 || could_overlap(&self.recording.trace),
                left_waiting: self.has_mutex_waiter(),
                had_outside_peer: self.has_outside_peer,
                ..self.signs
            },
            remarks: take(&mut self.remarks),
        };
        let recording = &mut self.recording;
        let trace = take(&mut recording.trace);
        if !self.is_sealed {
            // A thread that was given up on may yet look up its name.
            recording.trace.threads.clone_from(&trace.threads);
        }
        let story = Story {
            trace,
            ending,
            stacks: take(&mut recording.stacks),
            output: take(&mut recording.output).into(),
            unknown_calls: take(&mut recording.unknown_calls),
        };
        (course, story)
    }
}
