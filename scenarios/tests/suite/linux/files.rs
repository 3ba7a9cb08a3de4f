//! Files, directories, links and locks: on an empty disk, and on the copy of a real tree.

use super::{Subject, compare, error, sequences, show};
use crate::files::{plant, real_folder};
use Call::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use reloop_sim::hosts::Network;
use rustix::fs::{CWD, FallocateFlags, FlockOperation, OFlags, RenameFlags, ResolveFlags};
use std::fs::{self, File};
use std::io::{Read, Result, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use tempfile::TempDir;

const PATHS: [&str; 14] =
    ["a", "b", "d", "d/a", "d/e", "d/e/a", "e", "l", "l/a", "d/l", "m", "l/e/../b", "e/", "l/."];
/// No link leads out of the tree, however deep it is moved.
const TARGETS: [&str; 5] = ["a", "d", "d/e", "l", "e/"];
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
    Symlink(&'static str, &'static str),
    Exchange(&'static str, &'static str),
    Status(&'static str),
    Resolve(&'static str),
    SetMode(&'static str, u32),
    OpenWithin(&'static str, &'static str, ResolveFlags),
    Allocate(usize, FallocateFlags, u64, u64),
    Send(usize, usize, usize),
    CopyRange(usize, usize, u64, usize),
}

static REAL_TREE: LazyLock<PathBuf> = LazyLock::new(|| real_folder("contract", plant_within));

/// A link to `..` could be moved to the top, and so lead out of the tree.
fn plant_within(root: &Path) {
    plant(root);
    fs::remove_file(root.join("d/l"))
        .and(std::os::unix::fs::symlink("e/a", root.join("d/l")))
        .unwrap();
}

struct Files<const HAS_REAL_TREE: bool> {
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
        let (name, status, path) = (entry.file_name(), entry.metadata().unwrap(), entry.path());
        let (links, mode) = (status.nlink(), status.mode() & 0o700);
        match entry.file_type().unwrap() {
            kind if kind.is_dir() => format!("{name:?}: {{{}}} ", tree(&path)),
            kind if kind.is_symlink() => format!("{name:?}({links}) -> {:?} ", path.read_link()),
            _ => format!("{name:?}({links}, {mode:o}): {}", runs(&fs::read(path).unwrap())),
        }
    };
    entries.into_iter().map(describe).collect()
}

impl<const HAS_REAL_TREE: bool> Files<HAS_REAL_TREE> {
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
            Symlink(target, name) => std::os::unix::fs::symlink(target, path(name))?,
            Exchange(one, other) => {
                rustix::fs::renameat_with(CWD, path(one), CWD, path(other), RenameFlags::EXCHANGE)?
            }
            Status(name) => {
                return Ok(format!("{:o}", path(name).symlink_metadata()?.mode() >> 12));
            }
            Resolve(name) => {
                let (whole, root) = (path(name).canonicalize()?, self.root.canonicalize()?);
                return Ok(format!("{:?}", whole.strip_prefix(root).unwrap()));
            }
            SetMode(name, mode) => {
                fs::set_permissions(path(name), PermissionsExt::from_mode(mode))?
            }
            OpenWithin(folder, name, limits) => {
                rustix::fs::openat2(
                    File::open(path(folder))?,
                    name,
                    OFlags::RDONLY,
                    0.into(),
                    limits,
                )?;
            }
            Allocate(slot, flags, offset, count) => {
                rustix::fs::fallocate(self.at(slot)?, flags, offset, count)?
            }
            Send(from, to, count) => {
                return Ok(show(rustix::fs::sendfile(self.at(to)?, self.at(from)?, None, count)));
            }
            CopyRange(from, to, mut offset, count) => {
                let (from, to) = (self.at(from)?, self.at(to)?);
                return Ok(show(rustix::fs::copy_file_range(
                    from,
                    None,
                    to,
                    Some(&mut offset),
                    count,
                )) + &format!(" to {offset}"));
            }
        }
        Ok("ok".into())
    }
}

impl<const HAS_REAL_TREE: bool> Subject for Files<HAS_REAL_TREE> {
    type Call = Call;

    fn new(is_simulated: bool) -> Self {
        let real = (!is_simulated).then(|| tempfile::tempdir().unwrap());
        let root = match (&real, HAS_REAL_TREE) {
            (Some(real), _) => real.path().to_owned(),
            (None, true) => REAL_TREE.clone(),
            (None, false) => "/no/such/data".into(),
        };
        match (is_simulated, HAS_REAL_TREE) {
            (true, false) => Network::current().mount_disks(&root),
            (false, true) => plant_within(&root),
            _ => {}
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
        ("a loop of links", &[Symlink("b", "b"), Open(1, "b", CREATE)], error(libc::ELOOP)),
        (
            "made through a link",
            &[Symlink("e", "b"), Open(1, "b", CREATE), Resolve("b")],
            "\"e\"".into(),
        ),
        ("not followed", &[Symlink("a", "b"), Open(1, "b", OFlags::NOFOLLOW)], error(libc::ELOOP)),
        ("beneath", &[OpenWithin("d", "../a", ResolveFlags::BENEATH)], error(libc::EXDEV)),
        (
            "in a root",
            &[Rename("a", "d/a"), OpenWithin("d", "/../a", ResolveFlags::IN_ROOT)],
            "ok".into(),
        ),
        (
            "no links",
            &[Symlink("a", "b"), OpenWithin(".", "b", ResolveFlags::NO_SYMLINKS)],
            error(libc::ELOOP),
        ),
        ("sent", &[PutAt(0, 0, 5), Open(1, "b", CREATE), Send(0, 1, 3), Send(0, 1, 9)], "2".into()),
        (
            "copied",
            &[PutAt(0, 0, 5), Open(1, "b", CREATE), CopyRange(0, 1, 600, 9)],
            "5 to 605".into(),
        ),
        (
            "closed",
            &[Open(1, "a", CREATE), Lock(0, Shared), Close(0), Lock(1, Exclusive)],
            "()".into(),
        ),
    ];
    for (name, calls, last) in table {
        let calls = [&[Open(0, "a", CREATE), MakeDirectory("d")], calls].concat();
        assert_eq!(compare::<Files<false>>(name, &calls).last(), Some(&last), "{name}");
    }
}

/// The answers depend on whether root runs the test.
#[test]
fn permissions_are_those_of_linux() {
    let calls = [
        MakeDirectory("d"),
        Open(0, "d/a", CREATE),
        SetMode("d/a", 0o400),
        Put(0, 9),
        Open(1, "d/a", OFlags::WRONLY),
        Open(1, "d/a", OFlags::TRUNC),
        SetMode("d", 0o500),
        Open(1, "d/e", CREATE),
        Remove("d/a"),
        Rename("d/a", "b"),
        Symlink("a", "d/l"),
        SetMode("d", 0o700),
    ];
    compare::<Files<false>>("permissions", &calls);
}

fn random_call(random: &mut StdRng) -> Call {
    use FlockOperation::{NonBlockingLockExclusive, NonBlockingLockShared, Unlock};
    let [slot, other] = [(); 2].map(|()| random.random_range(0..SLOTS));
    let [name, to] = [(); 2].map(|()| PATHS[random.random_range(0..PATHS.len())]);
    let (size, offset) = (random.random_range(0..1_200), random.random_range(0..1_500));
    let access = [OFlags::RDWR, OFlags::WRONLY, OFlags::RDONLY][other];
    let flags = [OFlags::TRUNC, OFlags::APPEND, OFlags::EXCL, OFlags::empty()][size % 4];
    match random.random_range(0..36) {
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
        26 | 27 => Symlink(TARGETS[size % TARGETS.len()], name),
        28 => Exchange(name, to),
        29 => Status(name),
        30 => Resolve(name),
        31 => SetMode(name, 0o700),
        32 => OpenWithin(
            name,
            to,
            [ResolveFlags::BENEATH, ResolveFlags::IN_ROOT, ResolveFlags::NO_SYMLINKS][other],
        ),
        33 => {
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            Allocate(
                slot,
                [FallocateFlags::empty(), FallocateFlags::KEEP_SIZE, punch][other],
                offset,
                size as u64,
            )
        }
        34 => CopyRange(slot, other, offset, size),
        _ => Duplicated(name, to),
    }
}

fn compare_random_calls<S: Subject<Call = Call>>() {
    for seed in 0..sequences() {
        let mut random = StdRng::seed_from_u64(seed);
        let mut calls = vec![Open(0, "a", CREATE), Open(1, "a", CREATE), MakeDirectory("d")];
        calls.extend((0..30).map(|_| random_call(&mut random)));
        compare::<S>(&format!("sequence {seed}"), &calls);
    }
}

#[test]
fn random_calls_give_what_linux_gives() {
    compare_random_calls::<Files<false>>();
}

#[test]
fn random_calls_over_real_files_give_what_linux_gives() {
    LazyLock::force(&REAL_TREE);
    compare_random_calls::<Files<true>>();
}
