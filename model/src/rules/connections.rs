//! `connection-affinity`.

use super::{At, Verdict};
use crate::{Id, Kind, ThreadId};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Connections {
    /// Each open connection's loop, and the event that opened it.
    homes: FxHashMap<Id, (ThreadId, usize)>,
}

impl Connections {
    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        match at.event.kind {
            Kind::ConnectionOpened { connection, event_loop } => {
                self.homes.insert(connection, (event_loop, at.index));
            }
            Kind::ConnectionUsed { connection } => {
                if let Some(&(home, opened)) = self.homes.get(&connection)
                    && home != at.event.thread
                {
                    let (home, user) = (&at.trace.thread(home).name, at.thread_name());
                    let message =
                        format!("connection {connection} lives on {home}, but {user} used it");
                    return at.broke("connection-affinity", Some(opened), message);
                }
            }
            Kind::ConnectionClosed { connection } => _ = self.homes.remove(&connection),
            _ => {}
        }
        Ok(())
    }
}
