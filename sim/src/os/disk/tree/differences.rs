//! Where the copy differs from the real tree.

use super::FileSystem;
use super::node::NodeId;
use crate::os::disk::tool_files::{Tool, ToolFile, Update};
use std::path::{Path, PathBuf};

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
            return Some(self.path_of(id)).filter(|path| Tool::of(path).is_none());
        }
        let mut entries = node.entries.iter();
        entries.find_map(|(name, child)| {
            let path = node.real_path().map(|directory| directory.join(name));
            let is_as_before =
                |child: NodeId| path.is_some() && self.nodes[child].real_path() == path.as_deref();
            match child {
                _ if self.holds_only_tool_files(&self.path_of(id).join(name), *child) => None,
                Some(child) if is_as_before(*child) => None,
                Some(child) if self.leads_to_mount(*child) => self.difference_at(*child),
                _ => Some(self.path_of(id).join(name)),
            }
        })
    }

    fn holds_only_tool_files(&self, path: &Path, id: Option<NodeId>) -> bool {
        let Some(node) = id.map(|id| &self.nodes[id]).filter(|node| node.is_directory()) else {
            return Tool::of(path).is_some();
        };
        let holds = |(name, child): (_, &Option<NodeId>)| {
            self.holds_only_tool_files(&path.join(name), *child)
        };
        node.original.is_none() && !node.entries.is_empty() && node.entries.iter().all(holds)
    }

    /// What the run has done to the files of tools.
    pub(crate) fn tool_files(&mut self) -> Vec<ToolFile> {
        self.absorb_all_stores();
        let mut found = Vec::new();
        for id in self.changed.iter().copied().filter(|id| self.nodes[*id].links > 0) {
            let path = self.path_of(id);
            // What has been moved is the program's own.
            if self.nodes[id].real_path() == Some(&path) {
                self.find_tool_files(path, id, &mut found);
            }
        }
        found
    }

    fn find_tool_files(&self, path: PathBuf, id: NodeId, found: &mut Vec<ToolFile>) {
        let node = &self.nodes[id];
        for (name, child) in &node.entries {
            let path = path.join(name);
            match child.map(|child| (child, &self.nodes[child])) {
                // A temporary folder is the program's own, whatever it holds.
                Some((_, it))
                    if it.is_directory() && path.parent() == Some(&std::env::temp_dir()) => {}
                Some((child, it)) if it.original.is_none() => {
                    self.find_tool_files(path, child, found)
                }
                None if self.is_outdated_snapshot(id, &path) => {
                    found.push(ToolFile { path, update: Update::Remove })
                }
                _ => {}
            }
        }
        if node.contents.was_edited()
            && let Some(tool) = Tool::of(&path)
        {
            let image = node.contents.image();
            let start = if tool == Tool::Appends { image.real_length } else { 0 };
            let mut bytes = vec![0; (image.length - start) as usize];
            if !bytes.is_empty() && self.read_node(id, start, &mut bytes).is_ok() {
                let update = if tool == Tool::Appends {
                    Update::Append(bytes)
                } else {
                    Update::Replace(bytes)
                };
                found.push(ToolFile { path, update });
            }
        }
    }

    /// For a name that has been removed. insta does that to a proposal once the snapshot beside it matches.
    fn is_outdated_snapshot(&self, directory: NodeId, path: &Path) -> bool {
        let snapshot = path.file_stem().filter(|_| Tool::of(path) == Some(Tool::Proposes));
        snapshot.is_some_and(|name| {
            path.with_file_name(name).exists() && !self.nodes[directory].entries.contains_key(name)
        })
    }

    fn leads_to_mount(&self, id: NodeId) -> bool {
        self.mount.as_ref().is_some_and(|mount| self.path_below(id, mount.point).is_some())
    }
}
