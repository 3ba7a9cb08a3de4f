//! Resolving a path, and the mount that it may cross.

use super::node::{Node, NodeId, Region, Times};
use super::open_files::HandleId;
use super::originals::OWN_PROCESS;
use super::{Caller, FileSystem, Mount, ROOT};
use crate::os::real::files as real;
use libc::{ELOOP, ENOENT, ENOTDIR, EXDEV, RESOLVE_BENEATH, RESOLVE_IN_ROOT};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const LONGEST_NAME: usize = 255;
const MOST_LINKS: u32 = 40;

/// What a relative path starts from.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    CurrentFolder,
    Handle(HandleId),
    /// A descriptor of Linux's own.
    Real(i32),
}

#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub(crate) start: Start,
    /// An empty one names the start itself.
    pub(crate) path: &'a [u8],
    /// Whether a link at its end is followed. `None` for a call about the name itself, which does not
    /// follow one even before a slash.
    pub(crate) follows_link: Option<bool>,
    /// The `RESOLVE_` flags of `openat2`.
    pub(crate) limits: u64,
    /// What the number in `/proc/self/fd/N` stands for.
    pub(crate) descriptor: &'a dyn Fn(i32) -> Result<Start, i32>,
}

/// Where a path ends.
pub(crate) struct Found {
    pub(crate) region: Region,
    pub(crate) node: Option<NodeId>,
    /// Its last name, and the directory of that. There is none if it ends in `.` or `..`.
    pub(super) entry: Option<(NodeId, OsString)>,
    pub(super) ends_in_slash: bool,
    /// For a link of `/proc/self` to the current folder or a descriptor: where it leads.
    pub(crate) leads_to: Option<NodeId>,
}

struct Walk<'a> {
    files: &'a mut FileSystem,
    caller: &'a Caller,
    lookup: &'a Lookup<'a>,
    /// Where `/` leads.
    top: NodeId,
    at: NodeId,
    links: u32,
}

impl Lookup<'_> {
    pub(crate) fn of(path: &[u8]) -> Lookup<'_> {
        let (start, descriptor) = (Start::CurrentFolder, &|_| Err(ENOENT));
        Lookup { start, path, follows_link: Some(true), limits: 0, descriptor }
    }

    fn forbids(&self, flags: u64) -> bool {
        self.limits & flags != 0
    }
}

impl Walk<'_> {
    fn move_to(&mut self, id: NodeId) -> Result<(), i32> {
        let [from, to] = [self.at, id].map(|id| self.files.region(id));
        let volume = |region: Region| (region.host(), region == Region::Kernel);
        if self.lookup.forbids(libc::RESOLVE_NO_XDEV) && volume(from) != volume(to) {
            return Err(EXDEV);
        }
        self.at = id;
        Ok(())
    }

    fn here(&self, ends_in_slash: bool) -> Found {
        Found {
            region: self.files.region(self.at),
            node: Some(self.at),
            entry: None,
            ends_in_slash,
            leads_to: None,
        }
    }

    fn follow(&mut self, path: &[u8], follows_link: Option<bool>) -> Result<Found, i32> {
        if path.starts_with(b"/") {
            if self.lookup.forbids(RESOLVE_BENEATH) {
                return Err(EXDEV);
            }
            self.move_to(self.top)?;
        }
        let ends_in_slash = path.ends_with(b"/");
        let mut names = path.split(|byte| *byte == b'/').filter(|it| !it.is_empty()).peekable();
        while let Some(name) = names.next() {
            let is_last = names.peek().is_none();
            let follows = !is_last || follows_link.is_some_and(|follows| follows || ends_in_slash);
            let mut found = self.step(OsStr::from_bytes(name), is_last, follows)?;
            if is_last {
                found.ends_in_slash |= ends_in_slash;
                return Ok(found);
            }
            self.move_to(found.node.ok_or(ENOENT)?)?;
        }
        Ok(self.here(ends_in_slash))
    }

    fn step(&mut self, name: &OsStr, is_last: bool, follows: bool) -> Result<Found, i32> {
        let directory = self.at;
        if !self.files.nodes[directory].is_directory() {
            return Err(ENOTDIR);
        }
        self.files.check_access(directory, libc::X_OK)?;
        match name.as_bytes() {
            b".." if directory != self.top => self.move_to(self.files.nodes[directory].home.0)?,
            b".." if self.lookup.forbids(RESOLVE_BENEATH) => return Err(EXDEV),
            _ => {}
        }
        if matches!(name.as_bytes(), b"." | b"..") {
            return Ok(self.here(false));
        }
        if let Some(start) = self.own_process_link(name)? {
            let id = self.files.start_node(self.caller, start)?;
            if !follows {
                let entry = Some((directory, name.into()));
                return Ok(Found { node: None, entry, leads_to: Some(id), ..self.here(false) });
            } else if self.lookup.forbids(libc::RESOLVE_NO_MAGICLINKS | libc::RESOLVE_NO_SYMLINKS) {
                return Err(ELOOP);
            } else if self.lookup.forbids(RESOLVE_BENEATH | RESOLVE_IN_ROOT) {
                return Err(EXDEV);
            }
            return self.move_to(id).map(|()| self.here(false));
        }
        let node = self.files.child(self.caller, directory, name, is_last)?;
        if let Some(link) = node.filter(|id| follows && self.files.kind(*id) == libc::S_IFLNK) {
            self.links += 1;
            if self.links > MOST_LINKS || self.lookup.forbids(libc::RESOLVE_NO_SYMLINKS) {
                return Err(ELOOP);
            }
            let target = self.files.nodes[link].link_target.clone();
            return self.follow(target.as_os_str().as_bytes(), Some(true));
        }
        node.map_or(Ok(()), |id| self.move_to(id))?;
        let region = match (node, self.files.region(directory)) {
            (Some(id), _) => self.files.region(id),
            (None, disk @ Region::Disk(_)) => disk,
            (None, _) => self.files.region_at(&self.files.real_path_in(directory, name)),
        };
        let entry = is_last.then(|| (directory, name.into()));
        Ok(Found { region, node, entry, ends_in_slash: false, leads_to: None })
    }

    /// What `name` leads to, if it is the current folder or a descriptor in this process's part of `/proc`.
    fn own_process_link(&self, name: &OsStr) -> Result<Option<Start>, i32> {
        let node = &self.files.nodes[self.at];
        let path = node.real_path().filter(|_| node.region == Region::Kernel);
        let Some(inside) = path.and_then(within_own_process) else { return Ok(None) };
        let number = name.to_str().and_then(|name| name.parse().ok());
        match (inside.to_str(), number) {
            (Some(""), _) if name == "cwd" => Ok(Some(Start::CurrentFolder)),
            (Some("fd"), Some(number)) => {
                (self.lookup.descriptor)(number).map(Some).or(Err(ENOENT))
            }
            _ => Ok(None),
        }
    }
}

/// The rest of a `path` that is in this process's part of `/proc`, or in that of one of its threads.
fn within_own_process(path: &Path) -> Option<&Path> {
    let inside = OWN_PROCESS.iter().find_map(|own| path.strip_prefix(own).ok());
    let inside =
        inside.or_else(|| path.strip_prefix(format!("/proc/{}", std::process::id())).ok())?;
    let mut of_thread = inside.strip_prefix("task").map(Path::iter);
    let has_thread = of_thread.as_mut().is_ok_and(|names| names.next().is_some());
    Some(of_thread.ok().filter(|_| has_thread).map_or(inside, |rest| rest.as_path()))
}

impl FileSystem {
    /// An error comes with the region that the path had reached.
    pub(crate) fn resolve(
        &mut self,
        caller: &Caller,
        lookup: &Lookup,
    ) -> Result<Found, (i32, Region)> {
        let is_rooted = lookup.forbids(RESOLVE_IN_ROOT | RESOLVE_BENEATH);
        let start = match lookup.path {
            path if path.len() >= libc::PATH_MAX as usize => Err(libc::ENAMETOOLONG),
            [b'/', ..] if !is_rooted => self.root(caller),
            _ => self.start_node(caller, lookup.start),
        };
        let at = start.map_err(|error| (error, Region::Copy))?;
        let top = if is_rooted { at } else { ROOT };
        let mut walk = Walk { files: self, caller, lookup, top, at, links: 0 };
        let found = walk.follow(lookup.path, lookup.follows_link);
        found.map_err(|error| (error, walk.files.region(walk.at)))
    }

    /// The node that a path names, which must exist.
    pub(crate) fn existing(&self, found: &Found) -> Result<NodeId, i32> {
        match found.node.ok_or(ENOENT)? {
            id if found.ends_in_slash && !self.nodes[id].is_directory() => Err(ENOTDIR),
            id => Ok(id),
        }
    }

    pub(crate) fn start_node(&mut self, caller: &Caller, start: Start) -> Result<NodeId, i32> {
        match start {
            Start::Handle(id) => self.node_of(id),
            Start::Real(descriptor) => self.node_of_real_descriptor(caller, descriptor),
            Start::CurrentFolder => self.current_folder(caller),
        }
    }

    fn current_folder(&mut self, caller: &Caller) -> Result<NodeId, i32> {
        let folder = match caller.paths.folder.or(self.real_folder) {
            Some(folder) => folder,
            None => {
                let path = std::env::current_dir().map_err(|_| ENOENT)?;
                let folder = self.node_of_real_path(caller, &path)?;
                *self.real_folder.insert(folder)
            }
        };
        // Within the mount, each host that shares this folder must find its own disk there.
        let Some(mount) = &self.mount else { return Ok(folder) };
        match self.region(folder).host() {
            Some(host) if host == caller.host => Ok(folder),
            None if self.path_below(mount.point, folder).is_none() => Ok(folder),
            _ => {
                let path = self.path_of(folder);
                let found = self.resolve(caller, &Lookup::of(path.as_os_str().as_bytes()));
                self.existing(&found.map_err(|(error, _)| error)?)
            }
        }
    }

    /// `getcwd`.
    pub(crate) fn current_folder_path(&mut self, caller: &Caller) -> Result<PathBuf, i32> {
        let folder = self.current_folder(caller)?;
        if self.nodes[folder].links == 0 { Err(ENOENT) } else { Ok(self.path_of(folder)) }
    }

    /// For `chdir`.
    pub(crate) fn enterable(&self, id: NodeId) -> Result<NodeId, i32> {
        if self.nodes[id].is_directory() {
            self.check_access(id, libc::X_OK).and(Ok(id))
        } else {
            Err(ENOTDIR)
        }
    }

    /// What `name` is in `directory`. With `is_fresh`, a real subdirectory is looked up anew.
    pub(super) fn child(
        &mut self,
        caller: &Caller,
        directory: NodeId,
        name: &OsStr,
        is_fresh: bool,
    ) -> Result<Option<NodeId>, i32> {
        let node = &self.nodes[directory];
        let child = match (node.entries.get(name), node.real_subdirectories.get(name)) {
            _ if node.links == 0 => return Err(ENOENT),
            _ if name.len() > LONGEST_NAME => return Err(libc::ENAMETOOLONG),
            (Some(child), _) => *child,
            (None, Some(known)) if !is_fresh => Some(*known),
            (None, _) => self.real_child(caller, directory, name)?,
        };
        let is_mount = self.mount.as_ref().is_some_and(|mount| Some(mount.point) == child);
        Ok(if is_mount { child.map(|point| self.root_of_disk(caller, point)) } else { child })
    }

    fn root_of_disk(&mut self, caller: &Caller, point: NodeId) -> NodeId {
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

    pub(super) fn real_path_in(&self, directory: NodeId, name: &OsStr) -> PathBuf {
        match self.nodes[directory].real_path() {
            Some(path) => path.join(name),
            None => self.path_of(directory).join(name),
        }
    }

    /// The path by which Linux finds the same. No link leads to it, but for one of `/proc/self/fd`.
    pub(crate) fn real_path(&self, found: &Found) -> PathBuf {
        let mut path = match (&found.entry, found.node) {
            (Some((directory, name)), _) => self.real_path_in(*directory, name),
            (None, Some(id)) if self.nodes[id].is_directory() => {
                self.real_path_in(id, ".".as_ref())
            }
            (None, id) => {
                id.and_then(|id| self.nodes[id].real_path()).unwrap_or("".as_ref()).into()
            }
        };
        if found.ends_in_slash {
            path.push("");
        }
        path
    }

    /// Whether `found` is a missing folder on the way to one that the test has named.
    pub(crate) fn is_missing_real_folder(&self, found: &Found) -> bool {
        let is_in_real = |(directory, name): &(NodeId, OsString)| {
            let node = &self.nodes[*directory];
            node.original.is_some() && !node.entries.contains_key(name)
        };
        found.node.is_none()
            && found.entry.as_ref().is_some_and(is_in_real)
            && self.leads_to_real_path(&self.real_path(found))
    }

    /// For a path in [`Region::Kernel`]: whether what is written to it is stored nowhere.
    pub(crate) fn is_safe_to_write(&self, found: &Found) -> bool {
        const DEVICES: [&str; 8] =
            ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts"];
        let path = self.real_path(found);
        let is_harmless = |name| DEVICES.iter().any(|device| Path::starts_with(name, device));
        match found.node.map(|id| self.kind(id)) {
            Some(libc::S_IFCHR) if path.strip_prefix("/dev").is_ok_and(is_harmless) => true,
            Some(libc::S_IFBLK) => false,
            _ => within_own_process(&path).is_some(),
        }
    }

    /// What `/proc/self/fd` shows for the node.
    pub(crate) fn name_in_proc(&self, id: NodeId) -> PathBuf {
        let node = &self.nodes[id];
        let real = node.real_path().filter(|_| !node.region.is_simulated());
        let mut name =
            real.and_then(|it| real::link_target(it).ok()).unwrap_or_else(|| self.path_of(id));
        if node.links == 0 && !name.as_os_str().as_bytes().ends_with(b" (deleted)") {
            name.as_mut_os_string().push(" (deleted)");
        }
        name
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
