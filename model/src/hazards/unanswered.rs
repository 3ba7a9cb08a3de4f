//! `dropped-failure`: a caller waits too long after its request was dropped with no answer.

use crate::rules::{At, Verdict};
use crate::{Id, Kind, Site};
use rustc_hash::FxHashMap;
use std::time::Duration;

pub(super) struct Unanswered<'a> {
    limit: Duration,
    senders: FxHashMap<Id, &'a Site>,
    /// The requests that can only time out, oldest first, with the event that dropped each.
    dropped: Vec<(Id, usize)>,
}

impl<'a> Unanswered<'a> {
    pub(super) fn new(limit: Duration) -> Self {
        Self { limit, senders: FxHashMap::default(), dropped: Vec::new() }
    }

    pub(super) fn observe(&mut self, at: &At<'a>) -> Verdict {
        if let Some(&(message, dropped)) = self.dropped.first()
            && let Some(site) = self.senders.get(&message)
        {
            let waited =
                Duration::from_nanos(at.event.at.saturating_sub(at.trace.events[dropped].at));
            if waited >= self.limit {
                let text = format!(
                    "request {message} was dropped with no answer, and its caller at {site} waited \
                     {waited:?} more; call `fail` on every path that does not reply"
                );
                return at.broke("dropped-failure", Some(dropped), text);
            }
        }
        match &at.event.kind {
            Kind::MessageSent { message, site, .. } => _ = self.senders.insert(*message, site),
            Kind::RequestDropped { message } => self.dropped.push((*message, at.index)),
            // A host was paused or crashed. The caller may be on it, and then is not really
            // waiting.
            Kind::Frozen { .. } => self.dropped.clear(),
            Kind::RequestSettled { message, .. } => {
                self.dropped.retain(|(other, _)| other != message)
            }
            _ => {}
        }
        Ok(())
    }
}
