//! A trace in the making, with the few running counts that cannot wait for its end.

use reloop_model::{Event, Id, Kind, Text, ThreadId, Trace};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) trace: Trace,
    /// For each label, how many probes are open, and the most that have been.
    probes: FxHashMap<Text, (usize, usize)>,
    /// Blocking tasks that have not ended, and the root whose ordered queue holds them all.
    outstanding: (usize, Option<Id>),
    /// Whether two blocking tasks were ever free to run side by side.
    pub(crate) tasks_could_overlap: bool,
}

impl Recording {
    #[inline(always)]
    pub(crate) fn push(&mut self, at: u64, thread: ThreadId, kind: Kind) {
        if !matches!(kind, Kind::Entered { .. } | Kind::Exited { .. }) {
            self.count(&kind);
        }
        self.trace.events.push(Event { at, thread, kind });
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
            Kind::Submitted { context, ordered, .. } => {
                let ((count, previous), queue) =
                    (self.outstanding, ordered.then_some(context.root));
                self.tasks_could_overlap |= count > 0 && (queue.is_none() || queue != previous);
                self.outstanding = (count + 1, queue);
            }
            Kind::Finished { .. } | Kind::Discarded { .. } => {
                self.outstanding.0 = self.outstanding.0.saturating_sub(1);
            }
            _ => {}
        }
    }

    pub(crate) fn peak(&self, label: &str) -> usize {
        self.probes.get(label).map_or(0, |(_, peak)| *peak)
    }
}
