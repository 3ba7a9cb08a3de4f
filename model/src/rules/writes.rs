//! `write-never-refused`: a queue sends each write once, in the order that it accepted them.

use super::{At, Verdict};
use crate::{Id, Kind};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Writes {
    /// Each queue's unsent writes, with the event that accepted each.
    queues: FxHashMap<Id, VecDeque<(u64, usize)>>,
}

impl Writes {
    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        match at.event.kind {
            Kind::WriteQueued { queue, write, .. } => {
                self.queues.entry(queue).or_default().push_back((write, at.index));
            }
            Kind::WriteSent { queue, write } => {
                let first = self.queues.entry(queue).or_default().pop_front();
                if first.is_none_or(|(first, _)| first != write) {
                    let text = format!("write {write} of queue {queue} was sent out of its order");
                    return at.broke("write-never-refused", first.map(|(_, queued)| queued), text);
                }
            }
            _ => {}
        }
        Ok(())
    }
}
