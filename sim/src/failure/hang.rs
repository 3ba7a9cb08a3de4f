//! Who waits for what, and who holds it.

use super::source::is_reloop_source;
use super::{Cause, FailureKind};
use crate::engine::Blocked;
use reloop::platform::Wait;
use reloop_model::{Id, Kind, Site, ThreadId, ThreadKind, Trace};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::panic::Location;

/// The waits that a report lists.
const MOST_LINES: usize = 16;

/// The state of a thread that is neither idle nor done.
pub(crate) enum Stuck {
    Lock {
        object: u32,
        site: &'static Location<'static>,
        holders: Vec<(ThreadId, &'static Location<'static>)>,
    },
    Blocked(Blocked),
    /// It can run.
    Busy(&'static Location<'static>),
}

/// What the trace says about the work and the waits that had not ended.
#[derive(Default)]
struct Unfinished<'a> {
    tasks: BTreeMap<Id, Task<'a>>,
    pools: BTreeMap<Id, (&'a str, usize)>,
    awaits: Vec<Await<'a>>,
}

struct Task<'a> {
    /// The root whose ordered queue it is in.
    queue: Option<Id>,
    pool: Id,
    site: &'a Site,
    thread: Option<ThreadId>,
}

struct Await<'a> {
    thread: ThreadId,
    completion: Id,
    what: &'a str,
    origin: &'a Site,
    site: &'a Site,
}

/// One line of the report.
struct Waiter {
    /// `None` for a task, which does not hold its thread.
    thread: Option<ThreadId>,
    text: String,
    /// It cannot go on until one of these does.
    holders: Vec<ThreadId>,
}

fn at(site: impl Display) -> String {
    Some(site.to_string())
        .filter(|site| !is_reloop_source(site))
        .map_or(String::new(), |s| format!(" at {s}"))
}

impl<'a> Unfinished<'a> {
    fn of(trace: &'a Trace) -> Self {
        let mut left = Self::default();
        for event in &trace.events {
            let thread = event.thread;
            match &event.kind {
                Kind::PoolCreated { pool, name, size } => {
                    _ = left.pools.insert(*pool, (name, *size))
                }
                Kind::Submitted { task, context, pool, ordered, site } => {
                    let queue = ordered.then_some(context.root);
                    left.tasks.insert(*task, Task { queue, pool: *pool, site, thread: None });
                }
                Kind::Started { task, .. } => {
                    left.tasks.entry(*task).and_modify(|task| task.thread = Some(thread));
                }
                Kind::Finished { task } | Kind::Discarded { task } => _ = left.tasks.remove(task),
                Kind::Awaits { completion, what, origin, site } => {
                    left.awaits.push(Await { thread, completion: *completion, what, origin, site });
                }
                Kind::Frozen { for_good: true } => left.awaits.retain(|wait| wait.thread != thread),
                Kind::AwaitEnded { completion } => {
                    let waits =
                        left.awaits.iter().enumerate().filter(|(_, w)| w.completion == *completion);
                    let ended = waits.max_by_key(|(_, wait)| wait.thread == thread).map(|(i, _)| i);
                    ended.map(|index| left.awaits.remove(index));
                }
                _ => {}
            }
        }
        left
    }

    /// What is awaited, what holds that up, and the threads that do.
    fn explain(&self, trace: &Trace, wait: &Await) -> (String, Vec<ThreadId>) {
        let name = |thread: ThreadId| &trace.thread(thread).name;
        let Await { completion, what, origin, site, .. } = wait;
        let text = format!("{} for the {what} {completion}", at(site));
        let Some(task) = self.tasks.get(completion) else {
            let state = if *what == "task" { "has not finished" } else { "nobody has completed" };
            return (
                format!("{text}, made{}, which {state}", at(origin)).replace(", made,", ","),
                Vec::new(),
            );
        };
        if let Some(thread) = task.thread {
            return (format!("{text}, which is running on {}", name(thread)), vec![thread]);
        }
        let mut running =
            self.tasks.iter().filter_map(|(id, other)| Some((id, other, other.thread?)));
        let same_queue = |other: &Task| task.queue.is_some() && other.queue == task.queue;
        if let Some((id, ahead, thread)) = running.clone().find(|(_, other, _)| same_queue(other)) {
            let queue = format!("its root's ordered queue, held by task {id} on {}", name(thread));
            return (
                format!("{text}, which waits in {queue} (submitted{})", at(ahead.site)),
                vec![thread],
            );
        }
        let first_in_queue = self.tasks.values().find(|other| same_queue(other)).unwrap_or(task);
        let holders: Vec<_> =
            running.by_ref().filter(|r| r.1.pool == first_in_queue.pool).map(|r| r.2).collect();
        match self.pools.get(&first_in_queue.pool).filter(|(_, size)| *size == holders.len()) {
            Some((pool, _)) => {
                let names: Vec<_> = holders.iter().map(|holder| name(*holder).as_str()).collect();
                let slots = format!("a slot in pool {pool:?}, all held by {}", names.join(", "));
                (format!("{text}, which waits for {slots}"), holders)
            }
            None => (format!("{text}, which has not started"), Vec::new()),
        }
    }
}

fn waiters(trace: &Trace, stuck: &[(ThreadId, Stuck)]) -> Vec<Waiter> {
    let name = |thread: ThreadId| &trace.thread(thread).name;
    let mut left = Unfinished::of(trace);
    let mut waiters = Vec::new();
    for (thread, state) in stuck {
        let (text, holders) = match state {
            Stuck::Lock { object, site, holders } => {
                let held =
                    holders.iter().map(|(by, site)| format!("{} (taken{})", name(*by), at(site)));
                let held = held.collect::<Vec<_>>().join(", ");
                let text = format!("waits{} for lock {object}, held by {held}", at(site));
                (text, holders.iter().map(|(holder, _)| *holder).collect())
            }
            Stuck::Blocked(Blocked::Parked(Wait::Future(site))) => {
                match left.awaits.iter().rposition(|wait| wait.thread == *thread) {
                    // The harness's own wait for the body tells nothing.
                    _ if name(*thread) == "main" && at(site).is_empty() => {
                        left.awaits.retain(|wait| wait.thread != *thread);
                        continue;
                    }
                    Some(index) => {
                        let wait = left.awaits.remove(index);
                        let (text, holders) = left.explain(trace, &wait);
                        (format!("blocks{text}"), holders)
                    }
                    None => (format!("blocks{} for a future", at(site)), Vec::new()),
                }
            }
            Stuck::Blocked(Blocked::Parked(Wait::Join(other, site))) => {
                (format!("waits{} for {} to end", at(site), name(*other)), vec![*other])
            }
            Stuck::Blocked(Blocked::StdJoin(other)) => {
                (format!("waits for {} to end", name(*other)), vec![*other])
            }
            Stuck::Blocked(why) => (without_holder(*why), Vec::new()),
            Stuck::Busy(site) => (format!("is running{}", at(site)), Vec::new()),
        };
        waiters.push(Waiter {
            thread: Some(*thread),
            text: format!("{} {text}", name(*thread)),
            holders,
        });
    }
    for wait in
        left.awaits.iter().filter(|wait| !at(wait.site).is_empty() || !at(wait.origin).is_empty())
    {
        let (text, holders) = left.explain(trace, wait);
        let thread = Some(wait.thread).filter(|id| trace.thread(*id).kind == ThreadKind::Virtual);
        let who = if thread.is_some() { "" } else { "a task on " };
        waiters.push(Waiter {
            thread,
            text: format!("{who}{} waits{text}", name(wait.thread)),
            holders,
        });
    }
    waiters
}

fn without_holder(why: Blocked) -> String {
    match why {
        Blocked::Parked(Wait::Sleep(site)) => format!("sleeps{}", at(site)),
        Blocked::Parked(Wait::For(what, site)) => format!("waits{} for {what}", at(site)),
        Blocked::StdSleep => "sleeps in `std::thread::sleep`".into(),
        Blocked::StdYield => "spins on `std::thread::yield_now`".into(),
        _ => {
            "waits inside std or another crate (with `reloop::sync` this would say for what)".into()
        }
    }
}

/// A ring of threads of which each waits, for good, for the next.
fn cycle(trace: &Trace, waiters: &[Waiter]) -> Option<String> {
    let edges = waiters.iter().filter(|w| !w.holders.is_empty());
    let mut edges: BTreeMap<_, _> = edges.filter_map(|w| Some((w.thread?, &w.holders))).collect();
    loop {
        let stuck: BTreeSet<_> = edges.keys().copied().collect();
        edges.retain(|_, holders| holders.iter().all(|holder| stuck.contains(holder)));
        if edges.len() == stuck.len() {
            break;
        }
    }
    let mut path = vec![*edges.keys().next()?];
    loop {
        let last = path[path.len() - 1];
        let next = edges[&last].iter().copied().find(|next| *next != last).unwrap_or(last);
        let start = path.iter().position(|thread| *thread == next);
        path.push(next);
        if let Some(start) = start {
            let names: Vec<_> =
                path[start..].iter().map(|id| trace.thread(*id).name.as_str()).collect();
            return Some(format!("the cycle: {}", names.join(" -> ")));
        }
    }
}

fn lines(trace: &Trace, mut waiters: Vec<Waiter>) -> Vec<String> {
    let cycle = cycle(trace, &waiters);
    // Those that others wait for come first, so that a long list loses only bystanders.
    let holders: BTreeSet<_> = waiters.iter().flat_map(|w| w.holders.clone()).collect();
    waiters.sort_by_key(|waiter| !waiter.thread.is_some_and(|thread| holders.contains(&thread)));
    let hidden =
        waiters.len().checked_sub(MOST_LINES + 1).map(|more| format!("and {} more", more + 1));
    waiters
        .into_iter()
        .take(MOST_LINES)
        .map(|waiter| waiter.text)
        .chain(hidden)
        .chain(cycle)
        .collect()
}

pub(crate) fn deadlock(trace: &Trace, stuck: &[(ThreadId, Stuck)]) -> Cause {
    let waiters = waiters(trace, stuck);
    let unknown = "the body awaits a future that Reloop did not make, such as a tokio channel's";
    let hint = waiters.is_empty().then_some(unknown);
    Cause::new(FailureKind::Deadlock, "a deadlock: no thread can run, and no timer is set")
        .with(lines(trace, waiters))
        .with(hint)
}

pub(crate) fn cycle_after_end(trace: &Trace, stuck: &[(ThreadId, Stuck)]) -> Option<Cause> {
    if stuck.is_empty() {
        return None;
    }
    let waiters = waiters(trace, stuck);
    cycle(trace, &waiters)?;
    let headline = "a deadlock among threads that the body did not wait for";
    Some(Cause::new(FailureKind::Deadlock, headline).with(lines(trace, waiters)))
}

pub(crate) fn step_budget(limit: u64, trace: &Trace, stuck: &[(ThreadId, Stuck)]) -> Cause {
    Cause::new(FailureKind::StepBudget, format!("the body had not ended after {limit} steps"))
        .with(lines(trace, waiters(trace, stuck)))
        .with(["A spin or a periodic timer can keep a hang busy. If the run is only long, raise `max_steps`."])
}

/// For a native run, whose threads' states are unknown.
pub(crate) fn open_waits(trace: &Trace) -> Vec<String> {
    lines(trace, waiters(trace, &[]))
}
