//! Giving a run an OS thread of its own, and watching it in real time.
//!
//! The thread is fresh so that no thread-local, such as std's hash keys, carries over from the
//! run before.

use super::os_threads::Gate;
use super::state::State;
use super::tokio_clock::TokioClock;
use super::{Engine, Guide, Plan, Run, World, driver, os_threads};
use crate::failure::{Cause, FailureKind};
use crate::random::{mix, mix_text};
use crate::search::profile::{PROFILED_SEED, Profile};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, RwLock};
use std::thread;
use std::time::Duration;

/// A run that an outside thread disturbed is made again, with more patience for such threads.
const PATIENCE: [Duration; 3] =
    [Duration::from_millis(1), Duration::from_millis(50), Duration::from_millis(500)];

/// The outside thread that a patient run waits for is often another run's, which is inside a static
/// lock. So a patient run is the only one in the process.
pub(super) static COMPANY: RwLock<()> = RwLock::new(());

/// Carries `plan` out, on a more faithful engine if it turns out to need one.
pub(crate) fn run(plan: &Plan) -> Run {
    settle(plan, once(plan))
}

/// `run` is the first attempt at `plan`. Makes any others that it calls for.
pub(crate) fn settle(plan: &Plan, mut run: Run) -> Run {
    let mut plan = plan.clone();
    let mut needed = None;
    while let Some((engine, why)) = run.signs.needs.filter(|(engine, _)| *engine > plan.engine) {
        (plan.engine, needed) = (engine, Some((engine, why)));
        run = once(&plan);
    }
    for patience in
        PATIENCE.into_iter().filter(|patience| *patience > plan.patience).collect::<Vec<_>>()
    {
        let is_suspect = run.signs.disturbed || run.signs.left_waiting;
        if !is_suspect || run.cause().is_some_and(|c| c.kind == FailureKind::Stuck) {
            break;
        }
        plan.patience = patience;
        let previous = std::mem::replace(&mut run, once(&plan));
        if previous.digest == run.digest && !run.signs.disturbed {
            break;
        }
    }
    run.signs.needs = needed;
    run
}

fn once(plan: &Plan) -> Run {
    crate::panics::install_hook();
    if plan.lacks_profile() {
        let profiled =
            || Plan { seed: PROFILED_SEED, guide: Guide::Profile, explain: true, ..plan.clone() };
        plan.profile().get_or_init(|| Profile::of(&run(&profiled()).turns));
    }
    let is_patient = !plan.patience.is_zero();
    let _company = (is_patient.then(|| COMPANY.write()), (!is_patient).then(|| COMPANY.read()));

    let world = World::new(plan.clone(), Arc::default());
    let owner = world.clone();
    let spawned = spawn(move || {
        drive(&owner, &mut None);
        leave(&owner);
    });
    match spawned {
        Ok(()) => _ = watch(&world.finished, plan.config.wall_limit, || Some(world.clone())),
        Err(error) => world.lock().fail(Cause::out_of_threads(&error)),
    }
    world.conclude()
}

pub(super) fn spawn(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("reloop-sim".into()).spawn(body).map(drop)
}

pub(super) fn drive(world: &Arc<World>, tokio: &mut Option<TokioClock>) {
    if catch_unwind(AssertUnwindSafe(|| driver::drive(world, tokio))).is_err() {
        world.lock().fail(Cause::new(FailureKind::Setup, "the simulator itself panicked"));
    }
}

/// The last act of a thread whose last run was `world`.
pub(super) fn leave(world: &World) {
    // A leaked coroutine may have left pointers to this thread's locals in a global table.
    let must_stay = world.plan.engine == Engine::Coroutines && world.lock().signs.leaked > 0;
    world.finished.open();
    if must_stay {
        os_threads::sleep_for_ever();
    }
}

/// Returns `None` when `finished` opens, or else the run that has made no step for `limit`, failed.
pub(super) fn watch(
    finished: &Gate,
    limit: Duration,
    running: impl Fn() -> Option<Arc<World>>,
) -> Option<Arc<World>> {
    let (mut seen, mut quiet_looks) = (None, 0);
    while !finished.wait_at_most(limit / 4) {
        let Some(world) = running() else { continue };
        let mut state = world.lock();
        let progress = Some((world.plan.seed, state.scheduler.steps));
        quiet_looks =
            if std::mem::replace(&mut seen, progress) == progress { quiet_looks + 1 } else { 0 };
        if quiet_looks == 4 {
            let thread = state.current.map(|id| state.recording.trace.thread(id).name.clone());
            let cause = Cause::stuck(thread.as_deref().unwrap_or("the scheduler"), limit);
            if !matches!(state.verdict, Some(Err(_))) {
                state.verdict = Some(Err(Box::new(cause)));
            }
            state.stop();
            state.signs.leaked += state.unfinished().count();
            drop(state);
            return Some(world);
        }
    }
    None
}

impl World {
    pub(super) fn conclude(&self) -> Run {
        self.lock().conclude(&self.plan, self.now())
    }
}

impl State {
    fn conclude(&mut self, plan: &Plan, now: u64) -> Run {
        let mut trace = reloop_model::Trace::default();
        // A thread that was given up on may yet look up its name.
        trace.threads.clone_from(&self.recording.trace.threads);
        trace.events = std::mem::take(&mut self.recording.trace.events);
        let verdict = self.verdict.take().unwrap_or_else(|| Ok("unfinished".into()));
        let verdict = Cause::judge(&trace, &plan.config.hazard_limits(), verdict);
        let ending = verdict.as_ref().unwrap_or_else(|cause| &cause.signature);
        let digest = mix_text(mix(trace.digest(), self.scheduler.hash), ending);
        let explanation = self.scheduler.explanation.take().unwrap_or_default();
        let mut signs = self.signs;
        signs.tasks_could_overlap = self.recording.tasks_could_overlap;
        signs.left_waiting = self.has_mutex_waiter();
        Run {
            engine: plan.engine,
            virtual_time: Duration::from_nanos(if verdict.is_ok() { self.ended_at } else { now }),
            trace,
            verdict,
            schedule: self.scheduler.hash,
            digest,
            moves: explanation.moves,
            turns: explanation.turns,
            steps: self.scheduler.steps,
            signs,
        }
    }
}
