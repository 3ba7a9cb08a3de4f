//! The thread that owns a run: it starts it, gives out the turns, and moves its clock.

#[cfg(not(interposing))]
use super::tokio_clock::TokioClock;
use super::{Scenario, platform_of};
use crate::os::{World, here};
use crate::schedule::{Next, Phase, ROOM_FOR_THREADS, RunError};
use crate::threads::{self, Coroutine, Engine, Stack, interposing};
use reloop_model::ThreadId;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

struct Driver<'a> {
    world: &'a Arc<World>,
    #[cfg(not(interposing))]
    tokio: TokioClock,
    /// By thread.
    coroutines: Vec<Option<Coroutine>>,
}

/// Runs `scenario` in `world` to its end. Nothing is torn down, since the process is then put back
/// or ended.
pub(crate) fn drive(world: &Arc<World>, scenario: &Scenario) {
    if catch_unwind(AssertUnwindSafe(|| drive_or_panic(world, scenario))).is_err() {
        world.lock().cut_off(RunError::Setup("the simulator itself panicked".into()));
    }
}

fn drive_or_panic(world: &Arc<World>, scenario: &Scenario) {
    crate::capture::keep_linked();
    let coroutines = Vec::with_capacity(ROOM_FOR_THREADS);
    let (_membership, _internal) = (here::enter(world), reloop::platform::Internal::begin());
    let mut driver = ManuallyDrop::new(Driver {
        world,
        #[cfg(not(interposing))]
        tokio: match TokioClock::new(world) {
            Ok(tokio) => tokio,
            Err(error) => return world.lock().fail(RunError::out_of_threads(&error)),
        },
        coroutines,
    });
    let (own_world, is_plain) = (world.clone(), scenario.is_plain);
    if is_plain {
        world.lock().begin_plain_body();
    }
    let report = Arc::new(move |ending| match ending {
        Ok(returned) => own_world.lock().end_body(returned, is_plain, own_world.now()),
        Err(run_error) => own_world.lock().fail(run_error),
    });
    let platform = platform_of(world);
    world.first_platform.get_or_init(|| Arc::downgrade(&platform));
    if let Err(error) = scenario.start(&world.setting.config, platform, report) {
        world.lock().fail(RunError::out_of_threads(&error));
    }
    driver.schedule();
}

impl Driver<'_> {
    fn schedule(&mut self) {
        let mut next = self.decide();
        loop {
            next = match next {
                Next::Run(thread) if self.world.setting.engine == Engine::Threads => {
                    self.resume_os_thread(thread)
                }
                Next::Run(thread) => self.resume_coroutine(thread),
                Next::PassTime(end) => {
                    // A busy run may never be idle.
                    self.wait_for_outside(Some(end));
                    self.advance(Some(end), false, true).unwrap_or(Next::Stop)
                }
                Next::Idle => self.idle(),
                Next::Stop => break,
            };
        }
        #[cfg(not(interposing))]
        self.tokio.refuse_tasks(self.world);
        self.world.lock().stop();
    }

    fn decide(&self) -> Next {
        self.world.lock().decide(self.world.now())
    }

    /// This and the next give `id` the turn, and return what is to be done when it comes back.
    #[inline]
    fn resume_coroutine(&mut self, id: ThreadId) -> Next {
        let index = id.0 as usize;
        if self.coroutines.get(index).is_none_or(Option::is_none) {
            self.start_coroutine(id);
        }
        match Coroutine::resume(&mut self.coroutines, index) {
            Some(ended) => self.end_coroutine(ThreadId(ended as u32)),
            None => self.world.take_over(),
        }
    }

    fn resume_os_thread(&self, id: ThreadId) -> Next {
        let mut state = self.world.lock();
        if let Some(body) = state.threads.runner(id).body.take() {
            state.threads.runner(id).gate = Some(Arc::default());
            let (world, name) =
                (self.world.clone(), state.recording.trace().thread(id).name.clone());
            if let Err(error) = threads::spawn(&name, move || world.live_on_os_thread(id, body)) {
                state.fail(RunError::out_of_threads(&error));
                return Next::Stop;
            }
        }
        self.world.pass_turn(state, Next::Run(id));
        self.watch_os_threads()
    }

    /// Waits until the turn comes back, or a thread has kept it for too long.
    fn watch_os_threads(&self) -> Next {
        let (setting, mut quiet_looks) = (&self.world.setting, 0);
        let (limit, mut seen) = (setting.config.wall_limit, setting.pulse.load(Relaxed));
        while !self.world.driver_gate.wait_at_most(limit / 4) {
            let steps = setting.pulse.load(Relaxed);
            quiet_looks =
                if std::mem::replace(&mut seen, steps) == steps { quiet_looks + 1 } else { 0 };
            if quiet_looks == 4 {
                let name = self.world.running_name();
                self.world.lock().cut_off(RunError::Stuck { name, limit, stack: Stack::default() });
                return Next::Stop;
            }
        }
        self.world.take_over()
    }

    fn start_coroutine(&mut self, id: ThreadId) {
        let mut state = self.world.lock();
        let (index, runner) = (id.0 as usize, state.threads.runner(id));
        if self.coroutines.len() <= index {
            self.coroutines.resize_with(index + 1, || None);
        }
        if let (Some(body), Some(memory)) = (runner.body.take(), runner.memory.take()) {
            let world = self.world.clone();
            let live = move || super::life::live(&world, id, body);
            self.coroutines[index] = Some(Coroutine::new(memory, live));
        }
    }

    fn end_coroutine(&mut self, id: ThreadId) -> Next {
        #[cfg_attr(not(interposing), expect(unused_mut))]
        let (mut state, next) = self.world.end_thread(id);
        if let Some(coroutine) = self.coroutines[id.0 as usize].take() {
            match coroutine.into_memory() {
                #[cfg(interposing)]
                memory if self.world.is_joinable(id) => {
                    state.threads.runner(id).memory = Some(memory)
                }
                memory => memory.recycle(),
            }
        }
        drop(state);
        self.world.take_over_for(next)
    }

    /// Nobody can run: time passes, or the run is over.
    fn idle(&mut self) -> Next {
        let state = self.world.lock();
        let (deadline, is_watched) = state.next_deadline(self.world.now());
        let has_time = state.phase() < Phase::Draining;
        drop(state);
        if has_time && self.wait_for_outside(deadline) {
            return self.decide();
        }
        has_time.then(|| self.advance(deadline, true, is_watched)).flatten().unwrap_or_else(|| {
            self.world.lock().hang();
            Next::Stop
        })
    }

    /// Gives other processes real time to end a wait.
    fn wait_for_outside(&self, _deadline: Option<u64>) -> bool {
        let _interposing = interposing::off();
        #[cfg(interposing)]
        return self.world.look_outside(_deadline);
        #[cfg(not(interposing))]
        false
    }

    /// `None` if there is no time at which anything would happen.
    fn advance(&mut self, limit: Option<u64>, is_idle: bool, with_watchers: bool) -> Option<Next> {
        #[cfg(not(interposing))]
        let limit = self.tokio.advance(self.world, limit);
        Some(self.world.pass_time(limit?, is_idle, with_watchers))
    }
}
