//! Listing a directory.

use super::node::NodeId;
use super::open_files::{Handle, HandleId};
use super::{Caller, FileSystem};
use crate::os::real::files as real;
use crate::search::random::mix;
use libc::ENOTDIR;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

#[derive(Clone, Copy)]
pub(crate) enum ListingOrder {
    Sorted,
    Reversed,
    /// By a hash of each name with this number, as on ext4.
    Hashed(u64),
}

/// One entry of a directory.
pub(crate) struct Listed<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) inode: u64,
    pub(crate) kind: u32,
    /// The position of the next.
    pub(crate) next: u64,
}

impl FileSystem {
    pub(super) fn names_in(&self, directory: NodeId) -> Result<BTreeSet<OsString>, i32> {
        let node = &self.nodes[directory];
        let mut names = match node.real_path().map(real::names_in) {
            // Another process may have removed the original.
            None | Some(Err(libc::ENOENT)) => BTreeSet::new(),
            Some(names) => BTreeSet::from_iter(names?),
        };
        for (name, child) in &node.entries {
            match child {
                Some(_) => names.insert(name.clone()),
                None => names.remove(name),
            };
        }
        Ok(names)
    }

    /// With `.` and `..` first. `order` is asked only if there is more than one.
    fn listing(
        &self,
        directory: NodeId,
        order: impl FnOnce() -> ListingOrder,
    ) -> Result<Vec<OsString>, i32> {
        let mut names = Vec::from_iter(self.names_in(directory)?);
        match if names.len() > 1 { order() } else { ListingOrder::Sorted } {
            ListingOrder::Sorted => {}
            ListingOrder::Reversed => names.reverse(),
            ListingOrder::Hashed(salt) => names.sort_by_cached_key(|name| {
                name.as_bytes().iter().fold(salt, |hash, byte| mix(hash, (*byte).into()))
            }),
        }
        names.splice(..0, [".".into(), "..".into()]);
        Ok(names)
    }

    /// Offers `take` the next entries of a directory, until it returns false.
    pub(crate) fn list(
        &mut self,
        caller: &Caller,
        id: HandleId,
        order: impl FnOnce() -> ListingOrder,
        mut take: impl FnMut(Listed) -> bool,
    ) -> Result<(), i32> {
        let Handle { node: directory, mut position, .. } = *self.handle(id)?;
        if !self.nodes[directory].is_directory() {
            return Err(ENOTDIR);
        } else if self.nodes[directory].links == 0 {
            return Err(libc::ENOENT);
        }
        let mut listing = std::mem::take(&mut self.handles[id].listing);
        if position == 0 || listing.is_empty() {
            listing = self.listing(directory, order)?;
        }
        for name in listing.iter().skip(position as usize) {
            let node = match position {
                0 => Some(directory),
                1 => Some(self.nodes[directory].home.0),
                _ => self.child(caller, directory, name, false).unwrap_or(None),
            };
            if let Some(node) = node {
                let (inode, kind) = (self.device_and_inode(caller, node).1, self.kind(node));
                if !take(Listed { name: name.as_bytes(), inode, kind, next: position + 1 }) {
                    break;
                }
            }
            position += 1;
        }
        (self.handles[id].position, self.handles[id].listing) = (position, listing);
        Ok(())
    }
}
