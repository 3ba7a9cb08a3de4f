//! What insta, proptest and coverage tools write reaches the real disk, from one run.

use super::{leaves_alone, real_folder, sim};
use crate::support::{assert_says, run, this_binary};
use std::fs::{self, File};
use std::io::{Result, Write};
use std::path::Path;

#[test]
#[ignore = "the test below runs it"]
fn asserts_a_snapshot() {
    let folder = Path::new(&std::env::var("INSTA_WORKSPACE_ROOT").unwrap()).join("snapshots");
    sim().seeds(64).run_fn(move || {
        let is_rare = (0..3).all(|_| rand::random());
        insta::with_settings!({ snapshot_path => &folder, prepend_module_to_snapshot => false }, {
            if is_rare {
                insta::assert_snapshot!("rare", "seen");
            }
        });
    });
}

#[test]
fn a_snapshot_that_a_scenario_asserts_can_be_reviewed() {
    let scratch = tempfile::tempdir().unwrap();
    let [proposal, snapshot] =
        ["rare.snap.new", "rare.snap"].map(|it| scratch.path().join("snapshots").join(it));
    let test = |variables: &[(&str, &str)]| {
        let mut command = this_binary("files::tools::asserts_a_snapshot");
        command.env("INSTA_WORKSPACE_ROOT", scratch.path()).env("INSTA_UPDATE", "new");
        run(command.env_remove("INSTA_SNAPSHOT_REFERENCES_FILE").envs(variables.iter().copied()))
    };
    // `cargo insta test` lets the assertion pass.
    for (forced, passes) in [("0", false), ("1", true)] {
        _ = fs::remove_file(&proposal);
        let (passed, output) = test(&[("INSTA_FORCE_PASS", forced)]);
        assert_eq!(passed, passes, "{output}");
        assert_says(fs::read_to_string(&proposal).unwrap(), &["---\nseen\n"]);
    }
    assert!(test(&[("INSTA_UPDATE", "always")]).0 && snapshot.exists());

    let references = scratch.path().join("references");
    assert!(test(&[("INSTA_SNAPSHOT_REFERENCES_FILE", references.to_str().unwrap())]).0);
    assert_eq!(fs::read_to_string(references).unwrap().lines().count(), 1);
    assert!(!proposal.exists());
}

fn fill(root: &Path) {
    fs::create_dir(root.join("proptest-regressions")).unwrap();
    for name in ["proptest-regressions/lib.txt", "a.snap", "a.snap.new"] {
        fs::write(root.join(name), "old\n").unwrap();
    }
}

#[test]
fn a_failing_case_is_added_once_however_often_its_seed_is_run() {
    let root = real_folder("tools", fill);
    let own_root = root.clone();
    let result = sim().try_run_fn(move || -> Result<()> {
        std::env::set_current_dir(&own_root)?;
        File::options().append(true).open("proptest-regressions/lib.txt")?.write_all(b"new\n")?;
        fs::write("default.profraw", "counts").and(fs::write("other", ""))?;
        panic!("the case fails");
    });
    assert_says(result.unwrap_err(), &["the case fails"]);
    assert_eq!(
        fs::read_to_string(root.join("proptest-regressions/lib.txt")).unwrap(),
        "old\nnew\n"
    );
    assert!(root.join("default.profraw").exists() && !root.join("other").exists());
}

#[test]
fn a_seed_cannot_destroy_the_files_of_tools() {
    let root = real_folder("tools-kept", fill);
    leaves_alone(&root, |root| fs::remove_dir_all(root));
    leaves_alone(&root, |root| -> Result<()> {
        fs::write(root.join("proptest-regressions/lib.txt"), "")?;
        fs::remove_file(root.join("a.snap")).and(fs::remove_file(root.join("a.snap.new")))
    });
}
