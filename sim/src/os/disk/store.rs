//! The volumes of all the hosts, their open files, and what the end of a host does to them.

use super::Disks;
use super::contents::{FATES, SECTOR};
use super::locks::Owner;
use super::volume::{Node, NodeId, Volume};
use crate::os::World;
use crate::os::net::{Fabric, HostId};
use crate::schedule::Blocked;
use reloop::platform::Odds;
use reloop_model::ThreadId;
use slab::Slab;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::panic::Location;
use std::sync::Arc;

pub(crate) type HandleId = usize;

/// Of the changes of names that one crash undoes, the timeline shows this many.
const MOST_UNDONE_ROWS: usize = 4;

/// What `open` makes.
#[derive(Clone)]
pub(super) struct Handle {
    pub(super) host: HostId,
    pub(super) node: NodeId,
    pub(super) flags: i32,
    pub(super) position: u64,
    /// For a directory: the last name that has been listed.
    pub(super) listed: Option<OsString>,
    /// Its process has ended, but a static may still have it.
    pub(super) is_dead: bool,
}

#[derive(Default)]
pub(super) struct Store {
    volumes: BTreeMap<HostId, Volume>,
    pub(super) handles: Slab<Handle>,
    pub(super) lock_waiters: Vec<ThreadId>,
    /// The files that have been mapped, by the real inode of their mirror.
    pub(super) mappings: BTreeMap<u64, Handle>,
}

impl Disks {
    pub(super) fn volume(&mut self, host: HostId) -> &mut Volume {
        self.store.volumes.entry(host).or_default()
    }

    pub(super) fn handle(&self, id: HandleId) -> Result<Handle, i32> {
        let handle = self.store.handles.get(id).ok_or(libc::EBADF)?;
        if handle.is_dead { Err(libc::EIO) } else { Ok(handle.clone()) }
    }

    pub(super) fn node_of(&mut self, handle: &Handle) -> &mut Node {
        self.volume(handle.host).node(handle.node)
    }

    pub(super) fn free_sectors(&mut self, host: HostId) -> u64 {
        let Some(capacity) = self.condition(host).capacity else { return u64::MAX };
        (capacity / SECTOR).saturating_sub(self.volume(host).used_sectors())
    }
}

impl World {
    /// The switch point before a call that changes the disk of `host`. The host may end here.
    pub(super) fn before_change(&self, host: HostId) {
        self.crash_point();
        let mut disks = self.disks();
        let Some(snag) = disks.snags.get_mut(&host) else { return };
        if snag.calls_before > 0 {
            snag.calls_before -= 1;
        } else {
            let until = snag.until;
            disks.snags.remove(&host);
            drop(disks);
            self.wait_for_disk(until);
        }
    }

    pub(super) fn wait_for_disk(&self, until: u64) {
        while self.now() < until && self.block(Blocked::Disk, Some(until)) {}
    }

    /// Fails as the faults of the disk decide. `action` says what has then failed.
    pub(super) fn risk_error(
        self: &Arc<Self>,
        handle: &Handle,
        action: &'static str,
    ) -> Result<(), i32> {
        let errors = self.disks().condition(handle.host).errors;
        if errors == 0.0 || self.lock().choose("disk error", Odds::Chance(errors)) == 0 {
            return Ok(());
        }
        let path = self.disks().volume(handle.host).path_of(handle.node);
        self.record_on_disk(handle.host, action, &format!("of {path:?}"));
        Err(libc::EIO)
    }

    fn record_on_disk(self: &Arc<Self>, host: HostId, action: &'static str, what: &str) {
        let target = format!("{what} on {}", Fabric::of(self).names.name(host));
        self.record_fault(action, target, Location::caller());
    }

    /// For each descriptor that is closed. The handle ends with its last.
    pub(crate) fn close_on_disk(&self, id: HandleId, is_last: bool) {
        let mut disks = self.disks();
        if let Ok(handle) = disks.handle(id) {
            let node = disks.node_of(&handle);
            node.locks.release_all(Owner::Process);
            if is_last {
                node.handles -= 1;
                node.locks.release_all(Owner::Handle(id));
                node.locks.release_all(Owner::WholeFile(id));
            }
        }
        if is_last {
            disks.store.handles.remove(id);
        }
        drop(disks);
        self.wake_lock_waiters();
    }

    pub(super) fn abandon_files(self: &Arc<Self>, host: HostId, lost_power: bool) {
        let mut disks = self.disks();
        let store = &mut disks.store;
        let Some(volume) = store.volumes.get_mut(&host) else { return };
        store.handles.iter_mut().for_each(|(_, handle)| handle.is_dead |= handle.host == host);
        store.mappings.retain(|_, handle| handle.host != host);
        volume.lives += 1;
        for (_, node) in volume.nodes() {
            node.absorb_mirror(0..u64::MAX);
            (node.handles, node.locks, node.mirror) = Default::default();
        }
        if lost_power {
            let losses = self.cut_power(volume);
            drop(disks);
            losses.iter().for_each(|(action, what)| self.record_on_disk(host, action, what));
        }
    }

    /// Returns what was lost.
    fn cut_power(&self, volume: &mut Volume) -> Vec<(&'static str, String)> {
        let choose = |label, options| self.lock().choose(label, Odds::Explored(options));
        // Half of the time all the names are kept, which shows what became of the bytes.
        let changes = volume.unsynced_changes() as u64;
        let count = choose("crash: names", (2 * changes).max(1));
        let undone = volume.lose_power(if count > changes { 0 } else { count as usize });
        let mut losses = Vec::from_iter(undone.into_iter().map(|what| ("undoes", what)));
        if losses.len() > MOST_UNDONE_ROWS {
            let later = losses.drain(..=losses.len() - MOST_UNDONE_ROWS).count();
            losses.insert(0, ("undoes", format!("{later} later changes of names")));
        }

        let mut struck = Vec::new();
        for (id, node) in volume.nodes() {
            let fate = if node.contents.is_synced() { 0 } else { choose("crash: bytes", FATES) };
            struck.extend(node.contents.lose_power(fate).map(|action| (action, id)));
        }
        let describe = |id| format!("the unsynced writes to {:?}", volume.path_of(id));
        losses.extend(struck.into_iter().map(|(action, id)| (action, describe(id))));
        losses
    }
}
