//! Where the bus meets the cluster: bodies as bytes, on their way out and on their way in.

use super::inbox::Inbox;
use super::message::{Body, BodyType, Headers};
use super::other_nodes::{Answer, Delivery, OtherNodes, Recipients, RemoteMessage};
use super::request::Request;
use super::{Bus, Failure, MIN_TIMEOUT, Reach, Responder, json};
use crate::seam::Site;
use crate::{Context, Error, Promise, Result};
use bytes::Bytes;
use reloop_model::Id;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::Any;
use std::panic::Location;
use std::sync::Arc;

/// Turns one type into JSON and back.
#[derive(Clone, Copy)]
struct Codec {
    kind: BodyType,
    encode: fn(&dyn Any) -> serde_json::Result<Vec<u8>>,
    decode: fn(&[u8]) -> serde_json::Result<Body>,
}

impl Codec {
    fn of<T: Serialize + DeserializeOwned + Send + 'static>() -> Self {
        Self {
            kind: BodyType::of::<T>(),
            encode: |value| json::encode(value.downcast_ref::<T>().expect("its type was checked")),
            decode: |bytes| serde_json::from_slice::<T>(bytes).map(Body::new),
        }
    }

    fn encode(self, kind: BodyType, value: &dyn Any, address: &str) -> Result<Bytes> {
        self.kind.require(kind, address)?;
        let invalid =
            |error| Error::Invalid(format!("cannot encode a body for {address:?}: {error}"));
        (self.encode)(value).map(Bytes::from).map_err(invalid)
    }

    fn decode(self, bytes: &[u8], address: &str) -> Result<Body> {
        let invalid =
            |error| Error::Invalid(format!("cannot decode a body for {address:?}: {error}"));
        (self.decode)(bytes).map_err(invalid)
    }
}

/// The types of the bodies and the replies at a shared address.
#[derive(Clone, Copy)]
pub(crate) struct AddressTypes {
    body: Codec,
    reply: Codec,
}

impl AddressTypes {
    pub(crate) fn of<T, R>() -> Self
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        R: Serialize + DeserializeOwned + Send + 'static,
    {
        Self { body: Codec::of::<T>(), reply: Codec::of::<R>() }
    }

    pub(crate) fn require(self, other: Self, address: &str) -> Result<()> {
        self.body.kind.require(other.body.kind, address)?;
        self.reply.kind.require(other.reply.kind, address)
    }
}

/// A request that another node has yet to answer.
pub(crate) struct Pending {
    responder: Responder,
    reply: Codec,
    address: Arc<str>,
}

impl Pending {
    /// No answer can come any more. Has no switch point, so a destructor may call it.
    pub(crate) fn abandon(self) {
        self.responder.close();
    }

    pub(crate) fn settle(self, answer: Answer) {
        match answer {
            Answer::Reply(bytes) => {
                self.responder.answer(|| self.reply.decode(&bytes, &self.address))
            }
            Answer::Failed { code, text } => self.responder.fail(code, text),
            Answer::Discarded => self.responder.discard(),
            Answer::Invalid(text) => self.responder.answer(|| Err(Error::Invalid(text))),
        }
    }
}

/// The consumers that a message from another node went to.
#[derive(Default)]
pub(crate) struct Receivers(Vec<Arc<Inbox>>);

impl Receivers {
    pub(crate) fn are_behind(&self) -> bool {
        self.0.iter().any(|inbox| inbox.is_behind())
    }
}

impl Bus {
    /// `None` unless other nodes are to get the message.
    fn recipients(
        &self,
        address: &str,
        reach: Reach,
        site: Site,
    ) -> Option<(Arc<dyn OtherNodes>, Box<dyn Recipients>)> {
        let node = self.reactor.routes().cluster.nodes()?;
        node.choose(address, reach, site).map(|recipients| (node, recipients))
    }

    fn remote_message(&self, address: &str, delivery: Delivery, body: Bytes) -> RemoteMessage {
        RemoteMessage {
            delivery,
            address: address.into(),
            headers: self.headers.iter().cloned().collect(),
            body,
        }
    }

    /// Returns whether the message was for other nodes.
    pub(super) fn forward<T: 'static>(
        &self,
        address: &str,
        body: &T,
        reach: Reach,
        site: Site,
    ) -> Result<bool> {
        let Some((_, recipients)) = self.recipients(address, reach, site) else {
            return Ok(false);
        };
        let body = recipients.types().body.encode(BodyType::of::<T>(), body, address)?;
        let delivery = if reach == Reach::One { Delivery::Send } else { Delivery::Publish };
        let message = self.reactor.env().next_id();
        recipients.send(message, self.remote_message(address, delivery, body), site)?;
        Ok(true)
    }

    /// Gives the promise back if the request is for this node.
    pub(super) fn forward_request<R: Send + 'static>(
        &self,
        address: &str,
        body: &Body,
        promise: Promise<R>,
        site: Site,
    ) -> Option<Promise<R>> {
        if self.timeout < MIN_TIMEOUT {
            // The local path reports this error.
            return Some(promise);
        }
        let Some((node, recipients)) = self.recipients(address, Reach::One, site) else {
            return Some(promise);
        };
        let (id, types) = (self.reactor.env().next_id(), recipients.types());
        let (context, address) = (promise.context().clone(), Arc::<str>::from(address));
        let (own_node, own_address) = (Arc::downgrade(&node), address.clone());
        let responder =
            Request::open_with(&context, id, address.clone(), self.timeout, move |answer| {
                if let Some(node) = own_node.upgrade() {
                    node.take_pending(id);
                }
                promise.finish_without_switch(answer.and_then(|body| body.open(&own_address)));
            });
        let (reply, own_address) = (types.reply, address.clone());
        node.add_pending(id, Pending { responder: responder.clone(), reply, address: own_address });
        if !responder.is_awaited() {
            // It timed out or was closed just now, when there was no entry yet for it to remove.
            node.take_pending(id);
        }

        let delivery = Delivery::Request { id, timeout: self.timeout };
        let sent = types.body.encode(body.kind, &*body.value, &address).and_then(|body| {
            recipients.send(id, self.remote_message(&address, delivery, body), site)
        });
        match sent {
            Ok(true) => {}
            Ok(false) => responder.discard(),
            Err(error) => responder.answer(|| Err(error)),
        }
        None
    }
}

/// Gives another node's message to the consumers here. With none it is dropped, request or not.
pub(crate) fn deliver(
    context: &Context,
    types: AddressTypes,
    RemoteMessage { delivery, address, headers, body }: RemoteMessage,
    answer: impl FnOnce(Id, Answer) + Send + 'static,
) -> Result<Receivers> {
    let (site, reactor) = (Location::caller(), context.reactor());
    let decoded = types.body.decode(&body, &address)?;
    let reach = if delivery == Delivery::Publish { Reach::All } else { Reach::One };
    let targets = reactor.routes().choose(&address, decoded.kind, reach, true, site)?;
    let receivers = Receivers(targets.iter().map(|target| target.inbox.clone()).collect());
    let responder = match (delivery, targets.first()) {
        (Delivery::Request { id, timeout }, Some(target)) => {
            let address = target.inbox.address.clone();
            Request::open_with(context, target.message, address.clone(), timeout, move |outcome| {
                let encode = |body: Body| types.reply.encode(body.kind, &*body.value, &address);
                if let Some(outcome) = as_answer(outcome.and_then(encode)) {
                    answer(id, outcome);
                }
            })
        }
        _ => Responder::none(),
    };
    let bus = Bus { headers: Headers(Some(headers.into())), ..reactor.bus() };
    let copies = std::iter::repeat_with(|| types.body.decode(&body, &address));
    for (target, body) in targets.into_iter().zip([Ok(decoded)].into_iter().chain(copies)) {
        bus.post(target, body?, responder.clone(), site);
    }
    Ok(receivers)
}

/// What to tell the sender. A timeout here comes after the sender's own, so it can be reported as a
/// discard. A node that is closing sends nothing.
fn as_answer(outcome: Result<Bytes>) -> Option<Answer> {
    Some(match outcome {
        Ok(reply) => Answer::Reply(reply),
        Err(Error::Request { failure: Failure::Recipient, code, text }) => {
            Answer::Failed { code, text }
        }
        Err(Error::Request { .. }) => Answer::Discarded,
        Err(Error::Closed) => return None,
        Err(error) => Answer::Invalid(error.to_string()),
    })
}
