//! The threads that wait on futex words, which is how std's locks and most others block.

use reloop_model::ThreadId;

/// Each waiter with its word's address, the one that has waited longest first.
#[derive(Default)]
pub(super) struct Futexes(Vec<(usize, ThreadId)>);

impl Futexes {
    pub(super) fn add(&mut self, address: usize, thread: ThreadId) {
        self.0.push((address, thread));
    }

    /// Returns whether it was still waiting.
    pub(super) fn remove(&mut self, thread: ThreadId) -> bool {
        let place = self.0.iter().position(|(_, waiter)| *waiter == thread);
        place.map(|place| self.0.remove(place)).is_some()
    }

    /// Takes out the waiter on `address` that has waited longest, of those that `can_be_woken`.
    pub(super) fn take_first(
        &mut self,
        address: usize,
        can_be_woken: impl Fn(ThreadId) -> bool,
    ) -> Option<ThreadId> {
        let place = self.0.iter().position(|it| it.0 == address && can_be_woken(it.1))?;
        Some(self.0.remove(place).1)
    }
}
