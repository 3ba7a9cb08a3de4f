//! A verticle of any threading model, whose `start` and `stop` a test supplies.

use super::{Log, here};
use futures_util::future::BoxFuture;
use reloop::verticle::{
    Deployment, Plan, SendState, State, Verticle, VirtualVerticle, WorkerVerticle,
};
use reloop::{Context, Reactor, Result, thread};
use std::sync::Arc;

type Step = Arc<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    EventLoop,
    Worker,
    Virtual,
}

pub const MODELS: [Model; 3] = [Model::EventLoop, Model::Worker, Model::Virtual];

#[derive(Clone)]
pub struct Script {
    start: Step,
    stop: Step,
}

impl Script {
    pub fn new<F>(start: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self {
            start: Arc::new(move || Box::pin(start())),
            stop: Arc::new(|| Box::pin(async { Ok(()) })),
        }
    }

    pub fn idle() -> Self {
        Self::new(|| async { Ok(()) })
    }

    pub fn on_stop<F>(self, stop: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self { stop: Arc::new(move || Box::pin(stop())), ..self }
    }

    pub fn logging_stop(self, log: &Log<&'static str>, entry: &'static str) -> Self {
        self.calling_at_stop(log.pusher(entry))
    }

    pub fn calling_at_stop(self, call: impl Fn() + Send + Sync + 'static) -> Self {
        self.on_stop(move || {
            call();
            async { Ok(()) }
        })
    }

    pub fn plan(self, model: Model) -> Plan {
        let factory = move || self.clone();
        match model {
            Model::EventLoop => Plan::event_loop(factory),
            Model::Worker => Plan::worker(factory),
            Model::Virtual => Plan::virtual_thread(factory),
        }
    }

    /// Deploys one instance, and also gives its root.
    pub async fn deploy(self, reactor: &Reactor, model: Model) -> Result<(Deployment, Context)> {
        let (found, root) = reactor.context().promise();
        let start: Step = Arc::new(move || {
            _ = found.complete(here());
            (self.start)()
        });
        let deployment = reactor.deploy(Self { start, stop: self.stop }.plan(model)).await?;
        Ok((deployment, root.await?))
    }
}

impl Verticle for Script {
    async fn start(this: State<Self>) -> Result<()> {
        this.with(|script| script.start.clone())().await
    }

    async fn stop(this: State<Self>) -> Result<()> {
        this.with(|script| script.stop.clone())().await
    }
}

impl WorkerVerticle for Script {
    async fn start(this: SendState<Self>) -> Result<()> {
        this.with(|script| script.start.clone())().await
    }

    async fn stop(this: SendState<Self>) -> Result<()> {
        this.with(|script| script.stop.clone())().await
    }
}

impl VirtualVerticle for Script {
    fn start(this: SendState<Self>) -> Result<()> {
        thread::block_on(this.with(|script| script.start.clone())())?
    }

    fn stop(this: SendState<Self>) -> Result<()> {
        thread::block_on(this.with(|script| script.stop.clone())())?
    }
}
