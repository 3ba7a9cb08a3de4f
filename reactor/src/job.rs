//! What a context's queue holds.

use crate::task::TaskCell;
use crate::{Context, Site};
use reloop_model::Id;
use std::sync::Arc;

pub(crate) enum Job {
    /// A callback, to run as the handler `id` of `context`.
    Call { context: Context, id: Id, site: Site, call: Box<dyn FnOnce() + Send> },
    /// One poll of a task.
    Poll(Arc<TaskCell>),
}

impl Job {
    pub(crate) fn site(&self) -> Site {
        match self {
            Self::Call { site, .. } => site,
            Self::Poll(task) => task.site,
        }
    }

    pub(crate) fn run(self) {
        match self {
            Self::Call { context, id, site, call } => context.dispatch(id, site, call),
            Self::Poll(task) => task.context.dispatch(task.id, task.site, || task.poll()),
        }
    }
}
