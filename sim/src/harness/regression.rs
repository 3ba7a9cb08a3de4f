//! Saved failures: keeping them, and running them before any seed.

use super::Test;
use super::identity::package_directory;
use super::investigate::Finding;
use super::regression_file::Regression;
use super::run::Run;
use crate::failure::{Cause, Failure, FailureKind, Origin, output_directory};
use crate::schedule::{Guide, Plan, Points};
use crate::search::nearby::{NEARBY, nearby};
use crate::search::random::mix_text;
use crate::search::script::Move;
use std::borrow::Cow;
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
    // macOS keeps a file's attributes in a hidden twin, where the file system has no room for them.
    files.retain(|file| {
        !file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"))
    });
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
        let moves = run.course.moves.clone();
        let Plan { seed, points, pacing, is_careful, .. } = *plan;
        let regression = Regression { seed, points, pacing, is_careful, moves };
        let cause = run.cause().map_or("", |cause| &cause.headline);
        let trace = run.story.as_ref().map_or(Cow::default(), |story| Cow::Borrowed(&story.trace));
        let text = regression.to_text(&format!("`{}` failed: {cause}", self.identity.name), &trace);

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

    /// Returns a warning for each that no longer fits, or cannot be run in this build.
    pub(super) fn run_regressions(&self) -> Result<Vec<String>, Failure> {
        let setup = |text| self.fails(Cause::new(FailureKind::Setup, text));
        let directory = self.regression_directory();
        let files = list(&directory)
            .map_err(|e| setup(format!("{} cannot be read: {e}", directory.display())))?;
        let all = package_directory().join(&self.options.regressions);
        let mut warnings = super::orphans::warnings(&package_directory(), &all, &directory);
        for file in files {
            let saved = read(&file).map_err(setup)?;
            let name =
                file.strip_prefix(package_directory()).unwrap_or(&file).display().to_string();
            if saved.points == Points::Atomics && self.plan.points != Points::Atomics {
                let command = self.identity.built(true);
                warnings.push(format!("{name} was not run, since it needs the hooks: {command}"));
                continue;
            }
            let mut does_fit = false;
            for plan in self.readings_of(&saved) {
                does_fit |= self.follow(&plan, &saved, &name)?;
            }
            if !does_fit {
                let near = if self.may_vary(&saved) { NEARBY } else { 0 };
                warnings.push(format!(
                    "{name} no longer fits the code; {near} schedules near it passed"
                ));
            }
        }
        Ok(warnings)
    }

    /// The plans that a file may stand for.
    ///
    /// Format 1 does not say whether each loop had a tokio runtime of its own. It had if the test
    /// spawned tokio tasks or std threads, which a run with one runtime refuses.
    fn readings_of(&self, saved: &Regression) -> Vec<Plan> {
        let guide = Guide::Script(saved.moves.clone().into());
        let Regression { seed, pacing, is_careful, .. } = *saved;
        let stored = Plan { seed, guide, pacing, is_careful, ..self.plan.clone() };
        let plan = |points| Plan { points, ..stored.clone() };
        if saved.points >= Points::Calls {
            return vec![plan(saved.points)];
        }
        let (one, own) = (plan(Points::OneRuntime), plan(Points::OwnRuntimes));
        match saved.points {
            _ if is_refused(&self.job().run(&one)) => vec![own],
            Points::OneRuntime => vec![one],
            _ => vec![one, own],
        }
    }

    /// Not if the schedules near it could switch in plain code, which a careful test cannot bear.
    fn may_vary(&self, saved: &Regression) -> bool {
        !self.plan.is_careful || saved.is_careful || saved.points < Points::Calls
    }

    /// Runs a saved schedule and those near it, and returns whether all its moves were made.
    fn follow(&self, plan: &Plan, saved: &Regression, name: &str) -> Result<bool, Failure> {
        let check = |plan: Plan, origin| match self.job().run(&plan) {
            run if run.verdict.is_ok() => Ok(run),
            run if plan.points == Points::OneRuntime && is_refused(&run) => Ok(run),
            run => Err(self.investigate(Finding::failed(plan, run, origin))),
        };
        let run = check(Plan { explain: true, ..plan.clone() }, Origin::Regression(name.into()))?;
        let pacing = run.course.signs.pacing;
        // Moves that can all be made may still fall at other places than they did.
        for moves in nearby(&saved.moves, saved.seed).filter(|_| self.may_vary(saved)) {
            let plan = Plan { guide: Guide::Script(moves.into()), pacing, ..plan.clone() };
            check(plan, Origin::NearRegression(name.into()))?;
        }
        Ok(fits(&saved.moves, &run.course.moves))
    }
}

fn is_refused(run: &Run) -> bool {
    run.cause().is_some_and(|cause| cause.kind == FailureKind::Uncontrolled)
}
