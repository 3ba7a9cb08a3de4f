//! Regression files that no test runs, since theirs has been renamed or removed.
//!
//! All the test binaries of a package share one folder, and none knows the others' tests. So a
//! folder counts as orphaned when its test's name is nowhere in the package's source.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn collect_words(path: &Path, words: &mut BTreeSet<String>) {
    if path.extension().is_some_and(|extension| extension == "rs") {
        let text = fs::read_to_string(path).unwrap_or_default();
        let is_gap = |c: char| !c.is_alphanumeric() && c != '_' && c != '-';
        words.extend(text.split(is_gap).map(String::from));
    } else if !path.is_symlink() && !path.join("CACHEDIR.TAG").exists() && !path.ends_with(".git") {
        entries(path).for_each(|entry| collect_words(&entry, words));
    }
}

/// The other folders of tests whose function has the name of `own`'s. One may be that test's, from
/// before it was moved to another module. To run another test's schedules does no harm.
pub(super) fn namesakes(regressions: &Path, own: &Path) -> BTreeSet<PathBuf> {
    let function = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        name.rsplit("__").next().unwrap_or_default().to_owned()
    };
    entries(regressions)
        .filter(|it| it != own && it.is_dir() && function(it) == function(own))
        .collect()
}

/// A warning for each orphan in `regressions`, but for `own`. Each is given once in a process.
pub(super) fn warnings(package: &Path, regressions: &Path, own: &Path) -> Vec<String> {
    static SEEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let has_files = |folder: &PathBuf| folder != own && entries(folder).next().is_some();
    let mut folders = BTreeSet::from_iter(entries(regressions).filter(has_files));
    folders.retain(|folder| SEEN.lock().is_ok_and(|mut seen| seen.insert(folder.clone())));
    let mut words = BTreeSet::new();
    if !folders.is_empty() {
        collect_words(package, &mut words);
    }
    folders.retain(|folder| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        // A test's later scenarios have a number after its name.
        let unnumbered = name.rsplit_once('-').map_or(&*name, |(name, _)| name);
        let is_known = |name: &str| {
            let mut ends = name.match_indices("__").map(|(at, _)| &name[at + 2..]).chain([name]);
            ends.any(|end| words.contains(end))
        };
        !is_known(&name) && !is_known(unnumbered)
    });
    let warn = |folder: &PathBuf| {
        let folder = folder.strip_prefix(package).unwrap_or(folder).display();
        format!("no test runs the files in {folder}; if theirs was renamed, rename that folder too")
    };
    folders.iter().map(warn).collect()
}
