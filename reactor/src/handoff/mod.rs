//! The structures through which threads hand each other work.
//!
//! Each file imports only `std` and `super::sync`, so that a loom test can include it as it is.
//! None holds a switch point, and none runs a waker or drops a user's value under its lock.
//!
//! It uses no other part of this crate.

pub(crate) mod backlog;
pub(crate) mod demand;
pub(crate) mod internal;
pub(crate) mod mailbox;
pub(crate) mod ordered_queue;
pub(crate) mod slot;
pub(crate) mod sync;
pub(crate) mod wait_group;
