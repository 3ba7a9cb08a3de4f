//! An event loop's queue: many senders, and one receiver that sleeps when it is empty.

use super::sync::Mutex;
use std::collections::VecDeque;
use std::task::Waker;

pub(crate) struct Mailbox<T>(Mutex<State<T>>);

struct State<T> {
    queue: VecDeque<T>,
    sleeper: Option<Waker>,
    closed: bool,
}

pub(crate) enum Received<T> {
    Item(T),
    /// The waker will be woken by the next push, nudge or close.
    Empty,
    /// Closed, and drained.
    Closed,
}

impl<T> Mailbox<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(State { queue: VecDeque::new(), sleeper: None, closed: false }))
    }

    /// Gives the item back if the mailbox is closed.
    pub(crate) fn push(&self, item: T) -> Result<(), T> {
        self.change(|state| {
            if state.closed {
                return Err(item);
            }
            state.queue.push_back(item);
            Ok(())
        })
    }

    /// Takes back an item that has not been received.
    pub(crate) fn withdraw(&self, is_it: impl Fn(&T) -> bool) -> Option<T> {
        let queue = &mut self.0.lock().queue;
        queue.remove(queue.iter().position(is_it)?)
    }

    /// Wakes the receiver, so that it looks at its timers again.
    pub(crate) fn nudge(&self) {
        self.change(|_| ());
    }

    /// Refuses new items. Those already queued are still received.
    pub(crate) fn close(&self) {
        self.change(|state| state.closed = true);
    }

    pub(crate) fn pop(&self, waker: &Waker) -> Received<T> {
        let mut state = self.0.lock();
        match state.queue.pop_front() {
            Some(item) => Received::Item(item),
            None if state.closed => Received::Closed,
            None => {
                state.sleeper = Some(waker.clone());
                Received::Empty
            }
        }
    }

    fn change<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let mut state = self.0.lock();
        let (result, sleeper) = (change(&mut state), state.sleeper.take());
        drop(state);
        if let Some(sleeper) = sleeper {
            sleeper.wake();
        }
        result
    }
}
