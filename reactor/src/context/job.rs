//! What a context's queue holds.

use super::Context;
use super::task_cell::TaskCell;
use crate::error::unwind;
use crate::seam::Site;
use reloop_model::{Act, Id};
use std::sync::Arc;

/// It is two words, since it is moved several times on its way through a queue.
pub(crate) enum Job {
    Call(Box<Call<dyn FnMut() + Send>>),
    /// One poll of a task.
    Poll(Arc<TaskCell>),
}

/// A callback, to run as the handler `id` of `context`.
pub(crate) struct Call<F: ?Sized> {
    context: Context,
    id: Id,
    site: Site,
    callback: F,
}

impl Job {
    pub(super) fn call(
        context: Context,
        id: Id,
        site: Site,
        call: impl FnOnce() + Send + 'static,
    ) -> Self {
        // An `FnOnce` could not be called where it lies, inside the box.
        let mut call = Some(call);
        let callback = move || {
            if let Some(call) = call.take() {
                call();
            }
        };
        Self::Call(Box::new(Call { context, id, site, callback }))
    }

    pub(crate) fn context(&self) -> &Context {
        match self {
            Self::Call(call) => &call.context,
            Self::Poll(task) => &task.context,
        }
    }

    pub(crate) fn id(&self) -> Id {
        match self {
            Self::Call(call) => call.id,
            Self::Poll(task) => task.id,
        }
    }

    #[inline]
    pub(crate) fn site(&self) -> Site {
        match self {
            Self::Call(call) => call.site,
            Self::Poll(task) => task.site,
        }
    }

    #[inline]
    pub(crate) fn run(self) {
        if self.context().is_released() {
            let _entered = self.context().enter();
            return self.discard();
        }
        match self {
            Self::Call(mut call) => call.context.dispatch(call.id, call.site, &mut call.callback),
            Self::Poll(task) => task.context.dispatch(task.id, task.site, || task.poll()),
        }
    }

    /// Drops the callback, or ends the task.
    pub(crate) fn discard(self) {
        match self {
            Self::Call(call) => {
                call.context.env().landmark(call.site, || Act::Dropped(call.id));
                unwind::discard(call);
            }
            Self::Poll(task) => task.cancel(),
        }
    }
}
