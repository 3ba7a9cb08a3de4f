//! The calls that name a path on a simulated disk.

use super::contents::SECTOR;
use super::store::{Handle, HandleId};
use super::volume::{Entry, NodeId, ROOT, Volume};
use crate::os::net::HostId;
use crate::os::{Answer, World};
use libc::{EEXIST, EINVAL, EISDIR, ENOENT, ENOSPC, ENOTDIR, ENOTEMPTY, S_IFDIR, S_IFREG};
use std::ffi::{OsStr, OsString};
use std::ops::Bound::{Excluded, Unbounded};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

const UMASK: u32 = 0o022;
const PERMISSIONS: u32 = 0o7777;
/// What a disk with no limit says that it holds.
const NOMINAL_CAPACITY: u64 = 1 << 40;
/// These say how to open a file, and are not kept.
const OPENING_FLAGS: i32 =
    libc::O_CREAT | libc::O_EXCL | libc::O_TRUNC | libc::O_NOCTTY | libc::O_CLOEXEC;

/// A path on one host's disk.
pub(crate) struct Spot {
    pub(crate) host: HostId,
    start: NodeId,
    path: PathBuf,
    /// It ends in a slash.
    must_be_directory: bool,
    /// It is a directory above the mount. If Linux has no such one, the disk's root stands in.
    pub(crate) is_above: bool,
}

/// What `stat` gives.
pub(crate) struct Status {
    pub(crate) device: u64,
    pub(crate) node: u64,
    pub(crate) mode: u32,
    pub(crate) links: u32,
    pub(crate) length: u64,
    pub(crate) sectors: u64,
    pub(crate) created: Duration,
    pub(crate) modified: Duration,
}

/// One entry of a directory.
pub(crate) struct Listed<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) node: u64,
    pub(crate) is_directory: bool,
    /// The position of the next.
    pub(crate) next: u64,
}

impl Spot {
    fn find(&self, volume: &mut Volume) -> Result<NodeId, i32> {
        volume.node_if_any(self.start).ok_or(ENOENT)?;
        let id = volume.find(self.start, &self.path)?;
        if self.must_be_directory && !volume.node(id).is_directory() {
            Err(ENOTDIR)
        } else {
            Ok(id)
        }
    }

    /// For a name that is to be made.
    fn vacancy(&self, volume: &mut Volume) -> Result<Entry, i32> {
        match self.find(volume) {
            Ok(_) => Err(EEXIST),
            Err(_) => self.entry(volume),
        }
    }

    fn entry(&self, volume: &mut Volume) -> Result<Entry, i32> {
        volume.node_if_any(self.start).ok_or(ENOENT)?;
        volume.entry(self.start, &self.path)
    }
}

/// There are no symbolic links, so `..` can be taken by the letter.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

impl World {
    /// `None` if `path`, which is absolute or begins at the working directory, is on no disk.
    pub(crate) fn locate(&self, path: &[u8]) -> Option<Spot> {
        let disks = self.disks();
        let mount = without_dots(disks.mount.as_ref()?);
        let whole = without_dots(&std::path::absolute(OsStr::from_bytes(path)).ok()?);
        let is_above = mount != whole && mount.starts_with(&whole);
        let inside = if is_above { Path::new("") } else { whole.strip_prefix(&mount).ok()? };
        let (host, must_be_directory) = (self.own_host(), path.ends_with(b"/"));
        Some(Spot { host, start: ROOT, path: inside.into(), must_be_directory, is_above })
    }

    /// A relative `path` from an open directory, or if it is empty, the open file itself.
    pub(crate) fn locate_from(&self, id: HandleId, path: &[u8]) -> Result<Spot, i32> {
        let Handle { host, node: start, .. } = self.disks().handle(id)?;
        let (must_be_directory, path) = (path.ends_with(b"/"), OsStr::from_bytes(path).into());
        Ok(Spot { host, start, path, must_be_directory, is_above: false })
    }

    pub(crate) fn open_file(&self, spot: &Spot, flags: i32, mode: u32) -> Result<HandleId, i32> {
        self.file_point();
        let has = |flag| flags & flag == flag;
        if has(libc::O_TMPFILE) {
            // Callers expect this of some file systems, and make a file with a name.
            return Err(libc::EOPNOTSUPP);
        }
        let mut disks = self.disks();
        let is_full = disks.free_sectors(spot.host) == 0;
        let volume = disks.volume(spot.host);
        let id = match spot.find(volume) {
            Ok(_) if has(libc::O_CREAT | libc::O_EXCL) => return Err(EEXIST),
            Err(ENOENT) if has(libc::O_CREAT) => match spot.entry(volume)? {
                _ if spot.must_be_directory => return Err(EISDIR),
                _ if is_full => return Err(ENOSPC),
                entry => volume.create(entry, S_IFREG | mode & PERMISSIONS & !UMASK, self.date()),
            },
            found => found?,
        };
        let (host, flags, node) = (spot.host, flags & !OPENING_FLAGS, volume.node(id));
        let handle = Handle { host, node: id, flags, position: 0, listed: None, is_dead: false };
        match node.is_directory() {
            true if handle.may_write() || has(libc::O_CREAT) => return Err(EISDIR),
            false if has(libc::O_DIRECTORY) => return Err(ENOTDIR),
            false if has(libc::O_TRUNC) => {
                node.resize(0);
                node.modified = self.date();
            }
            _ => {}
        }
        node.handles += 1;
        Ok(disks.store.handles.insert(handle))
    }

    pub(crate) fn status(&self, spot: &Spot) -> Result<Status, i32> {
        self.file_point();
        let mut disks = self.disks();
        let volume = disks.volume(spot.host);
        // SQLite keeps its locks in a static, by device and node. A new life must not find them.
        let device = libc::makedev(0x800 + spot.host as u32, volume.lives as u32);
        let id = spot.find(volume)?;
        let node = volume.node(id);
        Ok(Status {
            device,
            node: id,
            mode: node.mode,
            links: node.links,
            length: node.contents.length(),
            sectors: node.contents.sectors().len() as u64,
            created: node.created,
            modified: node.modified,
        })
    }

    /// The disk's size and its free room, in bytes.
    pub(crate) fn room_on_disk(&self, spot: &Spot) -> Result<(u64, u64), i32> {
        let mut disks = self.disks();
        let capacity = disks.condition(spot.host).capacity.unwrap_or(NOMINAL_CAPACITY);
        let volume = disks.volume(spot.host);
        spot.find(volume)?;
        Ok((capacity, capacity.saturating_sub(volume.used_sectors() * SECTOR)))
    }

    pub(crate) fn set_attributes(
        &self,
        spot: &Spot,
        mode: Option<u32>,
        modified: Option<Duration>,
    ) -> Answer {
        let mut disks = self.disks();
        let volume = disks.volume(spot.host);
        let id = spot.find(volume)?;
        let node = volume.node(id);
        node.mode = mode.map_or(node.mode, |mode| node.mode & !PERMISSIONS | mode & PERMISSIONS);
        node.modified = modified.unwrap_or(node.modified);
        Ok(0)
    }

    pub(crate) fn make_directory(&self, spot: &Spot, mode: u32) -> Answer {
        self.before_change(spot.host);
        let mut disks = self.disks();
        let is_full = disks.free_sectors(spot.host) == 0;
        let volume = disks.volume(spot.host);
        let entry = Some(spot.vacancy(volume)?).filter(|_| !is_full).ok_or(ENOSPC)?;
        volume.create(entry, S_IFDIR | mode & PERMISSIONS & !UMASK, self.date());
        Ok(0)
    }

    pub(crate) fn remove_path(&self, spot: &Spot, is_directory: bool) -> Answer {
        self.file_point();
        let mut disks = self.disks();
        let volume = disks.volume(spot.host);
        let id = spot.find(volume)?;
        check_removal(volume, id, is_directory)?;
        let entry = spot.entry(volume)?;
        let what = format!("the removal of {}", volume.describe(&entry));
        volume.change(what, [Entry { node: None, ..entry }], self.date());
        Ok(0)
    }

    pub(crate) fn link_path(&self, from: &Spot, to: &Spot) -> Answer {
        self.before_change(to.host);
        let mut disks = self.disks();
        let volume = disks.volume(to.host);
        let (id, entry) = (from.find(volume)?, to.vacancy(volume)?);
        if volume.node(id).is_directory() {
            return Err(libc::EPERM);
        }
        let what = format!("the link {}", volume.describe(&entry));
        volume.change(what, [Entry { node: Some(id), ..entry }], self.date());
        Ok(0)
    }

    pub(crate) fn rename_path(&self, from: &Spot, to: &Spot, flags: u32) -> Answer {
        if flags & !libc::RENAME_NOREPLACE != 0 {
            return self.unmodelled(&format!("`renameat2` with the flags {flags}"), EINVAL);
        }
        self.before_change(to.host);
        let mut disks = self.disks();
        let volume = disks.volume(to.host);
        let (old, new) = (from.entry(volume)?, to.entry(volume)?);
        let id = from.find(volume)?;
        match new.node {
            Some(_) if flags != 0 => return Err(EEXIST),
            _ if is_within(volume, new.directory, id) => return Err(EINVAL),
            Some(replaced) if replaced == id => return Ok(0),
            Some(replaced) if is_within(volume, old.directory, replaced) => return Err(ENOTEMPTY),
            Some(replaced) => {
                let is_directory = volume.node(id).is_directory();
                check_removal(volume, replaced, is_directory)?;
            }
            None => {}
        }
        let what = format!("the rename of {} to {}", volume.describe(&old), volume.describe(&new));
        let after = [Entry { node: None, ..old }, Entry { node: Some(id), ..new }];
        volume.change(what, after, self.date());
        Ok(0)
    }

    /// Offers `take` the next entries of a directory, by name, until it returns false.
    pub(crate) fn list_directory(
        &self,
        id: HandleId,
        mut take: impl FnMut(Listed) -> bool,
    ) -> Result<(), i32> {
        self.file_point();
        let mut disks = self.disks();
        let mut handle = disks.handle(id)?;
        let volume = disks.volume(handle.host);
        if !volume.node(handle.node).is_directory() {
            return Err(ENOTDIR);
        }
        loop {
            let after = handle.listed.as_ref().map_or(Unbounded, Excluded);
            let (name, node) = match handle.position {
                0 => (".".into(), handle.node),
                1 => ("..".into(), volume.parent(handle.node)),
                _ => match volume
                    .node(handle.node)
                    .entries
                    .range::<OsString, _>((after, Unbounded))
                    .next()
                {
                    Some((name, node)) => (name.clone(), *node),
                    None => break,
                },
            };
            let is_directory = handle.position < 2 || volume.node(node).is_directory();
            if !take(Listed {
                name: name.as_bytes(),
                node,
                is_directory,
                next: handle.position + 1,
            }) {
                break;
            }
            handle.listed = Some(name).filter(|_| handle.position >= 2);
            handle.position += 1;
        }
        disks.store.handles[id] = handle;
        Ok(())
    }
}

fn check_removal(volume: &mut Volume, id: NodeId, as_directory: bool) -> Result<(), i32> {
    let node = volume.node(id);
    match (node.is_directory(), as_directory) {
        (true, false) => Err(EISDIR),
        (false, true) => Err(ENOTDIR),
        _ if !node.entries.is_empty() => Err(ENOTEMPTY),
        _ => Ok(()),
    }
}

fn is_within(volume: &Volume, directory: NodeId, outer: NodeId) -> bool {
    directory == outer || (directory != ROOT && is_within(volume, volume.parent(directory), outer))
}
