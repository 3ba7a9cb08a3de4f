//! What a trace says about the work and the waits that had not ended.

use super::source::{at, user_place};
use reloop_model::{Access, Event, Id, Kind, Site, ThreadId, Trace};
use std::collections::BTreeMap;

pub(super) struct Unfinished<'a> {
    trace: &'a Trace,
    tasks: BTreeMap<Id, Task<'a>>,
    pools: BTreeMap<Id, (&'a str, usize)>,
    /// The thread that is in a handler of each root.
    handlers: BTreeMap<Id, ThreadId>,
    consumers: BTreeMap<Id, Consumer<'a>>,
    messages: BTreeMap<Id, Message<'a>>,
    /// Only an explained run records steps, and so these two.
    lock_holders: BTreeMap<u32, Vec<(ThreadId, &'a Site)>>,
    locks_tried: BTreeMap<ThreadId, u32>,
    pub(super) awaits: Vec<Await<'a>>,
    /// What each virtual thread that is off its carrier waits for.
    pub(super) suspended: BTreeMap<ThreadId, (&'a str, &'a Site)>,
}

struct Task<'a> {
    /// The root whose ordered queue it is in.
    queue: Option<Id>,
    pool: Id,
    site: &'a Site,
    thread: Option<ThreadId>,
}

struct Consumer<'a> {
    address: &'a str,
    root: Id,
    site: &'a Site,
}

struct Message<'a> {
    consumer: Id,
    site: &'a Site,
    /// What its consumer has done with it.
    fate: &'static str,
    is_dropped: bool,
}

pub(super) struct Await<'a> {
    pub(super) thread: ThreadId,
    completion: Id,
    what: &'a str,
    origin: &'a Site,
    site: &'a Site,
}

impl Await<'_> {
    /// The user's line that waits, or failing that, the one that made what is waited for.
    pub(super) fn place(&self) -> Option<String> {
        user_place(self.site).or_else(|| user_place(self.origin))
    }
}

/// The rest of a sentence, and the threads that hold things up.
pub(super) type Reason = (String, Vec<ThreadId>);

impl<'a> Unfinished<'a> {
    /// After the first `events` of the trace.
    pub(super) fn of(trace: &'a Trace, events: usize) -> Self {
        let (tasks, pools, handlers, consumers, messages) = Default::default();
        let (lock_holders, locks_tried, awaits, suspended) = Default::default();
        let mut left = Self {
            trace,
            tasks,
            pools,
            handlers,
            consumers,
            messages,
            lock_holders,
            locks_tried,
            awaits,
            suspended,
        };
        trace.events[..events].iter().for_each(|event| left.observe(event));
        left
    }

    fn observe(&mut self, event: &'a Event) {
        let thread = event.thread;
        match &event.kind {
            Kind::PoolCreated { pool, name, size } => _ = self.pools.insert(*pool, (name, *size)),
            Kind::Submitted { task, context, pool, ordered, site } => {
                let queue = ordered.then_some(context.root);
                self.tasks.insert(*task, Task { queue, pool: *pool, site, thread: None });
            }
            Kind::Started { task, .. } => {
                self.tasks.entry(*task).and_modify(|task| task.thread = Some(thread));
            }
            Kind::Finished { task } | Kind::Discarded { task } => _ = self.tasks.remove(task),
            Kind::Entered { context, .. } => _ = self.handlers.insert(context.root, thread),
            Kind::Exited { context, .. } => _ = self.handlers.remove(&context.root),
            Kind::Awaits { completion, what, origin, site } => {
                self.awaits.push(Await { thread, completion: *completion, what, origin, site });
            }
            Kind::AwaitEnded { completion } => {
                let waits = self.awaits.iter().enumerate();
                let waits = waits.filter(|(_, wait)| wait.completion == *completion);
                let ended = waits.max_by_key(|(_, wait)| wait.thread == thread).map(|(i, _)| i);
                ended.map(|index| self.awaits.remove(index));
            }
            Kind::Frozen { for_good: true } => {
                self.awaits.retain(|wait| wait.thread != thread);
                self.suspended.remove(&thread);
            }
            Kind::Suspended { what, site } => _ = self.suspended.insert(thread, (what, site)),
            Kind::Resumed => _ = self.suspended.remove(&thread),
            Kind::Stepped { access, object, site, .. } => self.step(thread, *access, *object, site),
            other => self.observe_bus(other),
        }
    }

    fn observe_bus(&mut self, kind: &'a Kind) {
        match kind {
            Kind::ConsumerRegistered { consumer, address, root, site, .. } => {
                self.consumers.insert(*consumer, Consumer { address, root: *root, site });
            }
            Kind::MessageSent { message, consumer, published: false, site, .. } => {
                let (consumer, fate) = (*consumer, "has not received");
                self.messages.insert(*message, Message { consumer, site, fate, is_dropped: false });
            }
            Kind::MessageDelivered { message, .. } => {
                self.messages.entry(*message).and_modify(|it| it.fate = "holds unanswered");
            }
            Kind::RequestDropped { message } => {
                let dropped = self.messages.entry(*message);
                dropped.and_modify(|it| (it.fate, it.is_dropped) = ("dropped unanswered", true));
            }
            Kind::RequestSettled { message, .. } => _ = self.messages.remove(message),
            _ => {}
        }
    }

    fn step(&mut self, thread: ThreadId, access: Access, lock: u32, site: &'a Site) {
        match access {
            Access::Lock | Access::LockShared => {
                self.lock_holders.entry(lock).or_default().push((thread, site));
            }
            Access::TryLock | Access::TryLockShared => {
                self.locks_tried.insert(thread, lock);
                // Of several readers that only try, the first stands for all.
                let holders = self.lock_holders.entry(lock).or_default();
                holders.extend(holders.is_empty().then_some((thread, site)));
            }
            Access::Unlock => {
                self.lock_holders.entry(lock).or_default().retain(|holder| holder.0 != thread);
            }
            _ => {}
        }
    }

    pub(super) fn name(&self, thread: ThreadId) -> &'a str {
        &self.trace.thread(thread).name
    }

    /// `holders` are the scheduler's, which knows a virtual thread only by its carrier.
    pub(super) fn explain_lock(&self, lock: u32, holders: &[(ThreadId, Site)]) -> Reason {
        let traced = self.lock_holders.get(&lock).filter(|traced| traced.len() >= holders.len());
        let holders = match traced {
            Some(traced) => traced.clone(),
            None => holders.iter().map(|(thread, site)| (*thread, site)).collect(),
        };
        let held =
            holders.iter().map(|(by, site)| format!("{} (taken{})", self.name(*by), at(site)));
        let text = format!("lock {lock}, held by {}", Vec::from_iter(held).join(", "));
        (text, holders.iter().map(|(holder, _)| *holder).collect())
    }

    /// What a suspended virtual thread waits for.
    pub(super) fn explain_suspension(&self, thread: ThreadId, what: &str) -> Reason {
        let lock = self.locks_tried.get(&thread).filter(|_| what == "a lock");
        let reason = lock.map(|lock| self.explain_lock(*lock, &[]));
        reason.filter(|(_, holders)| !holders.is_empty()).unwrap_or((what.into(), Vec::new()))
    }

    /// What is awaited, and what holds that up.
    pub(super) fn explain(&self, wait: &Await) -> Reason {
        let Await { completion, what, origin, .. } = wait;
        let made = user_place(origin).map_or(String::new(), |origin| format!(", made at {origin}"));
        let reason = match self.tasks.get(completion) {
            Some(task) => Some(self.explain_task(task)),
            None if *what == "reply" => self.explain_reply(wait),
            None => None,
        };
        let (text, holders) = reason.unwrap_or_else(|| {
            let state = if *what == "task" { "has not finished" } else { "nobody has completed" };
            (format!("{made}, which {state}"), Vec::new())
        });
        (format!("the {what} {completion}{text}"), holders)
    }

    fn explain_task(&self, task: &Task) -> Reason {
        if let Some(thread) = task.thread {
            return (format!(", which is running on {}", self.name(thread)), vec![thread]);
        }
        let running = self.tasks.iter().filter_map(|(id, other)| Some((id, other, other.thread?)));
        let same_queue = |other: &Task| task.queue.is_some() && other.queue == task.queue;
        if let Some((id, ahead, thread)) = running.clone().find(|(_, other, _)| same_queue(other)) {
            let (name, site) = (self.name(thread), at(ahead.site));
            let held = format!("held by task {id} on {name} (submitted{site})");
            return (format!(", which waits in its root's ordered queue, {held}"), vec![thread]);
        }
        let pool = self.tasks.values().find(|other| same_queue(other)).unwrap_or(task).pool;
        let holders = Vec::from_iter(running.filter(|it| it.1.pool == pool).map(|it| it.2));
        match self.pools.get(&pool).filter(|(_, size)| *size == holders.len()) {
            Some((pool, size)) => {
                let mut names =
                    Vec::from_iter(holders.iter().take(4).map(|it| self.name(*it).into()));
                names.extend((*size > 4).then(|| format!("and {} more", size - 4)));
                let slots = format!("a slot in pool {pool:?}, all held by {}", names.join(", "));
                (format!(", which waits for {slots}"), holders)
            }
            None => (", which has not started".into(), Vec::new()),
        }
    }

    fn explain_reply(&self, wait: &Await) -> Option<Reason> {
        // A request makes its completion first, and then its message.
        let mut later = self.messages.range(wait.completion..);
        let (id, message) = later.find(|(_, it)| it.site.to_string() == wait.origin.to_string())?;
        let Consumer { address, root, site } = self.consumers.get(&message.consumer)?;
        let consumer = format!("the consumer of {address:?} (registered{})", at(site));
        let busy = self.handlers.get(root).copied().filter(|_| !message.is_dropped);
        let with =
            busy.map_or(String::new(), |it| format!("; its context is busy on {}", self.name(it)));
        let text = format!(" to message {id}, which {consumer} {}{with}", message.fate);
        Some((text, Vec::from_iter(busy)))
    }
}

/// Drops all but the last `count` events, and those before them that tell of what has not ended.
pub(crate) fn keep_last_events(trace: &mut Trace, count: usize) {
    let early = trace.events.len().saturating_sub(count);
    let left = Unfinished::of(trace, early);
    let mut kept = Vec::new();
    let (mut suspended, mut awaits) = (left.suspended.clone(), Vec::from_iter(&left.awaits));
    for event in trace.events[..early].iter().rev() {
        let is_needed = match &event.kind {
            Kind::PoolCreated { .. } | Kind::ConsumerRegistered { .. } => true,
            Kind::Submitted { task, .. } | Kind::Started { task, .. } => {
                left.tasks.contains_key(task)
            }
            Kind::MessageSent { message, .. }
            | Kind::MessageDelivered { message, .. }
            | Kind::RequestDropped { message } => left.messages.contains_key(message),
            Kind::Suspended { .. } => suspended.remove(&event.thread).is_some(),
            Kind::Awaits { completion, .. } => {
                let is_this =
                    |it: &&Await| (it.thread, it.completion) == (event.thread, *completion);
                awaits.iter().rposition(is_this).map(|place| awaits.remove(place)).is_some()
            }
            _ => false,
        };
        kept.extend((is_needed && kept.len() < count).then(|| event.clone()));
    }
    trace.events.splice(..early, kept.into_iter().rev());
}
