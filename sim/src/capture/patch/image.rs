//! A loaded program or library as bytes, and the list of its functions.
//!
//! That list comes from the unwind tables, which stripping keeps. Data that lies between functions,
//! as in hand-written assembly, is in none of them.

use std::ops::Range;

/// Version 1; a pointer, a count and a sorted table, all of 32 bits. Every linker writes this.
const TABLE_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const TABLE_HEADER: usize = 12;

#[derive(Clone, Copy)]
pub(super) struct Segment<'a> {
    pub(super) address: usize,
    pub(super) bytes: &'a [u8],
}

impl<'a> Segment<'a> {
    pub(super) fn addresses(&self) -> Range<usize> {
        self.address..self.address + self.bytes.len()
    }

    pub(super) fn part(&self, addresses: Range<usize>) -> Option<Segment<'a>> {
        let start = addresses.start.checked_sub(self.address)?;
        let bytes = self.bytes.get(start..addresses.end.checked_sub(self.address)?)?;
        Some(Segment { address: addresses.start, bytes })
    }
}

pub(super) struct Image<'a> {
    /// Those that can be read.
    pub(super) segments: Vec<Segment<'a>>,
    /// The section `.eh_frame_hdr`.
    pub(super) unwind_table: Segment<'a>,
}

pub(super) struct Function<'a> {
    pub(super) code: Segment<'a>,
    /// Where the next one begins.
    pub(super) next: usize,
    /// It begins in the midst of a frame, so it is the cold part of another, and has many entries.
    pub(super) is_fragment: bool,
}

pub(super) fn number_at(bytes: &[u8], at: usize) -> isize {
    i32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]) as isize
}

impl<'a> Image<'a> {
    /// From `address` to the end of its segment.
    pub(super) fn rest_from(&self, address: usize) -> &'a [u8] {
        for Segment { address: start, bytes } in &self.segments {
            if address >= *start && address - start < bytes.len() {
                return &bytes[address - start..];
            }
        }
        &[]
    }

    fn function_count(&self) -> usize {
        let table = self.unwind_table.bytes;
        if table.len() < TABLE_HEADER || !table.starts_with(&TABLE_FORMAT) {
            return 0;
        }
        (number_at(table, 8) as usize).min((table.len() - TABLE_HEADER) / 8)
    }

    /// Each row has the addresses of a function and of its description.
    fn cell(&self, row: usize, column: usize) -> usize {
        let Segment { address, bytes } = self.unwind_table;
        address.wrapping_add_signed(number_at(bytes, TABLE_HEADER + 8 * row + 4 * column))
    }

    pub(super) fn function_at(&self, address: usize) -> Option<Function<'a>> {
        let count = self.function_count();
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = (low + high) / 2;
            if self.cell(middle, 0) <= address { low = middle + 1 } else { high = middle }
        }
        let row = low.checked_sub(1)?;
        let (start, place) = (self.cell(row, 0), self.cell(row, 1));
        // Its size, its parent, the function's start and length, and how much to skip to the rules.
        let entry = self.rest_from(place);
        if entry.len() < 20 || (place + 8).wrapping_add_signed(number_at(entry, 8)) != start {
            return None;
        }
        let bytes = self.rest_from(start).get(..number_at(entry, 12) as usize)?;
        let rules = entry.get(17 + entry[16] as usize..4 + number_at(entry, 0) as u32 as usize);
        // The first rule of a whole function moves on from its start, or is padding.
        let is_fragment = !matches!(rules, None | Some([] | [0..=4 | 0x40..=0x7f, ..]));
        let next = if low < count { self.cell(low, 0) } else { start + bytes.len() };
        let code = Segment { address: start, bytes };
        (address < start + bytes.len()).then_some(Function { code, next, is_fragment })
    }
}
