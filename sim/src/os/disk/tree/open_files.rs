//! Open files, and the calls that read and write through them.

use super::contents::Contents;
use super::locks::Owner;
use super::names::ListingOrder;
use super::node::NodeId;
use super::walk::Found;
use super::{Caller, FileSystem, SECTOR};
use crate::os::Answer;
use crate::os::net::HostId;
use crate::os::real::files as real;
use libc::{EBADF, EINVAL, EISDIR, ENOTDIR, O_ACCMODE, O_PATH, O_RDONLY, O_WRONLY, S_IFREG};
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(crate) type HandleId = usize;

/// As on ext4.
const LONGEST_FILE: u64 = 1 << 44;
/// These say how to open a file, and are not kept.
const OPENING_FLAGS: i32 =
    libc::O_CREAT | libc::O_EXCL | libc::O_TRUNC | libc::O_NOCTTY | libc::O_CLOEXEC;

/// What `open` makes.
pub(super) struct Handle {
    pub(super) host: HostId,
    pub(super) node: NodeId,
    pub(super) flags: i32,
    position: u64,
    /// For a directory: its names when the listing began.
    listing: Vec<OsString>,
    /// How many write errors it has heard of: its file's, and its disk's.
    pub(super) errors_heard: [u64; 2],
    /// Its process has ended, but a static may still have it.
    pub(super) is_dead: bool,
}

/// Where a read or a write begins.
#[derive(Clone, Copy)]
pub(crate) enum Offset {
    /// At the handle's position, which it moves.
    Own,
    At(i64),
}

/// One entry of a directory.
pub(crate) struct Listed<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) inode: u64,
    pub(crate) kind: u32,
    /// The position of the next.
    pub(crate) next: u64,
}

impl Handle {
    pub(super) fn may_read(&self) -> bool {
        self.flags & O_ACCMODE != O_WRONLY
    }

    pub(super) fn may_write(&self) -> bool {
        self.flags & O_ACCMODE != O_RDONLY
    }

    fn start(&self, offset: Offset) -> Result<u64, i32> {
        match offset {
            Offset::Own => Ok(self.position),
            Offset::At(offset) => offset.try_into().map_err(|_| EINVAL),
        }
    }

    /// `layout` has every bit that is set in the address or the length of a buffer.
    fn check_alignment(&self, start: u64, layout: usize) -> Result<(), i32> {
        let is_aligned = (start | layout as u64).is_multiple_of(SECTOR);
        if is_aligned || self.flags & libc::O_DIRECT == 0 { Ok(()) } else { Err(EINVAL) }
    }
}

impl FileSystem {
    /// One that was opened with `O_PATH` will do.
    pub(crate) fn node_of(&self, id: HandleId) -> Result<NodeId, i32> {
        let handle = self.handles.get(id).ok_or(EBADF)?;
        if handle.is_dead { Err(libc::EIO) } else { Ok(handle.node) }
    }

    pub(super) fn handle(&self, id: HandleId) -> Result<&Handle, i32> {
        self.node_of(id)?;
        Some(&self.handles[id]).filter(|handle| handle.flags & O_PATH == 0).ok_or(EBADF)
    }

    /// The node of a handle that allows this use.
    pub(crate) fn usable(&self, id: HandleId, writes: bool) -> Result<NodeId, i32> {
        let handle = self.handle(id)?;
        let is_allowed = if writes { handle.may_write() } else { handle.may_read() };
        if is_allowed { Ok(handle.node) } else { Err(EBADF) }
    }

    pub(crate) fn open(
        &mut self,
        caller: &Caller,
        at: &Found,
        flags: i32,
        mode: u32,
    ) -> Result<HandleId, i32> {
        let flags = if flags & O_PATH == 0 { flags } else { flags & (O_PATH | libc::O_DIRECTORY) };
        let (has, mode) = (|flag| flags & flag == flag, S_IFREG | mode & 0o7777);
        let writes = flags & O_ACCMODE != O_RDONLY;
        if has(libc::O_CREAT | libc::O_DIRECTORY) || (has(libc::O_TMPFILE) && !writes) {
            return Err(EINVAL);
        }
        let id = match at.node {
            _ if has(libc::O_CREAT) && at.ends_in_slash => return Err(EISDIR),
            Some(_) if has(libc::O_CREAT | libc::O_EXCL) => return Err(libc::EEXIST),
            None if has(libc::O_CREAT) => self.create(caller, at, mode)?,
            _ if has(libc::O_TMPFILE) => {
                let directory = self.enterable(self.existing(at)?)?;
                self.check_access(directory, libc::W_OK)?;
                let id = self.new_node(caller, directory, mode);
                self.nodes[id].may_get_first_name = !has(libc::O_EXCL);
                id
            }
            _ => {
                let id = self.existing(at)?;
                self.check_opening(id, flags)?;
                if has(libc::O_TRUNC) {
                    self.set_length(caller, id, 0)?;
                }
                id
            }
        };
        Ok(self.add_handle(caller, id, flags, 0))
    }

    fn check_opening(&self, id: NodeId, flags: i32) -> Result<(), i32> {
        let writes = flags & (O_ACCMODE | libc::O_TRUNC) != O_RDONLY;
        match self.kind(id) {
            libc::S_IFDIR if writes || flags & libc::O_CREAT != 0 => return Err(EISDIR),
            libc::S_IFDIR => {}
            _ if flags & libc::O_DIRECTORY != 0 => return Err(ENOTDIR),
            _ if flags & O_PATH != 0 => {}
            S_IFREG => {}
            libc::S_IFLNK => return Err(libc::ELOOP),
            _ => return Err(libc::ENXIO),
        }
        let reading = if flags & (O_ACCMODE | O_PATH) == O_WRONLY || flags & O_PATH != 0 {
            0
        } else {
            libc::R_OK
        };
        self.check_access(id, reading | if writes { libc::W_OK } else { 0 })
    }

    /// Opens the copy of `node` just as Linux has its original open as `descriptor`.
    pub(crate) fn open_like(
        &mut self,
        caller: &Caller,
        node: NodeId,
        descriptor: i32,
    ) -> Result<HandleId, i32> {
        let (flags, position) = real::state_of(descriptor)?;
        let position = if self.nodes[node].is_directory() { 0 } else { position };
        // It belongs to no host, and so no host's end closes it.
        let caller = Caller { host: crate::os::net::TEST_HOST, ..*caller };
        Ok(self.add_handle(&caller, node, flags, position))
    }

    fn add_handle(&mut self, caller: &Caller, node: NodeId, flags: i32, position: u64) -> HandleId {
        self.update(node, |node| node.uses += 1);
        let errors = [self.nodes[node].write_errors, self.volume_of(node).write_errors];
        self.handles.insert(Handle {
            host: self.region(node).host().unwrap_or(caller.host),
            node,
            flags: flags & !OPENING_FLAGS,
            position,
            listing: Vec::new(),
            errors_heard: errors.map(|errors| errors.already_heard()),
            is_dead: false,
        })
    }

    /// For each descriptor that is closed. The handle ends with its last.
    pub(crate) fn close(&mut self, id: HandleId, is_last: bool) {
        if let Ok(node) = self.node_of(id) {
            self.nodes[node].locks.release_all(Owner::Process(self.handles[id].host));
            if is_last {
                self.release(id);
            }
        }
        if is_last {
            self.handles.remove(id);
        }
    }

    pub(super) fn release(&mut self, id: HandleId) {
        let node = self.handles[id].node;
        self.nodes[node].locks.release_all(Owner::Handle(id));
        self.nodes[node].locks.release_all(Owner::WholeFile(id));
        self.let_go(node);
    }

    /// `F_GETFL`, or with `new` flags, `F_SETFL`.
    pub(crate) fn flags(&mut self, id: HandleId, new: Option<i32>) -> Answer {
        const CHANGEABLE: i32 =
            libc::O_APPEND | libc::O_NONBLOCK | libc::O_DIRECT | libc::O_NOATIME;
        self.node_of(id)?;
        let flags = &mut self.handles[id].flags;
        let Some(new) = new else { return Ok(*flags as usize) };
        *flags = *flags & !CHANGEABLE | new & CHANGEABLE;
        Ok(0)
    }

    /// For `layout`, see [`Handle::check_alignment`].
    pub(crate) fn read(
        &mut self,
        id: HandleId,
        buffer: &mut [u8],
        layout: usize,
        offset: Offset,
    ) -> Answer {
        let node = self.usable(id, false)?;
        let start = self.handles[id].start(offset)?;
        if self.nodes[node].is_directory() {
            return Err(EISDIR);
        } else if start >= self.nodes[node].contents.length() {
            self.refresh(node);
        }
        if start < self.nodes[node].contents.length() && !buffer.is_empty() {
            self.handles[id].check_alignment(start, layout)?;
        }
        self.absorb_stores(node, start..start + buffer.len() as u64);
        let count = self.read_node(node, start, buffer)?;
        if let Offset::Own = offset {
            self.handles[id].position += count as u64;
        }
        Ok(count)
    }

    pub(super) fn read_node(&self, id: NodeId, offset: u64, buffer: &mut [u8]) -> Answer {
        let node = &self.nodes[id];
        node.contents.image().read(node.real_path(), offset, buffer)
    }

    /// For each change of a file's bytes. `edit` is told whose crash may lose it, and the original.
    pub(super) fn edit<T>(
        &mut self,
        host: HostId,
        id: NodeId,
        edit: impl FnOnce(&mut Contents, HostId, Option<&Path>) -> T,
    ) -> T {
        let host = self.region(id).host().unwrap_or(host);
        self.note_change(id);
        self.volume_of(id).dirty.insert(id);
        self.update(id, |node| {
            edit(&mut node.contents, host, node.original.as_ref().map(|it| &*it.path))
        })
    }

    /// Returns where in the file the bytes went. `appends` is for one write, as `O_APPEND` is for all.
    pub(crate) fn write(
        &mut self,
        caller: &Caller,
        id: HandleId,
        (bytes, layout): (&[u8], usize),
        offset: Offset,
        appends: bool,
    ) -> Result<Range<u64>, i32> {
        let node = self.usable(id, true)?;
        let (handle, mut start) = (&self.handles[id], self.handles[id].start(offset)?);
        if bytes.is_empty() {
            return Ok(0..0);
        } else if appends || handle.flags & libc::O_APPEND != 0 {
            start = self.nodes[node].contents.length();
        }
        handle.check_alignment(start, layout)?;
        if start + bytes.len() as u64 > LONGEST_FILE {
            return Err(libc::EFBIG);
        }
        let free = self.free_sectors(node);
        self.absorb_stores(node, start..start + bytes.len() as u64);
        let count = self
            .edit(caller.host, node, |it, host, real| it.write(host, real, start, bytes, free))?;
        if count == 0 {
            return Err(libc::ENOSPC);
        }
        let written = start..start + count as u64;
        self.show_in_mappings(node, written.clone());
        self.nodes[node].times.note_write(caller.date);
        if let Offset::Own = offset {
            self.handles[id].position = written.end;
        }
        Ok(written)
    }

    pub(crate) fn seek(&mut self, id: HandleId, offset: i64, whence: i32) -> Answer {
        let node = self.handle(id)?.node;
        if whence > libc::SEEK_CUR {
            self.refresh(node);
        }
        let (handle, length) = (&mut self.handles[id], self.nodes[node].contents.length());
        let position = match whence {
            libc::SEEK_SET => offset.try_into().ok(),
            libc::SEEK_CUR => handle.position.checked_add_signed(offset),
            libc::SEEK_END => length.checked_add_signed(offset),
            // A file system may say that a file has no holes.
            libc::SEEK_DATA | libc::SEEK_HOLE if offset as u64 >= length => {
                return Err(libc::ENXIO);
            }
            libc::SEEK_DATA => Some(offset as u64),
            libc::SEEK_HOLE => Some(length),
            _ => None,
        };
        handle.position = position.filter(|position| *position <= LONGEST_FILE).ok_or(EINVAL)?;
        Ok(handle.position as usize)
    }

    /// `ftruncate`.
    pub(crate) fn resize(&mut self, caller: &Caller, id: HandleId, length: i64) -> Result<(), i32> {
        let node = Some(self.handle(id)?).filter(|it| it.may_write()).ok_or(EINVAL)?.node;
        self.set_length(caller, node, length)
    }

    pub(crate) fn truncate(&mut self, caller: &Caller, id: NodeId, length: i64) -> Result<(), i32> {
        match self.kind(id) {
            libc::S_IFDIR => Err(EISDIR),
            S_IFREG => {
                self.check_access(id, libc::W_OK).and_then(|()| self.set_length(caller, id, length))
            }
            _ => Err(EINVAL),
        }
    }

    fn set_length(&mut self, caller: &Caller, id: NodeId, length: i64) -> Result<(), i32> {
        let length = u64::try_from(length).map_err(|_| EINVAL)?;
        if length > LONGEST_FILE {
            return Err(libc::EFBIG);
        }
        let old = self.nodes[id].contents.length();
        self.edit(caller.host, id, |contents, host, _| contents.resize(host, length));
        self.resize_mappings(id, old);
        self.nodes[id].times.note_write(caller.date);
        Ok(())
    }

    /// `fallocate`. It checks that there is room, but reserves none.
    pub(crate) fn allocate(
        &mut self,
        caller: &Caller,
        id: HandleId,
        mode: i32,
        [offset, count]: [i64; 2],
    ) -> Result<(), i32> {
        use libc::{FALLOC_FL_KEEP_SIZE as KEEP_SIZE, FALLOC_FL_PUNCH_HOLE as PUNCH_HOLE};
        let end = offset.checked_add(count).filter(|_| offset >= 0 && count > 0).ok_or(EINVAL)?;
        let clears = match mode & !KEEP_SIZE {
            0 => false,
            libc::FALLOC_FL_ZERO_RANGE => true,
            PUNCH_HOLE if mode & KEEP_SIZE != 0 => true,
            _ => return Err(libc::EOPNOTSUPP),
        };
        let node = self.usable(id, true)?;
        let length = self.nodes[node].contents.length();
        let more = (end as u64).saturating_sub(length);
        if mode & PUNCH_HOLE == 0 && more.div_ceil(SECTOR) > self.free_sectors(node) {
            return Err(libc::ENOSPC);
        }
        if clears {
            let bytes = length.min(offset as u64)..length.min(end as u64);
            self.absorb_stores(node, bytes.clone());
            self.edit(caller.host, node, |contents, host, real| {
                contents.punch(host, real, bytes.clone())
            })?;
            self.show_in_mappings(node, bytes);
            self.nodes[node].times.note_write(caller.date);
        }
        if mode & KEEP_SIZE == 0 && more > 0 { self.set_length(caller, node, end) } else { Ok(()) }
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
