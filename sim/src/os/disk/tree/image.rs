//! The bytes of a file at one moment.

use crate::os::real::files as real;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// A disk writes this many bytes at once, or not at all.
pub(crate) const SECTOR: u64 = 512;

pub(super) type Sector = Arc<[u8; SECTOR as usize]>;

/// A sector that is missing holds what the real file has there, or else zeros. The bytes past the
/// end are zeros.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Image {
    pub(super) length: u64,
    /// How much of the real file has never been cut off.
    pub(super) real_length: u64,
    pub(super) sectors: BTreeMap<u64, Sector>,
}

/// The indexes of the sectors that hold `bytes`.
pub(super) fn sectors_of(bytes: &Range<u64>) -> Range<u64> {
    if bytes.is_empty() { 0..0 } else { bytes.start / SECTOR..bytes.end.div_ceil(SECTOR) }
}

/// Where `bytes` lie within the sector at `index`.
pub(super) fn part_in(index: u64, bytes: &Range<u64>) -> Range<usize> {
    let start = index * SECTOR;
    bytes.start.saturating_sub(start) as usize..(bytes.end - start).min(SECTOR) as usize
}

impl Image {
    /// `real` is the file that lies under it.
    pub(super) fn read(
        &self,
        real: Option<&Path>,
        offset: u64,
        buffer: &mut [u8],
    ) -> Result<usize, i32> {
        let count = self.length.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let bytes = offset..offset + count as u64;
        let mut filled = self.real_length.saturating_sub(offset).min(count as u64) as usize;
        if let Some(path) = real.filter(|_| filled > 0) {
            filled = real::read_at(path, offset, &mut buffer[..filled]).map_err(|_| libc::EIO)?;
        }
        buffer[filled..count].fill(0);
        for (index, sector) in self.sectors.range(sectors_of(&bytes)) {
            let part = part_in(*index, &bytes);
            let at = (index * SECTOR + part.start as u64 - offset) as usize;
            buffer[at..][..part.len()].copy_from_slice(&sector[part]);
        }
        Ok(count)
    }

    /// With no `sector` it makes a hole. The file then reaches at least to `end`.
    pub(super) fn put(&mut self, index: u64, sector: Option<Sector>, end: u64) {
        let hides_real_bytes = index * SECTOR < self.real_length;
        match sector.or_else(|| hides_real_bytes.then(|| Arc::new([0; SECTOR as usize]))) {
            Some(sector) => self.sectors.insert(index, sector),
            None => self.sectors.remove(&index),
        };
        self.length = self.length.max(end);
    }

    pub(super) fn resize(&mut self, length: u64) {
        (self.length, self.real_length) = (length, self.real_length.min(length));
        self.sectors.split_off(&length.div_ceil(SECTOR));
        if let Some(last) = self.sectors.get_mut(&(length / SECTOR)) {
            cut_sector(last, length);
        }
    }
}

/// For the sector in which a file of this `length` ends.
pub(super) fn cut_sector(sector: &mut Sector, length: u64) {
    Arc::make_mut(sector)[(length % SECTOR) as usize..].fill(0);
}
