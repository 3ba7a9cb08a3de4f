//! `read` and `write`, and the waits of all simulated files but Internet sockets.

use super::{Family, FileId, Kind, Open, RESTART};
use crate::os::{Answer, World};
use crate::threads::interposing;
use std::sync::Arc;

/// How long a call may wait, if its file lets it.
#[derive(Clone, Copy, Default)]
pub(super) struct WaitLimit {
    pub(super) never_waits: bool,
    pub(super) until: Option<u64>,
}

impl Open<'_> {
    pub(super) fn may_wait(&self, file: FileId, wait_limit: WaitLimit) -> bool {
        !wait_limit.never_waits && !self.files[file].is_nonblocking
    }
}

impl World {
    pub(crate) fn read(self: &Arc<Self>, descriptor: i32, buffer: &mut [u8]) -> Answer {
        match self.family(descriptor)? {
            // Unlike `recv`, this returns at once if it has no room.
            Family::Internet | Family::Unix if buffer.is_empty() => Ok(0),
            Family::Internet => Ok(self.receive(descriptor, buffer, 0)?.count),
            Family::Unix => Ok(self.receive_unix(descriptor, (buffer, 0), 0)?.0.count),
            Family::Pipe => self.read_pipe(descriptor, buffer),
            Family::Other => self.when_ready(descriptor, WaitLimit::default(), |open, file| {
                match &mut open.files[file].kind {
                    Kind::Counter(counter) => {
                        counter.read(buffer).inspect(|_| open.announce(file, libc::EPOLLOUT as u32))
                    }
                    Kind::Timer(timer) => timer.read(self, buffer),
                    _ => Err(libc::EINVAL),
                }
            }),
        }
    }

    pub(crate) fn write(self: &Arc<Self>, descriptor: i32, bytes: &[u8]) -> Answer {
        match self.family(descriptor)? {
            Family::Internet => self.send(descriptor, bytes, 0, None),
            Family::Unix => self.send_unix(descriptor, (bytes, &[]), 0, None),
            Family::Pipe => self.write_pipe(descriptor, bytes),
            Family::Other => self.write_counter(descriptor, bytes),
        }
    }

    fn write_counter(self: &Arc<Self>, descriptor: i32, bytes: &[u8]) -> Answer {
        let ready_before = self.lock().readied();
        let answer = self.when_ready(descriptor, WaitLimit::default(), |open, file| {
            let Kind::Counter(counter) = &mut open.files[file].kind else {
                return Err(libc::EINVAL);
            };
            counter.write(bytes).inspect(|_| open.announce(file, libc::EPOLLIN as u32))
        });
        if self.lock().readied() > ready_before {
            let _interposing = interposing::on();
            self.after_wake();
        }
        answer
    }

    /// A write that may wait takes all its bytes, however often it must wait for room. A switch point
    /// follows each part.
    pub(super) fn write_whole(
        self: &Arc<Self>,
        descriptor: i32,
        wait_limit: WaitLimit,
        bytes: &[u8],
        mut attempt: impl FnMut(&mut Open, FileId, &[u8]) -> Answer,
    ) -> Answer {
        let (mut written, mut may_wait) = (0, false);
        loop {
            let part = self.when_ready(descriptor, wait_limit, |open, file| {
                may_wait = open.may_wait(file, wait_limit);
                attempt(open, file, &bytes[written..])
            });
            match part {
                Ok(count) => written += count,
                Err(_) if written > 0 => return Ok(written),
                Err(error) => return Err(error),
            }
            self.file_point();
            if written == bytes.len() || !may_wait {
                return Ok(written);
            }
        }
    }

    /// Makes `attempt`, and if it may wait makes it again at each change, until it does not fail with
    /// `EAGAIN`. As on Linux, the file stays open meanwhile.
    pub(super) fn when_ready<R>(
        self: &Arc<Self>,
        descriptor: i32,
        wait_limit: WaitLimit,
        mut attempt: impl FnMut(&mut Open, FileId) -> Result<R, i32>,
    ) -> Result<R, i32> {
        let mut open = self.open();
        let (file, mut is_held) = (open.find(descriptor)?, false);
        let result = loop {
            let is_real = open.files[file].real().is_some();
            let result = if is_real { Err(RESTART) } else { attempt(&mut open, file) };
            let is_late = wait_limit.until.is_some_and(|until| until <= self.now());
            if !matches!(result, Err(libc::EAGAIN)) || is_late || !open.may_wait(file, wait_limit) {
                break result;
            }
            if !std::mem::replace(&mut is_held, true) {
                open.files[file].references += 1;
            }
            drop(open);
            let waited = self.await_change(&[file], wait_limit.until);
            open = self.open();
            if let Err(error) = waited {
                break Err(error);
            }
        };
        let carries_bytes = matches!(open.files[file].kind, Kind::Pipe(_) | Kind::Unix(_));
        drop(open);
        if is_held {
            _ = self.release(file);
        } else if carries_bytes && matches!(result, Err(libc::EAGAIN)) {
            self.note_fruitless_call();
        }
        result
    }
}
