//! Where a real thread comes from: which test started it, and through which other threads.
//!
//! A test may call the harness, or panic, on a thread that it has started. With interposing each
//! new thread is told its lineage. Without them a thread knows only its own name.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};

/// A thread that the main thread started, and all its descendants. The test runner starts one for
/// each test.
#[derive(Default)]
pub(crate) struct Family {
    name: OnceLock<Option<String>>,
    /// What the harness keeps for as long as any of them lives.
    pub(crate) kept: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// The native run that a thread belongs to.
#[derive(Clone)]
pub(crate) struct NativeRun {
    pub(crate) cores: usize,
    pub(crate) recorder: Arc<dyn Any + Send + Sync>,
}

#[derive(Clone, Default)]
pub(crate) struct Lineage {
    /// `None` for the main thread.
    pub(crate) family: Option<Arc<Family>>,
    /// For each generation from the main thread on, how many threads its parent had started before.
    pub(crate) path: Vec<u32>,
    pub(crate) native_run: Option<NativeRun>,
    children: u32,
}

thread_local! {
    static OWN: RefCell<Option<Lineage>> = const { RefCell::new(None) };
    static IS_IN_HARNESS: Cell<bool> = const { Cell::new(false) };
}

impl Family {
    /// That of its first thread.
    pub(crate) fn name(&self) -> Option<&str> {
        self.name.get()?.as_deref()
    }
}

impl Lineage {
    /// For a thread that was not told its lineage.
    fn guess() -> Self {
        let is_main = std::thread::current().name() == Some("main");
        let (family, path) = if is_main { (None, vec![]) } else { (Some(Arc::default()), vec![0]) };
        Self { family, path, ..Self::default() }
    }

    /// The same in a test's child. Which of its threads the test runner starts first depends on
    /// which tests it runs, so a family's name stands for that.
    pub(crate) fn name(&self) -> String {
        let family = self.family.as_ref().and_then(|family| family.name());
        format!("{family:?} {:?}", &self.path[usize::from(family.is_some())..])
    }

    /// Makes this the lineage of the calling thread, which is new.
    pub(crate) fn adopt(self) {
        OWN.set(Some(self));
    }
}

/// `None` while the thread is ending.
pub(crate) fn with<R>(use_it: impl FnOnce(&mut Lineage) -> R) -> Option<R> {
    let lend = |own: &RefCell<Option<Lineage>>| {
        let mut own = own.try_borrow_mut().ok()?;
        let own = own.get_or_insert_with(Lineage::guess);
        if let (Some(family), [_]) = (&own.family, &own.path[..]) {
            family.name.get_or_init(|| std::thread::current().name().map(Into::into));
        }
        Some(use_it(own))
    };
    OWN.try_with(lend).ok().flatten()
}

pub(crate) fn native_run() -> Option<NativeRun> {
    OWN.try_with(|own| own.try_borrow().ok()?.as_ref()?.native_run.clone()).ok().flatten()
}

/// The lineage of a thread that the calling one is about to start.
pub(crate) fn of_next_child() -> Option<Lineage> {
    with(|own| {
        // The harness starts threads in the test's process that it does not start in its child.
        let number = if is_in_harness() { u32::MAX } else { own.children };
        own.children += u32::from(!is_in_harness());
        Lineage {
            family: Some(own.family.clone().unwrap_or_default()),
            path: [&own.path[..], &[number]].concat(),
            native_run: own.native_run.clone(),
            children: 0,
        }
    })
}

/// Whether the calling thread is inside a call of `Sim`, and not in the test's own code.
#[inline]
pub(crate) fn is_in_harness() -> bool {
    IS_IN_HARNESS.get()
}

pub(crate) fn in_harness<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_IN_HARNESS.set(self.0);
        }
    }
    // This draws the thread's keys for hashing, if it has none, as its own and not the harness's.
    _ = std::hash::RandomState::new();
    let _restore = Restore(IS_IN_HARNESS.replace(true));
    work()
}
