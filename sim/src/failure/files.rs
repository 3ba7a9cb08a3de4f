//! The files that a failure leaves for CI to upload.

use super::{Failure, timeline};
use std::path::PathBuf;
use std::{env, fs, io};

/// `reloop` in the target directory that holds the running program.
pub(crate) fn output_directory() -> PathBuf {
    let program = env::current_exe().unwrap_or_default();
    let target = program.ancestors().find(|directory| directory.join("CACHEDIR.TAG").exists());
    target.unwrap_or("target".as_ref()).join("reloop")
}

impl Failure {
    /// Writes the report and the trace under `target/reloop`, and returns their directory.
    pub fn write_files(&self) -> io::Result<PathBuf> {
        let directory = output_directory().join(crate::harness::file_name(&self.0.name));
        fs::create_dir_all(&directory)?;
        fs::write(directory.join("report.txt"), self.to_string())?;
        fs::write(directory.join("timeline.txt"), timeline::whole(self.trace(), true))?;
        fs::write(directory.join("trace.json"), serde_json::to_vec(self.trace())?)?;
        Ok(directory)
    }
}
