//! `mmap` of real files, small and large.

#![expect(unsafe_code, reason = "maps files")]

use super::{leaves_alone, real_folder};
use std::fs::{self, File};
use std::io::Result;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Far more than a run could copy. It is nearly all a hole.
const HUGE: usize = 64 << 30;

pub(super) struct Map(*mut u8, usize);

impl Map {
    pub(super) fn of(file: &File, length: usize, sharing: i32) -> Self {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, sharing | libc::MAP_NORESERVE);
        // SAFETY: it replaces no mapping.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), length, access, flags, file.as_raw_fd(), 0) };
        assert_ne!(start, libc::MAP_FAILED);
        Self(start.cast(), length)
    }

    fn get(&self, at: usize) -> u8 {
        assert!(at < self.1);
        // SAFETY: it is mapped.
        unsafe { self.0.add(at).read_volatile() }
    }

    pub(super) fn set(&self, at: usize, byte: u8) {
        assert!(at < self.1);
        // SAFETY: it is mapped.
        unsafe { self.0.add(at).write_volatile(byte) }
    }

    pub(super) fn sync(&self, length: usize) {
        // SAFETY: it changes no memory.
        assert_eq!(unsafe { libc::msync(self.0.cast(), length, libc::MS_SYNC) }, 0);
    }

    fn grow(&mut self, length: usize) {
        // SAFETY: nothing points into it.
        let start = unsafe { libc::mremap(self.0.cast(), self.1, length, libc::MREMAP_MAYMOVE) };
        assert_ne!(start, libc::MAP_FAILED);
        (self.0, self.1) = (start.cast(), length);
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        // SAFETY: nothing points into it.
        unsafe { libc::munmap(self.0.cast(), self.1) };
    }
}

fn open(path: &Path) -> Result<File> {
    File::options().read(true).write(true).open(path)
}

fn byte_at(file: &File, at: usize) -> u8 {
    let mut byte = [0];
    file.read_exact_at(&mut byte, at as u64).unwrap();
    byte[0]
}

fn agrees_with_reads_and_writes(path: &Path) -> Result<()> {
    let (file, length) = (open(path)?, path.metadata()?.len() as usize);
    file.write_all_at(&[2], 1)?;
    let private = Map::of(&file, length, libc::MAP_PRIVATE);
    private.set(0, 9);
    assert_eq!([private.get(0), private.get(1), private.get(2), byte_at(&file, 0)], [9, 2, 1, 1]);

    let shared = Map::of(&file, length + 9_000, libc::MAP_SHARED);
    shared.set(5_000, 3);
    file.write_all_at(&[4], 5_001)?;
    file.write_all_at(&[5], length as u64 + 8_000)?;
    assert_eq!([shared.get(1), byte_at(&file, 5_000), shared.get(5_001)], [2, 3, 4]);
    assert_eq!([shared.get(length + 7_999), shared.get(length + 8_000)], [0, 5]);
    shared.set(6_000, 6);
    drop(shared);

    let mut first = Map::of(&file, length, libc::MAP_SHARED);
    first.set(7_000, 7);
    file.set_len(7_001).and(file.set_len(length as u64))?;
    assert_eq!([6_000, 7_000, 7_001, length - 1].map(|at| first.get(at)), [6, 7, 0, 0]);
    let second = Map::of(&file, length, libc::MAP_SHARED);
    second.set(0, 8);
    assert_eq!(first.get(0), 8);
    file.set_len(2 * length as u64)?;
    first.grow(2 * length);
    first.set(2 * length - 1, 9);
    drop((first, second, file));
    assert_eq!(fs::read(path)?.last(), Some(&9));
    Ok(())
}

fn shares_stores_between_mappings(path: &Path) -> Result<()> {
    let first = Map::of(&open(path)?, 9_000, libc::MAP_SHARED);
    first.set(0, 2);
    let second = Map::of(&open(path)?, 9_000, libc::MAP_SHARED);
    first.set(1, 3);
    second.set(2, 4);
    assert_eq!([second.get(0), second.get(1), first.get(2), first.get(3)], [2, 3, 4, 1]);
    Ok(())
}

#[test]
fn a_mapping_behaves_as_on_linux() {
    let fill = |root: &Path| {
        fs::write(root.join("small"), vec![1; 10_000]).unwrap();
        fs::write(root.join("large"), vec![1; 1_000_000]).unwrap();
    };
    let root = real_folder("mappings", fill);
    for check in [agrees_with_reads_and_writes, shares_stores_between_mappings] {
        leaves_alone(&root, move |root| check(&root.join("small")).and(check(&root.join("large"))));
    }
    for check in [agrees_with_reads_and_writes, shares_stores_between_mappings] {
        let linux = tempfile::tempdir().unwrap();
        fill(linux.path());
        check(&linux.path().join("small")).and(check(&linux.path().join("large"))).unwrap();
    }
}

#[test]
fn a_huge_file_is_not_copied_to_be_read_or_to_have_a_page_changed() {
    let fill = |root: &Path| {
        File::create(root.join("huge")).unwrap().write_all_at(&[1], HUGE as u64 - 1).unwrap()
    };
    leaves_alone(&real_folder("huge", fill), |root| -> Result<()> {
        let file = open(&root.join("huge"))?;
        file.write_all_at(&[2], HUGE as u64 - 2)?;
        assert_eq!([1, 2, 3].map(|back| byte_at(&file, HUGE - back)), [1, 2, 0]);
        let map = Map::of(&file, HUGE, libc::MAP_SHARED);
        map.set(HUGE / 2, 3);
        assert_eq!([map.get(HUGE - 1), map.get(HUGE - 2), byte_at(&file, HUGE / 2)], [1, 2, 3]);
        fs::rename(root.join("huge"), root.join("moved"))
    });
}
