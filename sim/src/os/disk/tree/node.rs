//! One file, directory or link: what Linux calls an inode.

use super::contents::Contents;
use super::journal::ChangeId;
use super::locks::Locks;
use crate::os::net::HostId;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// It stays the same for the whole run, and is never used again.
pub(crate) type NodeId = usize;

/// The part of the tree that a node is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Region {
    /// The copy of the real tree, which all hosts share.
    #[default]
    Copy,
    /// The same, in a folder such as `/etc` or `/usr`, which libc reads for its own ends.
    Installed,
    /// One host's own disk, under the mount.
    Disk(HostId),
    /// What the test has named in `Sim::real_files`. Linux answers.
    Real,
    /// `/proc`, `/sys`, `/dev`, and real pipes and sockets. Linux answers, if that changes no file.
    Kernel,
}

impl Region {
    pub(crate) fn is_simulated(self) -> bool {
        !matches!(self, Self::Real | Self::Kernel)
    }

    /// The host whose disk it is.
    pub(crate) fn host(self) -> Option<HostId> {
        if let Self::Disk(host) = self { Some(host) } else { None }
    }
}

/// Each since 1970.
#[derive(Clone, Copy, Default)]
pub(crate) struct Times {
    pub(crate) created: Duration,
    pub(crate) accessed: Duration,
    pub(crate) modified: Duration,
    pub(crate) changed: Duration,
}

impl Times {
    pub(super) fn all(time: Duration) -> Self {
        Self { created: time, accessed: time, modified: time, changed: time }
    }

    pub(super) fn note_write(&mut self, date: Duration) {
        (self.modified, self.changed) = (date, date);
    }
}

/// The real file that a node began as.
pub(super) struct Original {
    pub(super) path: PathBuf,
    /// Its device and inode.
    pub(super) identity: (u64, u64),
}

/// The failures to write back, of a file or of a whole disk. Each open file hears of them once.
#[derive(Clone, Copy, Default)]
pub(super) struct WriteErrors {
    count: u64,
    reported: u64,
}

impl WriteErrors {
    pub(super) fn add(&mut self) {
        self.count += 1;
    }

    /// What a file that is opened now has no need to hear of.
    pub(super) fn already_heard(&self) -> u64 {
        self.reported
    }

    pub(super) fn report(&mut self, heard: &mut u64) -> Result<(), i32> {
        self.reported = self.count;
        if std::mem::replace(heard, self.count) < self.count { Err(libc::EIO) } else { Ok(()) }
    }
}

#[derive(Default)]
pub(super) struct Node {
    pub(super) region: Region,
    pub(super) original: Option<Original>,
    /// With its type, as `stat` gives it.
    pub(super) mode: u32,
    pub(super) user: u32,
    pub(super) group: u32,
    pub(super) times: Times,
    /// `None` until those of the original have been read.
    pub(super) extended_attributes: Option<BTreeMap<Vec<u8>, Vec<u8>>>,
    /// Whether a call has set any of the above.
    pub(super) has_new_attributes: bool,

    pub(super) contents: Contents,
    pub(super) link_target: PathBuf,
    /// Where a directory differs from its original. `None` hides a real name.
    pub(super) entries: BTreeMap<OsString, Option<NodeId>>,
    /// The original's subdirectories that have been looked up.
    pub(super) real_subdirectories: BTreeMap<OsString, NodeId>,

    pub(super) links: u32,
    /// Whether it was made by `O_TMPFILE`, and may yet be linked.
    pub(super) may_get_first_name: bool,
    /// How many open files and mappings it has.
    pub(super) uses: u32,
    /// How many unsynced changes could give it a name back.
    pub(super) undoable_names: u32,
    /// The directory and the name that it was last given, and the change that did so.
    pub(super) home: (NodeId, OsString),
    pub(super) named_by: Option<ChangeId>,
    pub(super) locks: Locks,
    pub(super) write_errors: WriteErrors,
}

impl Node {
    pub(super) fn kind(&self) -> u32 {
        self.mode & libc::S_IFMT
    }

    pub(super) fn is_directory(&self) -> bool {
        self.kind() == libc::S_IFDIR
    }

    pub(super) fn real_path(&self) -> Option<&std::path::Path> {
        self.original.as_ref().map(|original| &*original.path)
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.links > 0 || self.uses > 0
    }

    pub(super) fn used_sectors(&self) -> u64 {
        if self.is_in_use() { self.contents.image().sectors.len() as u64 } else { 0 }
    }
}
