//! `#[reloop_sim::test]` among other attributes.

use super::is_native;
use crate::support::{assert_says, ms, run, this_binary};
use std::process::Command;
use test_case::test_case;
use tokio::runtime::{Handle, RuntimeFlavor};

#[reloop_sim::test(seeds = 4)]
#[tokio::test]
async fn above_tokios_it_has_tokios_default_runtime() {
    assert_eq!(Handle::current().runtime_flavor(), RuntimeFlavor::CurrentThread);
}

#[reloop_sim::test(seeds = 4, native = false)]
#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn above_tokios_it_keeps_the_arguments() -> std::io::Result<()> {
    assert_eq!((Handle::current().metrics().num_workers(), is_native()), (3, false));
    Ok(tokio::spawn(tokio::time::sleep(ms(3_600_000))).await?)
}

#[test_case(1; "one")]
#[test_case(2; "two")]
#[reloop_sim::test(seeds = 2, native = false)]
fn plain_case(number: u32) {
    assert!(number > 0 && !is_native());
}

#[test_case(1; "one")]
#[reloop_sim::test(seeds = 2, native = false)]
async fn async_case(number: u32) {
    assert!(number > 0 && !is_native());
}

#[test]
fn each_case_is_one_test() {
    let (_, list) =
        run(Command::new(std::env::current_exe().unwrap()).args(["--list", "attribute"]));
    let counts = ["plain_case::", "async_case::"].map(|name| list.matches(name).count());
    assert_eq!(counts, [2, 1], "{list}");
}

#[reloop_sim::test(seeds = 4)]
#[should_panic(expected = "boom")]
fn every_run_may_panic() {
    panic!("boom");
}

#[reloop_sim::test(seeds = 4)]
#[should_panic]
#[ignore = "the test below runs it"]
fn hangs_in_place_of_its_panic() {
    std::thread::park();
}

#[test]
fn a_hang_is_not_the_expected_panic() {
    let (passed, output) =
        run(&mut this_binary("verdicts::attribute::hangs_in_place_of_its_panic"));
    assert!(!passed, "{output}");
    assert_says(output, &["a deadlock"]);
}
