//! Saved failures: keeping them, and running them before any seed.

use super::Test;
use super::identity::package_directory;
use super::investigate::{Finding, Halt};
use super::regression_file::Regression;
use crate::Mode;
use crate::engine::{self, Engine, Guide, Plan, Run};
use crate::failure::{Cause, FailureKind, Origin, output_directory};
use crate::random::mix_text;
use crate::search::nearby::{NEARBY, nearby};
use crate::search::script::Move;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const EXTENSION: &str = "regression";
const LARGEST_FILE: u64 = 16 << 20;

fn read(file: &Path) -> Result<Regression, String> {
    let unreadable = |error| format!("{} cannot be read: {error}", file.display());
    if fs::metadata(file).map_err(unreadable)?.len() > LARGEST_FILE {
        return Err(format!(
            "{} is larger than the 16 MiB that a regression may be",
            file.display()
        ));
    }
    Regression::decode(&fs::read(file).map_err(unreadable)?)
        .map_err(|(line, damage)| format!("{}:{line}: {damage}", file.display()))
}

fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?,
    };
    files.retain(|file| file.extension().is_some_and(|e| e.eq_ignore_ascii_case(EXTENSION)));
    files.sort();
    Ok(files)
}

/// Whether every move was made. Whether a switch was forced may differ.
fn fits(saved: &[Move], made: &[Move]) -> bool {
    let unforced = |step: &Move| match step.clone() {
        Move::Run { point, thread, .. } => Move::Run { point, thread, forced: false },
        choice => choice,
    };
    saved.iter().map(unforced).eq(made.iter().map(unforced))
}

impl Test<'_> {
    fn regression_directory(&self) -> PathBuf {
        package_directory().join(&self.options.regressions).join(self.identity.file_name())
    }

    /// Returns a line for the report.
    pub(super) fn save_regression(&self, plan: &Plan, run: &Run) -> String {
        let mode = if run.engine == Engine::Coroutines { Mode::Coroutines } else { Mode::Threads };
        let regression = Regression { seed: plan.seed, mode, moves: run.moves.clone() };
        let cause = run.cause().map_or("", |cause| &cause.headline);
        let text =
            regression.to_text(&format!("`{}` failed: {cause}", self.identity.name), &run.trace);

        let home = self.regression_directory();
        let in_ci = env::var("CI")
            .is_ok_and(|ci| !matches!(&*ci.trim().to_lowercase(), "" | "0" | "false"));
        let directory =
            if in_ci { output_directory().join(self.identity.file_name()) } else { home.clone() };
        let file = directory.join(format!("{:08x}.{EXTENSION}", mix_text(0, &text) as u32));
        match fs::create_dir_all(&directory).and_then(|()| fs::write(&file, text)) {
            Err(error) => {
                format!("The regression could not be saved as {}: {error}", file.display())
            }
            Ok(()) if in_ci => {
                format!("Saved as {}; to keep it, copy it to {}", file.display(), home.display())
            }
            Ok(()) => {
                format!("Saved as {}; commit it, and it runs before any seed.", file.display())
            }
        }
    }

    /// Returns a warning for each that no longer fits.
    pub(super) fn run_regressions(&self) -> Result<Vec<String>, Halt> {
        let setup = |text| self.fails(Cause::new(FailureKind::Setup, text));
        let directory = self.regression_directory();
        let files = list(&directory)
            .map_err(|e| setup(format!("{} cannot be read: {e}", directory.display())))?;
        let mut warnings = Vec::new();
        for file in files {
            let saved = read(&file).map_err(setup)?;
            let name =
                file.strip_prefix(package_directory()).unwrap_or(&file).display().to_string();
            let run = self.follow(&saved, saved.moves.clone(), Origin::Regression(name.clone()))?;
            // Moves that can all be made may still fall at other places than they did.
            for moves in nearby(&saved.moves, saved.seed) {
                self.follow(&saved, moves, Origin::NearRegression(name.clone()))?;
            }
            if !fits(&saved.moves, &run.moves) {
                warnings.push(format!(
                    "{name} no longer fits the code; {NEARBY} schedules near it passed"
                ));
            }
        }
        Ok(warnings)
    }

    fn follow(&self, saved: &Regression, moves: Vec<Move>, origin: Origin) -> Result<Run, Halt> {
        let least = if saved.mode == Mode::Threads { Engine::Threads } else { Engine::Coroutines };
        let plan = Plan {
            seed: saved.seed,
            guide: Guide::Script(moves.into()),
            engine: self.plan.engine.max(least),
            explain: matches!(origin, Origin::Regression(_)),
            ..self.plan.clone()
        };
        match engine::run(&plan) {
            run if run.verdict.is_ok() => Ok(run),
            run => Err(self.investigate(Finding::failed(plan, run, origin))),
        }
    }
}
