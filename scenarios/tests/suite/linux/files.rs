//! Files, directories and locks.

use super::{Subject, compare, error, sequences, show};
use Call::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use reloop_sim::hosts::Network;
use rustix::fs::{FlockOperation, OFlags};
use std::fs::{self, File};
use std::io::{Read, Result, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const PATHS: [&str; 7] = ["a", "b", "d", "d/a", "d/e", "d/e/a", "e"];
const SLOTS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Call {
    Open(usize, &'static str, OFlags),
    Close(usize),
    Duplicate(usize, usize),
    Put(usize, usize),
    PutAt(usize, u64, usize),
    Get(usize, usize),
    GetAt(usize, u64, usize),
    Move(usize, SeekFrom),
    Resize(usize, u64),
    Flush(usize),
    Lock(usize, FlockOperation),
    MakeDirectory(&'static str),
    RemoveDirectory(&'static str),
    Remove(&'static str),
    RemoveAll(&'static str),
    Rename(&'static str, &'static str),
    Link(&'static str, &'static str),
    Duplicated(&'static str, &'static str),
}

struct Files {
    root: PathBuf,
    slots: [Option<File>; SLOTS],
    written: u8,
    _real: Option<TempDir>,
}

/// Runs of equal bytes, which are short enough to read.
fn runs(bytes: &[u8]) -> String {
    bytes.chunk_by(u8::eq).map(|run| format!("{}x{} ", run.len(), run[0])).collect()
}

fn tree(directory: &Path) -> String {
    let mut entries = Vec::from_iter(fs::read_dir(directory).unwrap().map(|it| it.unwrap()));
    entries.sort_by_key(fs::DirEntry::file_name);
    let describe = |entry: fs::DirEntry| {
        let (name, links) = (entry.file_name(), entry.metadata().unwrap().nlink());
        match entry.file_type().unwrap().is_dir() {
            true => format!("{name:?}: {{{}}} ", tree(&entry.path())),
            false => format!("{name:?}({links}): {}", runs(&fs::read(entry.path()).unwrap())),
        }
    };
    entries.into_iter().map(describe).collect()
}

impl Files {
    fn at(&self, slot: usize) -> Result<&File> {
        self.slots[slot].as_ref().ok_or(std::io::Error::from_raw_os_error(libc::EBADF))
    }

    fn try_make(&mut self, call: Call) -> Result<String> {
        self.written += 1;
        let (path, mut buffer) = (|name| self.root.join(name), vec![self.written; 2_000]);
        match call {
            Open(slot, name, flags) => {
                let file = rustix::fs::open(path(name), flags | OFlags::CLOEXEC, 0o644.into());
                let file = File::from(file?);
                // File systems differ in what `lseek` does to a directory.
                self.slots[slot] = file.metadata()?.is_file().then_some(file);
            }
            Close(slot) => self.slots[slot] = None,
            Duplicate(slot, copy) => self.slots[copy] = Some(self.at(slot)?.try_clone()?),
            Put(slot, count) => _ = self.at(slot)?.write(&buffer[..count])?,
            PutAt(slot, offset, count) => _ = self.at(slot)?.write_at(&buffer[..count], offset)?,
            Get(slot, count) => {
                let count = self.at(slot)?.read(&mut buffer[..count])?;
                return Ok(runs(&buffer[..count]));
            }
            GetAt(slot, offset, count) => {
                let count = self.at(slot)?.read_at(&mut buffer[..count], offset)?;
                return Ok(runs(&buffer[..count]));
            }
            Move(slot, to) => return Ok(self.at(slot)?.seek(to)?.to_string()),
            Resize(slot, length) => self.at(slot)?.set_len(length)?,
            Flush(slot) => self.at(slot)?.sync_all()?,
            Lock(slot, operation) => return Ok(show(rustix::fs::flock(self.at(slot)?, operation))),
            MakeDirectory(name) => fs::create_dir(path(name))?,
            RemoveDirectory(name) => fs::remove_dir(path(name))?,
            Remove(name) => fs::remove_file(path(name))?,
            RemoveAll(name) => fs::remove_dir_all(path(name))?,
            Rename(from, to) => fs::rename(path(from), path(to))?,
            Link(from, to) => fs::hard_link(path(from), path(to))?,
            Duplicated(from, to) => _ = fs::copy(path(from), path(to))?,
        }
        Ok("ok".into())
    }
}

impl Subject for Files {
    type Call = Call;

    fn new(is_simulated: bool) -> Self {
        let real = (!is_simulated).then(|| tempfile::tempdir().unwrap());
        let root = real.as_ref().map_or(Path::new("/no/such/data"), TempDir::path).to_owned();
        if is_simulated {
            Network::current().mount_disks(&root);
        }
        Self { root, slots: Default::default(), written: 0, _real: real }
    }

    fn make(&mut self, call: Call) -> String {
        self.try_make(call).unwrap_or_else(|it| it.raw_os_error().map_or(it.to_string(), error))
    }

    fn state(&self) -> String {
        let open = self.slots.iter().flatten().map(|mut file| {
            let status = file.metadata().unwrap();
            (file.stream_position().unwrap(), status.len(), status.nlink())
        });
        format!("{} {:?}", tree(&self.root), Vec::from_iter(open))
    }
}

const CREATE: OFlags = OFlags::RDWR.union(OFlags::CREATE);

#[test]
fn the_contract_holds_on_both_kernels() {
    use FlockOperation::{NonBlockingLockExclusive as Exclusive, NonBlockingLockShared as Shared};
    use libc::{EAGAIN, EBADF, EEXIST, EINVAL, EISDIR, ENOENT, ENOTDIR, ENOTEMPTY};
    let table: [(&str, &[Call], String); _] = [
        ("a hole", &[PutAt(0, 600, 2), GetAt(0, 598, 9)], "2x0 2x3 ".into()),
        (
            "cut and grown",
            &[Put(0, 9), Resize(0, 2), Resize(0, 4), GetAt(0, 0, 9)],
            "2x3 2x0 ".into(),
        ),
        ("removed while open", &[Put(0, 2), Remove("a"), GetAt(0, 0, 9)], "2x3 ".into()),
        ("exclusive", &[Open(1, "a", CREATE | OFlags::EXCL)], error(EEXIST)),
        ("read only", &[Open(1, "a", OFlags::RDONLY), Put(1, 1)], error(EBADF)),
        ("no parent", &[Open(1, "e/a", CREATE)], error(ENOENT)),
        ("through a file", &[Open(1, "a/b", CREATE)], error(ENOTDIR)),
        ("a slash after a file", &[Open(1, "a/", OFlags::RDONLY)], error(ENOTDIR)),
        ("through a parent", &[Open(1, "d/../a", OFlags::RDONLY)], "ok".into()),
        ("a directory as a file", &[Remove("d")], error(EISDIR)),
        ("not empty", &[Rename("a", "d/a"), RemoveDirectory("d")], error(ENOTEMPTY)),
        ("into itself", &[Rename("d", "d/e")], error(EINVAL)),
        ("locked", &[Open(1, "a", CREATE), Lock(0, Exclusive), Lock(1, Shared)], error(EAGAIN)),
        (
            "closed",
            &[Open(1, "a", CREATE), Lock(0, Shared), Close(0), Lock(1, Exclusive)],
            "()".into(),
        ),
    ];
    for (name, calls, last) in table {
        let calls = [&[Open(0, "a", CREATE), MakeDirectory("d")], calls].concat();
        assert_eq!(compare::<Files>(name, &calls).last(), Some(&last), "{name}");
    }
}

fn random_call(random: &mut StdRng) -> Call {
    use FlockOperation::{NonBlockingLockExclusive, NonBlockingLockShared, Unlock};
    let [slot, other] = [(); 2].map(|()| random.random_range(0..SLOTS));
    let [name, to] = [(); 2].map(|()| PATHS[random.random_range(0..PATHS.len())]);
    let (size, offset) = (random.random_range(0..1_200), random.random_range(0..1_500));
    let access = [OFlags::RDWR, OFlags::WRONLY, OFlags::RDONLY][other];
    let flags = [OFlags::TRUNC, OFlags::APPEND, OFlags::EXCL, OFlags::empty()][size % 4];
    match random.random_range(0..27) {
        0..4 => Open(slot, name, access | flags | OFlags::CREATE),
        4 => Open(slot, name, access),
        5 => Close(slot),
        6 => Duplicate(slot, other),
        7..10 => Put(slot, size),
        10 => PutAt(slot, offset, size),
        11 => Get(slot, size),
        12 => GetAt(slot, offset, size),
        13 => {
            Move(slot, [SeekFrom::Start(offset), SeekFrom::End(-300), SeekFrom::Current(-9)][other])
        }
        14 => Resize(slot, offset),
        15 => Flush(slot),
        16 | 17 => Lock(slot, [NonBlockingLockShared, NonBlockingLockExclusive, Unlock][other]),
        18 | 19 => MakeDirectory(name),
        20 => RemoveDirectory(name),
        21 => Remove(name),
        22 => RemoveAll(name),
        23 | 24 => Rename(name, to),
        25 => Link(name, to),
        _ => Duplicated(name, to),
    }
}

#[test]
fn random_calls_give_what_linux_gives() {
    for seed in 0..sequences() {
        let mut random = StdRng::seed_from_u64(seed);
        let mut calls = vec![Open(0, "a", CREATE), Open(1, "a", CREATE), MakeDirectory("d")];
        calls.extend((0..30).map(|_| random_call(&mut random)));
        compare::<Files>(&format!("sequence {seed}"), &calls);
    }
}
