//! What a program asked for, and what came of it. Nothing here is a switch point.

use reloop::{Context, Result};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::Notify;

#[derive(Clone)]
pub struct Ledger(Arc<(Mutex<Books>, Notify)>);

#[derive(Default)]
struct Books {
    work: Vec<Work>,
    undropped: usize,
    deployments: Vec<Deployed>,
    disturbed: bool,
    closed: bool,
}

#[derive(Default)]
struct Work {
    what: &'static str,
    /// The runs that it may have, and must have unless the program disturbs itself.
    owed: std::ops::Range<u64>,
    runs: u64,
    finished: bool,
}

#[derive(Default)]
struct Deployed {
    parent: Option<usize>,
    roots: Vec<Context>,
    running: Vec<Context>,
    gone: bool,
}

/// Goes with a piece of work, and tells the ledger when that is dropped.
pub struct Ticket(pub Entry);

/// A line of the ledger, which keeps nothing open.
#[derive(Clone)]
pub struct Entry(Ledger, usize);

impl Ledger {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn once(&self, what: &'static str) -> Ticket {
        self.ticket(what, 1, 1)
    }

    pub fn ticket(&self, what: &'static str, at_least: u64, at_most: u64) -> Ticket {
        let mut books = self.books();
        books.undropped += 1;
        books.work.push(Work { what, owed: at_least..at_most + 1, ..Work::default() });
        Ticket(Entry(self.clone(), books.work.len() - 1))
    }

    pub async fn all_work_is_dropped(&self) {
        while self.books().undropped > 0 {
            self.0.1.notified().await;
        }
    }

    pub fn disturb(&self) {
        self.books().disturbed = true;
    }

    pub fn assert_nothing_is_lost(&self) {
        let books = self.books();
        reloop::sometimes!(!books.disturbed && books.work.len() > 10, "a calm program is busy");
        for work in books.work.iter().filter(|_| !books.disturbed) {
            assert!(work.owed.contains(&work.runs), "lost for no reason: {work}");
        }
    }

    pub fn reactor_has_closed(&self) {
        let mut books = self.books();
        books.closed = true;
        books.deployments.iter_mut().for_each(|deployment| deployment.gone = true);
    }

    pub fn assert_blocking_work_may_run(&self) {
        assert!(!self.books().closed, "blocking work ran after the close");
    }

    pub fn assert_handler_may_run(&self, context: &Context) {
        let books = self.books();
        let mut owners =
            std::iter::successors(books.owner(context), |&index| books.deployments[index].parent);
        let orphan = owners.any(|index| books.deployments[index].gone);
        assert!(!orphan, "a handler ran on {context:?} after its verticle had gone");
    }

    pub fn new_deployment(&self, caller: &Context) -> usize {
        let mut books = self.books();
        let parent = books.owner(caller);
        books.deployments.push(Deployed { parent, ..Deployed::default() });
        books.deployments.len() - 1
    }

    pub fn starting(&self, deployment: usize, root: &Context) {
        let roots = &mut self.books().deployments[deployment].roots;
        assert!(!roots.contains(root), "an instance started twice");
        roots.push(root.clone());
    }

    pub fn started(&self, deployment: usize, root: &Context) {
        self.books().deployments[deployment].running.push(root.clone());
    }

    pub fn stopping(&self, deployment: usize, root: &Context) {
        let running = &mut self.books().deployments[deployment].running;
        let index = running.iter().position(|other| other == root);
        running.remove(index.expect("an instance that was not running was stopped"));
    }

    pub fn has_gone(&self, deployment: usize) {
        let deployment = &mut self.books().deployments[deployment];
        assert_eq!(deployment.running, [], "these were never stopped");
        deployment.gone = true;
    }

    pub fn assert_each_start_has_its_stop(&self) {
        let count = self.books().deployments.len();
        (0..count).for_each(|deployment| self.has_gone(deployment));
    }

    /// Holds the ledger's word against a completion's: only a disturbance may fail one.
    pub fn assert_explained<T>(&self, result: &Result<T>) {
        if let Err(error) = result {
            assert!(self.books().disturbed, "a failure with no cause: {error}");
        }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {} runs of {:?}", self.what, self.runs, self.owed)
    }
}

impl Books {
    fn owner(&self, context: &Context) -> Option<usize> {
        let root = context.root();
        self.deployments.iter().position(|deployment| deployment.roots.contains(&root))
    }
}

impl Entry {
    /// Gives the number of runs so far.
    pub fn count_run(&self) -> u64 {
        let work = &mut self.0.books().work[self.1];
        work.runs += 1;
        assert!(work.runs < work.owed.end, "it ran too often: {work}");
        work.runs
    }

    pub fn finish(&self) {
        self.0.books().work[self.1].finished = true;
    }

    pub fn assert_agrees_with(&self, result: &Result<()>) {
        self.0.assert_explained(result);
        let work = &self.0.books().work[self.1];
        assert_eq!(work.finished, result.is_ok(), "{work} gave {result:?}");
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let ledger = &self.0.0;
        let mut books = ledger.books();
        books.undropped -= 1;
        if books.undropped == 0 {
            ledger.0.1.notify_one();
        }
    }
}
