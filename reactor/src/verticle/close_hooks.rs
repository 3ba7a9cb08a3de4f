//! Work that must be done before a context is gone.

use crate::handoff::sync::Mutex;
use crate::seam::Site;
use crate::{Context, Error, Result, Task};
use std::panic::Location;

type Hook = Box<dyn FnOnce() -> Task<Result<()>> + Send>;

/// Those of one deployment, or of a reactor. `None` once they have all run.
pub(crate) struct CloseHooks(Mutex<Option<Vec<(Context, Site, Hook)>>>);

impl Default for CloseHooks {
    fn default() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }
}

impl CloseHooks {
    pub(crate) async fn run(&self) {
        while let Some((context, site, hook)) = self.take_newest() {
            if let Err(error) = hook().into_completion().untraced().await.and_then(|ended| ended) {
                context.report_failed_clean_up(error, site);
            }
        }
    }

    fn take_newest(&self) -> Option<(Context, Site, Hook)> {
        let mut hooks = self.0.lock();
        hooks.take_if(|hooks| hooks.is_empty());
        hooks.as_mut()?.pop()
    }
}

impl Context {
    /// Has `hook` run on this context before that is gone, and waits for it. For a verticle that is
    /// after its `stop`, or after a `start` that failed. For any other context it is when the
    /// reactor closes, after the verticles and before the bus and the pools.
    ///
    /// Hooks run one at a time, newest first. An `Err` or a panic goes to the
    /// [failure handler](Self::on_failure), and if there is none, it fails a test. This fails if the hooks have run already.
    #[track_caller]
    pub fn on_close<F>(&self, hook: impl FnOnce() -> F + Send + 'static) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (context, site) = (self.clone(), Location::caller());
        self.reactor().switch_point(site);
        let (set, refusal) = match &self.shared().owner {
            Some(owner) => (owner.children.get(), Error::Undeployed),
            None => (self.reactor().deployments(), Error::Closed),
        };
        let hook: Hook = Box::new(move || context.spawn_at(async { hook().await }, site));
        set.close_hooks.0.lock().as_mut().ok_or(refusal)?.push((self.clone(), site, hook));
        Ok(())
    }
}
