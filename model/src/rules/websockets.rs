//! `websocket-affinity` and `websocket-going-away`.

use super::{At, Verdict};
use crate::{Id, Kind, ProtocolEvent, ProtocolStep, ThreadId};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct WebSockets {
    /// Each open connection's loop.
    homes: FxHashMap<Id, ThreadId>,
    /// The WebSockets that have not begun to close, by connection.
    open: FxHashMap<Id, Open>,
}

struct Open {
    /// The root of the context that it was handed to.
    root: Id,
    /// The shutdown or the undeploy that it must tell its peer of.
    must_close: Option<usize>,
}

impl WebSockets {
    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        match &at.event.kind {
            Kind::ConnectionOpened { connection, event_loop } => {
                self.homes.insert(*connection, *event_loop);
            }
            Kind::InstanceReleased { root } => {
                for socket in self.open.values_mut().filter(|socket| socket.root == *root) {
                    socket.must_close = Some(at.index);
                }
            }
            Kind::ConnectionClosed { connection } => {
                self.homes.remove(connection);
                if let Some(Open { must_close: Some(cause), .. }) = self.open.remove(connection) {
                    let message =
                        format!("the WebSocket on connection {connection} got no close frame");
                    return at.broke("websocket-going-away", Some(cause), message);
                }
            }
            Kind::Protocol(event) => return self.step(at, event),
            _ => {}
        }
        Ok(())
    }

    fn step(&mut self, at: &At, event: &ProtocolEvent) -> Verdict {
        let connection = event.connection;
        match event.step {
            ProtocolStep::WebSocketOpened(context) => {
                self.open.insert(connection, Open { root: context.root, must_close: None });
            }
            ProtocolStep::WebSocketClosing(_) => _ = self.open.remove(&connection),
            ProtocolStep::WebSocketLost => {
                self.open.remove(&connection);
                return Ok(());
            }
            ProtocolStep::Draining(_) => {
                if let Some(socket) = self.open.get_mut(&connection) {
                    socket.must_close = Some(at.index);
                }
                return Ok(());
            }
            _ => return Ok(()),
        }
        match self.homes.get(&connection) {
            Some(home) if *home != at.event.thread => {
                let (home, thread) = (&at.trace.thread(*home).name, at.thread_name());
                let message = format!(
                    "connection {connection} lives on {home}, but {thread} runs its WebSocket"
                );
                at.broke("websocket-affinity", None, message)
            }
            _ => Ok(()),
        }
    }
}
