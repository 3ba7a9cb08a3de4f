//! What a run records only when it is being explained: its schedule, and each step in the trace.

use super::Recording;
use crate::search::script::Move;
use crate::search::{CLOCK, Candidate, Op, Step, View};
use crate::threads::Stack;
use reloop_model::{Access, Kind, LibraryCall, ObjectKind, Site, ThreadId, ThreadKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::panic::Location;

#[derive(Default)]
pub(super) struct Explanation {
    pub(super) moves: Vec<Move>,
    /// Every step and stall.
    pub(super) turns: Vec<Step>,
    /// The virtual thread that each carrier was running at its last switch point.
    actors: FxHashMap<ThreadId, ThreadId>,
    /// Those of the steps that were surely the user's.
    earlier_sites: FxHashSet<&'static Location<'static>>,
    /// By the scheduler's number for an object: its kind, and its number among those of that kind.
    names: FxHashMap<u32, (ObjectKind, u32)>,
    counts: FxHashMap<ObjectKind, u32>,
}

impl Explanation {
    #[cold]
    pub(super) fn note_object(&mut self, number: u32, kind: ObjectKind, access: Access) {
        use Access::{Lock, LockShared, TryLock, TryLockShared};
        let is_lock = matches!(access, Lock | LockShared | TryLock | TryLockShared);
        let kind = if is_lock { ObjectKind::Lock } else { kind };
        self.names.entry(number).or_insert_with(|| {
            (kind, *self.counts.entry(kind).and_modify(|count| *count += 1).or_insert(1))
        });
    }

    pub(super) fn name(&self, number: u32) -> (ObjectKind, u32) {
        self.names.get(&number).copied().unwrap_or_default()
    }

    /// At a switch point the caller is on the thread's own stack, and can ask who it is.
    pub(super) fn note_actor(&mut self, me: ThreadId, at_switch_point: bool, so_far: &Recording) {
        let actor = at_switch_point.then(reloop::platform::current_thread);
        match actor.filter(|actor| so_far.trace.thread(*actor).kind == ThreadKind::Virtual) {
            Some(actor) => self.actors.insert(me, actor),
            None => self.actors.remove(&me),
        };
    }

    fn actor(&self, thread: ThreadId) -> ThreadId {
        self.actors.get(&thread).copied().unwrap_or(thread)
    }

    /// `view` must show every thread that can run, and not the clock. `stack` is that of the thread
    /// that ran last, if it is in foreign code.
    pub(super) fn decided(
        &mut self,
        view: &View,
        pick: &Candidate,
        stack: &Stack,
        now: u64,
        to: &mut Recording,
    ) {
        if view.calm_pick() == pick.thread {
            return;
        }
        let (point, forced) = (view.point, view.would_preempt());
        self.moves.push(Move::Run { point, thread: pick.thread, forced });
        if pick.thread == CLOCK {
            self.turns.push(Step::of(pick));
        } else if forced && let Some(running) = view.running() {
            let (next, op) = (self.actor(pick.thread), running.op);
            let site = if op.is_foreign {
                to.foreign_site(stack.clone())
            } else if self.is_the_reactors(op) {
                Site::caller()
            } else {
                op.site.into()
            };
            let (actor, inside) = (self.actor(point.thread), op.is_foreign.then(|| site.clone()));
            to.push(now, actor, Kind::Preempted { next, site });
            if let Some(site) = inside {
                to.push(now, actor, Kind::Inside(LibraryCall::at(site)));
            }
        }
    }

    pub(super) fn gave_turn(&mut self, pick: &Candidate, now: u64, to: &mut Recording) {
        self.turns.push(Step::of(pick));
        self.stepped(pick.thread, pick.op, now, to);
    }

    /// When the reactor fires a timer or delivers a result, it gives the place that asked for that.
    fn is_the_reactors(&self, op: Op) -> bool {
        self.could_be_the_reactors(op) && self.earlier_sites.contains(op.site)
    }

    fn could_be_the_reactors(&self, op: Op) -> bool {
        op.access == Access::Write
            && matches!(self.name(op.object).0, ObjectKind::Timer | ObjectKind::Completion)
    }

    pub(super) fn stepped(&mut self, thread: ThreadId, op: Op, now: u64, to: &mut Recording) {
        if !self.could_be_the_reactors(op) {
            self.earlier_sites.insert(op.site);
        }
        if !self.is_the_reactors(op) && !op.is_foreign {
            let ((on, object), access, site) = (self.name(op.object), op.access, op.site.into());
            to.push(now, self.actor(thread), Kind::Stepped { access, on, object, site });
        }
    }
}
