//! `epoll`, in its level, edge and one-shot forms.
//!
//! As in Linux, a change of a file only queues it. Whether it is ready is found out at the wait.

use super::{FileId, Kind, Open};
use crate::os::{Answer, World};
use crate::threads::interposing;
use libc::{EPOLLERR, EPOLLET, EPOLLHUP, EPOLLIN, EPOLLONESHOT, epoll_event};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::collections::VecDeque;
use std::task::Waker;
use std::time::Duration;

/// These are reported whether they are asked for or not.
pub(super) const ALWAYS: u32 = (EPOLLERR | EPOLLHUP) as u32;

thread_local! {
    static NEWEST: Cell<Option<FileId>> = const { Cell::new(None) };
}

struct Interest {
    file: FileId,
    /// Zero once a one-shot has fired.
    events: u32,
    data: u64,
    is_queued: bool,
}

#[derive(Default)]
pub(super) struct Epoll {
    /// By descriptor.
    interests: FxHashMap<i32, Interest>,
    queue: VecDeque<i32>,
    on_first_use: Option<Waker>,
}

impl Epoll {
    fn note_use(&mut self) {
        if let Some(waker) = self.on_first_use.take() {
            waker.wake_by_ref();
            // It may be the last owner of the program's descriptors, which cannot be closed from here.
            std::mem::forget(waker);
        }
    }

    /// For one that outlives its world, and so whoever was to be woken.
    #[cfg(kernel)]
    pub(super) fn forget_waker(&mut self) {
        std::mem::forget(self.on_first_use.take());
    }
}

impl Open<'_> {
    fn epoll(&mut self, file: FileId) -> Result<&mut Epoll, i32> {
        match &mut self.files[file].kind {
            Kind::Epoll(epoll) => Ok(epoll),
            _ => Err(libc::EINVAL),
        }
    }

    pub(super) fn readiness_of_epoll(&mut self, file: FileId) -> u32 {
        let Ok(epoll) = self.epoll(file) else { return 0 };
        let queued = epoll.queue.iter().filter_map(|descriptor| epoll.interests.get(descriptor));
        let queued = Vec::from_iter(queued.map(|interest| (interest.file, interest.events)));
        let has_events =
            queued.into_iter().any(|(file, events)| self.readiness(file) & events != 0);
        if has_events { EPOLLIN as u32 } else { 0 }
    }

    pub(super) fn queue_in_epoll(&mut self, file: FileId, descriptor: i32, events: u32) {
        let Ok(epoll) = self.epoll(file) else { return };
        let Some(interest) = epoll.interests.get_mut(&descriptor) else { return };
        if interest.events & events == 0 {
            return;
        }
        if !std::mem::replace(&mut interest.is_queued, true) {
            epoll.queue.push_back(descriptor);
        }
        epoll.note_use();
        self.announce(file, EPOLLIN as u32);
    }

    fn forget_interest(&mut self, file: FileId, descriptor: i32) {
        let Ok(epoll) = self.epoll(file) else { return };
        let Some(interest) = epoll.interests.remove(&descriptor) else { return };
        if interest.is_queued {
            epoll.queue.retain(|queued| *queued != descriptor);
        }
        self.files[interest.file].watchers.retain(|watcher| *watcher != (file, descriptor));
    }

    /// For a file that is being closed: it watches nothing, and nothing watches it.
    pub(super) fn leave_epolls(&mut self, file: FileId) {
        for (epoll, descriptor) in std::mem::take(&mut self.files[file].watchers) {
            self.forget_interest(epoll, descriptor);
        }
        let interests = self.epoll(file).map(|epoll| std::mem::take(&mut epoll.interests));
        for interest in interests.unwrap_or_default().into_values() {
            self.files[interest.file].watchers.retain(|watcher| watcher.0 != file);
        }
    }

    /// Whether `watcher` is `file`, or watches it through any number of epolls.
    fn reaches(&self, watcher: FileId, file: FileId) -> bool {
        let mut watchers = self.files[file].watchers.iter();
        watcher == file || watchers.any(|(other, _)| self.reaches(watcher, *other))
    }

    fn take_events(&mut self, file: FileId, events: &mut [epoll_event]) -> Answer {
        let mut count = 0;
        for _ in 0..self.epoll(file)?.queue.len() {
            let epoll = self.epoll(file)?;
            if count == events.len() {
                return Ok(count);
            }
            let Some(descriptor) = epoll.queue.pop_front() else { break };
            let watched = epoll.interests[&descriptor].file;
            let readiness = self.readiness(watched);
            let epoll = self.epoll(file)?;
            let Some(interest) = epoll.interests.get_mut(&descriptor) else { continue };
            interest.is_queued = false;
            if readiness & interest.events == 0 {
                continue;
            }
            events[count] = epoll_event { events: readiness & interest.events, u64: interest.data };
            count += 1;
            if interest.events & EPOLLONESHOT as u32 != 0 {
                interest.events = 0;
            } else if interest.events & EPOLLET as u32 == 0 {
                interest.is_queued = true;
                epoll.queue.push_back(descriptor);
            }
        }
        Ok(count)
    }
}

impl World {
    pub(crate) fn create_epoll(&self, flags: i32) -> Answer {
        if flags & !libc::EPOLL_CLOEXEC != 0 {
            return Err(libc::EINVAL);
        }
        let mut open = self.open();
        let file = open.create(Kind::Epoll(Epoll::default()), 0);
        NEWEST.set(Some(file));
        Ok(open.add_descriptor(file, flags))
    }

    /// Wakes `waker` when the epoll that the calling thread made last is next changed or has an event. It must
    /// not use a descriptor, or switch threads.
    pub(crate) fn watch_own_newest_epoll(&self, waker: Waker) {
        let mut open = self.open();
        if let Some(Ok(epoll)) = NEWEST.take().map(|file| open.epoll(file)) {
            epoll.on_first_use = Some(waker);
        }
    }

    pub(crate) fn control_epoll(
        &self,
        descriptor: i32,
        operation: i32,
        target: i32,
        event: epoll_event,
    ) -> Answer {
        let mut open = self.open();
        let file = open.find(descriptor)?;
        let watched = open.find(target)?;
        match open.files[watched].kind {
            #[cfg(kernel)]
            Kind::Disk(_) => return Err(libc::EPERM),
            Kind::Real(_) => open.watch_real(watched)?,
            _ => {}
        }
        let epoll = open.epoll(file)?;
        epoll.note_use();
        let (events, data) = (event.events | ALWAYS, event.u64);
        match (operation, epoll.interests.get_mut(&target)) {
            _ if watched == file => return Err(libc::EINVAL),
            (libc::EPOLL_CTL_ADD, Some(_)) => return Err(libc::EEXIST),
            (libc::EPOLL_CTL_ADD, None) => {
                if open.reaches(watched, file) {
                    return Err(libc::ELOOP);
                }
                let interest = Interest { file: watched, events, data, is_queued: false };
                open.epoll(file)?.interests.insert(target, interest);
                open.files[watched].watchers.push((file, target));
            }
            (libc::EPOLL_CTL_MOD, Some(interest)) => {
                (interest.events, interest.data) = (events, data)
            }
            (libc::EPOLL_CTL_DEL, Some(_)) => open.forget_interest(file, target),
            (libc::EPOLL_CTL_MOD | libc::EPOLL_CTL_DEL, None) => return Err(libc::ENOENT),
            _ => return Err(libc::EINVAL),
        }
        let readiness = open.readiness(watched);
        open.queue_in_epoll(file, target, readiness);
        Ok(0)
    }

    pub(crate) fn wait_for_epoll(
        &self,
        descriptor: i32,
        events: &mut [epoll_event],
        limit: Option<Duration>,
    ) -> Answer {
        if events.is_empty() {
            return Err(libc::EINVAL);
        }
        // An event loop's own timers are finer than tokio's, so they end its wait directly.
        let idle_loop = self.lock().idle_loop();
        let loop_deadline = idle_loop.as_ref().and_then(|idle| idle.until);
        let until = limit.map(|limit| self.after(limit)).into_iter().chain(loop_deadline).min();
        let answer = loop {
            let mut open = self.open();
            let file = open.find(descriptor)?;
            open.announce_real_changes();
            let count = open.take_events(file, events)?;
            if count > 0 || until.is_some_and(|until| until <= self.now()) {
                break Ok(count);
            }
            drop(open);
            if let Err(error) = self.await_change(&[file], until) {
                break Err(error);
            }
        };
        if answer == Ok(0) && limit == Some(Duration::ZERO) {
            // A runtime whose tasks only yield would otherwise never let another thread run.
            self.yield_now();
        }
        let _interposing = interposing::on();
        if let Some(idle) = idle_loop
            && loop_deadline.is_some_and(|deadline| deadline <= self.now())
        {
            idle.waker.wake();
        }
        answer
    }
}
