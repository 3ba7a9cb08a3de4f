//! The descriptors of a run: the simulated ones, and the waits on both those and real ones.
//!
//! A *file* here is what Linux calls an open file: the thing that one or more descriptors name.

mod counter;
mod epoll;
mod poll;
mod real_files;
mod real_pipes;
mod socket;
mod timer;

pub(crate) use real_files::is_system_path;
pub(crate) use timer::Period;

use super::net::Fabric;
use super::net::sockets::SocketId;
use super::{Answer, World};
use crate::threads::{Guard, captures};
use counter::Counter;
use epoll::Epoll;
use real_files::RealFiles;
use real_pipes::RealPipes;
use reloop_model::ThreadId;
use slab::Slab;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use timer::Timer;

/// Simulated descriptors begin here, far above any that Linux would give out.
const FIRST: i32 = 1 << 24;

pub(crate) fn is_simulated(descriptor: i32) -> bool {
    descriptor >= FIRST
}

type FileId = usize;

enum Kind {
    Counter(Counter),
    #[cfg(kernel)]
    Disk(super::disk::HandleId),
    Epoll(Epoll),
    Socket(SocketId),
    Timer(Timer),
}

struct File {
    kind: Kind,
    descriptors: usize,
    is_nonblocking: bool,
    /// Each epoll that watches it, with the descriptor by which that knows it.
    watchers: Vec<(FileId, i32)>,
    waiters: Vec<ThreadId>,
}

#[derive(Default)]
pub(super) struct Descriptors {
    /// By descriptor, less [`FIRST`].
    table: Slab<FileId>,
    files: Slab<File>,
    real: RealPipes,
    real_files: RealFiles,
}

/// The descriptors, locked. Only the running thread takes this lock, and never across a switch.
struct Open<'a> {
    world: &'a World,
    descriptors: Guard<'a, Descriptors>,
    _captures: captures::Restore,
}

impl Deref for Open<'_> {
    type Target = Descriptors;

    fn deref(&self) -> &Descriptors {
        &self.descriptors
    }
}

impl DerefMut for Open<'_> {
    fn deref_mut(&mut self) -> &mut Descriptors {
        &mut self.descriptors
    }
}

impl Open<'_> {
    fn find(&self, descriptor: i32) -> Result<FileId, i32> {
        self.table.get(descriptor.wrapping_sub(FIRST) as usize).copied().ok_or(libc::EBADF)
    }

    fn create(&mut self, kind: Kind, is_nonblocking: bool) -> FileId {
        let (watchers, waiters) = Default::default();
        self.files.insert(File { kind, descriptors: 0, is_nonblocking, watchers, waiters })
    }

    fn add_descriptor(&mut self, file: FileId) -> usize {
        self.files[file].descriptors += 1;
        FIRST as usize + self.table.insert(file)
    }

    /// The events, as `poll` names them, that `file` is ready for.
    fn readiness(&self, file: FileId) -> u32 {
        match &self.files[file].kind {
            Kind::Counter(counter) => counter.readiness(),
            #[cfg(kernel)]
            Kind::Disk(_) => (libc::EPOLLIN | libc::EPOLLOUT) as u32,
            Kind::Epoll(epoll) => self.readiness_of_epoll(epoll),
            Kind::Socket(socket) => {
                self.world.this.upgrade().map_or(0, |world| Fabric::of(&world).readiness(*socket))
            }
            Kind::Timer(timer) => timer.readiness(self.world.now()),
        }
    }

    /// Tells all who wait for `file` that it may now be ready for `events`.
    fn announce(&mut self, file: FileId, events: u32) {
        for thread in self.descriptors.files[file].waiters.drain(..) {
            self.world.lock().unblock(thread);
        }
        for index in 0..self.files[file].watchers.len() {
            let (epoll, descriptor) = self.files[file].watchers[index];
            self.queue_in_epoll(epoll, descriptor, events);
        }
    }
}

/// Its file may have been closed since, and a needless announcement does no harm.
struct Announcer {
    world: Weak<World>,
    file: FileId,
    events: u32,
}

impl Wake for Announcer {
    fn wake(self: Arc<Self>) {
        let Some(world) = self.world.upgrade() else { return };
        let mut open = world.open();
        if open.files.contains(self.file) {
            open.announce(self.file, self.events);
        }
    }
}

impl World {
    fn open(&self) -> Open<'_> {
        let _captures = captures::off();
        Open { world: self, descriptors: self.descriptors.lock(), _captures }
    }

    fn announcer(self: &Arc<Self>, file: FileId, events: i32) -> Waker {
        Arc::new(Announcer { world: Arc::downgrade(self), file, events: events as u32 }).into()
    }

    pub(crate) fn close(self: &Arc<Self>, descriptor: i32) -> Answer {
        let mut open = self.open();
        let file = open.find(descriptor)?;
        open.table.remove((descriptor - FIRST) as usize);
        open.files[file].descriptors -= 1;
        #[cfg(kernel)]
        if let Kind::Disk(handle) = open.files[file].kind {
            self.close_on_disk(handle, open.files[file].descriptors == 0);
        }
        if open.files[file].descriptors > 0 {
            return Ok(0);
        }
        open.leave_epolls(file);
        let File { kind, waiters, .. } = open.files.remove(file);
        drop(open);
        waiters.into_iter().for_each(|thread| self.lock().unblock(thread));
        match kind {
            Kind::Socket(socket) => {
                Fabric::for_call(self, |net| net.close_socket(socket));
                if !self.lock().has_stopped() {
                    self.after_socket_call();
                }
            }
            Kind::Timer(mut timer) => timer.expire_at(self, None),
            _ => {}
        }
        Ok(0)
    }

    #[cfg(kernel)]
    pub(crate) fn name_disk_handle(&self, handle: super::disk::HandleId) -> usize {
        let mut open = self.open();
        let file = open.create(Kind::Disk(handle), false);
        open.add_descriptor(file)
    }

    /// `None` unless `descriptor` names a file on a simulated disk.
    #[cfg(kernel)]
    pub(crate) fn disk_handle(&self, descriptor: i32) -> Option<super::disk::HandleId> {
        let open = self.open();
        match open.files[open.find(descriptor).ok()?].kind {
            Kind::Disk(handle) => Some(handle),
            _ => None,
        }
    }

    pub(crate) fn is_socket(&self, descriptor: i32) -> Result<bool, i32> {
        let open = self.open();
        Ok(matches!(open.files[open.find(descriptor)?].kind, Kind::Socket(_)))
    }

    pub(crate) fn set_nonblocking(&self, descriptor: i32, on: bool) -> Answer {
        let mut open = self.open();
        let file = open.find(descriptor)?;
        open.files[file].is_nonblocking = on;
        Ok(0)
    }

    /// `fcntl`.
    pub(crate) fn control(&self, descriptor: i32, command: i32, argument: i32) -> Answer {
        let mut open = self.open();
        let file = open.find(descriptor)?;
        let is_nonblocking = &mut open.files[file].is_nonblocking;
        match command {
            libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => Ok(open.add_descriptor(file)),
            // No other program could use it.
            libc::F_GETFD => Ok(libc::FD_CLOEXEC as usize),
            libc::F_SETFD => Ok(0),
            libc::F_GETFL if *is_nonblocking => Ok((libc::O_RDWR | libc::O_NONBLOCK) as usize),
            libc::F_GETFL => Ok(libc::O_RDWR as usize),
            libc::F_SETFL => {
                *is_nonblocking = argument & libc::O_NONBLOCK != 0;
                Ok(0)
            }
            _ => self.unmodelled(&format!("`fcntl` with the command {command}"), libc::EINVAL),
        }
    }

    pub(crate) fn read(self: &Arc<Self>, descriptor: i32, buffer: &mut [u8]) -> Answer {
        if self.is_socket(descriptor)? {
            // Unlike `recv`, this returns at once if it has no room.
            if buffer.is_empty() {
                return Ok(0);
            }
            return Ok(self.receive(descriptor, buffer, 0)?.count);
        }
        self.when_ready(descriptor, |open, file| match &mut open.files[file].kind {
            Kind::Counter(counter) => {
                counter.read(buffer).inspect(|_| open.announce(file, libc::EPOLLOUT as u32))
            }
            Kind::Timer(timer) => timer.read(self, buffer),
            _ => Err(libc::EINVAL),
        })
    }

    pub(crate) fn write(self: &Arc<Self>, descriptor: i32, bytes: &[u8]) -> Answer {
        if self.is_socket(descriptor)? {
            return self.send(descriptor, bytes, 0, None);
        }
        let ready_before = self.lock().readied();
        let answer = self.when_ready(descriptor, |open, file| match &mut open.files[file].kind {
            Kind::Counter(counter) => {
                counter.write(bytes).inspect(|_| open.announce(file, libc::EPOLLIN as u32))
            }
            _ => Err(libc::EINVAL),
        });
        let state = self.lock();
        if state.readied() > ready_before {
            self.after_handover(state);
        }
        answer
    }

    /// Makes `attempt`, and for a blocking file makes it again at each change, until it does not
    /// fail with `EAGAIN`.
    fn when_ready(
        &self,
        descriptor: i32,
        mut attempt: impl FnMut(&mut Open, FileId) -> Answer,
    ) -> Answer {
        loop {
            let mut open = self.open();
            let file = open.find(descriptor)?;
            let answer = attempt(&mut open, file);
            if answer != Err(libc::EAGAIN) || open.files[file].is_nonblocking {
                return answer;
            }
            drop(open);
            self.await_change(&[file], &[], None)?;
        }
    }
}
