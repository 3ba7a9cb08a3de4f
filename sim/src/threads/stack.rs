//! The calls that are in progress on a thread.

use serde::{Deserialize, Serialize};

const MOST_FRAMES: usize = 96;

/// Return addresses, the innermost first. Turning them into source lines is slow, so that waits
/// until a report needs them, and may happen in another process of the same program. They are
/// therefore kept as distances from one of its functions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stack(Vec<usize>);

fn origin() -> usize {
    Stack::here as fn() -> Stack as usize
}

impl Stack {
    #[inline(never)]
    pub(crate) fn here() -> Self {
        let _interposing = super::interposing::off();
        let mut frames = Vec::with_capacity(MOST_FRAMES);
        backtrace::trace(|frame| {
            frames.push((frame.ip() as usize).wrapping_sub(origin()));
            frames.len() < MOST_FRAMES
        });
        Self(frames)
    }

    /// For a stack that was taken in a signal handler: drops the handler's own frames, and makes
    /// the instruction at `address` look like a call, so that its own line is the one looked up.
    pub(crate) fn interrupted_at(mut self, address: usize) -> Self {
        let frame = address.wrapping_sub(origin());
        if let Some(place) = self.0.iter().position(|other| *other == frame) {
            self.0.drain(..place);
            self.0[0] = frame.wrapping_add(1);
        }
        self
    }

    /// The addresses in this process.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|frame| frame.wrapping_add(origin()))
    }
}
