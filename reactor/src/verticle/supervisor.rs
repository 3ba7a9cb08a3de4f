//! The task that sees one deployment from its start to its end.

use super::deployment::SetEntry;
use super::instance::Instance;
use super::plan::Model;
use super::{Deployment, DeploymentSet, Plan};
use crate::completion::Purpose;
use crate::context::{Attachment, EventQueue, Owner};
use crate::handoff::wait_group::WaitGroup;
use crate::seam::Site;
use crate::{Completion, Context, Error, Promise, Reactor, Result, Task, WorkerPool};
use futures_util::future::{Either, select};
use reloop_model::Kind;
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;

impl Reactor {
    /// Starts the instances of `plan`, and completes once every `start` has settled.
    ///
    /// If one fails, the others are stopped and everything is released before the failure is
    /// given. A deployment made from a verticle's context is that verticle's child, and is
    /// undeployed before it.
    #[track_caller]
    pub fn deploy(&self, plan: Plan) -> Completion<Deployment> {
        let (caller, site) = (self.context(), Location::caller());
        let purpose = Purpose { what: "deployment", if_dropped: Error::Closed, origin: site };
        let (promise, completion) = caller.promise_for(purpose);
        match Supervisor::new(&caller, &plan, site) {
            Ok(supervisor) => {
                supervisor.context.clone().spawn_at(supervisor.run(plan, promise), site);
            }
            Err(error) => promise.finish_without_switch(Err(error)),
        }
        completion
    }
}

struct Supervisor {
    /// A root that no verticle owns, so that it outlives any of them.
    context: Context,
    site: Site,
    instances: Vec<Context>,
    children: Arc<DeploymentSet>,
    pool: Option<WorkerPool>,
    entry: SetEntry,
}

impl Supervisor {
    fn new(caller: &Context, plan: &Plan, site: Site) -> Result<Self> {
        if plan.instances == 0 {
            return Err(Error::Invalid("a deployment needs at least 1 instance".into()));
        }
        let (reactor, parent) = (caller.reactor(), caller.shared().owner.as_ref());
        reactor.switch_point(site);
        let deployment = reactor.env().next_id();
        let set = parent.map_or(reactor.deployments(), |parent| parent.children.get());
        let entry = set.admit(deployment).filter(|_| !reactor.is_closing());
        let entry = entry.ok_or_else(|| refusal(reactor))?;
        let pool =
            plan.pool.as_ref().map(|(name, size)| reactor.pool_reference(name, *size, None, site));
        let (pool, children) = (pool.transpose()?, Arc::<DeploymentSet>::default());

        let workers = match (plan.model, &pool) {
            (Model::Virtual, _) => reactor.virtual_pool(),
            (_, Some(named)) => named.pool(),
            (_, None) => reactor.default_pool(),
        };
        // Instances that run on a pool all use one loop, for their timers and sockets.
        let shared_loop = (plan.model != Model::EventLoop).then(|| reactor.next_event_loop());
        let instance = || {
            let event_loop = shared_loop.unwrap_or_else(|| reactor.next_event_loop()).clone();
            let queue = shared_loop.map(|_| EventQueue::new(workers.clone()));
            let owner = Some(Owner::new(deployment, Attachment::new(children.clone())));
            let context = Context::new_root_with(reactor, event_loop, workers, queue, owner);
            let (root, parent) = (context.reference().root, parent.map(|parent| parent.deployment));
            reactor.env().trace(|| Kind::InstanceCreated {
                root,
                deployment,
                parent,
                site: site.into(),
            });
            context
        };
        let instances = std::iter::repeat_with(instance).take(plan.instances).collect();
        let context = Context::new_root(reactor, caller.event_loop().clone());
        Ok(Self { context, site, instances, children, pool, entry })
    }

    async fn run(self, plan: Plan, deployed: Promise<Deployment>) {
        let (control, stop_signal) = (self.entry.control.clone(), WaitGroup::default());
        let keep_running = stop_signal.join();
        let (starts, tasks): (Vec<_>, Vec<_>) = self
            .instances
            .iter()
            .map(|instance| self.launch(&plan, instance, &stop_signal))
            .unzip();
        let started = self.await_starts(starts).await;
        let was_cancelled = control.undeploy_signal.is_empty();
        let succeeded = !was_cancelled && !started.contains(&false);
        if succeeded {
            let reactor = self.context.reactor().clone();
            deployed.finish(Ok(Deployment { reactor, control: control.clone() }));
            control.undeploy_signal.emptied().await;
        }

        self.children.undeploy_all().await;
        drop(keep_running);
        let (mut start_failures, mut stop_failures) = (Vec::new(), Vec::new());
        for (instance, started) in tasks.into_iter().zip(started) {
            let failure = instance.into_completion().untraced().await.and_then(|ended| ended).err();
            if let Some(failure) = failure {
                if started {
                    stop_failures.push(failure);
                } else {
                    start_failures.push(failure);
                }
            }
        }
        self.children.close_hooks.run().await;
        for instance in &self.instances {
            instance.release(self.site).await;
        }
        if let Some(pool) = &self.pool {
            pool.close_at(self.site);
        }

        let mut stop_failures = stop_failures.into_iter();
        if !succeeded {
            let own = start_failures.into_iter().next().filter(|_| !was_cancelled);
            deployed.finish(Err(own.unwrap_or_else(|| refusal(self.context.reactor()))));
        } else if let Some(caller) = control.take_caller() {
            caller.finish(stop_failures.next().map_or(Ok(()), Err));
        }
        for failure in stop_failures {
            self.context.report_failed_clean_up(failure, self.site);
        }
    }

    fn launch(
        &self,
        plan: &Plan,
        instance: &Context,
        stop_signal: &WaitGroup,
    ) -> (Completion<()>, Task<Result<()>>) {
        let purpose = Purpose { what: "start", if_dropped: Error::Cancelled, origin: self.site };
        let (started, start) = self.context.promise_for(purpose);
        let (undeploy_signal, stop_signal) =
            (self.entry.control.undeploy_signal.clone(), stop_signal.clone());
        let instance =
            Instance { context: instance.clone(), started, undeploy_signal, stop_signal };
        (start, (plan.launch)(instance, self.site))
    }

    /// Whether each instance started.
    async fn await_starts(&self, starts: Vec<Completion<()>>) -> Vec<bool> {
        let all = async {
            let mut started = Vec::new();
            for start in starts {
                started.push(start.untraced().await.is_ok());
            }
            started
        };
        match select(pin!(all), pin!(self.entry.control.undeploy_signal.emptied())).await {
            Either::Left((started, _)) => started,
            Either::Right((_, all)) => {
                // A virtual-thread verticle's `start` may be blocked in a wait, where it cannot see
                // the request. Failing that wait lets it return.
                for instance in &self.instances {
                    if let Some(queue) = &instance.shared().event_queue {
                        queue.interrupt_start();
                    }
                }
                all.await
            }
        }
    }
}

/// Why a deployment was refused, or cut short.
fn refusal(reactor: &Reactor) -> Error {
    if reactor.is_closing() { Error::Closed } else { Error::Undeployed }
}
