//! What each case starts with: a reactor of 2 loops and 4 workers, as in Java, and empty logs.

use super::recordings::Recorded;
use super::watch::{Gate, LOCAL, Log, Place};
use reloop::dispatch::Profile;
use reloop::verticle::{
    Deployment, Plan, SendState, State, Verticle, VirtualVerticle, WorkerVerticle,
};
use reloop::{Builder, Context, Reactor, Result};

pub struct Bench {
    pub reactor: Reactor,
    /// The name of the recorded case, and the profile of its recording.
    pub case: &'static str,
    pub profile: Profile,
    pub log: Log,
    pub places: Log<Place>,
    pub gate: Gate,
}

#[derive(Clone, Copy)]
pub enum Model {
    EventLoop,
    Worker,
    Virtual,
}

impl Bench {
    pub fn new(recorded: &'static Recorded) -> Result<Self> {
        let mut bench = Self::with(Self::settings())?;
        (bench.case, bench.profile) = (&recorded.name, recorded.profile);
        Ok(bench)
    }

    /// For a case that needs other settings.
    pub fn with(settings: Builder) -> Result<Self> {
        let (case, profile, log, places, gate) = Default::default();
        Ok(Self { reactor: settings.build()?, case, profile, log, places, gate })
    }

    pub fn settings() -> Builder {
        Reactor::builder().loops(2).workers(4)
    }

    /// A new root, on the next loop.
    pub fn root(&self) -> Context {
        self.reactor.new_context()
    }

    /// A duplicate of a new root, whose local is `value`.
    pub fn with_local(&self, value: &'static str) -> Result<Context> {
        let context = self.root().duplicate();
        context.put_local(&LOCAL, value).map(|()| context)
    }

    /// The context of a verticle that does nothing.
    pub fn deployed(&self, model: Model) -> Result<(Context, Deployment)> {
        self.deployed_by(|places| model.plan(places))
    }

    pub fn deployed_by(
        &self,
        plan: impl FnOnce(&Log<Place>) -> Plan,
    ) -> Result<(Context, Deployment)> {
        let places = Log::default();
        let deployment = self.reactor.deploy(plan(&places)).wait()?;
        Ok((places.one().root(), deployment))
    }

    /// Has the failures of `context` logged as `word`.
    pub fn reports(&self, context: &Context, word: &'static str) {
        let heard = self.log.adds(word);
        context.on_failure(move |_| heard());
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // Waiting in an unwind would hide the panic behind a hang.
        if !std::thread::panicking() {
            self.gate.open();
            _ = self.reactor.close().wait();
        }
    }
}

/// Runs `body` as a handler of `context`, and waits for its result.
pub fn on<T: Send + 'static>(
    context: &Context,
    body: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (promise, result) = context.promise();
    context.run_on_context(move || _ = promise.complete(body()));
    result.wait()
}

/// As [`on`], for a task.
pub fn awaited_on<T: Send + 'static, F: Future<Output = Result<T>> + 'static>(
    context: &Context,
    make: impl FnOnce() -> F + Send + 'static,
) -> Result<T> {
    context.launch(make).into_completion().wait()?
}

/// Waits for the handlers that `context` has queued.
pub fn flush(context: &Context) -> Result<()> {
    on(context, || {})
}

/// Notes where it starts.
struct Idle(Log<Place>);

impl Model {
    pub fn plan(self, starts: &Log<Place>) -> Plan {
        let starts = starts.clone();
        let make = move || Idle(starts.clone());
        match self {
            Self::EventLoop => Plan::event_loop(make),
            Self::Worker => Plan::worker(make),
            Self::Virtual => Plan::virtual_thread(make),
        }
    }
}

impl Idle {
    fn started(&mut self) -> Result<()> {
        self.0.add(Place::here());
        Ok(())
    }
}

impl Verticle for Idle {
    async fn start(this: State<Self>) -> Result<()> {
        this.with(Self::started)
    }
}

impl WorkerVerticle for Idle {
    async fn start(this: SendState<Self>) -> Result<()> {
        this.with(Self::started)
    }
}

impl VirtualVerticle for Idle {
    fn start(this: SendState<Self>) -> Result<()> {
        this.with(Self::started)
    }
}
