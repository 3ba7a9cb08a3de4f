//! The directory at which each host finds a disk of its own.

use super::node::{Node, NodeId, Region, Times};
use super::{Caller, FileSystem, Mount, ROOT};
use std::path::Path;

impl FileSystem {
    /// That of the caller, made at its first use. `point` is the directory that it hides.
    pub(super) fn root_of_disk(&mut self, caller: &Caller, point: NodeId) -> NodeId {
        let (next, home) = (self.nodes.len(), self.nodes[point].home.clone());
        let Some(mount) = &mut self.mount else { return point };
        let root = *mount.roots.entry(caller.host).or_insert(next);
        if root == next {
            let (region, mode) = (Region::Disk(caller.host), libc::S_IFDIR | 0o755);
            let (user, group, times) = (self.user, self.groups[0], Times::all(caller.start_date));
            self.nodes.push(Node { region, mode, user, group, times, links: 1, ..Node::default() });
        }
        self.nodes[root].home = home;
        root
    }

    /// Puts each host's disk at `path`, which is absolute, and makes the folders that lead there.
    /// Returns false if they are mounted elsewhere already.
    pub(crate) fn mount(&mut self, caller: &Caller, path: &Path) -> Result<bool, i32> {
        let point = self.make_directories(caller, path)?;
        match &self.mount {
            Some(mount) => return Ok(mount.roots.get(&caller.host) == Some(&point)),
            None if point == ROOT => return Err(libc::EBUSY),
            None => self.mount = Some(Mount { point, roots: Default::default() }),
        }
        // No crash may take the mount away.
        let mut at = point;
        while at != ROOT {
            self.settle_name_of(at);
            at = self.nodes[at].home.0;
        }
        Ok(true)
    }
}
