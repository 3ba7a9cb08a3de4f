//! The files that insta, proptest and coverage tools leave for the user. A run writes them to its
//! copy like any other, and those of one run are then written to the real disk.

use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// What the tool that owns a file does to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tool {
    Appends,
    Replaces,
    /// It replaces the file, and removes it once it is out of date.
    Proposes,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Update {
    Append(Vec<u8>),
    Replace(Vec<u8>),
    Remove,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ToolFile {
    pub(crate) path: PathBuf,
    pub(super) update: Update,
}

impl Tool {
    /// `None` if the file is no tool's.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let name = path.to_str().and(path.file_name())?.to_str()?;
        // A binary snapshot has its bytes in a second file, with one more extension.
        let is_snapshot = |suffix: &str| {
            name.ends_with(suffix)
                || name.rsplit_once('.').is_some_and(|(stem, _)| stem.ends_with(suffix))
        };
        let is_named_by = |variable| std::env::var_os(variable).is_some_and(|it| path == it);
        let is_proptests = name.ends_with(".proptest-regressions")
            || (name.ends_with(".txt") && path.iter().any(|it| it == "proptest-regressions"));
        if is_snapshot(".snap.new") {
            Some(Self::Proposes)
        } else if name.ends_with(".profraw")
            || (is_snapshot(".snap") && updates_snapshots_in_place())
        {
            Some(Self::Replaces)
        } else if is_proptests
            || name.ends_with(".pending-snap")
            || ["INSTA_SNAPSHOT_REFERENCES_FILE", "INSTA_WARNINGS_FILE"]
                .into_iter()
                .any(is_named_by)
        {
            Some(Self::Appends)
        } else {
            None
        }
    }
}

fn updates_snapshots_in_place() -> bool {
    let is =
        |variable, values: &[&str]| std::env::var(variable).is_ok_and(|it| values.contains(&&*it));
    is("INSTA_UPDATE", &["always", "1", "unseen", "force"]) || is("INSTA_FORCE_UPDATE", &["1"])
}

/// On the real disk. Returns a sentence for each that could not be written.
pub(crate) fn write(files: &[ToolFile]) -> Vec<String> {
    let failed = files.iter().filter_map(|file| Some((&file.path, file.write().err()?)));
    failed.map(|(path, error)| format!("{path:?} could not be written: {error}")).collect()
}

impl ToolFile {
    pub(crate) fn is_removal(&self) -> bool {
        matches!(self.update, Update::Remove)
    }

    fn write(&self) -> io::Result<()> {
        let (bytes, appends) = match &self.update {
            Update::Append(bytes) => (bytes, true),
            Update::Replace(bytes) => (bytes, false),
            Update::Remove if !self.path.exists() => return Ok(()),
            Update::Remove => return fs::remove_file(&self.path),
        };
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut options = File::options();
        options.create(true).write(true).append(appends).truncate(!appends);
        options.open(&self.path)?.write_all(bytes)
    }
}
