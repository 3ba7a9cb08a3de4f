//! The files of a run: the copy of the real tree, and a simulated disk for each host.
//!
//! [`tree`] holds them as a plain value, and the files beside it add switch points, time and faults.
//! This one has the faults. The rest exists only under the kernel, since only its trap sees every
//! file call.

#![cfg_attr(not(kernel), allow(dead_code, reason = "only trapped calls use a disk"))]

#[cfg(kernel)]
pub(crate) mod calls;
pub(crate) mod tool_files;
#[cfg(kernel)]
pub(crate) mod tree;
#[cfg(kernel)]
mod turns;

#[cfg(kernel)]
pub(crate) use {tree::HandleId, turns::Effect};

use super::World;
use super::net::{Fabric, HostId, Site};
use crate::threads::{Engine, Guard, interposing};
use reloop_model::{Access, ThreadId};
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const NORMAL_SYNC_TIME: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DiskChange {
    /// In bytes.
    Capacity(Option<u64>),
    /// The probability that a read, a write or a sync fails.
    Errors(f64),
    SyncTime(Duration),
}

#[derive(Clone, Copy)]
struct Condition {
    capacity: Option<u64>,
    errors: f64,
    sync_time: Duration,
}

/// Holds up one call that would change a disk, so that a crash can come in the midst of the work.
#[derive(Clone, Copy)]
struct Snag {
    calls_before: u64,
    until: u64,
}

#[derive(Default)]
pub(super) struct Disks {
    /// As the scenario gave it.
    mount: Option<PathBuf>,
    /// Each with whether a seeded fault has lent it. Of two of one kind, the later one wins.
    changes: Vec<(HostId, DiskChange, bool)>,
    snags: BTreeMap<HostId, Snag>,
    /// Whether the run has changed a file outside the mount.
    has_changed_one: bool,
    lock_waiters: Vec<ThreadId>,
    #[cfg(kernel)]
    listing_order: Option<tree::ListingOrder>,
    #[cfg(kernel)]
    files: tree::FileSystem,
}

impl Disks {
    pub(super) fn new(_real_paths: &[PathBuf]) -> Self {
        Self {
            #[cfg(kernel)]
            files: tree::FileSystem::new(_real_paths),
            ..Self::default()
        }
    }

    #[cfg(kernel)]
    pub(super) fn start_from(&mut self, set_up: tree::FileSystem) -> Result<(), i32> {
        self.files = set_up;
        self.files.begin_run()
    }

    /// The changes to the disk of `host` are no longer the same.
    fn update_capacity(&mut self, _host: HostId) {
        #[cfg(kernel)]
        self.files.set_capacity(_host, self.condition(_host).capacity);
    }

    fn condition(&self, host: HostId) -> Condition {
        let mut condition = Condition { capacity: None, errors: 0.0, sync_time: NORMAL_SYNC_TIME };
        for (_, change, _) in self.changes.iter().filter(|(own, ..)| *own == host) {
            match *change {
                DiskChange::Capacity(bytes) => condition.capacity = bytes,
                DiskChange::Errors(probability) => condition.errors = probability,
                DiskChange::SyncTime(time) => condition.sync_time = time,
            }
        }
        condition
    }
}

/// The disks, locked. Only the running thread takes this lock, and never across a switch.
struct Locked<'a> {
    disks: Guard<'a, Disks>,
    _interposing: interposing::Restore,
}

impl Deref for Locked<'_> {
    type Target = Disks;

    fn deref(&self) -> &Disks {
        &self.disks
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Disks {
        &mut self.disks
    }
}

impl World {
    fn disks(&self) -> Locked<'_> {
        let _interposing = interposing::off();
        Locked { disks: self.disks.lock(), _interposing }
    }

    /// Whether files are the copy's. That needs the trap, which alone sees every call.
    pub(crate) fn simulates_files(&self) -> bool {
        self.setting.engine == Engine::Kernel
    }

    /// The switch point of a file call at which its host does not end.
    pub(crate) fn file_point(&self) {
        self.call_point(crate::schedule::PointClass::File, Access::Write);
    }

    /// The error says why they cannot be mounted there.
    pub(crate) fn mount_disks(&self, directory: &Path) -> Result<(), String> {
        #[cfg(kernel)]
        match self.with_files(|files, caller| files.mount(caller, directory)) {
            Ok(true) => {}
            Ok(false) => {
                let mounted = self.disks().mount.clone().unwrap_or_default();
                return Err(format!("the disks are mounted at {mounted:?} already"));
            }
            Err(error) => {
                let why = std::io::Error::from_raw_os_error(error);
                return Err(format!("disks cannot be mounted at {directory:?}: {why}"));
            }
        }
        self.disks().mount.get_or_insert_with(|| directory.into());
        Ok(())
    }

    /// For a run that has ended, or has been cut off, perhaps in the midst of a file call.
    pub(crate) fn tool_files(&self) -> Vec<tool_files::ToolFile> {
        let _interposing = interposing::off();
        #[cfg(kernel)]
        if let Some(mut disks) = self.disks.try_lock() {
            return disks.files.tool_files();
        }
        Vec::new()
    }

    pub(crate) fn has_disks(&self) -> bool {
        self.disks().mount.is_some()
    }

    /// One that `is_lent` lasts until it is [withdrawn](Self::withdraw_from_disk).
    pub(crate) fn change_disk(
        self: &Arc<Self>,
        host: HostId,
        change: DiskChange,
        is_lent: bool,
        site: Site,
    ) {
        self.disks().changes.push((host, change, is_lent));
        self.disks().update_capacity(host);
        self.record_disk(host, change, site);
    }

    pub(crate) fn withdraw_from_disk(self: &Arc<Self>, host: HostId, lent: DiskChange, site: Site) {
        self.disks().changes.retain(|change| *change != (host, lent, true));
        self.disks().update_capacity(host);
        let now = self.disks().condition(host);
        let undo = match lent {
            DiskChange::Capacity(_) => DiskChange::Capacity(now.capacity),
            DiskChange::Errors(_) => DiskChange::Errors(now.errors),
            DiskChange::SyncTime(_) => DiskChange::SyncTime(now.sync_time),
        };
        self.record_disk(host, undo, site);
    }

    fn record_disk(self: &Arc<Self>, host: HostId, change: DiskChange, site: Site) {
        let (action, detail) = match change {
            DiskChange::Capacity(Some(0)) => ("fills the disk", String::new()),
            DiskChange::Capacity(Some(bytes)) => ("limits the disk", format!(" to {bytes} bytes")),
            DiskChange::Capacity(None) => ("frees the disk", String::new()),
            DiskChange::Errors(probability) => ("sets disk errors", format!(" to {probability}")),
            DiskChange::SyncTime(time) => ("sets the time of a sync", format!(" to {time:?}")),
        };
        let target = format!("of {}{detail}", Fabric::of(self).names.name(host));
        self.record_fault(action, target, site);
    }

    pub(crate) fn heal_disks(&self) {
        let mut disks = self.disks();
        for (host, ..) in std::mem::take(&mut disks.changes) {
            disks.update_capacity(host);
        }
        disks.snags.clear();
    }

    /// Lets `calls_before` calls change the disk of `host`, and holds up the next one `until` then.
    pub(crate) fn snag_disk(&self, host: HostId, calls_before: u64, until: u64) {
        self.disks().snags.insert(host, Snag { calls_before, until });
    }

    /// The process of `host` has ended, and its kernel too if it has `lost_power`.
    pub(crate) fn end_life_of_disk(self: &Arc<Self>, host: HostId, lost_power: bool) {
        self.disks().snags.remove(&host);
        #[cfg(kernel)]
        self.abandon_files(host, lost_power);
        _ = lost_power;
    }
}
