//! `thread-local-crosses-requests`.
//!
//! Some thread-locals, such as a cache or a counter, are meant to be shared, and code reads those
//! before it writes them. So a request counts as an *owner* of a thread-local only if its first use
//! is to set it. The hazard is that one owner reads what another owner set.

use crate::rules::{At, Verdict};
use crate::{Id, Kind, ThreadId};
use rustc_hash::FxHashMap;

#[derive(Default)]
struct Local {
    /// For each request that has used it, whether its first use was to set it.
    owners: FxHashMap<Id, bool>,
    /// The request that set it last, if that is an owner, and the index of the event.
    last_set: Option<(Id, usize)>,
}

#[derive(Default)]
pub(super) struct ThreadLocals<'a> {
    locals: FxHashMap<(ThreadId, &'a str), Local>,
}

impl<'a> ThreadLocals<'a> {
    #[inline]
    pub(super) fn observe(&mut self, at: &At<'a>) -> Verdict {
        let Kind::ThreadLocal { key, context, replaced, site } = &at.event.kind else {
            return Ok(());
        };
        let local = self.locals.entry((at.event.thread, key)).or_default();
        let is_owner = *local.owners.entry(*context).or_insert(*replaced);
        if *replaced {
            local.last_set = is_owner.then_some((*context, at.index));
        } else if let Some((other, set)) =
            local.last_set.filter(|(other, _)| is_owner && other != context)
        {
            let text = format!(
                "request {context} set `{key}`, but at {site} it read the value of request {other}, \
                 which shares {}; use a `ContextLocal`",
                at.thread_name()
            );
            return at.broke("thread-local-crosses-requests", Some(set), text);
        }
        Ok(())
    }
}
