//! The stack and the thread-locals of one coroutine. They are slow to make, so they are reused.

#[cfg(kernel)]
use super::locals::Locals;
use super::{Engine, Guard, Lock, captures};
use corosensei::stack::{DefaultStack, Stack as _};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// As large as a native thread's, with room on top for the simulator's own frames. Only the pages
/// that are used take memory.
const STACK_SIZE: usize = 2 << 20;
const OWN_FRAMES: usize = 64 << 10;

/// The oldest is taken first, so a thread tends to get the same memory in each run, and few pages
/// are ever used.
struct Spares {
    by_number: Vec<Option<ThreadMemory>>,
    /// Of those that are there.
    numbers: BinaryHeap<Reverse<usize>>,
}

impl Spares {
    const fn new() -> Self {
        Self { by_number: Vec::new(), numbers: BinaryHeap::new() }
    }

    fn take(&mut self) -> Option<ThreadMemory> {
        self.by_number[self.numbers.pop()?.0].take()
    }

    fn add(&mut self, memory: ThreadMemory) {
        let number = memory.number;
        if self.by_number.len() <= number {
            self.by_number.resize_with(number + 1, || None);
        }
        self.by_number[number] = Some(memory);
        self.numbers.push(Reverse(number));
    }
}

/// Without thread-locals and with them.
static SPARES: [Lock<Spares>; 2] = [const { Lock::new(Spares::new()) }; 2];

static MADE: AtomicUsize = AtomicUsize::new(0);

fn spare_list(has_locals: bool) -> Guard<'static, Spares> {
    SPARES[usize::from(has_locals)].lock()
}

pub(crate) struct ThreadMemory {
    /// How many were made before it.
    number: usize,
    /// The last is the one to run on. The first has the usual size.
    pub(super) stacks: Vec<DefaultStack>,
    #[cfg(kernel)]
    pub(super) locals: Option<Locals>,
}

impl ThreadMemory {
    /// For a thread that asks for a stack of `size` bytes.
    pub(crate) fn take(engine: Engine, size: usize) -> io::Result<Self> {
        let _captures = captures::off();
        let spare = spare_list(engine == Engine::Kernel).take();
        let mut memory = spare.map_or_else(|| Self::new(engine), Ok)?;
        #[cfg(kernel)]
        if let Some(locals) = &mut memory.locals {
            locals.reset();
        }
        if size > STACK_SIZE {
            // As the program's own mapping, so that the spares keep their addresses when sealed.
            let large = {
                let _captures = captures::on();
                DefaultStack::new(size.saturating_add(OWN_FRAMES))?
            };
            memory.stacks.push(large);
        }
        Ok(memory)
    }

    #[cfg_attr(not(kernel), expect(unused_variables))]
    fn new(engine: Engine) -> io::Result<Self> {
        Ok(Self {
            number: MADE.fetch_add(1, Relaxed),
            stacks: vec![DefaultStack::new(STACK_SIZE + OWN_FRAMES)?],
            #[cfg(kernel)]
            locals: (engine == Engine::Kernel).then(spares::new_locals).transpose()?,
        })
    }

    /// What `pthread_self` will give its thread, if that has thread-locals of its own.
    pub(crate) fn handle(&self) -> Option<usize> {
        #[cfg(kernel)]
        return self.locals.as_ref().map(Locals::handle);
        #[cfg(not(kernel))]
        None
    }

    /// The addresses of its stack. The first page is the guard.
    pub(crate) fn stack(&self) -> Range<usize> {
        self.stacks.last().map_or(0..0, |stack| stack.limit().get()..stack.base().get())
    }

    /// Keeps it for another thread.
    pub(crate) fn recycle(mut self) {
        let _captures = captures::off();
        self.stacks.truncate(1);
        spare_list(self.handle().is_some()).add(self);
    }

    /// For an ended thread whose handle has outlived its run, and may yet be joined for real.
    pub(crate) fn retire(self) {
        #[cfg(kernel)]
        if let Some(locals) = self.locals {
            locals.retire();
        }
    }
}

/// The kernel's spare threads, as a sealed process prepares them.
#[cfg(kernel)]
pub(crate) mod spares {
    use super::{Engine, Locals, Lock, MADE, Range, Relaxed, Spares, ThreadMemory, io, spare_list};
    use crate::threads::locals::Blocks;

    static BLOCKS: Lock<Blocks> = Lock::new(Blocks::new());

    pub(super) fn new_locals() -> io::Result<Locals> {
        if !Locals::can_be_lent() {
            return Err(io::Error::other("programs may not set the thread pointer here"));
        }
        Locals::new(&BLOCKS)
    }

    /// How many have been made since [`forget`].
    pub(crate) fn made() -> usize {
        MADE.load(Relaxed)
    }

    pub(crate) fn forget() {
        std::mem::forget(std::mem::replace(&mut *spare_list(true), Spares::new()));
        *BLOCKS.lock() = Blocks::new();
        MADE.store(0, Relaxed);
    }

    /// A run gets the same ones in the same order, whether they were made ahead or not.
    pub(crate) fn make_up_to(count: usize) -> io::Result<()> {
        while made() < count {
            ThreadMemory::new(Engine::Kernel)?.recycle();
        }
        Ok(())
    }

    pub(crate) fn stacks() -> Vec<Range<usize>> {
        spare_list(true).by_number.iter().flatten().map(ThreadMemory::stack).collect()
    }
}
