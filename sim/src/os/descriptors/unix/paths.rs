//! Unix sockets in the tree of files, and those whose paths the test has named as real.

use super::{Name, Place};
use crate::os::World;
use crate::os::descriptors::RESTART;
use crate::os::disk::tree::{Found, Lookup, Region};
use std::os::unix::ffi::OsStringExt;

impl World {
    fn resolve_socket(&self, path: &[u8], binds: bool) -> Result<Found, i32> {
        let lookup = Lookup { follows_link: (!binds).then_some(true), ..Lookup::of(path) };
        self.with_files(|files, caller| files.resolve(caller, &lookup)).map_err(|it| it.0)
    }

    /// As `resolve_socket`. For a real path the socket becomes real, and the call begins again.
    fn resolve_for(&self, descriptor: i32, path: &[u8], binds: bool) -> Result<Found, i32> {
        let found = self.resolve_socket(path, binds)?;
        if found.region == Region::Real {
            self.make_unix_socket_real(descriptor)?;
            return Err(RESTART);
        }
        Ok(found)
    }

    pub(super) fn make_socket_node(&self, descriptor: i32, path: &[u8]) -> Result<Place, i32> {
        let found = self.resolve_for(descriptor, path, true)?;
        match found.node {
            Some(_) => Err(libc::EADDRINUSE),
            None if !found.region.is_simulated() => Err(libc::EACCES),
            None if !self.own_unix_name(descriptor)?.is_empty() => Err(libc::EINVAL),
            None => self
                .with_files(|files, caller| files.create(caller, &found, libc::S_IFSOCK | 0o777))
                .map(Place::Node),
        }
    }

    pub(super) fn find_socket_node(&self, descriptor: i32, path: &[u8]) -> Result<Place, i32> {
        let found = self.resolve_for(descriptor, path, false)?;
        let (node, is_socket) = self.with_files(|files, _| {
            let node = files.existing(&found)?;
            files.check_access(node, libc::W_OK)?;
            Ok::<_, i32>((node, files.kind(node) == libc::S_IFSOCK))
        })?;
        if is_socket && !self.open().unix.bound_nodes.contains(&node) {
            let path = String::from_utf8_lossy(path);
            let what = format!(
                "the socket {path:?}, which the run has not bound and `real_files` does not name,"
            );
            return self.unmodelled(&what, libc::ECONNREFUSED);
        }
        Ok(Place::Node(node))
    }

    /// The path by which Linux finds what a real socket calls `path`.
    pub(crate) fn real_socket_path(&self, path: &[u8], binds: bool) -> Result<Name, i32> {
        let found = self.resolve_socket(path, binds)?;
        if found.region != Region::Real {
            return self.refuse_mixed_socket();
        }
        Ok(self.with_files(|files, _| files.real_path(&found)).into_os_string().into_vec())
    }
}
