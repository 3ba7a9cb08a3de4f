//! The process that stands for one job. It never runs the scenario, so it stays fresh.

use super::aside::{self, Desk};
use super::process::{self, Forked};
use super::{Server, channel, crash, worker};
use crate::capture::trap::Trapping;
use crate::threads::spares;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Threads are made ahead, at first this many, and then as many as a run has needed.
const FIRST_THREADS: usize = 8;
const MOST_THREADS: usize = 12_000;
/// Whatever the test runner has open, the descriptors of a run begin here or higher.
const LEAST_DESCRIPTOR_OF_RUN: i32 = 64;

const LONGEST_TICK: Duration = Duration::from_millis(50);
/// How long a worker gets to report that it is stuck.
const LAST_WORDS: Duration = Duration::from_secs(10);

pub(super) fn keep(forked: &Forked, socket: UnixStream, server: &dyn Server, always_forks: bool) {
    // A copy has the lowest free number, however many jobs there are.
    let Ok(socket) = socket.try_clone().inspect(|_| drop(socket)) else { return };
    if let Err(error) = serve(forked, &socket, server, always_forks) {
        _ = channel::send(&socket, Err(&format!("could not be started: {error}")));
    }
}

fn serve(
    forked: &Forked,
    socket: &UnixStream,
    server: &dyn Server,
    always_forks: bool,
) -> io::Result<()> {
    // A job that gets no request need not prepare.
    if !process::await_input(socket) {
        return Ok(());
    }
    let mut descriptors = open_descriptors()?;
    let (desk, highest) = (aside::desk()?, descriptors.iter().copied().max().unwrap_or(0));
    descriptors.retain(|descriptor| *descriptor != socket.as_raw_fd());
    crate::os::process::begin(&descriptors);
    let first_descriptor = fill_descriptors(highest)?;
    forked.seal_heaps(server.config().memory_limit)?;
    spares::forget();
    trapping(|| spares::make_up_to(FIRST_THREADS).map(|()| server.warm_up()))?;

    while !desk.is_over.load(Relaxed) && process::await_input(socket) {
        let wanted = desk.threads.load(Relaxed);
        if wanted > spares::made() {
            trapping(|| spares::make_up_to((wanted + wanted / 4).min(MOST_THREADS)))?;
        }
        process::hold_ends_of_children();
        let terms = worker::Terms { socket, server, desk, first_descriptor, always_forks };
        let worker = forked.fork_again(|_| worker::work(terms))?;
        let status = watch(worker, desk, server);
        if desk.owes_reply.swap(false, Relaxed) {
            channel::send(socket, Err(&format!("ended ({status})")))?;
        }
    }
    Ok(())
}

/// Threads get their fixed addresses through the trap.
fn trapping(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let _trapping = Trapping::begin().map_err(io::Error::from_raw_os_error)?;
    work()
}

fn open_descriptors() -> io::Result<Vec<i32>> {
    let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.to_str()?.parse().ok()).collect())
}

/// Leaves no free number below the one that it returns, so that a run's own all lie above.
fn fill_descriptors(highest: i32) -> io::Result<i32> {
    let first = LEAST_DESCRIPTOR_OF_RUN.max(highest + 1);
    let null = File::open("/dev/null")?;
    loop {
        let copy = null.try_clone()?;
        if copy.as_raw_fd() >= first {
            _ = null.into_raw_fd();
            return Ok(first);
        }
        _ = copy.into_raw_fd();
    }
}

/// What Linux says of a process.
struct Status(String);

impl Status {
    fn of(process: &str) -> Self {
        Self(fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default())
    }

    fn number(&self, name: &str) -> u64 {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.and_then(|value| value.split_whitespace().next()?.parse().ok()).unwrap_or(0)
    }

    fn memory(&self) -> u64 {
        self.number("RssAnon") * 1_024
    }
}

/// Waits for the worker's end, and brings it about if a run takes too long or too much memory.
fn watch(worker: i32, desk: &Desk, server: &dyn Server) -> ExitStatus {
    let config = server.config();
    let tick = LONGEST_TICK.min(config.wall_limit / 4);
    let (mut seen, mut quiet) = ((0, 0), Duration::ZERO);
    loop {
        if let Some(status) = process::wait_at_most(worker, tick) {
            return status;
        }
        let status = Status::of(&worker.to_string());
        let progress = (desk.runs.load(Relaxed), desk.pulse.load(Relaxed));
        let is_excused = !desk.owes_reply.load(Relaxed) || status.number("TracerPid") != 0;
        // Ticks are counted, and not time, so that a suspended test is not taken to be stuck.
        quiet = if is_excused || progress != seen { Duration::ZERO } else { quiet + tick };
        seen = progress;

        // Only an allocator other than libc's can get this far.
        let growth = status.memory().saturating_sub(Status::of("self").memory());
        desk.growth.store(growth, Relaxed);
        if quiet >= config.wall_limit.saturating_add(LAST_WORDS) {
            process::send_signal(worker, libc::SIGKILL);
        } else if quiet >= config.wall_limit {
            process::send_signal(worker, crash::STUCK);
        } else if growth > config.memory_limit && desk.owes_reply.load(Relaxed) {
            process::send_signal(worker, crash::HAS_GROWN);
        }
    }
}
