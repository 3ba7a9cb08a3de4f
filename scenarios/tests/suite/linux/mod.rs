//! Our model of Linux beside Linux itself: the same calls must give the same results.

mod descriptors;
mod files;
mod pipes;
mod sockets;
mod unix_sockets;
mod waits;

use crate::support::{ms, simulated};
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
    let script = calls.to_vec();
    let report = simulated().seeds(1).max_stall(ms(0)).run_fn(move || {
        let mut subject = S::new(true);
        let steps = script.iter().map(|call| {
            let result = subject.make(*call);
            std::thread::sleep(ms(1));
            (result, subject.state())
        });
        Value(Vec::from_iter(steps))
    });

    let ours: Vec<(String, String)> = report.results().remove(0);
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
