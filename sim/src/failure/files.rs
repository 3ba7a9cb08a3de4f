//! The files that a failure leaves for CI to upload.

use super::render::diagram::Diagram;
use super::render::folding::folded;
use super::render::page::Page;
use super::render::perfetto::perfetto;
use super::render::{row, timeline};
use super::{Failure, output_directory};
use std::path::PathBuf;
use std::{fs, io};

/// The last rows that each picture shows, so that it opens at once. The other files are whole.
const PAGE_ROWS: usize = 2_000;
const PERFETTO_ROWS: usize = 20_000;

/// A test's name as one component of a path.
pub(crate) fn file_name(name: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().map(safe).collect()
}

impl Failure {
    /// Writes `report.txt`, `output.txt`, `timeline.txt`, `timeline.html`, `trace.json` and
    /// `perfetto.json` under `target/reloop`, and returns their directory.
    pub fn write_files(&self) -> io::Result<PathBuf> {
        let directory = output_directory().join(file_name(&self.0.name));
        fs::create_dir_all(&directory)?;
        fs::write(directory.join("report.txt"), self.to_string())?;
        fs::write(directory.join("output.txt"), &self.0.output)?;
        fs::write(directory.join("timeline.txt"), timeline::whole(self.trace(), true))?;
        fs::write(directory.join("trace.json"), serde_json::to_vec(self.trace())?)?;

        let rows = folded(self.trace(), &row::rows(self.trace(), Some(&self.0.cause)));
        fs::write(directory.join("timeline.html"), Page::new(self, &rows, PAGE_ROWS).to_string())?;
        let rows = &rows[rows.len().saturating_sub(PERFETTO_ROWS)..];
        let events = perfetto(&self.0.name, self.trace(), rows, &Diagram::of(self.trace(), rows));
        fs::write(directory.join("perfetto.json"), events.to_string())?;
        Ok(directory)
    }
}
