//! A test in a process of its own, whose memory is put back before each run.
//!
//! ```text
//! the test ── starts ─> the child: the same binary, run again up to the sealed call
//!     │                     └─ forks ─> a keeper for each job, which prepares once and then watches
//!     │                                     └─ forks ─> a worker, which runs and rewinds
//!     └────────────────── a socket for each job ──────────┘
//! ```
//!
//! A fresh worker is the definition of a fresh process, and a rewind is the fast way to the same
//! thing. This folder carries bytes, and does not know what they ask for. It uses `run` and the
//! folders below that.

mod aside;
mod channel;
mod child;
mod crash;
mod keeper;
mod parent;
mod process;
mod rewind;
mod worker;

pub(crate) use {child::Invitation, parent::Seal};

use crate::schedule::{Config, Mishap};
use std::sync::atomic::AtomicU64;

/// What a sealed process does for its parent.
pub(crate) trait Server {
    fn config(&self) -> &Config;
    /// Does once what every run would otherwise do first, such as looking up symbols.
    fn warm_up(&self);
    /// What it returns lasts for all the request's runs, which must change nothing in it but
    /// reference counts.
    fn read(&self, request: &[u8]) -> Box<dyn Request + '_>;
    /// What to reply for the run in progress, which cannot go on. The caller has interrupted it.
    fn answer_cut_off(&self, mishap: Mishap) -> Vec<u8>;
}

pub(crate) trait Request {
    /// Makes its `nth` run, and shows that run's steps in `pulse`.
    fn answer(&self, nth: u64, pulse: &'static AtomicU64) -> Reply;
}

pub(crate) struct Reply {
    pub(crate) bytes: Vec<u8>,
    /// Whether the request has another run.
    pub(crate) has_more: bool,
}
