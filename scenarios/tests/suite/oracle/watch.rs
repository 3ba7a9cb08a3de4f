//! What cases observe with. What must happen is awaited with no limit, so a busy machine changes
//! nothing; what must not happen gets [`WINDOW`] in which to appear.

use reloop::bus::Failure;
use reloop::sync::{Arc, Condvar, Mutex};
use reloop::thread::{self, Thread};
use reloop::{Completion, Context, ContextLocal, Error, Result};
use serde_json::{Value, json};
use std::time::Duration;

/// Longer than the simulator may stall a thread.
pub const WINDOW: Duration = Duration::from_millis(25);
pub const NEVER: Duration = Duration::from_secs(3600);
pub const PLANTED: &str = "planted";
pub static LOCAL: ContextLocal<&str> = ContextLocal::new("key");

pub fn raise() {
    panic!("{PLANTED}");
}

/// Events, in order.
pub struct Log<T = Value>(Arc<(Mutex<Vec<T>>, Condvar)>);

impl<T: Clone + Send + Sync + 'static> Log<T> {
    pub fn add(&self, item: impl Into<T>) {
        self.0.0.lock().unwrap().push(item.into());
        self.0.1.notify_all();
    }

    /// A closure that adds `item`.
    pub fn adds<I: Into<T>>(&self, item: I) -> impl Fn() + Clone + Send + Sync + use<T, I> {
        let (log, item) = (self.clone(), item.into());
        move || log.add(item.clone())
    }

    pub fn now(&self) -> Vec<T> {
        self.0.0.lock().unwrap().clone()
    }

    pub fn first(&self, count: usize) -> Vec<T> {
        let items = self.0.1.wait_while(self.0.0.lock().unwrap(), |items| items.len() < count);
        items.unwrap()[..count].to_vec()
    }

    pub fn one(&self) -> T {
        self.first(1).remove(0)
    }

    /// At least `count` items, and any that follow within the window.
    pub fn settled(&self, count: usize) -> Vec<T> {
        self.first(count);
        thread::sleep(WINDOW);
        self.now()
    }
}

impl Log<Place> {
    /// A closure that adds the place where it runs.
    pub fn marks(&self) -> impl Fn() + Clone + Send + Sync + use<> {
        let log = self.clone();
        move || log.add(Place::here())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

/// Holds a thread in mid-task.
#[derive(Clone, Default)]
pub struct Gate {
    reached: Log<()>,
    opened: Log<()>,
}

impl Gate {
    /// A closure that blocks until the gate opens.
    pub fn holds(&self) -> impl Fn() + Clone + Send + Sync + use<> {
        let gate = self.clone();
        move || {
            gate.reached.add(());
            gate.opened.one();
        }
    }

    pub fn await_arrivals(&self, count: usize) {
        self.reached.first(count);
    }

    pub fn open(&self) {
        self.opened.add(());
    }
}

/// Measures how many jobs run at once. Each waits until `least` have, and then lingers for the
/// rest. If all run at once, the last finishes first.
#[derive(Clone)]
pub struct Overlap {
    jobs: usize,
    least: usize,
    counts: Arc<(Mutex<Counts>, Condvar)>,
    finished: Log<usize>,
}

#[derive(Default)]
struct Counts {
    running: usize,
    peak: usize,
}

impl Overlap {
    pub fn new(jobs: usize, least: usize) -> Self {
        Self { jobs, least, counts: Arc::default(), finished: Log::default() }
    }

    /// Jobs are numbered from 1.
    pub fn job(&self, number: usize) -> impl Fn() + Send + Sync + use<> {
        let overlap = self.clone();
        move || overlap.run(number)
    }

    pub fn run(&self, number: usize) {
        let (counts, enough) = &*self.counts;
        let mut held = counts.lock().unwrap();
        held.running += 1;
        held.peak = held.peak.max(held.running);
        if held.peak >= self.least {
            enough.notify_all();
        }
        drop(enough.wait_while(held, |counts| counts.peak < self.least));
        if self.least == self.jobs {
            self.finished.first(self.jobs - number);
        } else if number <= self.least {
            thread::sleep(WINDOW);
        }
        counts.lock().unwrap().running -= 1;
        self.finished.add(number);
    }

    /// The peak and the order of finishing, once every job is done.
    pub fn seen(&self) -> Value {
        let order = self.finished.first(self.jobs);
        json!({"peak": self.counts.0.lock().unwrap().peak, "order": order})
    }
}

/// Where some code ran.
#[derive(Clone)]
pub struct Place {
    pub thread: Thread,
    pub context: Option<Context>,
    pub local: &'static str,
}

impl Place {
    pub fn here() -> Self {
        let context = Context::current();
        Self { thread: thread::current(), local: context.as_ref().map_or("absent", local), context }
    }

    pub fn kind(&self) -> String {
        self.thread.kind().to_string()
    }

    pub fn is_on(&self, context: &Context) -> bool {
        self.context.as_ref() == Some(context)
    }

    pub fn root(&self) -> Context {
        self.context.as_ref().unwrap().root()
    }

    pub fn duplicated(&self) -> bool {
        self.context.as_ref().is_some_and(Context::is_duplicate)
    }

    pub fn seen(&self) -> Value {
        json!({"thread": self.kind(), "duplicated": self.duplicated(), "local": self.local})
    }
}

pub fn local(context: &Context) -> &'static str {
    context.local(&LOCAL).ok().flatten().unwrap_or("absent")
}

/// `ok`, or the recordings' word for the error.
pub fn kind<T>(result: Result<T>) -> String {
    let word = match result {
        Ok(_) => "ok",
        Err(Error::Panicked(text)) => return text,
        Err(Error::Other(error)) => return error.to_string(),
        Err(Error::TimedOut(_) | Error::Request { failure: Failure::Timeout, .. }) => "timeout",
        Err(Error::Request { failure: Failure::NoHandlers, .. }) => "no-handlers",
        Err(Error::Request { failure: Failure::Recipient, .. }) => "recipient-failure",
        Err(Error::Cancelled) => "cancelled",
        Err(Error::PoolClosed { .. }) => "rejected",
        Err(
            Error::AlreadyComplete
            | Error::CannotBlock { .. }
            | Error::Closed
            | Error::Invalid(_)
            | Error::LocalOnRoot { .. }
            | Error::LocalWithoutContext { .. }
            | Error::Undeployed
            | Error::UnknownDeployment,
        ) => "refused",
        Err(error) => panic!("an error of no known kind: {error}"),
    };
    word.into()
}

/// As [`kind`], or `pending` in place of waiting.
pub fn state<T: Clone>(completion: &Completion<T>) -> String {
    if completion.is_complete() { kind(completion.clone().wait()) } else { "pending".into() }
}

pub fn completes_soon<T>(completion: &Completion<T>) -> bool {
    thread::sleep(WINDOW);
    completion.is_complete()
}

pub fn each<T, U: Into<Value>>(items: &[T], look: impl Fn(&T) -> U) -> Value {
    items.iter().map(look).collect()
}

pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> usize {
    let items = Vec::from_iter(items);
    (0..items.len()).filter(|&index| !items[..index].contains(&items[index])).count()
}

/// The observations of both; those of `more` win.
pub fn both(mut seen: Value, more: Value) -> Value {
    let Value::Object(more) = more else { panic!("{more} is no object") };
    seen.as_object_mut().unwrap().extend(more);
    seen
}
