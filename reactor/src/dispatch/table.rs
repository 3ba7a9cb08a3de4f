//! The record of what dispatch decided.

use super::rules::Decision;
use crate::thread::ThreadKind;
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::fmt;

/// Room for any kind of thread, so that one handler's move changes one line of a snapshot.
const THREAD_WIDTH: usize = "event-loop".len();

/// The thread of each route, consumer or job, and the reason. It prints as sorted lines, made
/// for a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    subject: &'static str,
    rows: BTreeMap<String, Row>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Row {
    kind: ThreadKind,
    thread: String,
    because: &'static str,
}

impl Table {
    pub(crate) fn new(subject: &'static str) -> Self {
        Self { subject, rows: BTreeMap::new() }
    }

    /// The build error for the entry called `name`.
    pub(crate) fn refusal(&self, name: &str, why: impl fmt::Display) -> Error {
        Error::Invalid(format!("{} `{}`: {why}", self.subject, name.escape_debug()))
    }

    pub(crate) fn add(&mut self, name: &str, decision: &Decision, detail: &[String]) -> Result<()> {
        let kind = decision.executor.kind();
        let thread = [&[kind.to_string()], detail].concat().join(", ");
        match self.rows.insert(name.into(), Row { kind, thread, because: decision.because }) {
            None => Ok(()),
            Some(_) => Err(self.refusal(name, "it is defined twice")),
        }
    }

    /// The kind of thread that runs `name`. A route's name is like `GET /items/{id}`.
    pub fn thread_of(&self, name: &str) -> Option<ThreadKind> {
        self.rows.get(name).map(|row| row.kind)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |text: &str| text.escape_debug().to_string();
        let mut lines = vec![[self.subject, "thread", "because"].map(text)];
        lines.extend(self.rows.iter().map(|(name, r)| [name, &r.thread, r.because].map(text)));
        let [first, second] =
            [0, 1].map(|column| lines.iter().map(|line| line[column].chars().count()).max());
        let (first, second) = (first.unwrap_or(0), second.unwrap_or(0).max(THREAD_WIDTH));
        lines.iter().try_for_each(|[name, thread, because]| {
            writeln!(f, "{name:first$}  {thread:second$}  {because}")
        })
    }
}
