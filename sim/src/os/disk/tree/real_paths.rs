//! The paths that are handed back for Linux to answer.

use super::FileSystem;
use super::node::NodeId;
use super::originals::OWN_PROCESS;
use super::walk::Found;
use crate::os::real::files as real;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The rest of a `path` that is in this process's part of `/proc`, or in that of one of its threads.
pub(super) fn within_own_process(path: &Path) -> Option<&Path> {
    let inside = OWN_PROCESS.iter().find_map(|own| path.strip_prefix(own).ok());
    let inside =
        inside.or_else(|| path.strip_prefix(format!("/proc/{}", std::process::id())).ok())?;
    let mut of_thread = inside.strip_prefix("task").map(Path::iter);
    let has_thread = of_thread.as_mut().is_ok_and(|names| names.next().is_some());
    Some(of_thread.ok().filter(|_| has_thread).map_or(inside, |rest| rest.as_path()))
}

impl FileSystem {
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
}
