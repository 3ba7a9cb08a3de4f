//! The calls that make, move and remove names.

use super::journal::Entry;
use super::node::{Node, NodeId, Region, Times};
use super::walk::{Found, Lookup};
use super::{Caller, FileSystem};
use libc::{EBUSY, EEXIST, EINVAL, EISDIR, ENOENT, ENOTDIR, ENOTEMPTY, EPERM, EXDEV};
use libc::{RENAME_EXCHANGE, RENAME_NOREPLACE, S_IFDIR, S_IFMT, W_OK, X_OK};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

impl FileSystem {
    fn entry(&self, found: &Found) -> Result<Entry, i32> {
        let (directory, name) = found.entry.clone().ok_or(EBUSY)?;
        Ok(Entry { directory, name, node: found.node })
    }

    fn describe(&self, entry: &Entry) -> String {
        format!("{:?}", self.short_path_of(entry.directory).join(&entry.name))
    }

    /// For a name that is to be made, for a node of this `kind`.
    fn vacancy(&self, found: &Found, kind: u32) -> Result<Entry, i32> {
        let entry = self.entry(found).ok().filter(|it| it.node.is_none()).ok_or(EEXIST)?;
        if found.ends_in_slash && kind != S_IFDIR {
            return Err(ENOENT);
        }
        self.check_access(entry.directory, W_OK | X_OK).and(Ok(entry))
    }

    /// A node with no name yet, for `directory`.
    pub(super) fn new_node(&mut self, caller: &Caller, directory: NodeId, mode: u32) -> NodeId {
        let parent = &self.nodes[directory];
        let passes_on_group = parent.mode & libc::S_ISGID != 0;
        let inherited = if mode & S_IFMT == S_IFDIR { parent.mode & libc::S_ISGID } else { 0 };
        let umask = if mode & S_IFMT == libc::S_IFLNK { 0 } else { caller.paths.umask };
        self.nodes.push(Node {
            region: parent.region.host().map_or(Region::Copy, Region::Disk),
            mode: mode & !umask | inherited,
            user: self.user,
            group: if passes_on_group { parent.group } else { self.groups[0] },
            times: Times::all(caller.date),
            home: (directory, "(unnamed)".into()),
            ..Node::default()
        });
        self.nodes.len() - 1
    }

    fn create_at(&mut self, caller: &Caller, entry: Entry, mode: u32) -> NodeId {
        let id = self.new_node(caller, entry.directory, mode);
        let what = |files: &Self| format!("the creation of {}", files.describe(&entry));
        self.change_names(caller, what, &[(entry.clone(), Some(id))]);
        id
    }

    /// `mode` has the type of the new node.
    pub(crate) fn create(&mut self, caller: &Caller, at: &Found, mode: u32) -> Result<NodeId, i32> {
        let entry = self.vacancy(at, mode & S_IFMT)?;
        if self.free_sectors(entry.directory) == 0 {
            return Err(libc::ENOSPC);
        }
        Ok(self.create_at(caller, entry, mode))
    }

    /// As `mkdir -p` does, but with no need of permission.
    pub(super) fn make_directories(&mut self, caller: &Caller, path: &Path) -> Result<NodeId, i32> {
        let lookup = Lookup::of(path.as_os_str().as_bytes());
        if let (Err((ENOENT, _)), Some(parent)) = (self.resolve(caller, &lookup), path.parent()) {
            self.make_directories(caller, parent)?;
        }
        let found = self.resolve(caller, &lookup).map_err(|(error, _)| error)?;
        match found.node {
            Some(id) => Some(id).filter(|id| self.nodes[*id].is_directory()).ok_or(ENOTDIR),
            None => Ok(self.create_at(caller, self.entry(&found)?, S_IFDIR | 0o755)),
        }
    }

    pub(crate) fn make_link(
        &mut self,
        caller: &Caller,
        at: &Found,
        target: &Path,
    ) -> Result<(), i32> {
        let id = self.create(caller, at, libc::S_IFLNK | 0o777)?;
        self.nodes[id].link_target = target.into();
        Ok(())
    }

    pub(crate) fn link_target(&self, id: NodeId) -> Result<&Path, i32> {
        if self.kind(id) == libc::S_IFLNK { Ok(&self.nodes[id].link_target) } else { Err(EINVAL) }
    }

    /// Whether the name may be taken from what it names, which is expected to be a directory or not.
    fn check_removal(&self, entry: &Entry, as_directory: bool) -> Result<NodeId, i32> {
        let id = entry.node.ok_or(ENOENT)?;
        let (parent, node) = (&self.nodes[entry.directory], &self.nodes[id]);
        self.check_access(entry.directory, W_OK | X_OK)?;
        let is_protected =
            parent.mode & libc::S_ISVTX != 0 && ![0, parent.user, node.user].contains(&self.user);
        match (node.is_directory(), as_directory) {
            _ if is_protected => Err(EPERM),
            (true, false) => Err(EISDIR),
            (false, true) => Err(ENOTDIR),
            _ if node.region.host() != parent.region.host() => Err(EBUSY),
            _ => Ok(id),
        }
    }

    fn check_empty(&self, id: NodeId) -> Result<(), i32> {
        let node = &self.nodes[id];
        let has_names = node.is_directory()
            && (node.entries.values().any(Option::is_some) || !self.names_in(id)?.is_empty());
        if has_names { Err(ENOTEMPTY) } else { Ok(()) }
    }

    pub(crate) fn remove(
        &mut self,
        caller: &Caller,
        at: &Found,
        is_directory: bool,
    ) -> Result<(), i32> {
        let entry = self.entry(at).map_err(|_| if is_directory { EINVAL } else { EISDIR })?;
        self.existing(at)?;
        self.check_empty(self.check_removal(&entry, is_directory)?)?;
        let what = |files: &Self| format!("the removal of {}", files.describe(&entry));
        self.change_names(caller, what, &[(entry.clone(), None)]);
        Ok(())
    }

    pub(crate) fn link(&mut self, caller: &Caller, from: &Found, to: &Found) -> Result<(), i32> {
        let id = self.existing(from)?;
        let entry = self.vacancy(to, libc::S_IFREG)?;
        let node = &self.nodes[id];
        if node.region.host() != to.region.host() {
            return Err(EXDEV);
        } else if node.is_directory() {
            return Err(EPERM);
        } else if node.links == 0 && !node.may_get_first_name {
            return Err(ENOENT);
        }
        self.nodes[id].may_get_first_name = false;
        let what = |files: &Self| format!("the link {}", files.describe(&entry));
        self.change_names(caller, what, &[(entry.clone(), Some(id))]);
        Ok(())
    }

    pub(crate) fn rename(
        &mut self,
        caller: &Caller,
        [from, to]: &[Found; 2],
        flags: u32,
    ) -> Result<(), i32> {
        let (old, new, is_exchange) =
            (self.entry(from)?, self.entry(to)?, flags == RENAME_EXCHANGE);
        let is_directory = |id: NodeId| self.nodes[id].is_directory();
        let is_within = |directory, outer| self.path_below(outer, directory).is_some();
        if self.region(old.directory).host() != self.region(new.directory).host() {
            return Err(EXDEV);
        }
        let id = old.node.ok_or(ENOENT)?;
        match new.node {
            Some(_) if flags == RENAME_NOREPLACE => return Err(EEXIST),
            _ if is_exchange => _ = self.existing(to)?,
            _ if to.ends_in_slash && !is_directory(id) => return Err(ENOTDIR),
            _ => {}
        }
        self.existing(from)?;
        match new.node {
            _ if is_within(new.directory, id) => return Err(EINVAL),
            Some(other) if is_within(old.directory, other) => {
                return Err(if is_exchange { EINVAL } else { ENOTEMPTY });
            }
            Some(other) if other == id => return Ok(()),
            _ => self.check_removal(&old, is_directory(id))?,
        };
        match new.node {
            Some(other) if is_exchange => _ = self.check_removal(&new, is_directory(other))?,
            Some(_) => self.check_empty(self.check_removal(&new, is_directory(id))?)?,
            None => self.check_access(new.directory, W_OK | X_OK)?,
        }
        let what = |files: &Self| {
            format!("the rename of {} to {}", files.describe(&old), files.describe(&new))
        };
        let left_behind = new.node.filter(|_| is_exchange);
        self.change_names(caller, what, &[(old.clone(), left_behind), (new.clone(), Some(id))]);
        Ok(())
    }
}
