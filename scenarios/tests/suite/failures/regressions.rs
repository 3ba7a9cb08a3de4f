//! Saved failures.

use crate::support::{on_threads, run, simulated, this_binary};
use reloop::sync::Arc;
use reloop::sync::atomic::{AtomicU32, Ordering::SeqCst};
use reloop::{Reactor, Result, chance, thread};
use reloop_sim::{Failure, FailureKind, Report};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};
use tempfile::{TempDir, tempdir};

/// The code under test, as it changes over time.
#[derive(Clone, Copy, PartialEq)]
enum Code {
    Original,
    MoreSteps,
    MoreThreads,
    Fixed,
}

async fn counter(reactor: Reactor, code: Code) -> Result<()> {
    if code == Code::MoreThreads {
        thread::spawn(|| ());
    }
    let (total, is_fixed) = (Arc::new(AtomicU32::new(0)), code == Code::Fixed);
    let (shared, uses_cache) = (total.clone(), chance::choose("cache", 2) == 1);
    let add = move |_| {
        if is_fixed || !uses_cache {
            shared.fetch_add(1, SeqCst);
            return;
        }
        (0..if code == Code::MoreSteps { 5 } else { 2 }).for_each(|_| thread::switch_point());
        shared.store(shared.load(SeqCst) + 1, SeqCst);
    };
    on_threads(&reactor, 2, add).await?;
    assert_eq!(total.load(SeqCst), 2, "an update was lost");
    Ok(())
}

fn test(directory: &Path, code: Code) -> std::result::Result<Report, Failure> {
    simulated()
        .named("counter", "")
        .regressions(directory)
        .seeds(64)
        .try_run(move |it| counter(it, code))
}

/// `RELOOP_SAVE` is a variable, so [`save`] runs this in a process of its own.
#[test]
fn nothing_is_saved_unless_asked() {
    let (own, given) = (tempdir().unwrap(), env::var_os("REGRESSIONS"));
    let sim = reloop_sim::Sim::new().loops(1).native(false).named("counter", "");
    let sim = match given {
        Some(directory) => sim.regressions(directory),
        None => sim.regressions(own.path()).ignore_variables(),
    };
    println!("{}", sim.try_run(|it| counter(it, Code::Original)).unwrap_err());
    assert_eq!(fs::read_dir(&own).unwrap().count(), 0);
}

/// Returns the file that the report names.
fn save(directory: &Path, ci: &str) -> PathBuf {
    let mut test = this_binary("failures::regressions::nothing_is_saved_unless_asked");
    let scratch = tempdir().unwrap();
    test.env("TMPDIR", scratch.path());
    let (_, report) = run(test.env("REGRESSIONS", directory).env("RELOOP_SAVE", "1").env("CI", ci));
    let saved = report.lines().find_map(|line| line.strip_prefix("Saved as ")?.split_once(';'));
    saved.unwrap_or_else(|| panic!("{report}")).0.into()
}

static SAVED: LazyLock<String> = LazyLock::new(|| {
    let directory = tempdir().unwrap();
    let file = save(directory.path(), "");
    assert_eq!(file.parent(), Some(&*directory.path().join("counter")));
    fs::read_to_string(file).unwrap()
});

fn holding(text: impl AsRef<[u8]>) -> TempDir {
    let directory = tempdir().unwrap();
    fs::create_dir(directory.path().join("counter")).unwrap();
    fs::write(directory.path().join("counter").join("a.regression"), text).unwrap();
    directory
}

#[track_caller]
fn assert_fails_by(result: std::result::Result<Report, Failure>, origin: &str) {
    let failure = result.unwrap_err();
    assert!(
        failure.cause().contains("an update was lost") && failure.seed().is_none(),
        "{failure}"
    );
    assert!(failure.to_string().contains(origin), "{failure}");
}

#[test]
fn it_is_small_and_runs_before_any_seed() {
    assert!(SAVED.lines().count() <= 10 && SAVED.contains("choose 0 = 1 \"cache\""), "{}", *SAVED);
    assert_fails_by(
        test(holding(&*SAVED).path(), Code::Original),
        "a.regression, with 1 forced switch",
    );
}

#[test]
fn saving_twice_makes_one_file() {
    let directory = tempdir().unwrap();
    assert_eq!(save(directory.path(), "false"), save(directory.path(), "0"));
    assert_eq!(fs::read_dir(directory.path().join("counter")).unwrap().count(), 1);
}

#[test]
fn under_ci_nothing_is_written_into_the_source_tree() {
    let directory = tempdir().unwrap();
    let file = save(directory.path(), "true");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    assert!(file.parent().unwrap().ends_with("reloop/counter"), "{}", file.display());
    assert_eq!(fs::read_to_string(file).unwrap(), *SAVED);
}

#[test]
fn after_the_code_changes_the_bug_is_found_near_it() {
    for code in [Code::MoreSteps, Code::MoreThreads] {
        let result = test(holding(&*SAVED).path(), code);
        assert_fails_by(result, "a.regression no longer fits the code.\nA schedule near it");
    }
}

#[test]
fn after_a_fix_it_passes_and_says_that_it_no_longer_fits() {
    let report = test(holding(&*SAVED).path(), Code::Fixed).unwrap();
    let warning = "a.regression no longer fits the code; 640 schedules near it passed";
    assert!(report.warnings().iter().any(|it| it.ends_with(warning)), "{:?}", report.warnings());
    assert_eq!(report.runs(), 64);
}

#[test]
fn it_may_be_saved_as_an_editor_on_windows_would() {
    let loose =
        format!("\u{feff}\r\n{}", SAVED.replace('\n', " \r\n\r\n\t").replace("switch", "Switch "));
    assert_fails_by(test(holding(loose).path(), Code::Original), "a.regression, with");
}

#[test]
fn a_damaged_or_newer_file_is_named_with_its_line() {
    let line_of = |start: &str| SAVED.lines().position(|line| line.starts_with(start)).unwrap() + 1;
    let cases = [
        ("regression 3", "regression 4", line_of("reloop"), "it has format 4, and this version"),
        ("\nseed ", "\nseed x", line_of("seed"), "expected `seed` and its value"),
        ("\nswitch", "\n<<<<<<< HEAD\nswitch", line_of("switch"), "expected a switch, pick"),
        ("\nend\n", "\n", line_of("end") - 1, "the file ends where `end` should come"),
        (&SAVED, "", 1, "the file ends where its header should come"),
    ];
    for (good, bad, line, message) in cases {
        let failure = test(holding(SAVED.replace(good, bad)).path(), Code::Fixed).unwrap_err();
        assert_eq!(failure.kind(), FailureKind::Setup);
        assert!(failure.cause().contains(&format!("a.regression:{line}: {message}")), "{failure}");
    }
}

#[test]
fn a_file_that_is_no_text_or_too_large_is_refused() {
    let cases = [
        (b"# a\n# caf\xe9\n".to_vec(), ":2: this is not UTF-8"),
        (vec![b'\n'; 17 << 20], " is larger than"),
    ];
    for (bytes, message) in cases {
        let failure = test(holding(bytes).path(), Code::Fixed).unwrap_err();
        assert!(failure.cause().contains(&format!("a.regression{message}")), "{failure}");
    }
}

#[test]
fn numbers_that_no_run_has_do_no_harm() {
    let text = "reloop-regression 1\nseed 18446744073709551615\nmode auto\nstall 4294967295:4294967295\n\
                switch 0:0 to 4294967295\nchoose 0 = 18446744073709551615 \"cache\"\nend";
    assert_eq!(test(holding(text).path(), Code::Fixed).unwrap().runs(), 64);
}

/// The file is as the first release wrote it, and must never be saved again.
#[test]
fn format_1_still_brings_its_failure_back() {
    assert_fails_by(
        test(Path::new("../snapshots/regressions"), Code::Original),
        "format-1.regression",
    );
}

#[test]
fn a_test_that_was_moved_to_another_module_keeps_its_files() {
    let directory = holding(&*SAVED);
    fs::rename(directory.path().join("counter"), directory.path().join("old__home__counter"))
        .unwrap();
    assert_fails_by(
        test(directory.path(), Code::Original),
        "old__home__counter/a.regression, with",
    );
}
