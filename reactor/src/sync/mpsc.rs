//! Blocking channels, as in [`std::sync::mpsc`].
//!
//! ```
//! let (sender, receiver) = reloop::sync::mpsc::sync_channel(0);
//! reloop::thread::spawn(move || sender.send(7));
//! assert_eq!(receiver.iter().collect::<Vec<_>>(), [7]);
//! ```

use super::waiters::Waiters;
use crate::handoff::sync::Mutex;
use crate::seam::{self, Access, Instant, Object, ObjectKind, Wait};
use std::collections::VecDeque;
use std::panic::Location;
use std::sync::Arc;
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use std::time::Duration;

struct Channel<T> {
    object: Object,
    state: Mutex<State<T>>,
    receivers: Waiters,
    senders: Waiters,
}

struct State<T> {
    queue: VecDeque<T>,
    /// How many messages may be queued: the bound, plus one while the receiver waits. That extra
    /// place is how a channel with a bound of 0 passes a message.
    room: usize,
    senders: usize,
    receiver_gone: bool,
}

/// The sending end of [`channel`].
pub struct Sender<T>(SyncSender<T>);

/// The sending end of [`sync_channel`].
pub struct SyncSender<T>(Arc<Channel<T>>);

/// The receiving end of a channel.
pub struct Receiver<T>(Arc<Channel<T>>);

/// A channel with no limit.
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = sync_channel(usize::MAX);
    (Sender(sender), receiver)
}

/// A channel that holds `bound` messages. With 0, a send waits for a receive.
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    let room = bound.min(usize::MAX / 2);
    let state =
        Mutex::new(State { queue: VecDeque::new(), room, senders: 1, receiver_gone: false });
    let (receivers, senders) = Default::default();
    let channel =
        Arc::new(Channel { object: Object::of(ObjectKind::Channel), state, receivers, senders });
    (SyncSender(channel.clone()), Receiver(channel))
}

impl<T> Sender<T> {
    /// Sends without blocking. Fails if the receiver is gone.
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.send(message)
    }
}

impl<T> SyncSender<T> {
    /// Blocks until there is room. Fails if the receiver is gone.
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.offer(message, true).map_err(|error| match error {
            TrySendError::Full(message) | TrySendError::Disconnected(message) => SendError(message),
        })
    }

    /// Sends if there is room now.
    #[track_caller]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.offer(message, false)
    }

    #[track_caller]
    fn offer(&self, message: T, block: bool) -> Result<(), TrySendError<T>> {
        let (channel, site) = (&self.0, Location::caller());
        channel.object.touch(Access::Write, site);
        loop {
            let mut state = channel.state.lock();
            if state.receiver_gone {
                return Err(TrySendError::Disconnected(message));
            } else if state.queue.len() < state.room {
                state.queue.push_back(message);
                channel.receivers.wake_one();
                return Ok(());
            } else if !block {
                return Err(TrySendError::Full(message));
            }
            channel.senders.wait(state, Wait::For("room in a channel", site), None);
        }
    }
}

impl<T> Receiver<T> {
    /// Blocks until there is a message. Fails once the channel is empty and has no senders.
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.take(None).map_err(|_| RecvError)
    }

    /// As [`recv`](Self::recv), for at most `limit`.
    #[track_caller]
    pub fn recv_timeout(&self, limit: Duration) -> Result<T, RecvTimeoutError> {
        self.take(Some(seam::exact_now() + limit))
    }

    /// A message, if there is one now.
    #[track_caller]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.take(Some(Instant::ZERO)).map_err(|error| match error {
            RecvTimeoutError::Timeout => TryRecvError::Empty,
            RecvTimeoutError::Disconnected => TryRecvError::Disconnected,
        })
    }

    /// Blocks for each message, until the senders are gone.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// The messages that are there now.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self)
    }

    #[track_caller]
    fn take(&self, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
        let (channel, site) = (&self.0, Location::caller());
        channel.object.touch(Access::Write, site);
        let mut state = channel.state.lock();
        loop {
            if let Some(message) = state.queue.pop_front() {
                channel.senders.wake_one();
                return Ok(message);
            } else if state.senders == 0 {
                return Err(RecvTimeoutError::Disconnected);
            } else if deadline.is_some_and(|deadline| seam::exact_now() >= deadline)
                && channel.senders.is_empty()
            {
                return Err(RecvTimeoutError::Timeout);
            }
            // With a bound of 0, a blocked sender has a message ready. Even `try_recv` must get it,
            // so the deadline is ignored.
            let deadline = deadline.filter(|_| channel.senders.is_empty());
            state.room += 1;
            channel.senders.wake_one();
            channel.receivers.wait(state, Wait::For("a message on a channel", site), deadline);
            state = channel.state.lock();
            state.room -= 1;
        }
    }
}

/// The iterator of [`Receiver::iter`].
#[derive(Debug)]
pub struct Iter<'a, T>(&'a Receiver<T>);

/// The iterator of [`Receiver::try_iter`].
#[derive(Debug)]
pub struct TryIter<'a, T>(&'a Receiver<T>);

/// The iterator that owns a [`Receiver`].
#[derive(Debug)]
pub struct IntoIter<T>(Receiver<T>);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    #[track_caller]
    fn next(&mut self) -> Option<T> {
        self.0.recv().ok()
    }
}

impl<T> Iterator for TryIter<'_, T> {
    type Item = T;

    #[track_caller]
    fn next(&mut self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    #[track_caller]
    fn next(&mut self) -> Option<T> {
        self.0.recv().ok()
    }
}

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Clone for SyncSender<T> {
    fn clone(&self) -> Self {
        self.0.state.lock().senders += 1;
        Self(self.0.clone())
    }
}

impl<T> Drop for SyncSender<T> {
    fn drop(&mut self) {
        self.0.object.note_change();
        let mut state = self.0.state.lock();
        state.senders -= 1;
        if state.senders == 0 {
            self.0.receivers.wake_all();
        }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.object.note_change();
        let mut state = self.0.state.lock();
        state.receiver_gone = true;
        let _unread = std::mem::take(&mut state.queue);
        drop(state);
        self.0.senders.wake_all();
    }
}

macro_rules! debug_for_any_message {
    ($($end:ident)+) => {$(
        impl<T> std::fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($end)).finish_non_exhaustive()
            }
        }
    )+};
}

debug_for_any_message!(Sender SyncSender Receiver);
