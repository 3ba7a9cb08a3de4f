//! `undeploy-order`, `deploy-rollback`, `timer-undeploy`, `undeploy-is-final`, and the part of
//! `bus-unregister` that undeploy must see to.

use super::{At, Verdict};
use crate::{Id, Kind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

struct Instance {
    deployment: Id,
    parent: Option<Id>,
    created: usize,
    started: bool,
    released: Option<usize>,
}

/// Something that must be gone when its root is released.
struct Owned {
    root: Id,
    /// The rule that is broken if it is still there.
    rule: &'static str,
    what: &'static str,
    since: usize,
    /// False for a one-shot timer, which its firing ends.
    lasts: bool,
}

#[derive(Default)]
pub(super) struct Verticles {
    instances: BTreeMap<Id, Instance>,
    owned: FxHashMap<Id, Owned>,
}

impl Verticles {
    #[inline]
    pub(super) fn observe(&mut self, at: &At) -> Verdict {
        if let Kind::InstanceCreated { root, deployment, parent, .. } = at.event.kind {
            let created = at.index;
            self.instances.insert(
                root,
                Instance { deployment, parent, created, started: false, released: None },
            );
        }
        // Most runs deploy nothing, and skip the rest.
        if self.instances.is_empty() { Ok(()) } else { self.follow(at) }
    }

    fn follow(&mut self, at: &At) -> Verdict {
        match at.event.kind {
            Kind::InstanceStarted { root } => {
                if let Some(instance) = self.instances.get_mut(&root) {
                    instance.started = true;
                }
            }
            Kind::InstanceStopping { root } => return self.stop(at, root),
            Kind::InstanceReleased { root } => return self.release(at, root),
            Kind::Entered { handler, context, .. } => {
                if let Some(released) =
                    self.instances.get(&context.root).and_then(|one| one.released)
                {
                    let text =
                        format!("{handler} ran after instance {} was undeployed", context.root);
                    return at.broke("undeploy-is-final", Some(released), text);
                }
            }
            Kind::TimerSet { timer, context, period, .. } => {
                self.own(at, timer, context.root, ("timer-undeploy", "timer"), period.is_some());
            }
            Kind::ConsumerRegistered { consumer, root, .. } => {
                self.own(at, consumer, root, ("bus-unregister", "consumer"), true);
            }
            Kind::TimerFired { timer, .. }
                if self.owned.get(&timer).is_some_and(|timer| !timer.lasts) =>
            {
                self.owned.remove(&timer);
            }
            Kind::TimerCancelled { timer: id } | Kind::ConsumerUnregistered { consumer: id } => {
                self.owned.remove(&id);
            }
            _ => {}
        }
        Ok(())
    }

    fn own(
        &mut self,
        at: &At,
        id: Id,
        root: Id,
        (rule, what): (&'static str, &'static str),
        lasts: bool,
    ) {
        self.owned.insert(id, Owned { root, rule, what, since: at.index, lasts });
    }

    fn stop(&mut self, at: &At, root: Id) -> Verdict {
        let Some(instance) = self.instances.get_mut(&root) else { return Ok(()) };
        if !std::mem::take(&mut instance.started) {
            let text = format!("instance {root} was stopped, but was not running");
            return at.broke("deploy-rollback", Some(instance.created), text);
        }
        let parent = Some(instance.deployment);
        match self
            .instances
            .iter()
            .find(|(_, child)| child.parent == parent && child.released.is_none())
        {
            Some((id, child)) => {
                let text = format!("instance {root} was stopped before its child {id} had gone");
                at.broke("undeploy-order", Some(child.created), text)
            }
            None => Ok(()),
        }
    }

    fn release(&mut self, at: &At, root: Id) -> Verdict {
        if let Some(instance) = self.instances.get_mut(&root) {
            instance.released = Some(at.index);
        }
        let left = self.owned.iter().filter(|(_, owned)| owned.root == root);
        match left.min_by_key(|(_, owned)| owned.since) {
            Some((id, owned)) => {
                let text = format!("{} {id} outlived instance {root}", owned.what);
                at.broke(owned.rule, Some(owned.since), text)
            }
            None => Ok(()),
        }
    }
}
