//! The threads that wait for a turn.
//!
//! A few are kept in a plain list. The rest are grouped by class, and a decision sees one thread
//! of each of a few groups, so that its cost does not grow with the number of threads.

use super::locks::Locks;
use crate::search::random::mix;
use crate::search::{Candidate, Op};
use reloop_model::{Access, ThreadId};
use rustc_hash::FxHashMap;

const LISTED: usize = 8;
const SAMPLED_GROUPS: usize = 8;

#[derive(Default)]
pub(super) struct Ready {
    listed: Vec<Candidate>,
    groups: Vec<Group>,
    group_of_class: FxHashMap<u64, usize>,
    /// By thread: its place in its group.
    places: Vec<u32>,
}

/// Its threads can all run, or none can.
struct Group {
    key: u64,
    /// What one of them does next.
    op: Op,
    /// Never empty.
    members: Vec<Candidate>,
}

fn group_key(candidate: &Candidate) -> u64 {
    let is_lock = matches!(candidate.op.access, Access::Lock | Access::LockShared);
    mix(candidate.class, if is_lock { candidate.op.object.into() } else { 0 })
}

impl Ready {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.groups.is_empty()
    }

    pub(super) fn is_crowded(&self) -> bool {
        !self.groups.is_empty()
    }

    #[inline]
    pub(super) fn insert(&mut self, candidate: Candidate) {
        let is_listed = || self.listed.iter().any(|other| other.thread == candidate.thread);
        debug_assert!(!is_listed(), "invariant 2: a thread is in the ready set once");
        if self.listed.len() < LISTED {
            return self.listed.push(candidate);
        }
        let class = group_key(&candidate);
        let group = *self.group_of_class.entry(class).or_insert_with(|| {
            self.groups.push(Group { key: class, op: candidate.op, members: Vec::new() });
            self.groups.len() - 1
        });
        let members = &mut self.groups[group].members;
        let thread = candidate.thread.0 as usize;
        if self.places.len() <= thread {
            self.places.resize(thread + 1, 0);
        }
        self.places[thread] = members.len() as u32;
        members.push(candidate);
    }

    #[inline]
    pub(super) fn remove(&mut self, candidate: &Candidate) {
        if let Some(place) = self.listed.iter().position(|c| c.thread == candidate.thread) {
            self.listed.swap_remove(place);
            return;
        }
        let class = group_key(candidate);
        let group = self.group_of_class[&class];
        let (members, place) =
            (&mut self.groups[group].members, self.places[candidate.thread.0 as usize]);
        members.swap_remove(place as usize);
        if let Some(Candidate { thread: ThreadId(moved), .. }) = members.get(place as usize) {
            self.places[*moved as usize] = place;
        } else if members.is_empty() {
            self.groups.swap_remove(group);
            self.group_of_class.remove(&class);
            if let Some(moved) = self.groups.get(group) {
                self.group_of_class.insert(moved.key, group);
            }
        }
    }

    /// Adds those that can run to `out`: all of them, or a sample that starts at `offset`.
    #[inline(always)]
    pub(super) fn gather(&self, locks: &Locks, offset: Option<usize>, out: &mut Vec<Candidate>) {
        for candidate in &self.listed {
            if locks.allows(candidate.op) {
                out.push(*candidate);
            }
        }
        if self.is_crowded() {
            self.gather_groups(locks, offset, out);
        }
    }

    fn gather_groups(&self, locks: &Locks, offset: Option<usize>, out: &mut Vec<Candidate>) {
        let is_free = |group: &&Group| locks.allows(group.op);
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
