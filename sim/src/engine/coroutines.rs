//! Simulated threads as coroutines, on pooled stacks.

#![expect(unsafe_code, reason = "a switch point has no way to be handed its coroutine's yielder")]

use crate::capture;
use corosensei::stack::DefaultStack;
use corosensei::{CoroutineResult, Yielder};
use reloop::platform::SavedThread;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, PoisonError};
use std::{io, ptr};

/// As large as a native thread's. Only the pages that are used take memory.
const STACK_SIZE: usize = 2 << 20;
const POOLED_STACKS: usize = 4_096;
/// Stacks move between the process's pool and a run's this many at a time.
const BATCH: usize = 16;

static POOL: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

thread_local! {
    /// The yielder of the coroutine that is running, if one is.
    static YIELDER: Cell<*const Yielder<(), ()>> = const { Cell::new(ptr::null()) };
}

/// Goes back to whoever resumed the running coroutine.
pub(super) fn suspend() {
    let yielder = YIELDER.replace(ptr::null());
    assert!(!yielder.is_null(), "only a coroutine can be suspended");
    // SAFETY: the pointer is set only from when a coroutine starts or is resumed until it suspends
    // or ends. So we are inside that coroutine, whose yielder lives as long as its body runs.
    unsafe { &*yielder }.suspend(());
    YIELDER.set(yielder);
}

/// One run's spare stacks.
#[derive(Default)]
pub(super) struct Stacks(Vec<DefaultStack>);

impl Stacks {
    fn take(&mut self) -> io::Result<DefaultStack> {
        if self.0.is_empty() {
            let _captures = capture::off();
            let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
            let kept = pool.len().saturating_sub(BATCH);
            self.0.extend(pool.drain(kept..));
        }
        self.0.pop().map_or_else(|| DefaultStack::new(STACK_SIZE), Ok)
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        let _captures = capture::off();
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        self.0.truncate(POOLED_STACKS.saturating_sub(pool.len()));
        pool.append(&mut self.0);
    }
}

/// One that is dropped unfinished is leaked, since it may be inside frames that cannot unwind.
pub(super) struct Coroutine {
    inner: ManuallyDrop<corosensei::Coroutine<(), (), ()>>,
    thread: SavedThread,
}

impl Coroutine {
    /// `body` must not unwind.
    pub(super) fn new(stacks: &mut Stacks, body: impl FnOnce() + 'static) -> io::Result<Self> {
        let inner = corosensei::Coroutine::with_stack(stacks.take()?, |yielder, ()| {
            YIELDER.set(yielder);
            body();
            YIELDER.set(ptr::null());
        });
        Ok(Self { inner: ManuallyDrop::new(inner), thread: SavedThread::default() })
    }

    /// Runs it until it suspends. Returns whether it has ended instead.
    #[inline]
    pub(super) fn resume(&mut self) -> bool {
        self.thread.swap();
        let result = self.inner.resume(());
        self.thread.swap();
        matches!(result, CoroutineResult::Return(()))
    }

    /// For one that has ended.
    pub(super) fn recycle(self, stacks: &mut Stacks) {
        stacks.0.push(ManuallyDrop::into_inner(self.inner).into_stack());
    }
}
