use crate::http::OnDrop;
use crate::oracle::Observed;
use crate::oracle::bench::{Bench, Model, on};
use crate::oracle::watch::{Log, PLANTED, Place, completes_soon, kind};
use reloop::sync::{Arc, Mutex};
use reloop::verticle::{Plan, State, Verticle};
use reloop::{Completion, Error, Result};
use serde_json::json;

cases!(
    deploy_waits_for_slowest_instance,
    failed_deploy_rolls_back,
    children_undeploy_first,
    child_outlives_its_parent,
    failing_stop_still_undeploys,
    runtime_close_undeploys,
    runtime_close_fails_starting_deploy,
);

/// Starts and stops as told, and logs its stop and the release of what it owns.
#[derive(Default)]
struct Scripted {
    name: &'static str,
    child: Option<Plan>,
    awaits: Option<Completion<()>>,
    fails_to: &'static str,
    log: Log,
    starts: Log<Place>,
    _alive: Arc<()>,
}

impl Scripted {
    fn result_of(&self, step: &str) -> Result<()> {
        if self.fails_to == step { Err(Error::other(PLANTED)) } else { Ok(()) }
    }
}

impl Verticle for Scripted {
    async fn start(this: State<Self>) -> Result<()> {
        // A task that never ends stands for a close hook.
        let hook = OnDrop(this.with(|it| it.log.adds(format!("{}-hook", it.name))));
        this.context().spawn(async move {
            let _hook = hook;
            std::future::pending::<()>().await;
        });
        this.with(|it| it.starts.add(Place::here()));
        if let Some(child) = this.with(|it| it.child.take()) {
            this.context().reactor().deploy(child).await?;
        }
        if let Some(completion) = this.with(|it| it.awaits.take()) {
            completion.await?;
        }
        this.with(|it| it.result_of("start"))
    }

    async fn stop(this: State<Self>) -> Result<()> {
        this.with(|it| it.log.add(format!("{}-stop", it.name)));
        this.with(|it| it.result_of("stop"))
    }
}

/// Makes verticles, and counts those that are left.
struct Cast<'a>(&'a Bench, Arc<()>);

impl<'a> Cast<'a> {
    fn of(bench: &'a Bench) -> Self {
        Self(bench, Arc::default())
    }

    fn called(&self, name: &'static str) -> Scripted {
        let (log, starts, _alive) = (self.0.log.clone(), self.0.places.clone(), self.1.clone());
        Scripted { name, log, starts, _alive, ..Scripted::default() }
    }

    fn left(&self) -> usize {
        Arc::strong_count(&self.1) - 1
    }
}

/// One deployment of these instances.
fn plan<const N: usize>(instances: [Scripted; N]) -> Plan {
    let instances = Mutex::new(instances.into_iter());
    Plan::event_loop(move || instances.lock().unwrap().next().unwrap()).instances(N)
}

fn deploy_waits_for_slowest_instance(bench: &Bench) -> Observed {
    let (cast, caller) = (Cast::of(bench), bench.root());
    let (release, released) = caller.promise();
    let failed = Scripted { fails_to: "start", ..cast.called("failed") };
    let instances = plan([failed, Scripted { awaits: Some(released), ..cast.called("slow") }]);
    let reactor = bench.reactor.clone();
    let deployment = on(&caller, move || reactor.deploy(instances))?;
    let settled_early = completes_soon(&deployment);
    release.complete(())?;
    let listener = deployment.clone().map(|_| None).recover(|_| Ok(Some(Place::here()))).wait()?;
    Ok(json!({
        "settled_early": settled_early,
        "deploy": kind(deployment.wait()),
        "on_callers_context": listener.map(|place| place.is_on(&caller)),
    }))
}

fn failed_deploy_rolls_back(bench: &Bench) -> Observed {
    let cast = Cast::of(bench);
    let child = Some(plan([cast.called("child")]));
    let failed = Scripted { child, fails_to: "start", ..cast.called("failed") };
    let deploy = kind(bench.reactor.deploy(plan([cast.called("started"), failed])).wait());
    let mut done = bench.log.now();
    done.sort_by_key(ToString::to_string);
    Ok(json!({"deploy": deploy, "done_by_then": done, "deployments": cast.left()}))
}

fn children_undeploy_first(bench: &Bench) -> Observed {
    let cast = Cast::of(bench);
    let parent = Scripted { child: Some(plan([cast.called("child")])), ..cast.called("parent") };
    bench.reactor.deploy(plan([parent])).wait()?.undeploy().wait()?;
    Ok(json!({"order": bench.log.now(), "deployments": cast.left()}))
}

fn child_outlives_its_parent(bench: &Bench) -> Observed {
    let (cast, (parent, deployment)) = (Cast::of(bench), bench.deployed(Model::EventLoop)?);
    let (release, released) = bench.root().promise();
    let child = plan([Scripted { awaits: Some(released), ..cast.called("child") }]);
    let reactor = bench.reactor.clone();
    let child = on(&parent, move || reactor.deploy(child))?;
    bench.places.one();
    let parent_gone_first = deployment.undeploy().wait().is_ok();
    release.complete(())?;
    Ok(json!({
        "parent_gone_first": parent_gone_first,
        "deploy": kind(child.wait()),
        "order": bench.log.settled(1),
        "deployments": cast.left(),
    }))
}

fn failing_stop_still_undeploys(bench: &Bench) -> Observed {
    let cast = Cast::of(bench);
    let verticle = Scripted { fails_to: "stop", ..cast.called("verticle") };
    let deployment = bench.reactor.deploy(plan([verticle])).wait()?;
    Ok(json!({
        "undeploy": kind(deployment.undeploy().wait()),
        "order": bench.log.now(),
        "deployments": cast.left(),
        "again": kind(deployment.undeploy().wait()),
    }))
}

fn runtime_close_undeploys(bench: &Bench) -> Observed {
    let deploy = |name| bench.reactor.deploy(plan([Cast::of(bench).called(name)])).wait();
    deploy("verticle")?;
    bench.reactor.close().wait()?;
    Ok(json!({"order": bench.log.now(), "later_deploy": kind(deploy("late"))}))
}

fn runtime_close_fails_starting_deploy(bench: &Bench) -> Observed {
    let (_never_completed, never) = bench.root().promise();
    let verticle = Scripted { awaits: Some(never), ..Cast::of(bench).called("verticle") };
    let deployment = bench.reactor.deploy(plan([verticle]));
    bench.places.one();
    Ok(json!({"close": kind(bench.reactor.close().wait()), "deploy": kind(deployment.wait())}))
}
