//! The copy that lies over the real files, and what a crash does to it.

mod copy;
mod crashes;
mod mappings;
mod syncs;
mod tools;

use reloop_sim::{Mode, Outcome, Sim};
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

fn sim() -> Sim {
    crate::support::simulated().mode(Mode::Sealed).seeds(4)
}

/// Makes the files that the tests expect to find under the copy.
pub fn plant(root: &Path) {
    fs::create_dir_all(root.join("d/e")).unwrap();
    fs::write(root.join("a"), [b'a'; 700]).unwrap();
    fs::write(root.join("d/a"), "precious").unwrap();
    fs::hard_link(root.join("d/a"), root.join("d/e/a")).unwrap();
    symlink("d", root.join("l")).unwrap();
    symlink("../a", root.join("d/l")).unwrap();
    symlink("gone", root.join("m")).unwrap();
}

/// All that a change to `path` or to anything under it would show in.
fn fingerprint(path: &Path) -> String {
    let Ok(it) = fs::symlink_metadata(path) else { return String::new() };
    let mut inner = Vec::new();
    if it.is_dir() {
        inner.extend(fs::read_dir(path).unwrap().map(|entry| fingerprint(&entry.unwrap().path())));
        inner.sort();
    }
    let times = [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()];
    format!("{path:?} {:o} {} {} {times:?}\n{}", it.mode(), it.len(), it.nlink(), inner.concat())
}

/// A real folder that `fill` has filled. A sealed process repeats its test's set-up on the copy, so
/// the folder is made only if it is not as it was left.
pub fn real_folder(name: &str, fill: fn(&Path)) -> PathBuf {
    let home =
        Path::new(env!("CARGO_TARGET_TMPDIR")).canonicalize().unwrap().join("real").join(name);
    let (root, record) = (home.join("root"), home.join("fingerprint"));
    // The copy shows other times than the real files have.
    let is_copy = fs::metadata(&record).is_ok_and(|it| it.mtime() <= 1_735_689_600);
    if !is_copy && !fs::read_to_string(&record).is_ok_and(|it| it == fingerprint(&root)) {
        _ = fs::remove_dir_all(&home);
        fs::create_dir_all(&root).unwrap();
        fill(&root);
        fs::write(record, fingerprint(&root)).unwrap();
    }
    root
}

/// Runs `scenario` over a real folder, which must be the same afterwards.
#[track_caller]
fn leaves_alone<T: Outcome>(root: &Path, scenario: impl Fn(&Path) -> T + Send + Sync + 'static) {
    let (before, own_root) = (fingerprint(root), root.to_owned());
    sim().run_fn(move || scenario(&own_root));
    assert_eq!(fingerprint(root), before);
}

fn error_of<T, E: Into<std::io::Error>>(result: Result<T, E>) -> Option<i32> {
    result.err().and_then(|error| error.into().raw_os_error())
}
