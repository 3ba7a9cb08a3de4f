//! The native run: the real platform, with a trace kept beside it.

use crate::config::Config;
use crate::failure::{Cause, FailureKind, hang};
use crate::hosts::{Loopback, Roster};
use crate::recording::Recording;
use crate::scenario::Scenario;
use reloop::platform::{
    self, Access, Driver, Network, Object, Odds, Platform, ThreadBody, TokioDriver, Wait,
};
use reloop::time::Instant;
use reloop_model::{Id, Kind, ThreadId, ThreadInfo, Trace};
use std::cell::OnceCell;
use std::io;
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;
use std::time::Duration;

type Site = &'static Location<'static>;

thread_local! {
    static RECORDER: OnceCell<Arc<Recorder>> = const { OnceCell::new() };
}

pub(crate) struct Recorder {
    pub(crate) config: Arc<Config>,
    pub(crate) hosts: Roster,
    pub(crate) network: Loopback,
    pub(crate) this: Weak<Self>,
    real: Arc<dyn Platform>,
    epoch: std::time::Instant,
    ids: AtomicU64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    recording: Recording,
    verdict: Option<Result<String, Box<Cause>>>,
    main_has_ended: bool,
    is_over: bool,
}

pub(crate) fn with_recorder<R>(use_it: impl FnOnce(&Recorder) -> R) -> Option<R> {
    RECORDER.try_with(|recorder| recorder.get().map(|recorder| use_it(recorder))).ok().flatten()
}

/// Runs `scenario` once on real threads and sockets, for at most `limit`.
pub(crate) fn run(
    config: &Arc<Config>,
    scenario: &Scenario,
    limit: Duration,
) -> (Trace, Result<String, Box<Cause>>) {
    crate::panics::install_hook();
    let recorder = Arc::new_cyclic(|this| Recorder {
        config: config.clone(),
        hosts: Roster::default(),
        network: Loopback::new(),
        this: this.clone(),
        real: platform::native(),
        epoch: std::time::Instant::now(),
        ids: AtomicU64::new(1),
        state: Mutex::default(),
        changed: Condvar::new(),
    });
    let reporter = recorder.clone();
    if let Err(error) = scenario.start(config, recorder.clone(), move |end| reporter.settle(end)) {
        recorder.settle(Err(Cause::out_of_threads(&error)));
    }

    let is_running =
        |state: &mut State| !state.main_has_ended && !matches!(state.verdict, Some(Err(_)));
    let waited = recorder.changed.wait_timeout_while(recorder.lock(), limit, is_running);
    let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
    state.is_over = true;
    let trace = std::mem::take(&mut state.recording.trace);
    let verdict = state.verdict.take().unwrap_or_else(|| {
        let headline = format!("the native run did not end within {limit:?}");
        let mut cause = Cause::new(FailureKind::Stuck, headline);
        cause.details = hang::open_waits(&trace);
        Err(Box::new(cause))
    });
    let verdict = Cause::judge(&trace, &config.hazard_limits().timeless(), verdict);
    (trace, verdict)
}

impl Recorder {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first failure counts, even one that comes after the body's end.
    fn settle(&self, outcome: Result<String, Cause>) {
        let mut state = self.lock();
        if state.verdict.as_ref().is_none_or(|verdict| verdict.is_ok() && outcome.is_err()) {
            state.verdict = Some(outcome.map_err(Box::new));
            self.changed.notify_all();
        }
    }

    pub(crate) fn on_panic(&self, cause: Option<Cause>) {
        cause.into_iter().for_each(|cause| self.settle(Err(cause)));
    }
}

impl Platform for Recorder {
    fn register_thread(&self, info: &Arc<ThreadInfo>) -> ThreadId {
        self.lock().recording.trace.add_thread(info.clone())
    }

    fn spawn(&self, id: ThreadId, info: &ThreadInfo, body: ThreadBody) -> io::Result<()> {
        let this = self.this.upgrade().ok_or(io::ErrorKind::NotFound)?;
        let watched = move || {
            RECORDER.with(|recorder| _ = recorder.set(this.clone()));
            body();
            if id == ThreadId(1) {
                this.lock().main_has_ended = true;
                this.changed.notify_all();
            }
        };
        self.real.spawn(id, info, Box::new(watched))
    }

    fn waker(&self) -> Waker {
        self.real.waker()
    }

    fn park(&self, wait: Wait, until: Option<Instant>) {
        self.real.park(wait, until.map(|until| self.real.now() + (until - self.now())));
    }

    fn spend(&self, cost: Duration, site: Site) {
        self.real.spend(cost, site);
    }

    fn switch_point(&self, access: Access, object: Option<&Object>, site: Site) -> bool {
        self.real.switch_point(access, object, site)
    }

    fn driver(&self) -> io::Result<Box<dyn Driver>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Box::new(TokioDriver::new(runtime, self.epoch)))
    }

    fn now(&self) -> Instant {
        Instant::ZERO + self.epoch.elapsed()
    }

    fn cores(&self) -> usize {
        self.config.cores
    }

    fn network(&self) -> &dyn Network {
        &self.network
    }

    fn random(&self) -> u64 {
        self.real.random()
    }

    fn choose(&self, label: &'static str, odds: Odds, site: Site) -> u64 {
        self.real.choose(label, odds, site)
    }

    fn next_id(&self) -> Id {
        Id(self.ids.fetch_add(1, Ordering::Relaxed))
    }

    fn is_traced(&self) -> bool {
        true
    }

    fn record(&self, thread: ThreadId, kind: Kind) {
        let mut state = self.lock();
        if !state.is_over {
            state.recording.push(self.now().as_nanos(), thread, kind);
        }
    }

    fn peak(&self, label: &str) -> usize {
        self.lock().recording.peak(label)
    }
}
