//! One carrier: a thread that resumes its virtual threads as they are woken.

use super::Common;
use super::stack::{Stack, Step};
use crate::error::unwind;
use crate::handoff::internal::internally;
use crate::handoff::mailbox::{Mailbox, Received};
use crate::handoff::wait_group::Member;
use crate::pool::Work;
use crate::seam::{Access, LoopRuntime, Site, Thread, Wait};
use crate::wait::{self, AlarmKey, Alarms};
use reloop_model::{Id, ThreadInfo, ThreadKind};
use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use tokio::runtime::Handle;

/// What a carrier is told. A virtual thread is known by its number.
enum Command {
    Start(usize, Work),
    Resume(usize),
    /// End once every virtual thread has ended.
    Retire,
}

pub(super) struct Carrier(Arc<Mailbox<Command>>);

impl Carrier {
    pub(super) fn start(
        common: &Arc<Common>,
        number: usize,
        runtime: Option<Arc<dyn LoopRuntime>>,
        member: Member,
    ) -> io::Result<Self> {
        let name = format!("{}carrier-{number}", common.thread_prefix);
        let thread = Thread::register(
            &common.env,
            ThreadInfo::of_service(name, reloop_model::Service::Carrier),
        );
        let mailbox = Arc::new(Mailbox::new());
        let (inbox, its_common) = (Inbox(mailbox.clone()), common.clone());
        thread.start(&common.env, move || {
            let _member = member;
            let _runtime = runtime.as_ref().and_then(|runtime| runtime.handle()).map(Handle::enter);
            let (threads, alarms) = (BTreeMap::new(), Alarms::new());
            Running { common: its_common, inbox, threads, alarms }.run();
        })?;
        Ok(Self(mailbox))
    }

    pub(super) fn adopt(&self, number: usize, work: Work) -> Result<(), Work> {
        match self.0.push(Command::Start(number, work)) {
            Err(Command::Start(_, work)) => Err(work),
            _ => Ok(()),
        }
    }

    pub(super) fn withdraw(&self, task: Id) -> Option<Work> {
        let is_it =
            |command: &_| matches!(command, Command::Start(_, work) if work.task == Some(task));
        let Command::Start(_, work) = self.0.withdraw(is_it)? else { return None };
        Some(work)
    }

    pub(super) fn retire(self) {
        _ = self.0.push(Command::Retire);
    }
}

/// Drops the work that never began, however the carrier ends.
struct Inbox(Arc<Mailbox<Command>>);

impl Drop for Inbox {
    fn drop(&mut self) {
        self.0.close();
        while let Received::Item(command) = self.0.pop(Waker::noop()) {
            unwind::discard(command);
        }
    }
}

/// Ends one virtual thread's current or next suspension.
struct Resumer {
    number: usize,
    queued: AtomicBool,
    carrier: Arc<Mailbox<Command>>,
}

impl Wake for Resumer {
    fn wake(self: Arc<Self>) {
        if !internally(|| self.queued.swap(true, Ordering::AcqRel)) {
            _ = self.carrier.push(Command::Resume(self.number));
        }
    }
}

struct VirtualThread {
    stack: Stack,
    site: Site,
    resumer: Arc<Resumer>,
    alarm: Option<AlarmKey>,
}

struct Running {
    common: Arc<Common>,
    inbox: Inbox,
    threads: BTreeMap<usize, VirtualThread>,
    alarms: Alarms,
}

impl Running {
    fn run(mut self) {
        // Only a platform's teardown unwinds this far. It must reach each suspended stack too.
        if let Err(teardown) = catch_unwind(AssertUnwindSafe(|| self.serve())) {
            for thread in self.threads.values_mut() {
                thread.stack.unwind();
            }
            resume_unwind(teardown);
        }
    }

    fn serve(&mut self) {
        let (waker, mut retiring) = (wait::waker(), false);
        while !(retiring && self.threads.is_empty()) {
            self.alarms.ring_due(&self.common.env);
            match self.inbox.0.pop(&waker) {
                Received::Item(Command::Start(number, work)) => self.start(number, work),
                Received::Item(Command::Resume(number)) => self.resume(number),
                Received::Item(Command::Retire) => retiring = true,
                Received::Empty | Received::Closed => {
                    wait::park(Wait::Idle, self.alarms.next_deadline());
                }
            }
        }
    }

    fn start(&mut self, number: usize, work: Work) {
        let Common { env, thread_prefix, limit, alive } = &*self.common;
        if alive.fetch_add(1, Ordering::Relaxed) >= *limit {
            alive.fetch_sub(1, Ordering::Relaxed);
            return unwind::discard(work);
        }
        let name = format!("{thread_prefix}virtual-thread-{number}");
        let thread = Thread::register(env, ThreadInfo::new(name, ThreadKind::Virtual));
        let (queued, carrier) = (AtomicBool::new(false), self.inbox.0.clone());
        let resumer = Arc::new(Resumer { number, queued, carrier });
        let site = work.site;
        let Some(stack) = Stack::new(env, thread, resumer.clone().into(), work) else {
            alive.fetch_sub(1, Ordering::Relaxed);
            return;
        };
        self.threads.insert(number, VirtualThread { stack, site, resumer, alarm: None });
        self.resume(number);
    }

    fn resume(&mut self, number: usize) {
        let Some(thread) = self.threads.get_mut(&number) else { return };
        self.common.env.switch_point(Access::Dispatch, None, thread.site);
        if let Some(alarm) = thread.alarm.take() {
            self.alarms.remove(alarm);
        }
        internally(|| thread.resumer.queued.swap(false, Ordering::AcqRel));
        match thread.stack.resume() {
            Step::Suspended(until) => {
                let set = |at| self.alarms.insert(at, None, thread.resumer.clone().into()).0;
                thread.alarm = until.map(set);
            }
            Step::Ended => {
                self.threads.remove(&number);
                self.common.alive.fetch_sub(1, Ordering::Relaxed);
            }
        }
    }
}
