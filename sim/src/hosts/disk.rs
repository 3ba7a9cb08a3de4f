//! Faults of disks, by script.

use super::links::checked;
use super::stage::Stage;
use crate::os::disk::DiskChange;
use crate::os::net::HostId;
use std::fmt;
use std::panic::Location;
use std::path::Path;
use std::time::Duration;

/// One host's simulated disk; see [`Network::mount_disks`](super::Network::mount_disks).
#[derive(Clone)]
#[must_use = "choosing a disk does nothing to it"]
pub struct Disk {
    pub(super) stage: Stage,
    pub(super) host: HostId,
}

impl Disk {
    /// Lets its files take at most this many bytes, in sectors of 512. Beyond that, writes are cut
    /// short and then fail with `StorageFull`. `Some(0)` fills it now, and `None` undoes it.
    #[track_caller]
    pub fn capacity(&self, bytes: Option<u64>) {
        self.change(DiskChange::Capacity(bytes));
    }

    /// Fails each read, write and sync with this probability; 0 undoes it. As on Linux, what a
    /// failed sync should have written can still be read, but no later sync writes it.
    ///
    /// # Panics
    /// If `probability` is not between 0 and 1.
    #[track_caller]
    pub fn errors(&self, probability: f64) {
        self.change(DiskChange::Errors(checked(probability)));
    }

    /// Sets how long a sync takes: 1 ms by default.
    #[track_caller]
    pub fn sync_time(&self, time: Duration) {
        self.change(DiskChange::SyncTime(time));
    }

    #[track_caller]
    fn change(&self, change: DiskChange) {
        let site = Location::caller();
        let world = self.stage.turn_for_outage(site);
        assert!(world.has_disks(), "there are no disks yet; call `Network::mount_disks` first");
        world.change_disk(self.host, change, false, site);
    }
}

#[track_caller]
pub(super) fn mount(stage: &Stage, directory: &Path) {
    let world = stage.only_simulated("a simulated disk");
    if !world.simulates_files() {
        panic!("a simulated disk needs Reloop's kernel, and this test runs on OS threads");
    }
    let wanted = match std::path::absolute(directory) {
        Ok(wanted) if wanted.parent().is_some() => wanted,
        _ => panic!("disks cannot be mounted at {directory:?}; give a directory such as \"/data\""),
    };
    if let Err(why) = world.mount_disks(&wanted) {
        panic!("{why}");
    }
}

impl fmt::Debug for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.stage.with_names(|names| names.name(self.host).to_owned());
        f.debug_tuple("Disk").field(&host).finish()
    }
}
