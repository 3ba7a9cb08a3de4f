//! Runs in which no thread gives way in plain code.
//!
//! A thread that gives way at a file call, a wake or a probe may hold a spin lock. The next thread
//! that wants the lock then spins for good, unless it yields. A *careful* run leaves those switch
//! points out, and keeps Reloop's own, the waits, the yields, and those at which a host may crash
//! between two changes of its disk.

use super::state::{State, Status};
use reloop_model::ThreadId;

impl State {
    /// `me` is about to give way at such a switch point.
    #[inline]
    pub(super) fn note_point_in_plain_code(&mut self, me: ThreadId) {
        self.signs.switched_in_plain_code = true;
        let thread = self.thread(me);
        thread.point_in_plain_code = Some(thread.points + 1);
    }

    /// Whether a thread has given way at one, and has not had a turn since.
    pub(super) fn is_any_stopped_in_plain_code(&self) -> bool {
        self.threads.iter().any(|thread| {
            let is_stopped = matches!(thread.status, Status::Ready | Status::Blocked(_));
            is_stopped && thread.point_in_plain_code == Some(thread.points)
        })
    }
}
