//! The models that most services need.

use super::Model;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::hash::Hash;

/// One value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Register<T>(pub T);

/// A call on a [`Register`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RegisterCall<T> {
    /// Gives [`RegisterReply::Value`].
    Read,
    /// Gives [`RegisterReply::Done`].
    Write(T),
    /// Writes the second if it holds the first, and otherwise gives [`RegisterReply::Differed`].
    CompareAndSet(T, T),
}

/// The reply of a [`Register`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RegisterReply<T> {
    /// What was read.
    Value(T),
    /// It was written.
    Done,
    /// It held another value, and was not written.
    Differed,
}

impl<T: Clone + Debug + Hash + PartialEq> Model for Register<T> {
    type Call = RegisterCall<T>;
    type Reply = RegisterReply<T>;

    fn apply(&mut self, call: &Self::Call) -> Self::Reply {
        match call {
            RegisterCall::Read => RegisterReply::Value(self.0.clone()),
            RegisterCall::CompareAndSet(old, _) if *old != self.0 => RegisterReply::Differed,
            RegisterCall::Write(new) | RegisterCall::CompareAndSet(_, new) => {
                self.0 = new.clone();
                RegisterReply::Done
            }
        }
    }

    fn only_reads(call: &Self::Call) -> bool {
        matches!(call, RegisterCall::Read)
    }
}

/// A map, each of whose keys is checked apart. Only a `Get` has a value in its reply.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyValue<K, V>(pub BTreeMap<K, V>);

/// A call on a [`KeyValue`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyValueCall<K, V> {
    /// Gives the key's value, if it has one.
    Get(K),
    /// Gives `None`.
    Put(K, V),
    /// Gives `None`.
    Remove(K),
}

impl<K, V> Default for KeyValue<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K, V> Model for KeyValue<K, V>
where
    K: Clone + Debug + Hash + Ord,
    V: Clone + Debug + Hash + PartialEq,
{
    type Call = KeyValueCall<K, V>;
    type Reply = Option<V>;

    fn apply(&mut self, call: &Self::Call) -> Option<V> {
        match call {
            KeyValueCall::Get(key) => return self.0.get(key).cloned(),
            KeyValueCall::Put(key, value) => self.0.insert(key.clone(), value.clone()),
            KeyValueCall::Remove(key) => self.0.remove(key),
        };
        None
    }

    fn key(call: &Self::Call) -> impl Eq + Hash {
        let (KeyValueCall::Get(key) | KeyValueCall::Put(key, _) | KeyValueCall::Remove(key)) = call;
        key
    }

    fn only_reads(call: &Self::Call) -> bool {
        matches!(call, KeyValueCall::Get(_))
    }
}

/// First in, first out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Queue<T>(pub VecDeque<T>);

/// A call on a [`Queue`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueueCall<T> {
    /// Gives `None`.
    Push(T),
    /// Gives the oldest item, if there is one.
    Pop,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Clone + Debug + Hash + PartialEq> Model for Queue<T> {
    type Call = QueueCall<T>;
    type Reply = Option<T>;

    fn apply(&mut self, call: &Self::Call) -> Option<T> {
        match call {
            QueueCall::Push(item) => self.0.push_back(item.clone()),
            QueueCall::Pop => return self.0.pop_front(),
        }
        None
    }
}
