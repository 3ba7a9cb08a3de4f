//! What a run records only when it is being explained: its schedule, and each step in the trace.

use crate::recording::Recording;
use crate::search::script::Move;
use crate::search::{CLOCK, Candidate, Op, View};
use reloop_model::{Access, Kind, ThreadId, ThreadKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::panic::Location;

#[derive(Default)]
pub(super) struct Explanation {
    pub(super) moves: Vec<Move>,
    /// Every step and stall.
    pub(super) turns: Vec<Candidate>,
    /// The virtual thread that each carrier was running at its last switch point.
    actors: FxHashMap<ThreadId, ThreadId>,
    /// The reactor's own writes for a piece of work bear the place that handed the work out.
    post_sites: FxHashSet<&'static Location<'static>>,
}

impl Explanation {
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

    /// `view` must show every thread that can run, and not the clock.
    pub(super) fn decided(&mut self, view: &View, pick: &Candidate, now: u64, to: &mut Recording) {
        if view.candidates[view.calm_pick()].thread == pick.thread {
            return;
        }
        let (point, forced) = (view.point, view.would_preempt());
        self.moves.push(Move::Run { point, thread: pick.thread, forced });
        if pick.thread == CLOCK {
            self.turns.push(*pick);
        } else if forced {
            let (next, site) = (self.actor(pick.thread), view.candidates[0].op.site.into());
            to.push(now, self.actor(point.thread), Kind::Preempted { next, site });
        }
    }

    pub(super) fn gave_turn(&mut self, pick: &Candidate, now: u64, to: &mut Recording) {
        self.turns.push(*pick);
        self.stepped(pick.thread, pick.op, now, to);
    }

    pub(super) fn stepped(&mut self, thread: ThreadId, op: Op, now: u64, to: &mut Recording) {
        let Op { access, object, site } = op;
        if access == Access::Post {
            self.post_sites.insert(site);
        }
        if access != Access::Write || !self.post_sites.contains(site) {
            to.push(now, self.actor(thread), Kind::Stepped { access, object, site: site.into() });
        }
    }
}
