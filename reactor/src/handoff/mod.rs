//! The structures through which threads hand each other work.
//!
//! Each file imports only `std` and `super::sync`, so that the loom tests can include it as it is.
//! None holds a switch point, and none runs a waker or drops a user's value under its lock.

pub(crate) mod backlog;
pub(crate) mod mailbox;
pub(crate) mod ordered_queue;
pub(crate) mod slot;
pub(crate) mod sync;
