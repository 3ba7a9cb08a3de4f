//! The changes of names that a crash could still undo.
//!
//! ext4 and XFS write these in order, but btrfs syncs one directory with only what that needs. So a
//! sync settles the changes in its directory and those that they build on, and a crash undoes the
//! latest of the rest.

use super::node::NodeId;
use super::{Caller, FileSystem};
use crate::os::net::{HostId, TEST_HOST};
use crate::os::real::files as real;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

pub(super) type ChangeId = u64;

/// A name in a directory, and what it names.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) directory: NodeId,
    pub(super) name: OsString,
    pub(super) node: Option<NodeId>,
}

/// One call's change of names, which is kept or undone as a whole.
struct Change {
    host: HostId,
    what: String,
    before: Vec<Entry>,
    /// The earlier changes without which it would make no sense.
    needs: Vec<ChangeId>,
    /// Whether a file that it names has been synced since, which btrfs takes to cover the name.
    names_synced_file: bool,
}

#[derive(Default)]
pub(super) struct Journal {
    unsynced: BTreeMap<ChangeId, Change>,
    next: ChangeId,
    by_directory: BTreeSet<(NodeId, ChangeId)>,
    last_by_name: BTreeMap<(NodeId, OsString), ChangeId>,
    last_move_of_directory: Option<ChangeId>,
}

impl Journal {
    /// Stands for all the changes so far.
    pub(super) fn mark(&self) -> ChangeId {
        self.next
    }

    /// Those before `mark`, in `directory` or in any.
    pub(super) fn changes(&self, directory: Option<NodeId>, mark: ChangeId) -> Vec<ChangeId> {
        match directory {
            Some(id) => self.by_directory.range((id, 0)..(id, mark)).map(|it| it.1).collect(),
            None => self.unsynced.range(..mark).map(|(id, _)| *id).collect(),
        }
    }

    pub(super) fn changes_of(&self, host: HostId, of_synced_files: bool) -> Vec<ChangeId> {
        let is_wanted = |it: &Change| it.host == host && (it.names_synced_file || !of_synced_files);
        self.unsynced.iter().filter(|(_, it)| is_wanted(it)).map(|(id, _)| *id).collect()
    }

    pub(super) fn note_synced_file(&mut self, named_by: ChangeId) {
        if let Some(change) = self.unsynced.get_mut(&named_by) {
            change.names_synced_file = true;
        }
    }

    fn take(&mut self, id: ChangeId) -> Option<Change> {
        let change = self.unsynced.remove(&id)?;
        for Entry { directory, name, .. } in &change.before {
            self.by_directory.remove(&(*directory, id));
            let key = (*directory, name.clone());
            if self.last_by_name.get(&key) == Some(&id) {
                self.last_by_name.remove(&key);
            }
        }
        Some(change)
    }
}

impl FileSystem {
    /// Makes each entry, as it is `now`, name another node or none.
    pub(super) fn change_names(
        &mut self,
        caller: &Caller,
        what: impl FnOnce(&Self) -> String,
        edits: &[(Entry, Option<NodeId>)],
    ) {
        let (volume, before) =
            (edits[0].0.directory, Vec::from_iter(edits.iter().map(|it| it.0.clone())));
        let host = self.region(volume).host().unwrap_or(caller.host);
        let what = if host == TEST_HOST { String::new() } else { what(self) };
        let id = self.volume_of(volume).journal.next;
        let needs = self.needs_of(id, edits);
        for node in before.iter().filter_map(|entry| entry.node) {
            self.nodes[node].undoable_names += 1;
        }
        for (entry, new) in edits {
            self.set_entry(entry, *new);
            self.nodes[entry.directory].times.note_write(caller.date);
            entry.node.iter().chain(new).for_each(|it| self.nodes[*it].times.changed = caller.date);
            new.iter().for_each(|node| self.nodes[*node].named_by = Some(id));
        }

        let journal = &mut self.volume_of(volume).journal;
        for Entry { directory, name, .. } in &before {
            journal.by_directory.insert((*directory, id));
            journal.last_by_name.insert((*directory, name.clone()), id);
        }
        // What another host has built on can no longer be undone alone.
        let is_foreign =
            |id: &&ChangeId| journal.unsynced.get(id).is_some_and(|it| it.host != host);
        let mut safe = Vec::from_iter(needs.iter().filter(is_foreign).copied());
        safe.extend((host == TEST_HOST).then_some(id));
        journal.unsynced.insert(id, Change { host, what, before, needs, names_synced_file: false });
        journal.next += 1;
        self.settle_names(volume, safe);
    }

    fn needs_of(&mut self, id: ChangeId, edits: &[(Entry, Option<NodeId>)]) -> Vec<ChangeId> {
        let mut needs = Vec::new();
        for (Entry { directory, name, node: old }, new) in edits {
            let nodes = [Some(*directory), *old, *new].into_iter().flatten();
            needs.extend(nodes.filter_map(|node| self.nodes[node].named_by));
            let moved = old.filter(|old| self.nodes[*old].is_directory());
            let journal = &mut self.volume_of(*directory).journal;
            needs.extend(journal.last_by_name.get(&(*directory, name.clone())));
            if moved.is_some() {
                needs.extend(journal.changes(moved, id));
            }
            // Undoing only the earlier of two such moves could put a directory inside itself.
            if moved.is_some() && edits.iter().any(|(it, _)| it.directory != *directory) {
                needs.extend(journal.last_move_of_directory.replace(id));
            }
        }
        needs
    }

    fn set_entry(&mut self, entry: &Entry, new: Option<NodeId>) {
        let Entry { directory, name, node: old } = entry;
        self.note_change(*directory);
        let has_real = |path: &std::path::Path| real::status(&path.join(name), false).is_ok();
        let parent = &mut self.nodes[*directory];
        if new.is_some() || parent.real_path().is_some_and(has_real) {
            parent.entries.insert(name.clone(), new);
        } else {
            parent.entries.remove(name);
        }
        if let Some(new) = new {
            self.note_change(new);
            self.update(new, |node| {
                (node.links, node.home) = (node.links + 1, (*directory, name.clone()))
            });
        }
        if let Some(old) = *old {
            self.note_change(old);
            self.update(old, |node| node.links = node.links.saturating_sub(1));
        }
    }

    fn forget(&mut self, change: &Change) {
        for node in change.before.iter().filter_map(|entry| entry.node) {
            self.update(node, |node| node.undoable_names -= 1);
        }
    }

    /// Makes `changes` safe, with all that they need. They are on the volume of the node `beside`.
    pub(super) fn settle_names(&mut self, beside: NodeId, mut changes: Vec<ChangeId>) {
        while let Some(id) = changes.pop() {
            if let Some(change) = self.volume_of(beside).journal.take(id) {
                self.forget(&change);
                changes.extend(change.needs);
            }
        }
    }

    pub(super) fn settle_name_of(&mut self, id: NodeId) {
        self.settle_names(id, Vec::from_iter(self.nodes[id].named_by));
    }

    /// No unsynced change may need it. Returns what it was, unless it is safe by now.
    pub(super) fn undo(&mut self, beside: NodeId, id: ChangeId) -> Option<String> {
        let change = self.volume_of(beside).journal.take(id)?;
        for entry in change.before.iter().rev() {
            let node = self.nodes[entry.directory].entries.get(&entry.name).copied().flatten();
            self.set_entry(&Entry { node, ..entry.clone() }, entry.node);
        }
        self.forget(&change);
        Some(change.what)
    }
}
