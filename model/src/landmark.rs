//! What a service does in its own terms: requests, jobs, time limits and shutdowns.

use crate::{Id, Site, Text};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// An event that no rule needs, and that a reader of a timeline finds their way by.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Landmark {
    /// What happened.
    pub act: Act,
    /// The line that asked for it.
    pub site: Site,
}

impl Landmark {
    /// `act`, at `site`.
    pub fn new(act: Act, site: Site) -> Self {
        Self { act, site }
    }
}

/// What a [`Landmark`] records. Durations are in nanoseconds, and a request's text is its method
/// and its target, as in `GET /prices/1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Act {
    /// A request began a sleep of this length, which holds no thread.
    Pauses(u64),
    /// A time limit of this length ran out.
    TimedOut(u64),
    /// This task or callback was dropped before its end.
    Dropped(Id),
    /// The scheduled job of this name came due.
    JobDue(Text),
    /// A client began this HTTP request.
    Calls(Text),
    /// That request got a response with this status.
    CallAnswered(Text, u16),
    /// That request got no response, and the second text says why.
    CallFailed(Text, Text),
    /// A server took this HTTP request, and gave it this context.
    Serves(Id, Text),
    /// The request with this context was given a response with this status.
    Responds(Id, u16),
    /// The handler of the request with this context was dropped before it had a response.
    HandlerDropped(Id),
    /// A server began to shut down, with this much grace.
    ServerStops(u64),
    /// A reactor began to close.
    ReactorCloses,
    /// A close hook or a verticle's `stop` failed with this text, and no caller or handler took that.
    CleanUpFailed(Text),
}

impl fmt::Display for Act {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = |nanos: &u64| Duration::from_nanos(*nanos);
        match self {
            Self::Pauses(length) => write!(f, "waits {:?}", span(length)),
            Self::TimedOut(limit) => write!(f, "TIMES OUT after {:?}", span(limit)),
            Self::Dropped(task) => write!(f, "DROPS task {task} before its end"),
            Self::JobDue(name) => write!(f, "finds job {name:?} due"),
            Self::Calls(request) => write!(f, "sends {request}"),
            Self::CallAnswered(request, status) => write!(f, "gets {status} for {request}"),
            Self::CallFailed(request, why) => write!(f, "gets no answer to {request}: {why}"),
            Self::Serves(_, request) => write!(f, "receives {request}"),
            Self::Responds(_, status) => write!(f, "answers {status}"),
            Self::HandlerDropped(_) => write!(f, "DROPS the handler as its connection closes"),
            Self::ServerStops(grace) => {
                write!(f, "shuts the server down, with {:?} of grace", span(grace))
            }
            Self::CleanUpFailed(error) => write!(f, "FAILS to clean up: {error}"),
            Self::ReactorCloses => write!(f, "closes the reactor"),
        }
    }
}
