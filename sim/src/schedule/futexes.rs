//! The threads that wait on futex words, which is how std's locks and most others block.

use super::State;
use crate::threads::Word;
use reloop_model::ThreadId;

pub(super) struct FutexWaiter {
    thread: ThreadId,
    word: Word,
    /// Whether a simulated thread has since woken that word, which would explain a change of it.
    has_seen_a_wake: bool,
}

impl FutexWaiter {
    fn has_changed_with_no_wake(&self) -> bool {
        !self.has_seen_a_wake && self.word.has_changed()
    }

    /// A holder releases a mutex first, and wakes its waiters after that.
    fn has_met_an_outside_thread(&self) -> bool {
        self.word.was_woken_from_outside()
            || (self.word.is_mutex() && self.has_changed_with_no_wake())
    }
}

impl State {
    /// The caller must go on to [`end_futex_wait`](Self::end_futex_wait), however its wait ends.
    pub(crate) fn begin_futex_wait(&mut self, thread: ThreadId, word: Word) {
        self.signs.waited_in_libc = true;
        self.futex_waiters.push(FutexWaiter { thread, word, has_seen_a_wake: false });
    }

    pub(crate) fn end_futex_wait(&mut self, thread: ThreadId) {
        if let Some(place) = self.futex_waiters.iter().position(|it| it.thread == thread) {
            let waiter = self.futex_waiters.remove(place);
            self.signs.disturbed |= !self.is_sealed && waiter.has_met_an_outside_thread();
        }
    }

    /// Wakes the `count` threads that have waited longest on `address`, and returns their number.
    pub(crate) fn wake_futex(&mut self, address: usize, count: usize) -> usize {
        let mut woken = Vec::new();
        for waiter in self.futex_waiters.iter_mut().filter(|it| it.word.address() == address) {
            waiter.word.count_own_wake();
            waiter.has_seen_a_wake = true;
            if woken.len() < count {
                woken.push(waiter.thread);
            }
        }
        woken.iter().for_each(|id| self.unblock(*id));
        woken.len()
    }

    /// Whether a thread outside the run could end a wait.
    pub(super) fn may_be_woken_from_outside(&self) -> bool {
        !self.is_sealed && !self.futex_waiters.is_empty()
    }

    /// Wakes those whose word changed with no wake from inside. Returns whether there were any.
    pub(crate) fn wake_changed_futexes(&mut self) -> bool {
        if !self.may_be_woken_from_outside() {
            return false;
        }
        let changed = self.futex_waiters.iter().filter(|it| it.has_changed_with_no_wake());
        let changed = Vec::from_iter(changed.map(|it| it.thread));
        changed.iter().for_each(|id| self.unblock(*id));
        self.signs.disturbed |= !changed.is_empty();
        !changed.is_empty()
    }

    /// Whether a thread waits for a mutex that a thread outside the run could be holding.
    pub(crate) fn has_mutex_waiter(&self) -> bool {
        !self.is_sealed && self.futex_waiters.iter().any(|it| it.word.is_mutex())
    }
}
