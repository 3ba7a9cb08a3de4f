//! The calls on an open file of a simulated disk.

use super::contents::SECTOR;
use super::store::{Handle, HandleId};
use crate::os::net::HostId;
use crate::os::{Answer, World};
use libc::{EBADF, EINVAL, O_ACCMODE, O_RDONLY, O_WRONLY};
use std::sync::Arc;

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
    pub(super) fn may_read(&self) -> bool {
        self.flags & O_ACCMODE != O_WRONLY && self.flags & libc::O_PATH == 0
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
}

impl World {
    pub(crate) fn read_file(
        self: &Arc<Self>,
        id: HandleId,
        buffer: &mut [u8],
        offset: Offset,
    ) -> Answer {
        self.file_point();
        let handle = Some(self.disks().handle(id)?).filter(Handle::may_read).ok_or(EBADF)?;
        let start = handle.start(offset)?;
        self.risk_error(&handle, "fails a read")?;
        let mut disks = self.disks();
        let node = disks.node_of(&handle);
        if node.is_directory() {
            return Err(libc::EISDIR);
        }
        node.absorb_mirror(start..start + buffer.len() as u64);
        let count = node.contents.read(start, buffer);
        if let Offset::Own = offset {
            disks.store.handles[id].position += count as u64;
        }
        Ok(count)
    }

    pub(crate) fn write_file(
        self: &Arc<Self>,
        id: HandleId,
        bytes: &[u8],
        offset: Offset,
    ) -> Answer {
        let host = self.disks().handle(id)?.host;
        self.before_change(host);
        let handle = Some(self.disks().handle(id)?).filter(Handle::may_write).ok_or(EBADF)?;
        let mut start = handle.start(offset)?;
        if bytes.is_empty() {
            return Ok(0);
        }
        self.note_blocking_call("a write to a file");
        self.risk_error(&handle, "fails a write")?;
        let mut disks = self.disks();
        let free = disks.free_sectors(host);
        let node = disks.node_of(&handle);
        if handle.flags & libc::O_APPEND != 0 {
            start = node.contents.length();
        }
        if start + bytes.len() as u64 > LONGEST_FILE {
            return Err(libc::EFBIG);
        }
        let count = node.write(start, bytes, free);
        if count == 0 {
            return Err(libc::ENOSPC);
        }
        node.modified = self.date();
        if let Offset::Own = offset {
            disks.store.handles[id].position = start + count as u64;
        }
        drop(disks);
        if handle.flags & libc::O_DSYNC != 0 {
            self.sync(&handle)?;
        }
        Ok(count)
    }

    pub(crate) fn seek_file(&self, id: HandleId, offset: i64, whence: i32) -> Answer {
        let mut disks = self.disks();
        let handle = disks.handle(id)?;
        let length = disks.node_of(&handle).contents.length();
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
        let position = position.filter(|position| *position <= LONGEST_FILE).ok_or(EINVAL)?;
        // A directory's first two entries are `.` and `..`.
        let names = &disks.node_of(&handle).entries;
        let listed = names.keys().take(position.saturating_sub(2) as usize).next_back().cloned();
        disks.store.handles[id] = Handle { position, listed, ..handle };
        Ok(position as usize)
    }

    pub(crate) fn resize_file(&self, id: HandleId, length: i64) -> Answer {
        self.file_point();
        self.resize_at_once(id, length)
    }

    fn resize_at_once(&self, id: HandleId, length: i64) -> Answer {
        let mut disks = self.disks();
        let handle = Some(disks.handle(id)?).filter(Handle::may_write).ok_or(EINVAL)?;
        let length = u64::try_from(length).map_err(|_| EINVAL)?;
        if length > LONGEST_FILE {
            return Err(libc::EFBIG);
        }
        let node = disks.node_of(&handle);
        node.resize(length);
        node.modified = self.date();
        Ok(0)
    }

    /// `fallocate`. It checks that there is room, but reserves none.
    pub(crate) fn allocate_file(&self, id: HandleId, mode: i32, offset: i64, count: i64) -> Answer {
        if mode & !libc::FALLOC_FL_KEEP_SIZE != 0 {
            return self.unmodelled(&format!("`fallocate` with the mode {mode}"), libc::EOPNOTSUPP);
        }
        self.file_point();
        let mut disks = self.disks();
        let handle = Some(disks.handle(id)?).filter(Handle::may_write).ok_or(EBADF)?;
        let end = offset.checked_add(count).filter(|_| offset >= 0 && count > 0).ok_or(EINVAL)?;
        let more = (end as u64).saturating_sub(disks.node_of(&handle).contents.length());
        if more.div_ceil(SECTOR) > disks.free_sectors(handle.host) {
            return Err(libc::ENOSPC);
        }
        drop(disks);
        if mode == 0 && more > 0 { self.resize_at_once(id, end) } else { Ok(0) }
    }

    pub(crate) fn sync_file(self: &Arc<Self>, id: HandleId) -> Answer {
        let handle = self.disks().handle(id)?;
        self.before_change(handle.host);
        self.sync(&handle)
    }

    /// It covers what was done before it began.
    pub(super) fn sync(self: &Arc<Self>, handle: &Handle) -> Answer {
        self.note_blocking_call("`fsync`");
        let mut disks = self.disks();
        let (time, volume) = (disks.condition(handle.host).sync_time, disks.volume(handle.host));
        // A file that has been removed may still be mapped.
        let Some(node) = volume.node_if_any(handle.node) else { return Ok(0) };
        node.absorb_mirror(0..u64::MAX);
        let bytes = node.contents.mark();
        let (names, lives) = (volume.mark(Some(handle.node)), volume.lives);
        drop(disks);

        self.wait_for_disk(self.after(time));
        let outcome = self.risk_error(handle, "fails a sync");
        let mut disks = self.disks();
        let volume = disks.volume(handle.host);
        if volume.lives != lives {
            return Err(libc::EIO);
        }
        if let Some(node) = volume.node_if_any(handle.node) {
            node.contents.settle(bytes, outcome.is_err());
        }
        outcome?;
        volume.settle(names);
        Ok(0)
    }

    /// `sync` and `syncfs`.
    pub(crate) fn sync_disk(&self, host: HostId) -> Answer {
        self.before_change(host);
        self.note_blocking_call("`sync`");
        let time = self.disks().condition(host).sync_time;
        self.wait_for_disk(self.after(time));
        let mut disks = self.disks();
        let volume = disks.volume(host);
        for (_, node) in volume.nodes() {
            node.absorb_mirror(0..u64::MAX);
            node.contents.settle(node.contents.mark(), false);
        }
        volume.settle(volume.mark(None));
        Ok(0)
    }

    /// `F_GETFL`, or with `new` flags, `F_SETFL`.
    pub(crate) fn file_flags(&self, id: HandleId, new: Option<i32>) -> Answer {
        const CHANGEABLE: i32 = libc::O_APPEND | libc::O_NONBLOCK | libc::O_DIRECT;
        let mut disks = self.disks();
        let flags = disks.handle(id)?.flags;
        let Some(new) = new else { return Ok(flags as usize) };
        disks.store.handles[id].flags = flags & !CHANGEABLE | new & CHANGEABLE;
        Ok(0)
    }
}
