//! The threads that wait for a turn.
//!
//! A few are kept in a plain list. The rest are grouped by class, and a decision sees one thread
//! of each of a few groups, so that its cost does not grow with the number of threads.

use super::locks::{Locks, Need};
use crate::search::random::mix;
use crate::search::{Candidate, Candidates};
use reloop_model::{Access, ThreadId};
use rustc_hash::FxHashMap;

const LISTED: usize = 8;
const SAMPLED_GROUPS: usize = 8;

pub(super) struct Ready {
    /// By thread, the clock included: what it was last ready to do.
    candidates: Vec<Candidate>,
    /// By thread: its place in the list, or in its group.
    places: Vec<u32>,
    listed: Vec<(ThreadId, Need)>,
    groups: Vec<Group>,
    group_of_class: FxHashMap<u64, usize>,
}

/// Its threads can all run, or none can.
struct Group {
    key: u64,
    need: Need,
    /// Never empty.
    members: Vec<ThreadId>,
}

fn group_key(candidate: &Candidate) -> u64 {
    let is_lock = matches!(candidate.op.access, Access::Lock | Access::LockShared);
    mix(candidate.class, if is_lock { candidate.op.object.into() } else { 0 })
}

impl Ready {
    /// It has room for `threads`, and knows only the clock.
    pub(super) fn new(threads: usize) -> Self {
        let mut ready = Self {
            candidates: Vec::with_capacity(threads),
            places: Vec::with_capacity(threads),
            listed: Vec::with_capacity(LISTED),
            groups: Vec::new(),
            group_of_class: FxHashMap::default(),
        };
        ready.register_thread();
        ready
    }

    /// Makes a place for the thread with the next id.
    pub(super) fn register_thread(&mut self) {
        self.candidates.push(Candidate::clock(0));
        self.places.push(0);
    }

    #[inline(always)]
    pub(super) fn candidate(&self, thread: ThreadId) -> &Candidate {
        &self.candidates[thread.0 as usize]
    }

    #[inline(always)]
    pub(super) fn candidates<'a>(&'a self, threads: &'a [ThreadId]) -> Candidates<'a> {
        Candidates { threads, by_thread: &self.candidates }
    }

    /// For a thread that is not in the set.
    #[inline(always)]
    pub(super) fn describe(&mut self, candidate: Candidate) {
        self.candidates[candidate.thread.0 as usize] = candidate;
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.groups.is_empty()
    }

    /// Whether it is quick to see that none of them can run.
    #[inline(always)]
    pub(super) fn is_plainly_stuck(&self, locks: &Locks) -> bool {
        !self.is_crowded() && !self.listed.iter().any(|(_, need)| locks.meets(*need))
    }

    /// Whether none of them has anything to do but to yield.
    pub(super) fn are_all_yielding(&self) -> bool {
        let yields = |thread| self.candidate(thread).op.access == Access::Yield;
        self.listed.iter().all(|(thread, _)| yields(*thread))
            && self.groups.iter().all(|group| yields(group.members[0]))
    }

    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        !self.groups.is_empty()
    }

    /// The thread must have been [described](Self::describe).
    #[inline(always)]
    pub(super) fn insert(&mut self, thread: ThreadId) {
        let is_listed = || self.listed.iter().any(|(other, _)| *other == thread);
        debug_assert!(!is_listed(), "invariant 2: a thread is ready once");
        if self.listed.len() < LISTED {
            self.places[thread.0 as usize] = self.listed.len() as u32;
            self.listed.push((thread, Need::of(self.candidate(thread).op)));
        } else {
            self.insert_in_group(thread);
        }
    }

    fn insert_in_group(&mut self, thread: ThreadId) {
        let candidate = &self.candidates[thread.0 as usize];
        let key = group_key(candidate);
        let group = *self.group_of_class.entry(key).or_insert_with(|| {
            self.groups.push(Group { key, need: Need::of(candidate.op), members: Vec::new() });
            self.groups.len() - 1
        });
        let members = &mut self.groups[group].members;
        self.places[thread.0 as usize] = members.len() as u32;
        members.push(thread);
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, thread: ThreadId) {
        let place = self.places[thread.0 as usize];
        if self.listed.get(place as usize).is_some_and(|(listed, _)| *listed == thread) {
            let (last, _) = self.listed[self.listed.len() - 1];
            self.places[last.0 as usize] = place;
            self.listed.swap_remove(place as usize);
        } else {
            self.remove_from_group(thread, place);
        }
    }

    fn remove_from_group(&mut self, thread: ThreadId, place: u32) {
        let key = group_key(self.candidate(thread));
        let group = self.group_of_class[&key];
        let members = &mut self.groups[group].members;
        members.swap_remove(place as usize);
        if let Some(moved) = members.get(place as usize) {
            self.places[moved.0 as usize] = place;
        } else if members.is_empty() {
            self.groups.swap_remove(group);
            self.group_of_class.remove(&key);
            if let Some(moved) = self.groups.get(group) {
                self.group_of_class.insert(moved.key, group);
            }
        }
    }

    /// Adds those that can run to `out`: all of them, or a sample that starts at `offset`.
    #[inline(always)]
    pub(super) fn gather(&self, locks: &Locks, offset: Option<usize>, out: &mut Vec<ThreadId>) {
        for (thread, need) in &self.listed {
            if locks.meets(*need) {
                out.push(*thread);
            }
        }
        if self.is_crowded() {
            self.gather_groups(locks, offset, out);
        }
    }

    fn gather_groups(&self, locks: &Locks, offset: Option<usize>, out: &mut Vec<ThreadId>) {
        let is_free = |group: &&Group| locks.meets(group.need);
        let Some(offset) = offset else {
            return out.extend(self.groups.iter().filter(is_free).flat_map(|group| &group.members));
        };
        let (before, after) = self.groups.split_at(offset % self.groups.len());
        let member = (offset / self.groups.len()) as u32;
        for Group { members, .. } in after.iter().chain(before).filter(is_free).take(SAMPLED_GROUPS)
        {
            out.push(members[(member % members.len() as u32) as usize]);
        }
    }
}
