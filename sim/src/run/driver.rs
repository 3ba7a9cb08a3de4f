//! The thread that owns a run: it starts it, moves its clock, and takes it apart.

use super::tokio_clock::TokioClock;
use super::{Scenario, platform_of};
use crate::os::{World, here};
use crate::schedule::{Alarm, Mishap, Next, Pacing, Phase, Status, room_for_threads};
use crate::threads::{self, Coroutine, Engine, Stack, captures};
use reloop::platform::SavedThread;
use reloop_model::ThreadId;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

/// How long, in real time, an outside thread gets to release a std mutex before we call it a deadlock.
const GRACE_MS: u32 = 50;
/// Turns that each thread gets at teardown while none ends. Each lets one more sleep expire.
const FRUITLESS_ROUNDS: u32 = 200;

struct Driver<'a> {
    world: &'a Arc<World>,
    tokio: Option<&'a TokioClock>,
    /// By thread.
    coroutines: Vec<Option<Coroutine>>,
}

/// Runs `scenario` in `world` to its end, on the calling thread. For coroutines that share its
/// thread-locals, that thread must be a fresh one.
pub(crate) fn drive(world: &Arc<World>, scenario: &Scenario) {
    if catch_unwind(AssertUnwindSafe(|| drive_or_panic(world, scenario))).is_err() {
        world.lock().cut_off(Mishap::Setup("the simulator itself panicked".into()));
    }
}

fn drive_or_panic(world: &Arc<World>, scenario: &Scenario) {
    crate::capture::keep_linked();
    let _membership = here::enter(world);
    let tokio = world.setting.has_one_runtime(&world.plan).then(|| TokioClock::new(world));
    let tokio = match tokio.transpose() {
        Ok(tokio) => tokio,
        Err(error) => return world.lock().fail(Mishap::out_of_threads(&error)),
    };
    let entered = tokio.as_ref().map(|it| world.runtime.get_or_init(|| it.handle()).enter());
    let coroutines = Vec::with_capacity(room_for_threads(&world.setting));
    let mut driver = Driver { world, tokio: tokio.as_ref(), coroutines };

    let (own_world, is_plain) = (world.clone(), scenario.is_plain);
    if is_plain {
        world.lock().begin_plain_body();
    }
    let report = Arc::new(move |ending| {
        own_world.body_ended(ending);
        if is_plain {
            own_world.lock().stop();
        }
    });
    let platform = platform_of(world);
    world.first_platform.get_or_init(|| Arc::downgrade(&platform));
    if let Err(error) = scenario.start(&world.setting.config, platform, report) {
        world.lock().fail(Mishap::out_of_threads(&error));
    }
    driver.schedule();
    if world.setting.is_sealed {
        std::mem::forget(driver);
        drop(entered);
        // Its drop could wait for a lock that a stopped thread holds.
        return std::mem::forget(tokio);
    }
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
                Next::Stall => {
                    let until = self.world.lock().stall_end;
                    if self.world.plan.pacing == Pacing::Work {
                        // Such a run may never be idle.
                        self.wait_for_outside(Some(until));
                    }
                    self.advance(Some(until), true).unwrap_or(Next::Stop)
                }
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
        if self.world.setting.engine == Engine::Threads {
            return self.resume_os_thread(id);
        }
        let index = id.0 as usize;
        if self.coroutines.get(index).is_none_or(Option::is_none) {
            self.start_coroutine(id);
        }
        if self.coroutines[index].is_none() {
            return Next::Stop;
        }
        match Coroutine::resume(&mut self.coroutines, index) {
            Some(ended) => self.end_coroutine(ThreadId(ended as u32)),
            None => self.world.lock().next,
        }
    }

    fn resume_os_thread(&self, id: ThreadId) -> Next {
        let mut state = self.world.lock();
        if let Some(body) = state.thread(id).body.take() {
            state.thread(id).gate = Some(Arc::default());
            let (world, name) = (self.world.clone(), state.running_name());
            if let Err(error) = threads::spawn(&name, move || world.live_on_os_thread(id, body)) {
                state.thread(id).status = Status::Done;
                state.fail(Mishap::out_of_threads(&error));
                return Next::Stop;
            }
        }
        self.world.pass_turn(state, Next::Run(id));
        self.world.driver_gate.wait();
        self.world.lock().next
    }

    fn start_coroutine(&mut self, id: ThreadId) {
        let mut state = self.world.lock();
        let (index, thread) = (id.0 as usize, state.thread(id));
        if self.coroutines.len() <= index {
            self.coroutines.resize_with(index + 1, || None);
        }
        if let (Some(body), Some(memory)) = (thread.body.take(), thread.memory.take()) {
            let world = self.world.clone();
            let live = move || super::life::live(&world, id, body);
            self.coroutines[index] = Some(Coroutine::new(memory, live));
        }
    }

    fn end_coroutine(&mut self, id: ThreadId) -> Next {
        let (mut state, next) = self.world.end_thread(id);
        if let Some(coroutine) = self.coroutines[id.0 as usize].take() {
            let (thread, memory) = (state.thread(id), coroutine.into_memory());
            match &thread.guest {
                // Its handle is the address of that memory.
                Some(guest) if !guest.is_let_go => thread.memory = Some(memory),
                _ => memory.recycle(),
            }
        }
        next
    }

    /// Nobody can run: time passes, or the run is over.
    fn idle(&mut self) -> Next {
        let mut state = self.world.lock();
        state.current = None;
        if state.wake_changed_futexes() {
            return state.decide(self.world.now());
        }
        if state.phase == Phase::Draining {
            state.finish_draining();
            return Next::Stop;
        }
        let (deadline, is_watched) = state.next_deadline(self.world.now());
        drop(state);
        if self.wait_for_outside(deadline) {
            return self.decide();
        }
        self.advance(deadline, is_watched).unwrap_or_else(|| {
            let mut state = self.world.lock();
            let holds = state.holds();
            state.fail(Mishap::Deadlock(holds));
            Next::Stop
        })
    }

    /// Gives other processes, and other threads of this one, real time to end a wait.
    fn wait_for_outside(&self, deadline: Option<u64>) -> bool {
        let _captures = captures::off();
        #[cfg(captures)]
        if self.world.look_outside(deadline) {
            return true;
        }
        let may_be_held = deadline.is_none() && self.world.lock().has_mutex_waiter();
        (0..if may_be_held { GRACE_MS } else { 0 }).any(|_| {
            std::thread::sleep(Duration::from_millis(1));
            self.world.lock().wake_changed_futexes()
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

    /// A task of the runtime that keeps all timers would run on no loop of ours.
    fn refuse_tokio_tasks(&self) -> bool {
        let has_tasks = self.tokio.is_some_and(TokioClock::has_tasks);
        if has_tasks {
            let advice = match cfg!(captures) {
                true => "Use `reloop::spawn`, or `Mode::Threads`.",
                false => "Use `reloop::spawn`.",
            };
            self.world.lock().fail(Mishap::Uncontrolled {
                what: "called `tokio::spawn`, which cannot be simulated here".into(),
                advice: advice.into(),
                stack: Stack::default(),
            });
        }
        has_tasks
    }

    /// Unwinds every thread that is left, so that all that the run owned is dropped.
    fn tear_down(&mut self) {
        let mut left = Vec::from_iter(self.world.lock().unfinished());
        // No coroutine can unwind while one that shares its thread-locals is stuck in a panic.
        let mut fruitless = if std::thread::panicking() { FRUITLESS_ROUNDS } else { 0 };
        while !left.is_empty() && fruitless < FRUITLESS_ROUNDS {
            let before = left.len();
            left.iter().for_each(|id| self.evict(*id));
            left = self.world.lock().unfinished().collect();
            fruitless = if left.len() < before { 0 } else { fruitless + 1 };
        }
        self.world.clear();

        let mut state = self.world.lock();
        state.signs.leaked += left.len();
        state.phase = Phase::Released;
        for id in state.thread_ids() {
            let thread = state.thread(id);
            if let Some(memory) = thread.memory.take() {
                memory.retire();
            }
            // A library's own thread may be needed by later runs, so it carries on for real,
            // unless it needs a descriptor that ends with this run.
            if thread.guest.is_some() && !thread.is_done() && !thread.waits_on_descriptor {
                match (&thread.gate, self.coroutines.get_mut(id.0 as usize).and_then(Option::take))
                {
                    (Some(gate), _) => gate.open(),
                    (None, Some(coroutine)) => coroutine.release(),
                    (None, None) => {}
                }
            }
        }
        let deadlines = std::mem::take(&mut state.deadlines);
        drop(state);
        drop(deadlines);
    }

    fn evict(&mut self, id: ThreadId) {
        let mut state = self.world.lock();
        state.unblock(id);
        let thread = state.thread(id);
        // A guest's maker has handed it things that only its start routine frees.
        if thread.guest.is_none()
            && let Some(unstarted) = thread.body.take()
        {
            thread.status = Status::Done;
            if let Some(memory) = thread.memory.take() {
                memory.recycle();
            }
            drop(state);
            _ = catch_unwind(AssertUnwindSafe(|| drop(unstarted)));
            return;
        }
        let idle_loop = thread.idle_loop.clone();
        drop(state);
        // This gets a loop out of tokio's own wait, which cannot be unwound.
        if let Some(idle_loop) = idle_loop {
            idle_loop.waker.wake();
        }
        self.world.lock().current = Some(id);
        self.resume(id);
        self.world.lock().current = None;
    }
}
