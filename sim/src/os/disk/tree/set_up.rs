//! From the tree that a test's set-up has left to the one that each of its runs starts with.

#![allow(dead_code, reason = "the set-up does not use the copy yet")]

use super::node::{NodeId, Original};
use super::{Caller, FileSystem};
use crate::os::real::files::{self as real, error_number};
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

impl FileSystem {
    /// From now on Linux answers for `real_paths`. What the set-up has made there, in the copy alone,
    /// is first made for real. Returns the outermost paths that this has made.
    pub(crate) fn end_set_up(
        &mut self,
        caller: &Caller,
        real_paths: &[PathBuf],
    ) -> Result<Vec<PathBuf>, i32> {
        self.close_mirrors();
        let mut made = Vec::new();
        for path in real_paths {
            self.make_real(caller, path, &mut made)?;
        }
        self.real_paths = real_paths.into();
        self.nodes.iter_mut().for_each(|node| node.real_subdirectories.clear());
        Ok(made)
    }

    /// For each run that starts from a tree whose set-up has ended.
    pub(crate) fn begin_run(&mut self) -> Result<(), i32> {
        self.reopen_mirrors()
    }

    fn make_real(
        &mut self,
        caller: &Caller,
        named: &Path,
        made: &mut Vec<PathBuf>,
    ) -> Result<(), i32> {
        let (mut directory, mut path) = (self.root(caller)?, PathBuf::from("/"));
        for name in named.iter().skip(1) {
            path.push(name);
            let (child, is_named) = (self.child(caller, directory, name, true)?, path == named);
            if is_named {
                self.nodes[directory].entries.remove(name);
            }
            let Some(child) = child else { break };
            if real::status(&path, false).is_err() {
                self.write_out(caller, child, &path, is_named)?;
                if !made.iter().any(|outer| path.starts_with(outer)) {
                    made.push(path.clone());
                }
            }
            if !is_named && self.nodes[child].original.is_none() {
                let status = real::status(&path, false)?;
                let identity = (status.st_dev, status.st_ino);
                self.nodes[child].original = Some(Original { path: path.clone(), identity });
                self.by_identity.insert((identity, true), child);
                self.note_change(child);
            }
            directory = child;
        }
        Ok(())
    }

    /// Makes a real file at `path`, where there is none.
    fn write_out(
        &mut self,
        caller: &Caller,
        id: NodeId,
        path: &Path,
        is_deep: bool,
    ) -> Result<(), i32> {
        match self.kind(id) {
            libc::S_IFLNK => {
                return symlink(&self.nodes[id].link_target, path).map_err(error_number);
            }
            libc::S_IFREG => {
                let mut bytes = vec![0; self.nodes[id].contents.length() as usize];
                self.read_node(id, 0, &mut bytes)?;
                File::create_new(path)
                    .and_then(|mut it| it.write_all(&bytes))
                    .map_err(error_number)?;
            }
            libc::S_IFDIR => {
                fs::create_dir(path).map_err(error_number)?;
                for name in self.names_in(id)?.into_iter().filter(|_| is_deep) {
                    let child = self.child(caller, id, &name, true)?.ok_or(libc::ENOENT)?;
                    self.write_out(caller, child, &path.join(name), true)?;
                }
            }
            _ => return Ok(()),
        }
        fs::set_permissions(path, Permissions::from_mode(self.nodes[id].mode)).map_err(error_number)
    }
}
