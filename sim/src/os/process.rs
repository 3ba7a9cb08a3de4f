//! What a run's process has one of: its randomness, its cores, its output and its end.

use super::World;
use crate::schedule::{Mishap, Topic};
use crate::search::random::{ScenarioRandom, mix};
use crate::threads::Stack;
use reloop_model::{Hazard, ThreadKind};

impl World {
    /// Each thread and length has its own sequence, so that a library's one-time start-up, which
    /// only the first run of a process sees, shifts nothing else.
    pub(crate) fn fill_random(&self, buffer: &mut [u8]) {
        let mut state = self.lock();
        let thread = state.current;
        let made = state.system_requests.entry((thread, buffer.len())).or_default();
        *made += 1;
        let thread = thread.map_or(0, |id| u64::from(id.0));
        let request = mix(thread << 32 | buffer.len() as u64, *made);
        ScenarioRandom::of_system(self.plan.seed, request).fill(buffer);
    }

    /// For a scenario that asks.
    pub(crate) fn cores(&self) -> usize {
        self.lock().signs.counted_cores = true;
        self.setting.config.visible_cores()
    }

    pub(crate) fn own_thread_number(&self) -> usize {
        const FIRST: usize = 1_000;
        FIRST + self.lock().current.map_or(0, |id| id.0 as usize)
    }

    /// Whether what is written to `descriptor` goes into the run's story.
    pub(crate) fn keeps_output_to(&self, descriptor: i32) -> bool {
        matches!(descriptor, libc::STDOUT_FILENO | libc::STDERR_FILENO) && !self.plan.shows_output
    }

    pub(crate) fn print(&self, bytes: &[u8]) {
        self.lock().recording.print(bytes);
    }

    /// The running thread does `what`, which would end the process. The run fails in its place.
    pub(crate) fn end_process(&self, what: String) -> ! {
        let mut state = self.lock();
        let (thread, name) = (state.current, state.running_name());
        state.fail(Mishap::Crash { what, thread, name, stack: Stack::here() });
        drop(state);
        self.abandon_thread()
    }

    /// The running thread has asked for more than is left of the run's memory.
    pub(crate) fn run_out_of_memory(&self) -> ! {
        let mut state = self.lock();
        let (name, limit) = (state.running_name(), self.setting.config.memory_limit);
        state.fail(Mishap::OutOfMemory { name, limit, stack: Stack::here() });
        state.signs.was_cut_off = true;
        drop(state);
        self.abandon_thread()
    }

    /// The running thread makes `call`, which blocks. That is wrong on an event loop.
    pub(crate) fn note_blocking_call(&self, call: &str) {
        let config = &self.setting.config;
        let mut state = self.lock();
        let thread = state.current.map(|id| state.recording.trace.thread(id));
        if thread.is_none_or(|thread| thread.kind != ThreadKind::EventLoop) {
            return;
        }
        if config.fails_on_blocking_calls {
            let name = state.running_name();
            state.fail(Mishap::BlockingCall { call: call.into(), name, stack: Stack::here() });
        } else if !config.allowed.contains(&Hazard::BlockedLoop) {
            state.remark(Topic::BlockingCall, call);
        }
    }

    /// Refuses `what` with `error`, since there is no model of it.
    pub(crate) fn unmodelled<T>(&self, what: &str, error: i32) -> Result<T, i32> {
        self.lock().remark(Topic::Unmodelled, what);
        Err(error)
    }
}
