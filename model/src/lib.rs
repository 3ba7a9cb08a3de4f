//! What a Reloop run did, and whether that was allowed.
//!
//! A [`Trace`] is a list of events. [`check`] judges it against the rules, and a [`Summary`]
//! reduces many traces to the lines that a snapshot records. Nothing here touches a thread, a
//! clock or a file, so native and simulated runs are judged alike.
//!
//! ```
//! use reloop_model::{Trace, check};
//!
//! let trace = Trace::default();
//! assert!(check(&trace).is_ok());
//! ```

#![forbid(unsafe_code)]

mod describe;
mod event;
mod hazards;
mod rules;
mod site;
mod summary;
mod trace;

pub use event::{Access, ContextRef, Event, Id, Kind, LocalOp, LocalOutcome, Text};
#[doc(hidden)]
pub use hazards::has_just_overrun;
pub use hazards::{Hazard, Limits, find_hazard};
pub use rules::{Violation, check};
pub use site::Site;
pub use summary::Summary;
pub use trace::{ThreadId, ThreadInfo, ThreadKind, Trace};
