//! `tls-handshake-first`, `stream-duplicate`, `stream-reset-isolated` and `shutdown-drains-streams`.

use super::{At, Verdict};
use crate::{ContextRef, Id, Kind, ProtocolEvent, ProtocolStep, ThreadId};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Requests {
    connections: FxHashMap<Id, Connection>,
    /// The event that gave each context to a request.
    contexts: FxHashMap<Id, usize>,
}

/// Each `Option<usize>` is the index of an event.
struct Connection {
    home: ThreadId,
    unfinished_handshake: Option<usize>,
    /// The contexts of the requests that have no response yet.
    unanswered: Vec<Id>,
    resets: usize,
    cancellations: usize,
    last_cancellation: Option<usize>,
    grace_ends: Option<u64>,
}

impl Requests {
    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        match &at.event.kind {
            Kind::ConnectionOpened { connection, event_loop } => {
                self.connections.insert(*connection, Connection::on(*event_loop));
            }
            Kind::ConnectionClosed { connection } => _ = self.connections.remove(connection),
            Kind::Protocol(event) => return self.step(at, event),
            _ => {}
        }
        Ok(())
    }

    fn step(&mut self, at: &At, event: &ProtocolEvent) -> Verdict {
        let id = event.connection;
        let Some(connection) = self.connections.get_mut(&id) else { return Ok(()) };
        match event.step {
            ProtocolStep::HandshakeBegan => connection.unfinished_handshake = Some(at.index),
            ProtocolStep::HandshakeSucceeded => connection.unfinished_handshake = None,
            ProtocolStep::RequestBegan(context) => {
                let earlier = self.contexts.insert(context.id, at.index);
                if earlier.is_some() || !context.is_duplicate() {
                    let message = format!("a request was given {context}, which is not its own");
                    return at.broke("stream-duplicate", earlier, message);
                }
                connection.unanswered.push(context.id);
                connection.check_thread(at, context)?;
                return connection.check_it_may_take_a_request(at, id);
            }
            ProtocolStep::RequestAnswered(context) => {
                connection.unanswered.retain(|other| *other != context.id);
                return connection.check_thread(at, context);
            }
            ProtocolStep::RequestCancelled(context) => {
                connection.unanswered.retain(|other| *other != context.id);
                connection.cancellations += 1;
                connection.last_cancellation = Some(at.index);
            }
            ProtocolStep::StreamReset => connection.resets += 1,
            ProtocolStep::Draining(until) => connection.grace_ends = Some(until),
            ProtocolStep::GivenUp => {
                let grace_is_over = connection.grace_ends.is_some_and(|end| end <= at.event.at);
                if let Some(request) = connection.unanswered.first()
                    && !grace_is_over
                {
                    let message = format!(
                        "connection {id} was dropped while request {request} had time left"
                    );
                    let began = self.contexts.get(request).copied();
                    return at.broke("shutdown-drains-streams", began, message);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Connection {
    fn on(home: ThreadId) -> Self {
        Self {
            home,
            unfinished_handshake: None,
            unanswered: Vec::new(),
            resets: 0,
            cancellations: 0,
            last_cancellation: None,
            grace_ends: None,
        }
    }

    fn check_thread(&self, at: &At, context: ContextRef) -> Verdict {
        if at.event.thread == self.home {
            return Ok(());
        }
        let (request, thread) = (context.id, at.thread_name());
        let home = &at.trace.thread(self.home).name;
        let message = format!("request {request} came in on {home}, but {thread} served it");
        at.broke("stream-duplicate", None, message)
    }

    fn check_it_may_take_a_request(&self, at: &At, id: Id) -> Verdict {
        if self.unfinished_handshake.is_some() {
            let message = format!("connection {id} took a request before its handshake succeeded");
            return at.broke("tls-handshake-first", self.unfinished_handshake, message);
        }
        // A connection that ends cancels all its requests. One that takes another has not ended,
        // so each cancellation until now needs a reset.
        let Self { cancellations, resets, .. } = self;
        if cancellations > resets {
            let message = format!(
                "connection {id} cancelled {cancellations} of its requests, after {resets} resets"
            );
            return at.broke("stream-reset-isolated", self.last_cancellation, message);
        }
        Ok(())
    }
}
