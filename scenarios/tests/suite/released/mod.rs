//! What users stored with earlier releases still opens, and still means the same.
//!
//! The files in `snapshots/released` are as those releases wrote them, and are never saved again.

#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod format_2;
mod programs;

use crate::support::assert_says;
use reloop::Reactor;
use reloop_sim::{Mode, Outcome, Sim, Trace};

const MODES: [Mode; 2] = [Mode::Sealed, Mode::Threads];

/// The file must bring the failure back, and not a seed.
#[track_caller]
fn assert_comes_back<F>(folder: &str, program: fn(Reactor) -> F, how: &str)
where
    F: Future<Output: Outcome> + 'static,
{
    for mode in MODES {
        let sim = Sim::new().ignore_variables().native(false).mode(mode).seeds(1);
        let sim = sim.named(folder, "").regressions("../snapshots/released");
        let failure = sim.shrink_limit(Default::default()).try_run(program).unwrap_err();
        assert_says(&failure, &["the saved order", &format!(".regression{how}")]);
    }
}

#[test]
fn a_race_on_locks() {
    assert_comes_back("locks-on-coroutines", programs::locks, ", with 3 forced");
    assert_comes_back("locks-on-threads", programs::locks, ", with 3 forced");
}

#[test]
fn a_race_after_tokio_timers() {
    assert_comes_back("tokio-timers-on-coroutines", programs::tokio_timers, "");
    assert_comes_back("tokio-timers-on-threads", programs::tokio_timers, "");
}

#[test]
fn a_race_with_virtual_threads() {
    assert_comes_back(
        "virtual-threads-on-coroutines",
        programs::virtual_threads,
        ", with 3 forced",
    );
}

#[test]
fn a_network_fault() {
    let cost = ", with 0 forced switches, 3 seeded choices";
    assert_comes_back("network-faults-on-coroutines", programs::network_faults, cost);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_race_after_waits_inside_std() {
    assert_comes_back("std-waits-on-threads", programs::std_waits, ", with 2 forced");
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_race_between_a_tokio_task_and_a_std_thread() {
    let program = programs::tokio_tasks_and_std_threads;
    assert_comes_back("tokio-tasks-and-std-threads-on-threads", program, ", with 2 forced");
}

#[test]
fn traces_open_whole() {
    let first = include_str!("../../../../snapshots/released/trace.json");
    for stored in [first, include_str!("../../../../snapshots/released/trace-with-hosts.json")] {
        let trace: Trace = serde_json::from_str(stored).unwrap();
        assert_eq!(reloop_model::check(&trace).map_err(|broken| broken.to_string()), Ok(()));
        assert_eq!(serde_json::to_string(&trace).unwrap(), stored);
    }
}

#[test]
fn a_summary_is_the_same_text() {
    for mode in MODES {
        let report = Sim::new().ignore_variables().native(false).mode(mode).run(programs::probes);
        let stored = include_str!("../../../../snapshots/released/summary.txt");
        assert_eq!(report.summary().to_string(), stored);
    }
}
