//! Stopping all the threads of a host, for a while or for good.
//!
//! A frozen thread simply gets no turn, so a crash runs none of its code, not even a destructor.

use super::state::{Blocked, SimThread, State, Status};
use super::{Pacing, Points, Scheduler};
use crate::search::Op;
use reloop_model::{Access, Kind, Text, ThreadId};
use std::collections::BTreeMap;

const MOST_TURNS_TO_START: u32 = 10_000;
/// In nanoseconds.
const LONGEST_START: u64 = 1_000_000_000;

/// One life of one host. The default is the test's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Process {
    number: u32,
    host: u32,
}

impl Process {
    pub(crate) fn host(self) -> usize {
        self.host as usize
    }
}

#[derive(Default)]
pub(super) struct Processes {
    started: u32,
    frozen: Vec<Process>,
    settling: Vec<Process>,
    /// Each with the time at which it counts as started, whatever it is doing.
    starting: Vec<(Process, u64)>,
}

impl Scheduler {
    /// A switch point at which the caller's host does not end, since the caller may hold a lock
    /// that is in a static, and so is shared by all hosts.
    #[track_caller]
    pub(crate) fn passing_point(&self, access: Access) {
        let mark = |is_passing| {
            if let Some(thread) = self.lock().running_thread() {
                thread.is_passing = is_passing;
            }
        };
        mark(true);
        self.foreign_point(access, Points::Calls);
        mark(false);
    }

    /// Lets the threads of `process` that were preempted at an atomic or a passing point go on to
    /// another kind of switch point. Hosts share one heap, so one that stopped inside a lock could hold up
    /// the rest.
    pub(crate) fn settle(&self, process: Process) {
        if self.plan.points < Points::Calls || std::thread::panicking() {
            return;
        }
        self.lock().processes.settling.push(process);
        while self.lock().must_wait_for(process) {
            self.foreign_point(Access::Yield, Points::Calls);
        }
        let settling = &mut self.lock().processes.settling;
        if let Some(place) = settling.iter().position(|other| *other == process) {
            settling.remove(place);
        }
    }

    /// Lets `process` run until each of its threads waits, or for a while if one never does. No time
    /// passes, so it may still be [starting](State::is_starting).
    pub(crate) fn let_start(&self, process: Process) {
        self.lock().processes.starting.push((process, self.now() + LONGEST_START));
        let began = self.now();
        for _ in 0..MOST_TURNS_TO_START {
            let is_taking_time = self.plan.pacing == Pacing::Work && self.now() > began;
            if is_taking_time || !self.lock().has_thread(process, |it| matches!(it, Status::Ready))
            {
                break;
            }
            self.foreign_point(Access::Yield, Points::Calls);
        }
    }
}

impl State {
    pub(crate) fn new_process(&mut self, host: usize) -> Process {
        self.processes.started += 1;
        Process { number: self.processes.started, host: host as u32 }
    }

    /// For a thread that has not begun.
    pub(crate) fn join_process(&mut self, id: ThreadId, process: Process) {
        let is_frozen = self.processes.frozen.contains(&process);
        let thread = self.thread(id);
        (thread.process, thread.is_frozen) = (process, is_frozen);
    }

    pub(crate) fn join_own_process(&mut self, id: ThreadId) {
        let process = self.own_process();
        self.join_process(id, process);
    }

    /// The running thread's.
    pub(crate) fn own_process(&self) -> Process {
        self.current.map_or_else(Process::default, |id| self.threads[id.0 as usize].process)
    }

    /// If the caller is one of its threads, that stops at its next switch point.
    pub(crate) fn freeze(&mut self, process: Process, for_good: bool, now: u64) {
        self.processes.frozen.push(process);
        for id in self.threads_of(process) {
            let thread = self.thread(id);
            if let (false, Status::Ready) = (thread.is_frozen, thread.status) {
                self.decider.ready.remove(id);
            }
            self.thread(id).is_frozen = true;
            self.record(now, id, Kind::Frozen { for_good });
        }
        if for_good {
            self.end_probes(process, now);
        }
    }

    pub(crate) fn thaw(&mut self, process: Process, now: u64) {
        self.processes.frozen.retain(|other| *other != process);
        for id in self.threads_of(process) {
            let thread = self.thread(id);
            let was_frozen = std::mem::take(&mut thread.is_frozen);
            if let (true, Status::Ready) = (was_frozen, thread.status) {
                self.decider.add_ready(id);
            }
            self.record(now, id, Kind::Thawed);
        }
    }

    /// Whether `host` has been told to start, and has since waited for nothing but its disk.
    pub(crate) fn is_starting(&mut self, host: usize, now: u64) -> bool {
        let is_busy = |it| matches!(it, Status::Ready | Status::Blocked(Blocked::Disk));
        let mut starting = std::mem::take(&mut self.processes.starting);
        starting.retain(|(process, limit)| now < *limit && self.has_thread(*process, is_busy));
        self.processes.starting = starting;
        self.processes.starting.iter().any(|(process, _)| process.host() == host)
    }

    fn has_thread(&self, process: Process, is_wanted: fn(Status) -> bool) -> bool {
        let mut threads = self.threads.iter().filter(|it| it.process == process && !it.is_frozen);
        !self.has_stopped() && threads.any(|thread| is_wanted(thread.status))
    }

    pub(super) fn is_settling(&self, process: Process) -> bool {
        self.processes.settling.contains(&process)
    }

    fn must_wait_for(&self, process: Process) -> bool {
        let is_preempted = |(id, thread): (ThreadId, &SimThread)| {
            let is_preemption = |op: Op| op.is_atomic() && op.access != Access::Yield;
            self.next_op(id).is_some_and(|op| thread.is_passing || is_preemption(op))
        };
        let threads = self.thread_ids().zip(&self.threads);
        let mut threads = threads.filter(|(_, it)| it.process == process && !it.is_frozen);
        self.current.is_some() && !self.has_stopped() && threads.any(is_preempted)
    }

    fn threads_of(&self, process: Process) -> Vec<ThreadId> {
        let threads = (0..).map(ThreadId).zip(&self.threads);
        threads.filter(|(_, t)| t.process == process && !t.is_done()).map(|(id, _)| id).collect()
    }

    /// Left open, they would seem to overlap those of the host's next life.
    fn end_probes(&mut self, process: Process, now: u64) {
        let mut open = BTreeMap::<&Text, Vec<ThreadId>>::new();
        let events = self.recording.trace.events.iter();
        for event in events.filter(|event| self.threads[event.thread.0 as usize].process == process)
        {
            match &event.kind {
                Kind::ProbeEntered { label, .. } => {
                    open.entry(label).or_default().push(event.thread)
                }
                Kind::ProbeExited { label } => _ = open.get_mut(label).and_then(Vec::pop),
                _ => {}
            }
        }
        let open: Vec<_> = open.into_iter().map(|(label, on)| (label.clone(), on)).collect();
        for (label, threads) in open {
            for thread in threads {
                self.record(now, thread, Kind::ProbeExited { label: label.clone() });
            }
        }
    }
}
