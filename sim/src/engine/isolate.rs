//! Giving a run an OS thread of its own, and watching it in real time.
//!
//! The thread is fresh so that no thread-local, such as std's hash keys, carries over from the
//! run before.

use super::state::State;
use super::{Engine, Guide, Plan, Run, World, driver, os_threads};
use crate::failure::{Cause, FailureKind};
use crate::random::{mix, mix_text};
use crate::search::profile::{PROFILED_SEED, Profile};
use crate::search::recipe::needs_profile;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::RwLock;
use std::thread;
use std::time::Duration;

/// A run that an outside thread disturbed is made again, with more patience for such threads.
const PATIENCE: [Duration; 3] =
    [Duration::from_millis(1), Duration::from_millis(50), Duration::from_millis(500)];

/// Carries `plan` out, on a more faithful engine if it turns out to need one.
pub(crate) fn run(plan: &Plan) -> Run {
    let mut plan = plan.clone();
    let mut run = once(&plan);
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
    if matches!(plan.guide, Guide::Seed) && needs_profile(plan.seed) {
        let profiled = || Plan { seed: PROFILED_SEED, explain: true, ..plan.clone() };
        plan.profile().get_or_init(|| Profile::of(&run(&profiled()).turns));
    }
    // The outside thread that a patient run waits for is often another run's, which is inside a
    // static lock. So a patient run is the only one in the process.
    static COMPANY: RwLock<()> = RwLock::new(());
    let is_patient = !plan.patience.is_zero();
    let _company = (is_patient.then(|| COMPANY.write()), (!is_patient).then(|| COMPANY.read()));

    let world = World::new(plan.clone());
    let owner = world.clone();
    let spawned = thread::Builder::new().name("reloop-sim".into()).spawn(move || {
        if catch_unwind(AssertUnwindSafe(|| driver::drive(&owner))).is_err() {
            owner.lock().fail(Cause::new(FailureKind::Setup, "the simulator itself panicked"));
        }
        // A leaked coroutine may have left pointers to this thread's locals in a global table.
        let must_stay = owner.plan.engine == Engine::Coroutines && owner.lock().signs.leaked > 0;
        owner.finished.open();
        if must_stay {
            os_threads::sleep_for_ever();
        }
    });
    match spawned {
        Ok(_) => watch(&world),
        Err(error) => world.lock().fail(Cause::out_of_threads(&error)),
    }
    let now = world.now();
    world.lock().conclude(plan, now)
}

/// Returns when the run has finished, or has made no step for the wall-clock limit.
fn watch(world: &World) {
    let limit = world.plan.config.wall_limit;
    let mut steps_seen = u64::MAX;
    let mut quiet_looks = 0;
    while !world.finished.wait_at_most(limit / 4) {
        let mut state = world.lock();
        let steps = std::mem::replace(&mut steps_seen, state.scheduler.steps);
        quiet_looks = if steps == steps_seen { quiet_looks + 1 } else { 0 };
        if quiet_looks == 4 {
            let thread = state.current.map(|id| state.recording.trace.thread(id).name.clone());
            let cause = Cause::stuck(thread.as_deref().unwrap_or("the scheduler"), limit);
            if !matches!(state.verdict, Some(Err(_))) {
                state.verdict = Some(Err(Box::new(cause)));
            }
            state.stop();
            state.signs.leaked += state.unfinished().count();
            return;
        }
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
