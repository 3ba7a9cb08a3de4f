//! The seal, as the test's own process sees it.

use super::{channel, child, process};
use crate::os::net::lock;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

/// However short a test's wall-clock limit is, its child gets this long to come to the scenario.
const LEAST_TIME_TO_START: Duration = Duration::from_secs(10);

/// The child dies with the thread that made this, so that thread must keep it.
pub(crate) struct Seal {
    child: Child,
    jobs: Vec<Mutex<UnixStream>>,
    pub(crate) has_fixed_addresses: bool,
}

impl Seal {
    /// Starts the test called `test` again, and gives it `greeting`. With `shares_terminal`, job 0
    /// can print where this process does. The error says why there is no seal.
    pub(crate) fn start(
        test: &str,
        jobs: usize,
        shares_terminal: bool,
        greeting: &[u8],
        wall_limit: Duration,
    ) -> Result<Self, String> {
        let started = Self::spawn(test, jobs, shares_terminal);
        let mut seal =
            started.map_err(|error| format!("it could not be started again: {error}"))?;
        let limit = wall_limit.max(LEAST_TIME_TO_START);
        match seal.greet(greeting, limit) {
            Ok(ready) => {
                seal.has_fixed_addresses = ready? == [1];
                Ok(seal)
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                _ = seal.child.kill();
                Err(format!(
                    "when started again, it had not come to this scenario after {limit:?}. It may \
                     wait for a lock that this process holds; if it is only slow, raise `wall_limit`"
                ))
            }
            Err(_) => {
                Err(format!("`--exact {test}` does not bring its program to this scenario again"))
            }
        }
    }

    fn greet(&self, greeting: &[u8], limit: Duration) -> io::Result<Result<Vec<u8>, String>> {
        let set_limit = |limit| {
            let socket = lock(&self.jobs[0]);
            socket.set_read_timeout(limit).and(socket.set_write_timeout(limit))
        };
        set_limit(Some(limit))?;
        let answer = self.ask(0, greeting)?;
        set_limit(None).map(|()| answer)
    }

    fn spawn(test: &str, jobs: usize, shares_terminal: bool) -> io::Result<Self> {
        let pairs = (0..jobs).map(|_| UnixStream::pair()).collect::<io::Result<Vec<_>>>()?;
        let (ours, theirs): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let mut terminal = Vec::new();
        if shares_terminal {
            terminal.push(io::stdout().as_fd().try_clone_to_owned()?);
            terminal.push(io::stderr().as_fd().try_clone_to_owned()?);
        }
        let sockets = Vec::from_iter(theirs.iter().map(AsRawFd::as_raw_fd));
        let outputs = Vec::from_iter(terminal.iter().map(AsRawFd::as_raw_fd));

        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--exact", test, "--include-ignored", "--nocapture"]);
        // Once a variable is set, std passes them all on in the order of their names.
        command.env(child::VARIABLE, child::describe(&sockets, &outputs));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        process::prepare(&mut command, [sockets, outputs].concat());
        let jobs = ours.into_iter().map(Mutex::new).collect();
        Ok(Self { child: command.spawn()?, jobs, has_fixed_addresses: false })
    }

    pub(crate) fn jobs(&self) -> usize {
        self.jobs.len()
    }

    /// The replies to `request`, one after another, or what became of the worker instead.
    pub(crate) fn ask(&self, job: usize, request: &[u8]) -> io::Result<Result<Vec<u8>, String>> {
        let socket = lock(&self.jobs[job]);
        channel::send(&socket, Ok(request))?;
        channel::receive(&socket)
    }
}

impl Drop for Seal {
    fn drop(&mut self) {
        for job in &self.jobs {
            _ = lock(job).shutdown(Shutdown::Both);
        }
        _ = self.child.wait();
    }
}
