//! The descriptors of a run, the files that they name, and the waits on those.
//!
//! A *file* here is what Linux calls an open file: the thing that one or more descriptors name.

mod counter;
mod epoll;
mod outside;
mod poll;
mod socket;
mod table;
mod timer;

pub(crate) use outside::{Real, Role};
#[cfg(kernel)]
pub(crate) use table::Bequest;
pub(super) use table::Table;
pub(crate) use timer::Period;

use super::net::Fabric;
use super::net::sockets::SocketId;
use super::{Answer, World};
use crate::threads::{Guard, captures};
use counter::Counter;
use epoll::Epoll;
use outside::Outside;
use reloop_model::ThreadId;
use slab::Slab;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use timer::Timer;

type FileId = usize;

enum Kind {
    Counter(Counter),
    #[cfg(kernel)]
    Disk(super::disk::HandleId),
    Epoll(Epoll),
    Real(Real),
    Socket(SocketId),
    Timer(Timer),
}

struct File {
    kind: Kind,
    /// How many descriptors name it.
    references: usize,
    is_nonblocking: bool,
    /// Each epoll that watches it, with the descriptor by which that knows it.
    watchers: Vec<(FileId, i32)>,
    waiters: Vec<ThreadId>,
}

impl File {
    fn real(&self) -> Option<Real> {
        if let Kind::Real(real) = self.kind { Some(real) } else { None }
    }
}

/// What `fstat` says of a file that is on no disk.
pub(crate) struct Identity {
    pub(crate) device: u64,
    pub(crate) node: u64,
    pub(crate) mode: u32,
}

/// The open files of all the run's processes.
#[derive(Default)]
pub(super) struct Files {
    files: Slab<File>,
    outside: Outside,
}

/// The files and the caller's table, locked. Only the running thread takes these locks, and never
/// across a switch.
struct Open<'a> {
    world: &'a World,
    all: Guard<'a, Files>,
    table: Guard<'a, Table>,
    _captures: captures::Restore,
}

impl Deref for Open<'_> {
    type Target = Files;

    fn deref(&self) -> &Files {
        &self.all
    }
}

impl DerefMut for Open<'_> {
    fn deref_mut(&mut self) -> &mut Files {
        &mut self.all
    }
}

impl Files {
    /// Of `flags`, only `O_NONBLOCK` counts. Linux gives that and `O_CLOEXEC` the same bits in the
    /// flags of sockets, counters, timers and epolls.
    fn create(&mut self, kind: Kind, flags: i32) -> FileId {
        let (watchers, waiters) = Default::default();
        let is_nonblocking = flags & libc::O_NONBLOCK != 0;
        self.files.insert(File { kind, references: 0, is_nonblocking, watchers, waiters })
    }
}

impl Open<'_> {
    /// A new file, under the lowest free number.
    fn create_named(&mut self, kind: Kind, flags: i32) -> usize {
        let file = self.create(kind, flags);
        self.add_descriptor(file, flags)
    }

    fn remove_file(&mut self, file: FileId) -> Kind {
        self.leave_epolls(file);
        let File { kind, waiters, .. } = self.files.remove(file);
        waiters.into_iter().for_each(|thread| self.world.lock().unblock(thread));
        kind
    }

    /// The events, as `poll` names them, that `file` is ready for.
    fn readiness(&self, file: FileId) -> u32 {
        match &self.files[file].kind {
            Kind::Counter(counter) => counter.readiness(),
            #[cfg(kernel)]
            Kind::Disk(_) => (libc::EPOLLIN | libc::EPOLLOUT) as u32,
            Kind::Epoll(epoll) => self.readiness_of_epoll(epoll),
            Kind::Real(real) => real.readiness(),
            Kind::Socket(socket) => {
                self.world.this.upgrade().map_or(0, |world| Fabric::of(&world).readiness(*socket))
            }
            Kind::Timer(timer) => timer.readiness(self.world.now()),
        }
    }

    /// Tells all who wait for `file` that it may now be ready for `events`.
    fn announce(&mut self, file: FileId, events: u32) {
        for thread in self.all.files[file].waiters.drain(..) {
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
        Open {
            world: self,
            all: self.files.lock(),
            table: self.process().descriptors.lock(),
            _captures,
        }
    }

    fn announcer(self: &Arc<Self>, file: FileId, events: i32) -> Waker {
        Arc::new(Announcer { world: Arc::downgrade(self), file, events: events as u32 }).into()
    }

    /// Gives up one reference to `file`, and closes it if that was the last.
    fn release(self: &Arc<Self>, file: FileId) -> Answer {
        let mut open = self.open();
        open.files[file].references -= 1;
        #[cfg(kernel)]
        if let Kind::Disk(handle) = open.files[file].kind {
            self.close_on_disk(handle, open.files[file].references == 0);
        }
        if open.files[file].references > 0 {
            return Ok(0);
        }
        let kind = open.remove_file(file);
        drop(open);
        match kind {
            Kind::Real(real) => return self.close_real(real),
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

    /// `flags` are those of `open`.
    #[cfg(kernel)]
    pub(crate) fn name_disk_handle(&self, handle: super::disk::HandleId, flags: i32) -> usize {
        self.open().create_named(Kind::Disk(handle), flags)
    }

    /// From now on `descriptor` and its copies name `handle`, and not a real file. That stays open,
    /// since it may have no other name.
    #[cfg(kernel)]
    pub(crate) fn replace_with_disk_handle(&self, descriptor: i32, handle: super::disk::HandleId) {
        let mut open = self.open();
        if let Ok(file) = open.find(descriptor) {
            open.files[file].kind = Kind::Disk(handle);
        }
    }

    /// `None` unless `descriptor` names a file on a simulated disk.
    #[cfg(kernel)]
    pub(crate) fn disk_handle(&self, descriptor: i32) -> Option<super::disk::HandleId> {
        let mut open = self.open();
        let file = open.find(descriptor).ok()?;
        if let Kind::Disk(handle) = open.files[file].kind { Some(handle) } else { None }
    }

    pub(crate) fn is_socket(&self, descriptor: i32) -> Result<bool, i32> {
        let mut open = self.open();
        let file = open.find(descriptor)?;
        Ok(matches!(open.files[file].kind, Kind::Socket(_)))
    }

    pub(crate) fn identity(&self, descriptor: i32) -> Result<Identity, i32> {
        let mut open = self.open();
        let file = open.find(descriptor)?;
        // Linux has a file system for sockets, and one nameless node for all counters and the like.
        Ok(match open.files[file].kind {
            Kind::Socket(_) => {
                Identity { device: 8, node: 1 + file as u64, mode: libc::S_IFSOCK | 0o777 }
            }
            _ => Identity { device: 15, node: 1, mode: 0o600 },
        })
    }

    pub(crate) fn set_nonblocking(&self, descriptor: i32, on: bool) -> Answer {
        let mut open = self.open();
        let file = open.find(descriptor)?;
        open.files[file].is_nonblocking = on;
        Ok(0)
    }

    /// `F_GETFL`.
    pub(crate) fn status_flags(&self, descriptor: i32) -> Answer {
        let mut open = self.open();
        let file = open.find(descriptor)?;
        let waiting = if open.files[file].is_nonblocking { libc::O_NONBLOCK } else { 0 };
        Ok((libc::O_RDWR | waiting) as usize)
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
        if self.lock().readied() > ready_before {
            let _captures = captures::on();
            self.after_wake();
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
            self.await_change(&[file], None)?;
        }
    }
}
