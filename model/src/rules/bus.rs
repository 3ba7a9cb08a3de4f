//! `bus-send-round-robin`, `bus-order`, `bus-delivers-once`, `bus-unregister`,
//! `bus-consumer-context`, `bus-reply-once` and `cluster-routing`.

use super::{At, Verdict};
use crate::{ContextRef, Id, Kind, Text, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};

/// A bus, and an address on it.
type Place = (Id, Text);

struct Consumer {
    place: Place,
    root: Id,
    local_only: bool,
    /// The event that unregistered it.
    left: Option<usize>,
}

#[derive(Default)]
struct Address {
    consumers: Vec<Id>,
    /// The index of the consumer that got the last send, and of that event. `None` if a consumer
    /// has come or gone since, as any may then be next.
    last_turn: Option<(usize, usize)>,
}

struct Message {
    consumer: Id,
    sender: ThreadId,
    sent: usize,
}

#[derive(Default)]
pub(super) struct Bus {
    consumers: FxHashMap<Id, Consumer>,
    addresses: FxHashMap<Place, Address>,
    in_flight: FxHashMap<Id, Message>,
    /// For a sender and a consumer, the latest send that has been delivered.
    latest: FxHashMap<(ThreadId, Id), usize>,
    /// The duplicates on which a message has been handled. Each message needs a new one.
    used_contexts: FxHashSet<Id>,
    /// The event that settled each request.
    settled: FxHashMap<Id, usize>,
}

impl Bus {
    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        match at.event.kind {
            Kind::ConsumerRegistered { consumer, bus, ref address, root, local_only, .. } => {
                let place = (bus, address.clone());
                let address = self.addresses.entry(place.clone()).or_default();
                address.consumers.push(consumer);
                address.last_turn = None;
                self.consumers.insert(consumer, Consumer { place, root, local_only, left: None });
            }
            Kind::ConsumerUnregistered { consumer: id } => {
                if let Some(consumer) = self.consumers.get_mut(&id) {
                    consumer.left = Some(at.index);
                    let address = self.addresses.entry(consumer.place.clone()).or_default();
                    address.consumers.retain(|other| *other != id);
                    address.last_turn = None;
                }
            }
            Kind::MessageSent { message, consumer, published, remote, .. } => {
                if remote && self.consumers.get(&consumer).is_some_and(|one| one.local_only) {
                    let text = format!("local consumer {consumer} was sent another node's message");
                    return at.broke("cluster-routing", None, text);
                }
                let (sender, sent) = (at.event.thread, at.index);
                self.in_flight.insert(message, Message { consumer, sender, sent });
                if !published {
                    return self.take_turn(at, consumer, remote);
                }
            }
            Kind::MessageDelivered { message, context } => {
                return self.deliver(at, message, context);
            }
            Kind::MessageDiscarded { message } => _ = self.in_flight.remove(&message),
            Kind::RequestSettled { message, .. } => {
                if let Some(first) = self.settled.insert(message, at.index) {
                    let text = format!("request {message} was settled twice");
                    return at.broke("bus-reply-once", Some(first), text);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Checks that consumer `id` is the next in its address's round robin.
    fn take_turn(&mut self, at: &At, id: Id, remote: bool) -> Verdict {
        let place = self.consumers.get(&id).map(|consumer| &consumer.place);
        let Some(address) = place.and_then(|place| self.addresses.get_mut(place)) else {
            return Ok(());
        };
        let Some(turn) = address.consumers.iter().position(|other| *other == id) else {
            return Ok(());
        };
        let count = address.consumers.len();
        let may_take =
            |turn: &usize| !remote || !self.consumers[&address.consumers[*turn]].local_only;
        let next_after = |last: usize| (1..=count).map(|step| (last + step) % count).find(may_take);
        match address.last_turn.replace((turn, at.index)) {
            Some((last, sent)) if Some(turn) != next_after(last) => {
                let text = format!("consumer {id} was sent a message out of its turn");
                at.broke("bus-send-round-robin", Some(sent), text)
            }
            _ => Ok(()),
        }
    }

    fn deliver(&mut self, at: &At, id: Id, context: Option<ContextRef>) -> Verdict {
        let Some(message) = self.in_flight.remove(&id) else {
            return at.broke("bus-delivers-once", None, format!("message {id} was not in flight"));
        };
        let Some(consumer) = self.consumers.get(&message.consumer) else { return Ok(()) };
        if consumer.left.is_some() {
            let text =
                format!("message {id} reached consumer {} after it had left", message.consumer);
            return at.broke("bus-unregister", consumer.left, text);
        }
        if let Some(context) = context
            && !(context.root == consumer.root
                && context.is_duplicate()
                && self.used_contexts.insert(context.id))
        {
            let text = format!(
                "message {id} ran on {context}, not on a new duplicate of {}",
                consumer.root
            );
            return at.broke("bus-consumer-context", Some(message.sent), text);
        }
        match self.latest.insert((message.sender, message.consumer), message.sent) {
            // Outside threads share one id, so their sends have no known order.
            Some(later) if later > message.sent && message.sender != ThreadId::OUTSIDE => {
                let text = format!("message {id} was overtaken by a later one of the same sender");
                at.broke("bus-order", Some(later), text)
            }
            _ => Ok(()),
        }
    }
}
