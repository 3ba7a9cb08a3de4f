//! The child's side of a set-up whose files are a copy.

use crate::capture::{set_up, trap};
use crate::os::set_up::SetUp;
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

/// No other thread may have started.
pub(super) fn begin(test_began: SystemTime, real_paths: Vec<PathBuf>) {
    if trap::is_available() {
        SetUp::begin(test_began, real_paths);
        set_up::enter();
    }
}

/// Makes the paths that this process has named as real lead to what the `test` has at its own.
pub(super) fn share(own: &[PathBuf], test: &[PathBuf]) -> io::Result<()> {
    let Some(set_up) = SetUp::get() else { return Ok(()) };
    set_up::alone(|| own.iter().zip(test).try_for_each(|(own, test)| set_up.share(own, test)))
}

pub(super) fn clean_up() {
    SetUp::get().into_iter().for_each(SetUp::remove_what_was_made);
}

/// What to add to the text of a panic.
pub(super) fn explain_panic() -> &'static str {
    match SetUp::get().is_some_and(SetUp::has_started_process) {
        true => {
            "\nIt had started a process. This second time, one may change only the set-up's \
             temporary folders, and those that the test's first call names in `real_files`."
        }
        false => "",
    }
}
