//! Runs in the test's own process: on a thread of their own, which the caller watches in real time.

use super::run::{Run, Wanted};
use super::venue::Batch;
use crate::os::World;
use crate::os::net::lock;
use crate::run::{self, Scenario};
use crate::schedule::{Course, Mishap, Plan, Setting, Story};
use crate::threads::{self, Engine, Gate, Stack};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

/// A run that an outside thread disturbed is made again, with more patience for such threads.
const PATIENCE: [Duration; 3] =
    [Duration::from_millis(1), Duration::from_millis(50), Duration::from_millis(500)];

/// The outside thread that a patient run waits for is often another run's, which is inside a static
/// lock. So a patient run is the only one in the process.
static COMPANY: RwLock<()> = RwLock::new(());

/// What the thread of a batch shares with its watcher.
#[derive(Default)]
struct Progress {
    /// Whoever takes it concludes it.
    running: Mutex<Option<Arc<World>>>,
    runs: Mutex<Vec<Run>>,
    finished: Gate,
}

pub(super) fn run_batch(
    setting: &Setting,
    scenario: &Scenario,
    plan: &Plan,
    batch: Batch,
) -> Vec<Run> {
    let mut runs = attempt(setting, scenario, plan, batch);
    let seed = plan.seed + (runs.len() as u64 - 1) * batch.stride;
    let Some(last) = runs.last_mut() else { return runs };
    for patience in PATIENCE.into_iter().filter(|patience| *patience > plan.patience) {
        let signs = last.course.signs;
        if !(signs.disturbed || signs.left_waiting) || signs.was_cut_off {
            break;
        }
        let plan = Plan { seed, patience, shows_output: false, ..plan.clone() };
        let again = attempt(setting, scenario, &plan, Batch { count: 1, ..batch }).swap_remove(0);
        let previous = std::mem::replace(last, again);
        if previous.digest == last.digest && !last.course.signs.disturbed {
            break;
        }
    }
    runs
}

/// Stops after the first run that is no plain pass.
fn attempt(setting: &Setting, scenario: &Scenario, plan: &Plan, batch: Batch) -> Vec<Run> {
    let is_patient = !plan.patience.is_zero();
    let _company = (is_patient.then(|| COMPANY.write()), (!is_patient).then(|| COMPANY.read()));
    let progress = Arc::new(Progress::default());
    let serve = {
        let (setting, scenario, plan) = (setting.clone(), scenario.clone(), plan.clone());
        let progress = progress.clone();
        move || serve(&setting, &scenario, &plan, batch, &progress)
    };
    let given_up = match threads::spawn("reloop-sim", serve) {
        Ok(()) => watch(&progress, setting.config.wall_limit).map(|world| world.conclude()),
        Err(error) => Some(unstarted(Mishap::out_of_threads(&error))),
    };
    let mut runs = std::mem::take(&mut *lock(&progress.runs));
    if let Some((course, mut story)) = given_up {
        runs.push(Run::judge(
            course,
            &mut story,
            &setting.config,
            Wanted { summary: false, story: true },
        ));
    }
    runs
}

fn unstarted(mishap: Mishap) -> (Course, Story) {
    (Course::default(), Story::of(Err(mishap.into())))
}

fn serve(setting: &Setting, scenario: &Scenario, plan: &Plan, batch: Batch, progress: &Progress) {
    #[cfg(kernel)]
    let trapping = (setting.engine == Engine::Kernel).then(crate::capture::trap::Trapping::begin);
    // The other engines need a fresh thread for each run, for its thread-locals.
    let count = if setting.engine == Engine::Kernel { batch.count } else { 1 };
    let mut must_stay = false;
    for seed in (0..count).map(|nth| plan.seed + nth * batch.stride) {
        let world = run::new_world(Plan { seed, ..plan.clone() }, setting.clone());
        *lock(&progress.running) = Some(world.clone());
        #[cfg(kernel)]
        if let Some(Err(error)) = trapping {
            world.lock().fail(Mishap::Setup(format!("the kernel could not start: error {error}")));
        }
        run::drive(&world, scenario);
        // A leaked coroutine may have left pointers to this thread's locals in a global table.
        must_stay = setting.engine == Engine::SharedLocals && world.lock().signs.leaked > 0;
        if lock(&progress.running).take().is_none() {
            break;
        }
        let (course, mut story) = world.conclude();
        // A failure may not come again, and then its story is all that there is.
        let wants_story = plan.wants_story || (story.ending.is_err() && !plan.explain);
        let wanted = Wanted { summary: batch.wants_summaries, story: wants_story };
        let run = Run::judge(course, &mut story, &setting.config, wanted);
        let goes_on = run.is_plain_pass();
        lock(&progress.runs).push(run);
        if !goes_on {
            break;
        }
    }
    progress.finished.open();
    if must_stay {
        threads::sleep_for_ever();
    }
}

/// Returns `None` when the batch has finished, or else the run that has made no progress for `limit`.
fn watch(progress: &Progress, limit: Duration) -> Option<Arc<World>> {
    let (mut seen, mut quiet_looks) = (None, 0);
    while !progress.finished.wait_at_most(limit / 4) {
        let mut running = lock(&progress.running);
        let Some(world) = running.clone() else { continue };
        let mut state = world.lock();
        let latest = Some((world.plan.seed, state.pulse.beats()));
        quiet_looks =
            if std::mem::replace(&mut seen, latest) == latest { quiet_looks + 1 } else { 0 };
        if quiet_looks == 4 {
            let name = state.running_name();
            state.cut_off(Mishap::Stuck { name, limit, stack: Stack::default() });
            state.signs.was_cut_off = true;
            state.signs.leaked += state.unfinished().count();
            return running.take();
        }
    }
    None
}
