//! Who waits for what, and who holds it.

use super::cause::Mark;
use super::source::user_place;
use super::timeline::time;
use super::unfinished::{Reason, Unfinished};
use super::{Cause, FailureKind};
use crate::engine::Blocked;
use reloop::platform::Wait;
use reloop_model::{Kind, Site, ThreadId, ThreadKind, Trace};
use std::collections::{BTreeMap, BTreeSet};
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

/// One line of the report.
struct Waiter {
    thread: ThreadId,
    /// If so, it leaves its thread free.
    is_task: bool,
    verb: &'static str,
    place: Option<String>,
    /// What it waits for. It cannot go on until one of the holders does.
    reason: Reason,
}

impl Waiter {
    fn line(&self, trace: &Trace) -> String {
        let who = if self.is_task { "a task on " } else { "" };
        let place = self.place.as_ref().map_or(String::new(), |place| format!(" at {place}"));
        let link = if self.reason.0.is_empty() { "" } else { " for " };
        let name = &trace.thread(self.thread).name;
        format!("{who}{name} {}{place}{link}{}", self.verb, self.reason.0)
    }
}

/// `None` for the harness's own wait for the body, which tells nothing.
fn blocked(left: &mut Unfinished, thread: ThreadId, state: &Stuck) -> Option<Waiter> {
    let unheld = |what: &str| (what.to_owned(), Vec::new());
    let to_end = |other: &ThreadId| (format!("{} to end", left.name(*other)), vec![*other]);
    let (verb, site, reason) = match state {
        Stuck::Lock { object, site, holders } => {
            let holders = Vec::from_iter(holders.iter().map(|(by, site)| (*by, Site::from(*site))));
            ("waits", Some(site), left.explain_lock(*object, &holders))
        }
        Stuck::Busy(site) => ("is running", Some(site), unheld("")),
        Stuck::Blocked(why) => match why {
            Blocked::Parked(Wait::Future(site)) => {
                let wait = left.awaits.iter().rposition(|wait| wait.thread == thread);
                let wait = wait.map(|index| left.awaits.remove(index));
                if left.name(thread) == "main" && user_place(site).is_none() {
                    return None;
                }
                ("blocks", Some(site), wait.map_or(unheld("a future"), |wait| left.explain(&wait)))
            }
            Blocked::Parked(Wait::Join(other, site)) => ("waits", Some(site), to_end(other)),
            Blocked::StdJoin(other) => ("waits", None, to_end(other)),
            Blocked::Parked(Wait::Sleep(site)) => ("sleeps", Some(site), unheld("")),
            Blocked::Parked(Wait::For(what, site)) => ("waits", Some(site), unheld(what)),
            Blocked::StdYield => ("spins on `std::thread::yield_now`", None, unheld("")),
            Blocked::StdSleep => ("sleeps in `std::thread::sleep`", None, unheld("")),
            _ => {
                let verb = "waits inside std or another crate (with `reloop::sync` this would say for what)";
                (verb, None, unheld(""))
            }
        },
    };
    let place = site.and_then(|site| user_place(Site::from(*site)));
    Some(Waiter { thread, is_task: false, verb, place, reason })
}

/// The waits after the first `events` of the trace.
fn waiters(trace: &Trace, events: usize, stuck: &[(ThreadId, Stuck)]) -> Vec<Waiter> {
    let mut left = Unfinished::of(trace, events);
    let mut waiters =
        Vec::from_iter(stuck.iter().filter_map(|(id, state)| blocked(&mut left, *id, state)));
    for wait in left.awaits.iter().filter(|wait| wait.place().is_some()) {
        let (thread, place, reason) = (wait.thread, wait.place(), left.explain(wait));
        let is_task = !matches!(trace.thread(thread).kind, ThreadKind::Virtual | ThreadKind::Other);
        waiters.push(Waiter { thread, is_task, verb: "waits", place, reason });
    }
    for (&thread, (what, site)) in &left.suspended {
        if !left.awaits.iter().any(|wait| wait.thread == thread) {
            let (place, reason) = (user_place(site), left.explain_suspension(thread, what));
            waiters.push(Waiter { thread, is_task: false, verb: "waits", place, reason });
        }
    }
    waiters
}

/// A ring of threads of which each waits, for good, for the next. Empty if there is none.
fn cycle(waiters: &[Waiter]) -> Vec<ThreadId> {
    let edges = waiters.iter().filter(|waiter| !waiter.is_task && !waiter.reason.1.is_empty());
    let mut edges = BTreeMap::from_iter(edges.map(|waiter| (waiter.thread, &waiter.reason.1)));
    loop {
        let stuck = BTreeSet::from_iter(edges.keys().copied());
        edges.retain(|_, holders| holders.iter().all(|holder| stuck.contains(holder)));
        if edges.len() == stuck.len() {
            break;
        }
    }
    let mut path = Vec::from_iter(edges.keys().next().copied());
    while let Some(&last) = path.last() {
        let next = edges[&last].iter().copied().find(|next| *next != last).unwrap_or(last);
        if let Some(start) = path.iter().position(|thread| *thread == next) {
            return path.split_off(start);
        }
        path.push(next);
    }
    path
}

/// Adds the cycle and its waits, then the other waits, and marks those at the root of the hang.
fn explained(mut cause: Cause, trace: &Trace, mut waiters: Vec<Waiter>) -> Cause {
    let cycle = cycle(&waiters);
    let holders = BTreeSet::from_iter(waiters.iter().flat_map(|waiter| waiter.reason.1.clone()));
    let turn = |it: &Waiter| cycle.iter().position(|id| !it.is_task && *id == it.thread);
    // So that a long list loses only bystanders.
    waiters.sort_by_key(|it| {
        (turn(it).unwrap_or(usize::MAX), it.is_task || !holders.contains(&it.thread))
    });

    let mut lines = Vec::from_iter(waiters.iter().take(MOST_LINES).map(|it| it.line(trace)));
    lines.extend(
        (waiters.len() > MOST_LINES).then(|| format!("and {} more", waiters.len() - MOST_LINES)),
    );
    if let Some(first) = cycle.first() {
        let names = cycle.iter().chain([first]).map(|id| trace.thread(*id).name.as_str());
        let line = format!("the cycle: {}", Vec::from_iter(names).join(" -> "));
        lines.insert(cycle.len().min(lines.len()), line);
    }
    let is_root =
        |it: &&Waiter| if cycle.is_empty() { it.reason.1.is_empty() } else { turn(it).is_some() };
    cause.marks.extend(waiters.iter().filter(is_root).take(MOST_LINES / 2).map(|it| {
        let text = if it.verb == "is running" { "is STILL RUNNING" } else { "is STUCK" };
        Mark { thread: Some(it.thread), text, site: it.place.clone() }
    }));
    if !cycle.is_empty() {
        cause.places = waiters.iter().filter(is_root).filter_map(|it| it.place.clone()).collect();
    }
    cause.with(lines)
}

pub(crate) fn deadlock(trace: &Trace, stuck: &[(ThreadId, Stuck)]) -> Cause {
    let waiters = waiters(trace, trace.events.len(), stuck);
    let unknown = "the body awaits a future that Reloop did not make, such as a tokio channel's";
    let hint = waiters.is_empty().then_some(unknown);
    let headline = "a deadlock: no thread can run, and no timer is set";
    explained(Cause::new(FailureKind::Deadlock, headline), trace, waiters).with(hint)
}

pub(crate) fn cycle_after_end(trace: &Trace, stuck: &[(ThreadId, Stuck)]) -> Option<Cause> {
    if stuck.is_empty() {
        return None;
    }
    let waiters = waiters(trace, trace.events.len(), stuck);
    let headline = "a deadlock among threads that the body did not wait for";
    let has_cycle = !cycle(&waiters).is_empty();
    has_cycle.then(|| explained(Cause::new(FailureKind::Deadlock, headline), trace, waiters))
}

pub(crate) fn step_budget(limit: u64, trace: &Trace, stuck: &[(ThreadId, Stuck)]) -> Cause {
    let headline = format!("the body had not ended after {limit} steps");
    let advice = "A spin or a periodic timer can keep a hang busy. \
                  If the run is only long, raise `max_steps`.";
    let waiters = waiters(trace, trace.events.len(), stuck);
    explained(Cause::new(FailureKind::StepBudget, headline), trace, waiters).with([advice])
}

fn waits_after(trace: &Trace, events: usize) -> Vec<String> {
    explained(Cause::new(FailureKind::Deadlock, ""), trace, waiters(trace, events, &[])).details
}

/// For a native run, whose threads' states are unknown.
pub(crate) fn open_waits(trace: &Trace) -> Vec<String> {
    waits_after(trace, trace.events.len())
}

/// A wait for a reply never hangs for good, but ends in a timeout. If that is what the run failed
/// with, this says what the hang was.
pub(crate) fn behind_timeout(cause: &Cause, trace: &Trace) -> Vec<String> {
    let is_timeout = |kind: &Kind| matches!(kind, Kind::RequestSettled { timed_out: true, .. });
    let last = trace.events.iter().rposition(|event| is_timeout(&event.kind));
    let Some(last) = last.filter(|_| cause.to_string().contains("for a reply from")) else {
        return Vec::new();
    };
    // Requests that wait for each other time out together, and the first to do so breaks the ring.
    let at = trace.events[last].at;
    let first = trace.events.iter().position(|event| event.at == at && is_timeout(&event.kind));
    let waits =
        waits_after(trace, first.unwrap_or(last)).into_iter().map(|line| format!("  {line}"));
    [format!("just before the timeout, at {}:", time(at))].into_iter().chain(waits).collect()
}
