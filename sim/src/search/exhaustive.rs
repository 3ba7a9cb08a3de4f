//! Depth-first search of every schedule within a bound on forced switches, stalls and faults.

use super::{CLOCK, Strategy, View};
use crate::random::mix;
use reloop::platform::Odds;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Settings for [`Sim::exhaustive`](crate::Sim::exhaustive).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Exhaustive {
    pub(crate) preemptions: usize,
    pub(crate) budget: u64,
    pub(crate) reduce: bool,
}

impl Exhaustive {
    /// Every schedule with at most this many forced switches, stalls and faults in all.
    pub fn preemptions(bound: usize) -> Self {
        Self { preemptions: bound, budget: 100_000, reduce: true }
    }

    /// The most schedules to run; 100,000 by default. Spending it fails the test.
    pub fn budget(self, schedules: u64) -> Self {
        Self { budget: schedules, ..self }
    }

    /// Also runs schedules that differ only in the order of steps on different `reloop::sync`
    /// objects. Use it if blocking code also shares state through std or tokio types.
    pub fn without_reduction(self) -> Self {
        Self { reduce: false, ..self }
    }
}

/// A decision on the current path.
struct Fork {
    taken: u64,
    options: u64,
}

struct Tree {
    settings: Exhaustive,
    path: Vec<Fork>,
    depth: usize,
    spent: usize,
    /// Once a run reaches a state that was explored before, it branches no further.
    pruned: bool,
    /// The least that any run had spent on reaching each state. A state that is reached more
    /// cheaply is explored again, which keeps the reduction sound under the bound.
    seen: FxHashMap<u64, usize>,
}

/// Shared between the search and the run in progress.
#[derive(Clone)]
pub(crate) struct Explorer(Arc<Mutex<Tree>>);

impl Explorer {
    pub(crate) fn new(settings: Exhaustive) -> Self {
        let (path, seen) = Default::default();
        Self(Arc::new(Mutex::new(Tree { settings, path, depth: 0, spent: 0, pruned: false, seen })))
    }

    fn tree(&self) -> MutexGuard<'_, Tree> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Prepares to follow the current path from its start.
    pub(crate) fn rewind(&self) {
        let mut tree = self.tree();
        (tree.depth, tree.spent, tree.pruned) = (0, 0, false);
    }

    /// Moves to the next path. False if there is none.
    pub(crate) fn advance(&self) -> bool {
        let mut tree = self.tree();
        while let Some(fork) = tree.path.last_mut() {
            fork.taken += 1;
            if fork.taken < fork.options {
                return true;
            }
            tree.path.pop();
        }
        false
    }
}

impl Tree {
    fn fork(&mut self, options: u64) -> u64 {
        if self.depth == self.path.len() {
            self.path.push(Fork { taken: 0, options: if self.pruned { 1 } else { options } });
        }
        self.depth += 1;
        self.path[self.depth - 1].taken.min(options - 1)
    }

    fn can_spend(&self) -> bool {
        self.spent < self.settings.preemptions
    }

    fn note_state(&mut self, view: &View, history: u64) {
        let running = if view.would_preempt() { view.point.thread.0 } else { 0 };
        let state = mix(history, running.into());
        if self.seen.get(&state).is_some_and(|&spent| spent <= self.spent) {
            self.pruned = true;
        } else {
            self.seen.insert(state, self.spent);
        }
    }
}

impl Strategy for Explorer {
    fn pick(&mut self, view: &View) -> usize {
        let (mut tree, calm) = (self.tree(), view.calm_pick());
        if view.body_has_ended {
            return calm;
        }
        let Some(history) = view.history else {
            // The body's own loop goes last, so that the reactor's other threads are idle by then
            // and multiply nothing. An idle thread can be as late as one that has not started.
            let youngest = (0..view.candidates.len()).max_by_key(|i| view.candidates[*i].thread);
            return youngest.filter(|_| !view.would_preempt()).unwrap_or(calm);
        };
        if tree.settings.reduce && !tree.pruned && tree.depth == tree.path.len() {
            tree.note_state(view, history);
        }
        // Going on with a thread that yields costs too, or a spin loop would have no end.
        let costs = |index: usize| {
            let is_running = view.can_continue && index == 0;
            let is_stall = view.candidates[index].thread == CLOCK;
            index != calm && (view.would_preempt() || is_running || is_stall)
        };
        let others =
            (0..view.candidates.len()).filter(|&i| i != calm && (tree.can_spend() || !costs(i)));
        let options: Vec<_> = [calm].into_iter().chain(others).collect();
        let pick = options[tree.fork(options.len() as u64) as usize];
        tree.spent += usize::from(costs(pick));
        pick
    }

    fn choose(&mut self, _: &'static str, _: u32, odds: Odds) -> u64 {
        let mut tree = self.tree();
        match odds {
            Odds::Explored(options) | Odds::Fair(options) => tree.fork(options.max(1)),
            Odds::Chance(probability) if probability <= 0.0 => 0,
            Odds::Chance(probability) if probability >= 1.0 => 1,
            Odds::Fault | Odds::Chance(_) => {
                let options = 1 + u64::from(tree.can_spend());
                let value = tree.fork(options);
                tree.spent += value as usize;
                value
            }
        }
    }
}
