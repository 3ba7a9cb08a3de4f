//! Our model of Linux beside Linux itself: the same calls must give the same results.

mod descriptors;
mod files;
mod pipes;
mod sockets;
mod unix_sockets;
mod waits;

use crate::support::{ms, simulated};
use rand::{SeedableRng, rngs::StdRng};
use reloop_sim::{Mode, Sim, Value};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fmt::Debug;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::time::Instant;

/// Some descriptors, and the calls that can be made on them.
trait Subject: Sized + 'static {
    type Call: Copy + Debug + Send + Sync;

    fn new(is_simulated: bool) -> Self;

    /// The result or the error number.
    fn make(&mut self, call: Self::Call) -> String;

    /// What can be seen without changing it.
    fn state(&self) -> String;
}

/// Makes `calls` in simulation and then on Linux. Returns their results, which were the same.
#[track_caller]
fn compare<S: Subject>(name: &str, calls: &[S::Call]) -> Vec<String> {
    compare_all::<S>(vec![(name.into(), calls.into())]).remove(0)
}

/// The same for many named scripts. Linux makes its calls after the one simulation, and so the test's
/// child does not repeat them.
#[track_caller]
fn compare_all<S: Subject>(scripts: Vec<(String, Vec<S::Call>)>) -> Vec<Vec<String>> {
    let own_scripts = scripts.clone();
    let report =
        simulated().seeds(1).max_steps(u32::MAX.into()).max_stall(ms(0)).run_fn(move || {
            let steps = |calls: &[S::Call]| {
                let mut subject = S::new(true);
                Vec::from_iter(calls.iter().map(|call| {
                    let result = subject.make(*call);
                    std::thread::sleep(ms(1));
                    (result, subject.state())
                }))
            };
            Value(Vec::from_iter(own_scripts.iter().map(|(_, calls)| steps(calls))))
        });
    let ours: Vec<Vec<(String, String)>> = report.results().remove(0);
    assert_eq!(ours.len(), scripts.len());
    scripts.iter().zip(ours).map(|((name, calls), ours)| follow::<S>(name, calls, &ours)).collect()
}

/// Makes `calls` on Linux, where each must have the result and leave the state that `ours` did.
fn follow<S: Subject>(name: &str, calls: &[S::Call], ours: &[(String, String)]) -> Vec<String> {
    let (mut linux, mut story) = (S::new(false), String::new());
    assert_eq!(ours.len(), calls.len());
    for (call, (result, state)) in calls.iter().zip(ours.iter()) {
        story += &format!("\n{call:?} = {result}");
        assert_eq!(linux.make(*call), *result, "{name}; Linux is on the left{story}");
        // Linux may deliver a packet after the call that sent it has returned.
        let start = Instant::now();
        while linux.state() != *state && start.elapsed() < ms(5_000) {
            std::thread::sleep(ms(1));
        }
        assert_eq!(linux.state(), *state, "{name}; Linux is on the left{story}");
    }
    ours.iter().map(|(result, _)| result.clone()).collect()
}

/// Each row has a name, the calls that follow `start`, and the result of the last.
#[track_caller]
fn check_table<S: Subject>(start: &[S::Call], table: &[(&str, &[S::Call], String)]) {
    let scripts = table.iter().map(|(name, calls, _)| (name.to_string(), [start, calls].concat()));
    for ((name, _, last), results) in table.iter().zip(compare_all::<S>(scripts.collect())) {
        assert_eq!(results.last(), Some(last), "{name}");
    }
}

/// Compares the sequences that `draw` makes, from a seed and a generator with that seed.
#[track_caller]
fn compare_at_random<S: Subject>(draw: impl Fn(u64, &mut StdRng) -> Vec<S::Call>) {
    let script = |seed| (format!("sequence {seed}"), draw(seed, &mut StdRng::seed_from_u64(seed)));
    compare_all::<S>((0..sequences()).map(script).collect());
}

/// How many random sequences to try. `RELOOP_SEEDS` asks for more.
fn sequences() -> u64 {
    std::env::var("RELOOP_SEEDS").map_or(150, |count| count.trim().parse().unwrap())
}

/// What each of `slots` is ready for, and how much it has to be read.
fn readiness(slots: &[Option<OwnedFd>]) -> String {
    let mut state = String::new();
    for (slot, file) in slots.iter().enumerate() {
        let Some(file) = file else { continue };
        let mut asked = [PollFd::new(file, PollFlags::IN | PollFlags::OUT | PollFlags::RDHUP)];
        poll(&mut asked, Some(&Timespec::default())).unwrap();
        let (events, unread) = (asked[0].revents().bits(), show(rustix::io::ioctl_fionread(file)));
        state += &format!("[{slot}: events {events:#x}, unread {unread}] ");
    }
    state
}

/// A child that another test starts holds every descriptor until its `exec`, which would delay a close.
#[test]
fn where_no_child_holds_a_descriptor() {
    for module in ["pipes", "unix_sockets"] {
        for test in ["the_contract_holds_on_both_kernels", "random_calls_give_what_linux_gives"] {
            crate::support::assert_passes_alone(&format!("linux::{module}::{test}"));
        }
    }
}

fn show<T: Debug>(result: rustix::io::Result<T>) -> String {
    match result {
        Ok(value) => format!("{value:?}"),
        Err(error) => format!("error {}", error.raw_os_error()),
    }
}

fn error(number: i32) -> String {
    format!("error {number}")
}

/// Runs `body` in simulation, and then natively.
#[track_caller]
fn on_both(body: fn() -> io::Result<()>) {
    Sim::new().mode(Mode::Sealed).seeds(16).ignore_variables().run_fn(body);
}

fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    Ok((TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0))
}
