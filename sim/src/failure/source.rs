//! Telling the user's source lines from those of libraries.

use std::backtrace::Backtrace;
use std::path::Path;

/// Whether `file` is Reloop's own.
pub(super) fn is_reloop_source(file: &str) -> bool {
    let own = file!().trim_end_matches("source.rs").trim_end_matches(['/', '\\']);
    let file = file.trim_start_matches("./");
    [own.trim_end_matches("failure"), reloop::platform::source_directory()]
        .iter()
        .any(|directory| file.starts_with(directory))
}

/// Whether `file` is in the workspace under test. Cargo gives all others an absolute path.
pub(crate) fn is_own_source(file: &str) -> bool {
    !Path::new(file).has_root() && !is_reloop_source(file)
}

/// The nearest few callers that are the user's, if there is debug information.
pub(crate) fn callers() -> Vec<String> {
    let stack = Backtrace::force_capture().to_string();
    let places = stack.lines().filter_map(|line| line.trim().strip_prefix("at "));
    let foreign = ["/rustc/", "/.cargo/", "/rustlib/", "/sim/src/", "/reactor/src/"];
    let own = places.filter(|place| {
        place.contains(".rs:")
            && !is_reloop_source(place)
            && !foreign.iter().any(|f| place.contains(f))
    });
    own.take(3).map(|place| format!("called from {}", place.trim_start_matches("./"))).collect()
}
