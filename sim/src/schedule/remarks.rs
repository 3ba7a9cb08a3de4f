//! What a user should hear of, though it does not stop the run.

use super::State;
use crate::threads::Stack;
use serde::{Deserialize, Serialize};

pub(crate) const MOST_REMARKS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Topic {
    /// A call or an option that was refused, since the simulator has no model of it.
    Unmodelled,
    /// An address or a name that no host has.
    Unreachable,
    /// A call that would hold up an event loop.
    BlockingCall,
    /// Time passed only since the run was [paced](super::pace).
    Paced,
    /// Another process made two runs of one seed differ.
    OutsidePeer,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Remark {
    pub(crate) topic: Topic,
    /// What it is about, such as "`fsync`".
    pub(crate) subject: String,
    /// Of the first such call.
    pub(crate) stack: Stack,
}

impl State {
    /// About the call that the running thread is making.
    pub(crate) fn remark(&mut self, topic: Topic, subject: &str) {
        let is_new = self.remarks.iter().all(|it| it.topic != topic || it.subject != subject);
        if is_new && self.remarks.len() < MOST_REMARKS && !self.has_stopped() {
            self.remarks.push(Remark { topic, subject: subject.into(), stack: Stack::here() });
        }
    }
}
