//! Letting probes overlap.
//!
//! Work takes no virtual time, so a probe with no switch point inside would never be open on two
//! threads at once. In some runs, a thread that opens one therefore waits until no other can run.
//! That gives the highest peak that the code allows, which switches at random would seldom reach.

use super::{Blocked, Guide, Phase, Scheduler};
use crate::threads::Engine;
use reloop::platform::{Odds, current_thread};
use reloop_model::Kind;
use std::panic::Location;

const CHOICE: &str = "threads linger in their probes";
const ONE_SEED_IN: u64 = 4;
const MOST_LINGERINGS: u32 = 10_000;

impl Scheduler {
    /// The calling thread has begun work of unknown length.
    pub(crate) fn linger(&self, site: &'static Location<'static>) {
        // Elsewhere it could hold a lock or a thread-local that the next thread really needs.
        let is_safe = cfg!(captures) && self.setting.engine != Engine::SharedLocals;
        let odds = match self.plan.guide {
            _ if !is_safe || std::thread::panicking() => return,
            Guide::Seed if self.plan.seed % ONE_SEED_IN == ONE_SEED_IN - 1 => Odds::Chance(1.0),
            Guide::Seed | Guide::Profile => return,
            _ => Odds::Fault,
        };
        let actor = current_thread();
        let Some((mut state, me)) = self.caller() else { return };
        let is_alone = !state.has_ready_thread() && state.deadlines.next().is_none();
        if is_alone || state.phase != Phase::Running || self.plan.is_careful {
            return;
        }
        if state.recording.lingerings_left.is_none() {
            let value = state.choose(CHOICE, odds);
            if value != 0 {
                let chose = Kind::Chose { label: CHOICE.into(), value, site: site.into() };
                state.record(self.now(), actor, chose);
                state.decider.strategy.begin_lingering();
            }
            state.recording.lingerings_left = Some(if value == 0 { 0 } else { MOST_LINGERINGS });
        }
        if let Some(left @ 1..) = state.recording.lingerings_left {
            state.recording.lingerings_left = Some(left - 1);
            state.note_point_in_plain_code(me);
            state.decider.allow_another_step();
            state.block(me, Blocked::Spin, Some(self.now()));
            let next = state.give_way(me, None, self.now());
            drop(self.follow(state, me, next));
        }
    }
}
