//! The thread that owns a run: it starts it, moves its clock, and takes it apart.

use super::clock::Alarm;
use super::coroutines::{Coroutine, Stacks};
use super::decide::Next;
use super::state::{Phase, Status};
use super::tokio_clock::{self, TokioClock};
use super::{Engine, World, here, os_threads};
use crate::capture;
use crate::failure::{Cause, FailureKind, hang};
use reloop::platform::SavedThread;
use reloop_model::ThreadId;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(super) const MAIN: ThreadId = ThreadId(1);

/// How long, in real time, an outside thread gets to release a std mutex before we call it a deadlock.
const GRACE_MS: u32 = 50;
/// Turns that each thread gets at teardown while none ends. Each lets one more sleep expire.
const FRUITLESS_ROUNDS: u32 = 200;

struct Driver<'a> {
    world: &'a Arc<World>,
    tokio: Option<&'a TokioClock>,
    /// By thread.
    coroutines: Vec<Option<Coroutine>>,
    stacks: Stacks,
}

/// Runs the world's plan to its end on the calling thread, which must be as good as fresh.
/// So must `tokio`, which is made here if it is needed.
pub(super) fn drive(world: &Arc<World>, tokio: &mut Option<TokioClock>) {
    let _membership = here::enter(world);
    if tokio.is_none() && world.plan.engine != Engine::Runtimes {
        match TokioClock::new(world) {
            Ok(new) => *tokio = Some(new),
            Err(error) => return world.lock().fail(Cause::out_of_threads(&error)),
        }
    }
    let _entered = tokio.as_ref().map(|tokio| {
        world.runtime.get_or_init(|| tokio.handle().clone());
        world.runtime_metrics.get_or_init(|| tokio.handle().metrics());
        tokio.handle().enter()
    });
    let (coroutines, stacks) = Default::default();
    let mut driver = Driver { world, tokio: tokio.as_ref(), coroutines, stacks };

    let reporter = world.clone();
    let report = move |outcome| reporter.body_ended(outcome);
    if let Err(error) = world.plan.scenario.start(&world.plan.config, world.platform(), report) {
        world.lock().fail(Cause::out_of_threads(&error));
    }
    driver.schedule();
    driver.tear_down();
    // What the reactor kept for this thread goes with the run.
    SavedThread::default().swap();
}

impl Driver<'_> {
    fn schedule(&mut self) {
        let mut next = self.decide();
        loop {
            next = match next {
                Next::Run(thread) => self.resume(thread),
                Next::Stall(until) => self.advance(Some(until), true).unwrap_or(Next::Stop),
                Next::Idle => self.idle(),
                Next::Stop => break,
            };
        }
        self.refuse_tokio_tasks();
        let mut state = self.world.lock();
        state.stop();
        state.current = None;
    }

    fn decide(&self) -> Next {
        self.world.lock().decide(self.world.now())
    }

    /// Gives `id` the turn, and returns what is to be done when it comes back to the driver.
    #[inline]
    fn resume(&mut self, id: ThreadId) -> Next {
        if self.world.plan.engine != Engine::Coroutines {
            os_threads::pass_turn(self.world, self.world.lock(), Next::Run(id));
            self.world.driver_gate.wait();
            return self.world.lock().next;
        }
        let index = id.0 as usize;
        if self.coroutines.get(index).is_none_or(Option::is_none) {
            self.start_coroutine(id);
        }
        let Some(coroutine) = &mut self.coroutines[index] else { return Next::Stop };
        let has_ended = match self.tokio {
            Some(tokio) if cfg!(tokio_unstable) => {
                tokio_clock::within(tokio.handle(), || coroutine.resume())
            }
            _ => coroutine.resume(),
        };
        if has_ended {
            self.coroutines[index].take().into_iter().for_each(|c| c.recycle(&mut self.stacks));
            return self.world.end_thread(id).1;
        }
        self.world.lock().next
    }

    fn start_coroutine(&mut self, id: ThreadId) {
        let body = self.world.lock().thread(id).body.take();
        // The panic hook reports any panic.
        let body =
            || _ = catch_unwind(AssertUnwindSafe(|| body.into_iter().for_each(|body| body())));
        let index = id.0 as usize;
        self.coroutines.resize_with(self.coroutines.len().max(index + 1), || None);
        self.world.lock().current = None;
        let started = Coroutine::new(&mut self.stacks, body);
        let mut state = self.world.lock();
        match started {
            Ok(coroutine) => (self.coroutines[index], state.current) = (Some(coroutine), Some(id)),
            Err(error) => {
                state.thread(id).status = Status::Done;
                state.fail(Cause::out_of_threads(&error));
            }
        }
    }

    /// Nobody can run: time passes, or the run is over.
    fn idle(&mut self) -> Next {
        let mut state = self.world.lock();
        state.current = None;
        if state.wake_changed_futexes() {
            return state.decide(self.world.now());
        }
        if state.phase == Phase::Draining {
            // Threads may be left waiting, but not for each other.
            let stuck = state.stuck();
            if let Some(cause) = hang::cycle_after_end(&state.recording.trace, &stuck) {
                state.fail(cause);
            }
            return Next::Stop;
        }
        let (deadline, is_watched) = state.next_deadline(self.world.now());
        drop(state);
        // With no deadline tokio's clock goes a year ahead in search of a timer. A run that then
        // went on would follow it there, and log that year as a blocked thread.
        let next = if deadline.is_none() && !self.world.may_have_tokio_timers.load(Relaxed) {
            self.wait_for_outside_holder().or_else(|| self.advance(None, is_watched))
        } else {
            self.advance(deadline, is_watched).or_else(|| self.wait_for_outside_holder())
        };
        next.unwrap_or_else(|| {
            let mut state = self.world.lock();
            let cause = hang::deadlock(&state.recording.trace, &state.stuck());
            state.fail(cause);
            Next::Stop
        })
    }

    /// `None` if there is no time at which anything would happen.
    fn advance(&mut self, limit: Option<u64>, is_watched: bool) -> Option<Next> {
        self.world.lock().current = None;
        if self.refuse_tokio_tasks() {
            return Some(Next::Stop);
        }
        let now = self.tokio.map_or(limit, |tokio| tokio.advance(self.world, limit))?;
        self.world.move_clock_to(now);
        let mut state = self.world.lock();
        while let Some(alarm) = state.deadlines.pop_due(now, is_watched) {
            match alarm {
                Alarm::Thread(id) => state.unblock(id),
                Alarm::Wake(waker) => {
                    drop(state);
                    waker.wake();
                    state = self.world.lock();
                }
            }
        }
        Some(state.decide(now))
    }

    fn wait_for_outside_holder(&self) -> Option<Next> {
        let _captures = capture::off();
        let patience = if self.world.lock().has_mutex_waiter() { GRACE_MS } else { 0 };
        (0..patience).find_map(|_| {
            std::thread::sleep(Duration::from_millis(1));
            let was_released = self.world.lock().wake_changed_futexes();
            was_released.then(|| self.decide())
        })
    }

    fn refuse_tokio_tasks(&self) -> bool {
        let has_tasks = self.world.has_tokio_tasks();
        if has_tasks && capture::AVAILABLE {
            self.world.lock().need(Engine::Runtimes, "it calls `tokio::spawn`");
        } else if has_tasks {
            let advice = "`tokio::spawn` cannot be simulated without the libc captures; \
                          use `reloop::spawn`";
            self.world.lock().fail(Cause::new(FailureKind::Uncontrolled, advice));
        }
        has_tasks
    }

    /// Unwinds every thread that is left, so that all that the run owned is dropped.
    fn tear_down(&mut self) {
        let mut left = Vec::from_iter(self.world.lock().unfinished());
        let mut fruitless = 0;
        while !left.is_empty() && fruitless < FRUITLESS_ROUNDS {
            let before = left.len();
            left.iter().for_each(|id| self.evict(*id));
            left = self.world.lock().unfinished().collect();
            fruitless = if left.len() < before { 0 } else { fruitless + 1 };
        }
        self.world.hosts.clear();
        self.world.net.clear();

        let mut state = self.world.lock();
        state.signs.leaked += left.len();
        // A library's own thread may be needed by later runs, so it carries on for real.
        state.phase = Phase::Released;
        for id in left {
            if state.guests.iter().any(|(_, guest)| *guest == id) {
                state.current = Some(id);
                state.thread(id).gate.iter().for_each(|gate| gate.open());
            }
        }
        let deadlines = std::mem::take(&mut state.deadlines);
        drop(state);
        drop(deadlines);
    }

    fn evict(&mut self, id: ThreadId) {
        let mut state = self.world.lock();
        state.unblock(id);
        let (unstarted, ejector) = (state.thread(id).body.take(), state.thread(id).ejector.take());
        if unstarted.is_some() {
            state.thread(id).status = Status::Done;
            drop(state);
            _ = catch_unwind(AssertUnwindSafe(|| drop(unstarted)));
            return;
        }
        drop(state);
        ejector.into_iter().for_each(std::task::Waker::wake);
        self.world.lock().current = Some(id);
        self.resume(id);
        self.world.lock().current = None;
    }
}
