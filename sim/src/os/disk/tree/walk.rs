//! Resolving a path, name by name.

use super::node::{NodeId, Region};
use super::open_files::HandleId;
use super::real_paths::within_own_process;
use super::{Caller, FileSystem, ROOT};
use libc::{ELOOP, ENOENT, ENOTDIR, EXDEV, RESOLVE_BENEATH, RESOLVE_IN_ROOT};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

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
    /// Whether it is for `O_CREAT`, which gives up at a last name that has a slash after it.
    pub(crate) creates_file: bool,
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
        Lookup { start, path, follows_link: Some(true), creates_file: false, limits: 0, descriptor }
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

    /// `is_final` unless `path` is that of a link in the midst of another.
    fn follow(
        &mut self,
        path: &[u8],
        follows_link: Option<bool>,
        is_final: bool,
    ) -> Result<Found, i32> {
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
            let gives_up = is_last && is_final && ends_in_slash && self.lookup.creates_file;
            let mut found =
                self.step(OsStr::from_bytes(name), is_last && is_final, follows && !gives_up)?;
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
            return self.follow(target.as_os_str().as_bytes(), Some(true), is_last);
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
        let found = walk.follow(lookup.path, lookup.follows_link, true);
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
}
