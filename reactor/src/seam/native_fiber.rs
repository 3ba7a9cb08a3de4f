//! A fiber as an OS thread that runs only while its carrier waits for it.
//!
//! So it has thread-locals, a count of panics and a guarded stack of its own, as safe code assumes.

use super::{Fiber, FiberBody};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::{fs, io, thread};

/// Address space. Memory is taken only for the pages that are used.
const STACK_SIZE: usize = 1 << 20;
/// Its stack and its signal stack, each with a guard.
const MAPPINGS_PER_THREAD: usize = 4;

/// std aborts if a new thread cannot map its signal stack, so an eighth of Linux's limit stays free.
static MOST: LazyLock<usize> = LazyLock::new(|| {
    let limit = fs::read_to_string("/proc/sys/vm/max_map_count").ok();
    let limit = limit.and_then(|limit| limit.trim().parse::<usize>().ok());
    limit.map_or(usize::MAX, |limit| limit / 8 * 7 / MAPPINGS_PER_THREAD)
});
static ALIVE: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Paused,
    Running,
    Ended,
}

struct Permit {
    phase: Mutex<Phase>,
    changed: Condvar,
}

impl Permit {
    fn set(&self, phase: Phase) {
        *self.phase.lock().unwrap_or_else(PoisonError::into_inner) = phase;
        self.changed.notify_one();
    }

    fn wait_while(&self, phase: Phase) -> Phase {
        let now = self.phase.lock().unwrap_or_else(PoisonError::into_inner);
        *self.changed.wait_while(now, |now| *now == phase).unwrap_or_else(PoisonError::into_inner)
    }
}

struct OnThread {
    permit: Arc<Permit>,
    /// Until it has ended.
    thread: Option<thread::JoinHandle<()>>,
}

pub(super) fn start(name: &str, body: FiberBody) -> io::Result<Box<dyn Fiber>> {
    let permit = Arc::new(Permit { phase: Mutex::new(Phase::Paused), changed: Condvar::new() });
    let (mut fiber, own) = (OnThread { permit: permit.clone(), thread: None }, permit.clone());
    if ALIVE.fetch_add(1, Relaxed) >= *MOST {
        return Err(io::Error::other("one more thread would come too near `vm.max_map_count`"));
    }
    let pause = move || {
        own.set(Phase::Paused);
        own.wait_while(Phase::Paused);
    };
    let thread = thread::Builder::new().name(name.replace('\0', " ")).stack_size(STACK_SIZE);
    fiber.thread = Some(thread.spawn(move || {
        permit.wait_while(Phase::Paused);
        body(Box::new(pause));
        permit.set(Phase::Ended);
    })?);
    Ok(Box::new(fiber))
}

impl Fiber for OnThread {
    fn resume(&mut self) -> bool {
        self.permit.set(Phase::Running);
        let has_paused = self.permit.wait_while(Phase::Running) == Phase::Paused;
        // The destructors of its thread-locals belong to its turn. And only once it has exited can
        // libc give its stack to the next thread, which would otherwise map a new one.
        if let Some(thread) = self.thread.take_if(|_| !has_paused) {
            _ = thread.join();
        }
        has_paused
    }
}

impl Drop for OnThread {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, Relaxed);
    }
}
