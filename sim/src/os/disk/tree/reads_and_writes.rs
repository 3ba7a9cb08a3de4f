//! The calls that read and change the bytes and the length of a file.

use super::contents::Contents;
use super::node::NodeId;
use super::open_files::{Handle, HandleId};
use super::{Caller, FileSystem, SECTOR};
use crate::os::Answer;
use crate::os::net::HostId;
use libc::{EBADF, EINVAL, EISDIR, S_IFREG};
use std::ops::Range;
use std::path::Path;

/// As on ext4.
const LONGEST_FILE: u64 = 1 << 44;

/// Where a read or a write begins.
#[derive(Clone, Copy)]
pub(crate) enum Offset {
    /// At the handle's position, which it moves.
    Own,
    At(i64),
}

impl Handle {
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

    /// For `copy_file_range` from the first handle to the second: where it starts, and how many bytes it copies.
    pub(crate) fn range_to_copy(
        &mut self,
        [from, to]: [HandleId; 2],
        offsets: [Offset; 2],
        most: usize,
    ) -> Result<(u64, usize), i32> {
        if self.nodes[self.node_of(from)?].is_directory()
            || self.nodes[self.node_of(to)?].is_directory()
        {
            return Err(EISDIR);
        }
        let (source, target) = (self.usable(from, false)?, self.usable(to, true)?);
        if self.handles[to].flags & libc::O_APPEND != 0 {
            return Err(EBADF);
        } else if self.region(source).host() != self.region(target).host() {
            return Err(libc::EXDEV);
        }
        self.refresh(source);
        let (start, goal) =
            (self.handles[from].start(offsets[0])?, self.handles[to].start(offsets[1])?);
        let count = self.nodes[source].contents.length().saturating_sub(start).min(most as u64);
        if source == target && start.abs_diff(goal) < count {
            Err(EINVAL)
        } else {
            Ok((start, count as usize))
        }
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

    pub(super) fn set_length(
        &mut self,
        caller: &Caller,
        id: NodeId,
        length: i64,
    ) -> Result<(), i32> {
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
}
