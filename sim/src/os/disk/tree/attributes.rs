//! What `stat` shows of a node, who may use it, and the calls that set those things.

use super::node::{NodeId, Region, Times};
use super::{Caller, FileSystem, SECTOR};
use crate::os::real::files as real;
use libc::{EPERM, R_OK, W_OK, X_OK};
use std::collections::BTreeMap;
use std::time::Duration;

const PERMISSIONS: u32 = 0o7777;
/// What a disk with no limit says that it holds.
const NOMINAL_CAPACITY: u64 = 1 << 40;
/// No real device has a major number this high.
const FIRST_DEVICE: u32 = 0x800;

/// What `stat` gives.
#[derive(Default)]
pub(crate) struct Status {
    pub(crate) device: u64,
    pub(crate) inode: u64,
    pub(crate) mode: u32,
    pub(crate) user: u32,
    pub(crate) group: u32,
    pub(crate) links: u32,
    pub(crate) length: u64,
    pub(crate) sectors: u64,
    pub(crate) times: Times,
}

/// What a call sets. `None` leaves that part as it is.
#[derive(Clone, Copy)]
pub(crate) enum Attribute<'a> {
    Mode(u32),
    Owner {
        user: Option<u32>,
        group: Option<u32>,
    },
    Times {
        accessed: Option<Duration>,
        modified: Option<Duration>,
    },
    /// With no value it is removed. The flags are those of `setxattr`.
    Extended {
        name: &'a [u8],
        value: Option<&'a [u8]>,
        flags: i32,
    },
}

impl FileSystem {
    /// `wanted` is made of `R_OK`, `W_OK` and `X_OK`.
    pub(crate) fn check_access(&self, id: NodeId, wanted: i32) -> Result<(), i32> {
        let node = &self.nodes[id];
        let allowed = match self.user {
            _ if !node.region.is_simulated() => return Ok(()),
            0 if node.is_directory() || node.mode & 0o111 != 0 => R_OK | W_OK | X_OK,
            0 => R_OK | W_OK,
            user if user == node.user => node.mode as i32 >> 6,
            _ if self.groups.contains(&node.group) => node.mode as i32 >> 3,
            _ => node.mode as i32,
        };
        // An access control list or a capability may allow more than the mode shows.
        let original = node.real_path().filter(|_| !node.has_new_attributes);
        let is_allowed =
            allowed & wanted == wanted || original.is_some_and(|it| real::allows(it, wanted));
        if is_allowed { Ok(()) } else { Err(libc::EACCES) }
    }

    pub(super) fn device_and_inode(&self, caller: &Caller, id: NodeId) -> (u64, u64) {
        let node = &self.nodes[id];
        // The loader knows the libraries that it has already by these.
        if let Some(original) = node.original.as_ref().filter(|_| node.region == Region::Installed)
        {
            return original.identity;
        }
        // SQLite keeps its locks in a static, by device and inode. Other hosts, and this one's next
        // life, must not find them.
        let host = node.region.host().unwrap_or(caller.host);
        let life = self.lives.get(&host).copied().unwrap_or(0);
        let minor = 2 * life + u32::from(node.region.host().is_some());
        (libc::makedev(FIRST_DEVICE + host as u32, minor), 2 + id as u64)
    }

    pub(crate) fn status(&mut self, caller: &Caller, id: NodeId) -> Status {
        self.refresh(id);
        let (node, (device, inode)) = (&self.nodes[id], self.device_and_inode(caller, id));
        let image = node.contents.image();
        let real_sectors = image.real_length.div_ceil(SECTOR);
        let sectors = match real_sectors {
            0 => image.sectors.len(),
            _ => image.sectors.range(real_sectors..).count(),
        };
        Status {
            device,
            inode,
            mode: node.mode,
            user: node.user,
            group: node.group,
            links: node.links,
            length: image.length + node.link_target.as_os_str().len() as u64,
            sectors: real_sectors + sectors as u64,
            times: node.times,
        }
    }

    /// The size of its disk and the free room there, in bytes.
    pub(crate) fn room(&mut self, id: NodeId) -> (u64, u64) {
        let volume = self.volume_of(id);
        let capacity = volume.capacity.unwrap_or(NOMINAL_CAPACITY);
        (capacity, capacity.saturating_sub(volume.used_sectors * SECTOR))
    }

    pub(crate) fn extended_attributes(&mut self, id: NodeId) -> &mut BTreeMap<Vec<u8>, Vec<u8>> {
        let node = &mut self.nodes[id];
        let original = node.original.iter().flat_map(|it| real::extended_attributes(&it.path));
        node.extended_attributes.get_or_insert_with(|| original.collect())
    }

    pub(crate) fn set(&mut self, caller: &Caller, id: NodeId, new: Attribute) -> Result<(), i32> {
        let (is_root, may_write) = (self.user == 0, self.check_access(id, W_OK));
        let node = &mut self.nodes[id];
        let is_owner = is_root || self.user == node.user;
        match new {
            Attribute::Mode(_) if node.kind() == libc::S_IFLNK => return Err(libc::EOPNOTSUPP),
            Attribute::Mode(mode) if is_owner => node.mode = node.kind() | mode & PERMISSIONS,
            Attribute::Mode(_) => return Err(EPERM),
            Attribute::Owner { user: None, group: None } => {}
            Attribute::Owner { user, group } => {
                let (user, group) = (user.unwrap_or(node.user), group.unwrap_or(node.group));
                let is_own_group = group == node.group || self.groups.contains(&group);
                if !(is_root || is_owner && user == node.user && is_own_group) {
                    return Err(EPERM);
                }
                (node.user, node.group) = (user, group);
            }
            Attribute::Times { accessed, modified } => {
                match [accessed, modified] == [Some(caller.date); 2] {
                    _ if is_owner => {}
                    true => may_write?,
                    false => return Err(EPERM),
                }
                node.times.accessed = accessed.unwrap_or(node.times.accessed);
                node.times.modified = modified.unwrap_or(node.times.modified);
            }
            Attribute::Extended { name, value, flags } => {
                // The other kinds change who may do what, which has no model.
                if !name.starts_with(b"user.") {
                    return Err(libc::EOPNOTSUPP);
                } else if !matches!(node.kind(), libc::S_IFREG | libc::S_IFDIR) {
                    return Err(EPERM);
                }
                may_write?;
                let all = self.extended_attributes(id);
                match (all.contains_key(name), value) {
                    (true, Some(_)) if flags & libc::XATTR_CREATE != 0 => return Err(libc::EEXIST),
                    (false, Some(_)) if flags & libc::XATTR_REPLACE != 0 => {
                        return Err(libc::ENODATA);
                    }
                    (_, Some(value)) => _ = all.insert(name.into(), value.into()),
                    (_, None) => _ = all.remove(name).ok_or(libc::ENODATA)?,
                }
            }
        }
        (self.nodes[id].times.changed, self.nodes[id].has_new_attributes) = (caller.date, true);
        self.note_change(id);
        Ok(())
    }
}
