//! The bytes of one file: what a read sees, what is safely on the disk, and the edits between them.

use super::fate::Fate;
use super::image::{Image, SECTOR, Sector, cut_sector, part_in, sectors_of};
use crate::os::net::{HostId, TEST_HOST};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// Edits are numbered in the order in which they were made.
pub(super) type EditId = u64;

#[derive(Clone)]
enum Action {
    Resize(u64),
    /// A whole sector as it was after a write, or a hole, and where the write ended in the file.
    Write {
        index: u64,
        sector: Option<Sector>,
        end: u64,
    },
}

struct Edit {
    action: Action,
    /// Whose crash may lose it. The test's own host never crashes.
    host: HostId,
    /// The first edit of the call that made it.
    call: EditId,
}

/// What a crash could change.
struct Unsynced {
    durable: Image,
    edits: BTreeMap<EditId, Edit>,
    /// The same edits, so that a sync of a range need not look at the others.
    by_sector: BTreeSet<(u64, EditId)>,
    resizes: BTreeSet<EditId>,
}

#[derive(Default)]
pub(super) struct Contents {
    current: Image,
    /// `None` until a host that can crash has made an edit.
    unsynced: Option<Box<Unsynced>>,
    next_edit: EditId,
    /// A sync of the whole file has covered the edits before this one.
    synced_until: EditId,
    has_failed_sync: bool,
}

impl Action {
    fn apply(self, image: &mut Image) {
        match self {
            Self::Resize(length) => image.resize(length),
            Self::Write { index, sector, end } => image.put(index, sector, end),
        }
    }
}

impl Unsynced {
    fn new(durable: Image) -> Box<Self> {
        let (edits, by_sector, resizes) = Default::default();
        Box::new(Self { durable, edits, by_sector, resizes })
    }

    fn add(&mut self, id: EditId, edit: Edit) {
        match edit.action {
            Action::Resize(_) => self.resizes.insert(id),
            Action::Write { index, .. } => self.by_sector.insert((index, id)),
        };
        self.edits.insert(id, edit);
    }

    fn take(&mut self, id: EditId) -> Option<Action> {
        let action = self.edits.remove(&id)?.action;
        match action {
            Action::Resize(_) => self.resizes.remove(&id),
            Action::Write { index, .. } => self.by_sector.remove(&(index, id)),
        };
        Some(action)
    }

    fn writes_to(&self, sectors: Range<u64>, before: EditId) -> Vec<EditId> {
        let writes = self.by_sector.range((sectors.start, 0)..(sectors.end, 0));
        writes.map(|(_, id)| *id).filter(|id| *id < before).collect()
    }

    /// If the write `has_failed`, Linux still shows its bytes, but never tries it again.
    fn settle(&mut self, id: EditId, has_failed: bool) {
        match self.take(id) {
            Some(Action::Write { end, .. }) if has_failed => {
                self.durable.length = self.durable.length.max(end);
            }
            Some(Action::Resize(length)) => {
                self.cut_writes(id, length);
                self.durable.resize(length);
            }
            Some(write) => write.apply(&mut self.durable),
            None => {}
        }
    }

    /// A cut has reached the disk ahead of some earlier writes, which must not undo it.
    fn cut_writes(&mut self, before: EditId, length: u64) {
        if self.edits.range(..before).next().is_none() {
            return;
        }
        for id in self.writes_to(length / SECTOR..u64::MAX, before) {
            match self.edits.get_mut(&id).map(|edit| &mut edit.action) {
                Some(Action::Write { index, sector, end }) if *index * SECTOR < length => {
                    sector.iter_mut().for_each(|sector| cut_sector(sector, length));
                    *end = length.min(*end);
                }
                _ => _ = self.take(id),
            }
        }
    }
}

impl Contents {
    pub(super) fn of_real_file(length: u64) -> Self {
        Self {
            current: Image { length, real_length: length, ..Image::default() },
            ..Self::default()
        }
    }

    pub(super) fn image(&self) -> &Image {
        &self.current
    }

    pub(super) fn length(&self) -> u64 {
        self.current.length
    }

    pub(super) fn was_edited(&self) -> bool {
        self.next_edit > 0
    }

    pub(super) fn is_dirty(&self) -> bool {
        self.next_edit > self.synced_until
    }

    pub(super) fn may_differ_from_disk(&self) -> bool {
        self.is_dirty() || self.has_failed_sync
    }

    /// Stands for all the edits so far.
    pub(super) fn mark(&self) -> EditId {
        self.next_edit
    }

    fn edit(&mut self, host: HostId, call: EditId, action: Action) {
        if host != TEST_HOST && self.unsynced.is_none() {
            self.unsynced = Some(Unsynced::new(self.current.clone()));
        }
        match &mut self.unsynced {
            Some(unsynced) if host == TEST_HOST && unsynced.edits.is_empty() => {
                action.clone().apply(&mut unsynced.durable);
            }
            Some(unsynced) => {
                unsynced.add(self.next_edit, Edit { action: action.clone(), host, call })
            }
            None => {}
        }
        action.apply(&mut self.current);
        self.next_edit += 1;
    }

    /// The sector at `index`, with `bytes` put into its `part`.
    fn patched(
        &self,
        real: Option<&Path>,
        index: u64,
        part: Range<usize>,
        bytes: &[u8],
    ) -> Result<Sector, i32> {
        let mut sector = [0; SECTOR as usize];
        match self.current.sectors.get(&index) {
            _ if part.len() == sector.len() => {}
            Some(old) => sector = **old,
            None => _ = self.current.read(real, index * SECTOR, &mut sector)?,
        }
        sector[part.clone()].copy_from_slice(&bytes[..part.len()]);
        Ok(Arc::new(sector))
    }

    /// Takes at most `free` new sectors, and returns how many bytes that was enough for.
    pub(super) fn write(
        &mut self,
        host: HostId,
        real: Option<&Path>,
        offset: u64,
        bytes: &[u8],
        mut free: u64,
    ) -> Result<usize, i32> {
        let (call, range, mut written) = (self.next_edit, offset..offset + bytes.len() as u64, 0);
        for index in sectors_of(&range) {
            if free < range.end.div_ceil(SECTOR) - index
                && !self.current.sectors.contains_key(&index)
            {
                let Some(left) = free.checked_sub(1) else { break };
                free = left;
            }
            let part = part_in(index, &range);
            let sector = Some(self.patched(real, index, part.clone(), &bytes[written..])?);
            written += part.len();
            self.edit(host, call, Action::Write { index, sector, end: offset + written as u64 });
        }
        Ok(written)
    }

    /// Makes `bytes` zeros, and frees the sectors that lie wholly within them.
    pub(super) fn punch(
        &mut self,
        host: HostId,
        real: Option<&Path>,
        bytes: Range<u64>,
    ) -> Result<(), i32> {
        let (call, all) = (self.next_edit, sectors_of(&bytes));
        let mut used = BTreeSet::from_iter(self.current.sectors.range(all.clone()).map(|it| *it.0));
        used.extend(all.start..all.end.min(self.current.real_length.div_ceil(SECTOR)));
        for index in used {
            let part = part_in(index, &bytes);
            let sector = (part.len() < SECTOR as usize)
                .then(|| self.patched(real, index, part, &[0; SECTOR as usize]));
            self.edit(host, call, Action::Write { index, sector: sector.transpose()?, end: 0 });
        }
        Ok(())
    }

    pub(super) fn resize(&mut self, host: HostId, length: u64) {
        if length != self.length() {
            self.edit(host, self.next_edit, Action::Resize(length));
        }
    }

    /// Ends a sync that began at `mark`. One of some `bytes` alone also covers each `ftruncate`,
    /// since the file's length is needed to find them.
    pub(super) fn settle(&mut self, mark: EditId, bytes: Option<&Range<u64>>, has_failed: bool) {
        if bytes.is_none() {
            self.synced_until = self.synced_until.max(mark);
        }
        self.has_failed_sync |= has_failed;
        let Some(unsynced) = &mut self.unsynced else { return };
        let mut covered = match bytes {
            None => Vec::from_iter(unsynced.edits.range(..mark).map(|(id, _)| *id)),
            Some(bytes) => unsynced.writes_to(sectors_of(bytes), mark),
        };
        covered.extend(unsynced.resizes.range(..mark).filter(|_| bytes.is_some()));
        covered.sort_unstable();
        covered.into_iter().for_each(|id| unsynced.settle(id, has_failed));
    }

    /// How many edits a crash of `host` could lose, and how many calls made them.
    pub(super) fn at_risk(&self, host: HostId) -> (u64, u64) {
        let edits = self.unsynced.iter().flat_map(|it| it.edits.values());
        let mut calls = Vec::from_iter(edits.filter(|it| it.host == host).map(|it| it.call));
        let edits = calls.len();
        calls.dedup();
        (edits as u64, calls.len() as u64)
    }

    /// Leaves what `fate` keeps of the edits of `host`, and all those of the other hosts. Returns
    /// the image that it replaces.
    pub(super) fn lose_power(&mut self, host: HostId, fate: &Fate) -> Image {
        let Some(old) = self.unsynced.take() else { return self.current.clone() };
        let (mut image, mut left) = (old.durable.clone(), Unsynced::new(old.durable));
        // A write beyond a cut goes to new blocks, which the file has only if the cut was kept.
        let (mut length, mut length_then, mut lost_cut) = (image.length, image.length, u64::MAX);
        let (mut nth_edit, mut calls, mut last_call) = (0, 0, None);
        for (id, mut edit) in old.edits {
            let (mut keeps_bytes, mut keeps_length) = (true, true);
            if edit.host == host {
                calls += u64::from(last_call.replace(edit.call) != Some(edit.call));
                keeps_bytes = fate.keeps_sector(nth_edit, calls - 1);
                keeps_length = fate.keeps_length(nth_edit, calls - 1);
                (edit.host, nth_edit) = (TEST_HOST, nth_edit + 1);
                if let Action::Write { index, .. } = edit.action {
                    keeps_bytes &= index < lost_cut.div_ceil(SECTOR);
                }
            }
            match &mut edit.action {
                Action::Resize(new) => {
                    if !keeps_length && *new < length_then {
                        lost_cut = lost_cut.min(*new);
                    }
                    (length_then, keeps_bytes) = (*new, keeps_length);
                    length = if keeps_length { *new } else { length };
                }
                Action::Write { end, .. } => {
                    length_then = length_then.max(*end);
                    length = if keeps_length { length.max(*end) } else { length };
                }
            }
            if keeps_bytes {
                edit.action.clone().apply(&mut image);
                left.add(id, edit);
            }
        }
        image.resize(length);
        if left.edits.values().all(|edit| edit.host == TEST_HOST) {
            (left, self.synced_until) = (Unsynced::new(image.clone()), self.next_edit);
        } else {
            let (action, call) = (Action::Resize(length), self.next_edit);
            left.add(call, Edit { action, host: TEST_HOST, call });
            self.next_edit += 1;
        }
        (self.unsynced, self.has_failed_sync) = (Some(left), false);
        std::mem::replace(&mut self.current, image)
    }
}
