//! Where the copy differs from the real tree.

use super::FileSystem;
use super::node::NodeId;
use std::path::PathBuf;

impl FileSystem {
    /// A path at which another process would find something else than the run does. A file that was
    /// made and removed again is none.
    pub(crate) fn first_difference(&mut self) -> Option<PathBuf> {
        self.absorb_all_stores();
        let roots = self.mount.iter().flat_map(|mount| mount.roots.values());
        self.changed.iter().chain(roots).find_map(|id| self.difference_at(*id))
    }

    fn difference_at(&self, id: NodeId) -> Option<PathBuf> {
        let node = &self.nodes[id];
        if node.links > 0 && (node.contents.was_edited() || node.has_new_attributes) {
            return Some(self.path_of(id));
        }
        let mut entries = node.entries.iter();
        entries.find_map(|(name, child)| {
            let path = node.real_path().map(|directory| directory.join(name));
            let is_as_before =
                |child: NodeId| path.is_some() && self.nodes[child].real_path() == path.as_deref();
            match child {
                Some(child) if is_as_before(*child) => None,
                Some(child) if self.leads_to_mount(*child) => self.difference_at(*child),
                _ => Some(self.path_of(id).join(name)),
            }
        })
    }

    fn leads_to_mount(&self, id: NodeId) -> bool {
        self.mount.as_ref().is_some_and(|mount| self.path_below(id, mount.point).is_some())
    }
}
