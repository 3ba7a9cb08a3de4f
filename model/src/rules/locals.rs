//! `locals-refused-on-root` and `locals-stay-in-request`.

use super::{At, Verdict};
use crate::{Id, Kind, LocalOp, LocalOutcome};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Locals {
    /// The context that put each value, and the event.
    values: FxHashMap<Id, (Id, usize)>,
    /// The context that each copy was taken from, and the event.
    copies: FxHashMap<Id, (Id, usize)>,
}

impl Locals {
    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        match &at.event.kind {
            Kind::LocalsCopied { context, from } => {
                self.copies.insert(*context, (*from, at.index));
            }
            Kind::Local { outcome: LocalOutcome::Refused, .. } => {}
            Kind::Local { op, key, context, outcome, .. } => {
                let Some(context) = context.filter(|context| context.is_duplicate()) else {
                    let message = format!("local {key:?} was used outside a duplicated context");
                    return at.broke("locals-refused-on-root", None, message);
                };
                let LocalOutcome::Value(value) = *outcome else { return Ok(()) };
                if *op == LocalOp::Put {
                    self.values.insert(value, (context.id, at.index));
                } else if let Some(&(owner, put)) = self.values.get(&value)
                    && !self.inherits(context.id, owner, put)
                {
                    let message = format!("{context} saw local {key:?} of context {owner}");
                    return at.broke("locals-stay-in-request", Some(put), message);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether `context` is `owner`, or descends from it by copies taken after the put.
    fn inherits(&self, mut context: Id, owner: Id, put: usize) -> bool {
        let mut before = usize::MAX;
        while context != owner {
            match self.copies.get(&context) {
                Some(&(from, copied)) if put < copied && copied < before => {
                    (context, before) = (from, copied);
                }
                _ => return false,
            }
        }
        true
    }
}
