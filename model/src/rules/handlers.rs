//! `context-serial`, `task-keeps-context` and `run-on-context-queues`.

use super::{At, Verdict};
use crate::{ContextRef, Id, Kind, ThreadId};
use rustc_hash::FxHashMap;

struct Post {
    context: ContextRef,
    poster: ThreadId,
    index: usize,
    begun: bool,
}

#[derive(Default)]
pub(super) struct Handlers {
    /// The roots with a handler running, and the event that began it.
    active: Vec<(Id, usize)>,
    posts: FxHashMap<Id, Post>,
    /// For a poster and a root, the latest post that has begun.
    latest: FxHashMap<(ThreadId, Id), usize>,
}

impl Handlers {
    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        match at.event.kind {
            Kind::Posted { handler, context, .. } => {
                let post = Post { context, poster: at.event.thread, index: at.index, begun: false };
                self.posts.insert(handler, post);
            }
            Kind::Entered { handler, context, .. } => {
                if let Some(&(_, other)) =
                    self.active.iter().find(|(root, _)| *root == context.root)
                {
                    let message = format!("two handlers of root {} ran at once", context.root);
                    return at.broke("context-serial", Some(other), message);
                }
                self.active.push((context.root, at.index));
                return self.compare_with_post(at, handler, context);
            }
            Kind::Exited { context, .. } => self.active.retain(|(root, _)| *root != context.root),
            _ => {}
        }
        Ok(())
    }

    fn compare_with_post(&mut self, at: &At, handler: Id, context: ContextRef) -> Verdict {
        let Some(post) = self.posts.get_mut(&handler) else { return Ok(()) };
        if post.context != context {
            let message = format!("{handler} belongs to {}, but ran on {context}", post.context);
            return at.broke("task-keeps-context", Some(post.index), message);
        }
        // Only a task's first poll has a place in the order. Threads that Reloop did not start
        // share one id, so their posts have no known order.
        if std::mem::replace(&mut post.begun, true) || post.poster == ThreadId::OUTSIDE {
            return Ok(());
        }
        match self.latest.insert((post.poster, context.root), post.index) {
            Some(later) if later > post.index => {
                let message = format!("{handler} was overtaken by a later post of the same thread");
                at.broke("run-on-context-queues", Some(later), message)
            }
            _ => Ok(()),
        }
    }
}
