//! A trace in the making, with the few running counts that cannot wait for its end.

use crate::threads::Stack;
use reloop_model::{Event, Kind, Site, Text, ThreadId, Trace};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// How much of the end of a run's output is kept.
const MOST_OUTPUT: usize = 1 << 20;
const MOST_UNKNOWN_CALLS: usize = 8;
/// Begins the text that stands for a stack. No path has it.
const STACK_MARK: char = '\0';

#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) trace: Trace,
    /// For each label, how many probes are open, and the most that have been.
    probes: FxHashMap<Text, (usize, usize)>,
    /// `None` until the run has chosen whether threads linger in their probes.
    pub(super) lingerings_left: Option<u32>,
    pub(super) stacks: Vec<Stack>,
    pub(super) output: VecDeque<u8>,
    pub(super) unknown_calls: Vec<(String, Stack)>,
}

impl Recording {
    #[inline(always)]
    pub(crate) fn push(&mut self, at: u64, thread: ThreadId, kind: Kind) {
        if matches!(kind, Kind::ProbeEntered { .. } | Kind::ProbeExited { .. }) {
            self.count(&kind);
        }
        self.build(at, thread, || kind);
    }

    /// Builds the event where it is kept, which a `push` does not. It counts no probe.
    #[inline(always)]
    pub(super) fn build(&mut self, at: u64, thread: ThreadId, kind: impl FnOnce() -> Kind) {
        self.trace.events.extend(std::iter::once_with(|| Event { at, thread, kind: kind() }));
    }

    fn count(&mut self, kind: &Kind) {
        match kind {
            Kind::ProbeEntered { label, .. } => {
                let (open, peak) = self.probes.entry(label.clone()).or_default();
                *open += 1;
                *peak = (*peak).max(*open);
            }
            Kind::ProbeExited { label } => {
                if let Some((open, _)) = self.probes.get_mut(label) {
                    *open = open.saturating_sub(1);
                }
            }
            _ => {}
        }
    }

    /// A site that stands for `stack`, until a report looks up the user's line in it.
    pub(crate) fn foreign_site(&mut self, stack: Stack) -> Site {
        self.keep_stack(stack).into()
    }

    pub(super) fn keep_stack(&mut self, stack: Stack) -> String {
        self.stacks.push(stack);
        format!("{STACK_MARK}{}", self.stacks.len() - 1)
    }

    /// The index of the stack that `text` stands for, if it does.
    pub(crate) fn stack_behind(text: &str) -> Option<usize> {
        text.strip_prefix(STACK_MARK)?.parse().ok()
    }

    pub(crate) fn print(&mut self, bytes: &[u8]) {
        self.output.extend(&bytes[bytes.len().saturating_sub(MOST_OUTPUT)..]);
        self.output.drain(..self.output.len().saturating_sub(MOST_OUTPUT));
    }

    /// The calling thread made a system call that no seed controls.
    pub(crate) fn note_unknown_call(&mut self, name: &str) {
        let is_new = self.unknown_calls.iter().all(|(known, _)| known != name);
        if is_new && self.unknown_calls.len() < MOST_UNKNOWN_CALLS {
            self.unknown_calls.push((name.into(), Stack::here()));
        }
    }

    pub(crate) fn peak(&self, label: &str) -> usize {
        self.probes.get(label).map_or(0, |(_, peak)| *peak)
    }
}
