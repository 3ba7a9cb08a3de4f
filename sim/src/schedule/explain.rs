//! What a run records only when it is being explained: its schedule, and each step in the trace.

use super::{Detail, Recording};
use crate::search::script::Move;
use crate::search::{CLOCK, Candidate, Op, Step, View};
use crate::threads::Stack;
use reloop_model::{Access, Kind, LibraryCall, ObjectKind, Site, ThreadId, ThreadKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::panic::Location;

#[derive(Default)]
pub(super) struct Explanation {
    detail: Detail,
    moves: Vec<Move>,
    /// Every step and stall.
    turns: Vec<Step>,
    /// Whether the trace gets each step by now.
    is_tracing: bool,
    /// The virtual thread that each carrier was running at its last switch point.
    actors: FxHashMap<ThreadId, ThreadId>,
    /// Those of the steps that were surely the user's.
    earlier_sites: FxHashSet<&'static Location<'static>>,
    /// By the scheduler's number for an object: its kind, and its number among those of that kind.
    names: FxHashMap<u32, (ObjectKind, u32)>,
    counts: FxHashMap<ObjectKind, u32>,
}

impl Explanation {
    /// `None` if `detail` asks for none.
    pub(super) fn new(detail: Detail) -> Option<Self> {
        let is_wanted = detail.turns > 0 || detail.moves > 0 || detail.steps_from.is_some();
        let is_tracing = detail.steps_from == Some(0);
        is_wanted.then(|| Self { detail, is_tracing, ..Self::default() })
    }

    pub(super) fn reach_step(&mut self, step: u64) {
        self.is_tracing = self.detail.steps_from.is_some_and(|first| step >= first);
    }

    /// Whether departures from the default schedule are wanted. Finding them costs a pass over the
    /// ready threads.
    pub(super) fn wants_decisions(&self) -> bool {
        self.is_tracing || self.moves.len() < self.detail.moves
    }

    pub(super) fn add_move(&mut self, made: Move) {
        if self.moves.len() < self.detail.moves {
            self.moves.push(made);
        }
    }

    fn add_turn(&mut self, taken: &Candidate) {
        if self.turns.len() < self.detail.turns {
            self.turns.push(Step::of(taken));
        }
    }

    pub(super) fn finish(self) -> (Vec<Move>, Vec<Step>) {
        (self.moves, self.turns)
    }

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
        match actor.filter(|actor| so_far.trace().thread(*actor).kind == ThreadKind::Virtual) {
            Some(actor) => self.actors.insert(me, actor),
            None => self.actors.remove(&me),
        };
    }

    fn actor(&self, thread: ThreadId) -> ThreadId {
        self.actors.get(&thread).copied().unwrap_or(thread)
    }

    /// `view` must show every thread that can run, and not the clock. `stack` is that of the thread
    /// that ran last, if it is in code that does not know of Reloop.
    pub(super) fn decided(
        &mut self,
        view: &View,
        pick: &Candidate,
        stack: &Stack,
        now: u64,
        to: &mut Recording,
    ) {
        if view.default_pick() == pick.thread {
            return;
        }
        let (point, forced) = (view.point, view.would_preempt());
        self.add_move(Move::Run { point, thread: pick.thread, forced });
        if pick.thread == CLOCK {
            self.add_turn(pick);
        } else if forced
            && self.is_tracing
            && let Some(running) = view.running()
        {
            let (next, op) = (self.actor(pick.thread), running.op);
            let site = if op.is_external() {
                to.site_of(stack.clone())
            } else if self.is_the_reactors(op) {
                Site::caller()
            } else {
                op.site.into()
            };
            let (actor, inside) =
                (self.actor(point.thread), op.is_external().then(|| site.clone()));
            to.push(now, actor, Kind::Preempted { next, site });
            if let Some(site) = inside {
                to.push(now, actor, Kind::Inside(LibraryCall::at(site)));
            }
        }
    }

    pub(super) fn gave_turn(&mut self, pick: &Candidate, now: u64, to: &mut Recording) {
        self.add_turn(pick);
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
        if self.is_tracing && !self.is_the_reactors(op) && !op.is_external() {
            let ((on, object), access, site) = (self.name(op.object), op.access, op.site.into());
            to.push(now, self.actor(thread), Kind::Stepped { access, on, object, site });
        }
    }
}
