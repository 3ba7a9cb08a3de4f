//! Many runs on one OS thread, since a fresh thread costs more than a small run.
//!
//! A run that changes no thread-local cannot have told that its thread was not fresh. One that
//! does change any, as a `HashMap` does, is thrown away and made again on a thread of its own.

use super::isolate::{self, COMPANY};
use super::os_threads::Gate;
use super::{Guide, Plan, Run, World};
use crate::capture::ThreadLocals;
use crate::scenario::Scenario;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// Patient runs wait for a row to end.
const LONGEST_ROW: Duration = Duration::from_millis(100);

/// Where a row's plans come from, and where its plain passes go.
pub(crate) trait Feed: Send + 'static {
    fn next(&mut self) -> Option<Plan>;
    /// `run` is of the last plan. Giving it back ends the row.
    fn accept(&mut self, run: Run) -> Option<Run>;
}

/// What a row leaves of the last plan that it took.
pub(crate) enum Leftover {
    Nothing,
    /// A run that the feed has not accepted.
    Run(Box<Run>),
    /// It is still to be run. So should all others be, if this one needed a fresh thread.
    Plan {
        needed_fresh_thread: bool,
    },
}

struct Row<F> {
    /// `None` once the caller has taken it back.
    feed: Option<F>,
    running: Option<Arc<World>>,
    leftover: Leftover,
}

fn lock<F>(row: &Mutex<Row<F>>) -> MutexGuard<'_, Row<F>> {
    row.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `first`, which is for coroutines, and then the plans of `feed`, while they plainly pass.
pub(crate) fn run_in_a_row<F: Feed>(first: Plan, feed: F) -> (F, Leftover) {
    crate::panics::install_hook();
    let leftover = Leftover::Plan { needed_fresh_thread: true };
    let row = Arc::new(Mutex::new(Row { feed: Some(feed), running: None, leftover }));
    let (finished, limit) = (Arc::new(Gate::default()), first.config.wall_limit);
    let (own_row, own_finished) = (row.clone(), finished.clone());

    let company = COMPANY.read();
    let spawned = isolate::spawn(move || {
        // The caller meets the simulator's own panic again, when it runs the plan that is left.
        match catch_unwind(AssertUnwindSafe(|| serve(&own_row, first, &own_finished))) {
            Ok(last) => isolate::leave(&last),
            Err(_) => own_finished.open(),
        }
    });
    let stuck =
        spawned.ok().and_then(|()| isolate::watch(&finished, limit, || lock(&row).running.clone()));
    drop(company);

    let mut row = lock(&row);
    let feed = row.feed.take().expect("only this takes the feed");
    // A run that had to be given up in the middle cannot be checked.
    let unchecked = Leftover::Plan { needed_fresh_thread: true };
    let leftover =
        match (row.running.take(), std::mem::replace(&mut row.leftover, Leftover::Nothing)) {
            (Some(world), _) if stuck.is_some_and(|stuck| Arc::ptr_eq(&stuck, &world)) => {
                Leftover::Run(Box::new(world.conclude()))
            }
            (Some(_), _) => unchecked,
            (None, leftover) => leftover,
        };
    (feed, leftover)
}

/// Returns its last world.
fn serve<F: Feed>(row: &Mutex<Row<F>>, mut plan: Plan, finished: &Arc<Gate>) -> Arc<World> {
    // An empty run sets up the thread-locals of the simulator, the reactor and tokio.
    let (scenario, guide) = (Scenario::new(|_| async {}), Guide::Script(Arc::default()));
    let mut world = World::new(Plan { scenario, guide, ..plan.clone() }, finished.clone());
    let mut tokio = None;
    isolate::drive(&world, &mut tokio);
    let runtime = tokio.as_ref().map(|tokio| tokio.handle().clone());
    let _entered = runtime.as_ref().map(|runtime| runtime.enter());
    let Some(locals) = ThreadLocals::copy() else { return world };

    let started = Instant::now();
    let leftover = loop {
        if plan.lacks_profile() {
            break Leftover::Plan { needed_fresh_thread: false };
        }
        world = World::new(plan, finished.clone());
        lock(row).running = Some(world.clone());
        isolate::drive(&world, &mut tokio);
        if locals.have_changed() {
            break Leftover::Plan { needed_fresh_thread: true };
        }
        // Takes any wake that the run left with the thread.
        thread::current().unpark();
        thread::park();

        let mut row = lock(row);
        let (Some(_), Some(feed)) = (row.running.take(), &mut row.feed) else { return world };
        let run = world.conclude();
        let is_plain = run.is_plain_pass() && tokio.as_ref().is_some_and(|tokio| tokio.is_as_new());
        let refused = if is_plain { feed.accept(run) } else { Some(run) };
        let goes_on = refused.is_none() && started.elapsed() < LONGEST_ROW;
        let Some(next) = goes_on.then(|| feed.next()).flatten() else {
            row.leftover = refused.map_or(Leftover::Nothing, |run| Leftover::Run(Box::new(run)));
            return world;
        };
        (plan, row.leftover) = (next, Leftover::Plan { needed_fresh_thread: false });
    };
    let mut row = lock(row);
    (row.running, row.leftover) = (None, leftover);
    world
}

impl Run {
    fn is_plain_pass(&self) -> bool {
        let signs = &self.signs;
        let is_calm = !signs.disturbed && !signs.left_waiting && !signs.waited_in_libc;
        self.verdict.is_ok() && is_calm && signs.needs.is_none() && signs.leaked == 0
    }
}
