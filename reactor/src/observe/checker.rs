//! The blocked-thread checker: a thread that looks at what each loop and worker is running.

use super::meters::Meters;
use crate::handoff::internal::internally;
use crate::handoff::sync::Mutex;
use crate::handoff::wait_group::Member;
use crate::seam::state::{self, Watcher};
use crate::seam::{Env, Instant, Site, Thread, Wait, nanos};
use crate::wait;
use crossbeam_utils::atomic::AtomicCell;
use reloop_model::{Kind, Service, ThreadInfo};
use std::io;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

const IDLE: u64 = u64::MAX;
/// A task that has run for this many intervals is looked at only each time that its age has doubled.
const CLOSE_LOOKS: u32 = 600;

pub(crate) struct Checker {
    env: Env,
    interval: Duration,
    meters: Meters,
    /// Set while no thread needs a close look, so that an idle reactor is never woken.
    dormant: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watches: Vec<Weak<Watch>>,
    waker: Option<Waker>,
    stopped: bool,
}

/// What one thread is running, and since when.
pub(crate) struct Watch {
    checker: Arc<Checker>,
    thread: Thread,
    limit: Duration,
    /// When the task began, in nanoseconds, or [`IDLE`]. Only the watched thread writes this and
    /// `site`.
    since: AtomicU64,
    site: AtomicCell<Site>,
    /// The age of an old task at which it is next warned of, in nanoseconds. Only the checker uses
    /// this.
    next_warning: AtomicU64,
}

// A wider cell takes a lock that the whole process shares, so one run could disturb another.
const _: () = assert!(AtomicCell::<Site>::is_lock_free());

impl Checker {
    pub(crate) fn new(env: &Env, interval: Duration, meters: Meters) -> Arc<Self> {
        let (dormant, state) = Default::default();
        Arc::new(Self { env: env.clone(), interval, meters, dormant, state })
    }

    pub(crate) fn start(self: &Arc<Self>, thread_prefix: &str, member: Member) -> io::Result<()> {
        let info = ThreadInfo::of_service(
            format!("{thread_prefix}blocked-thread-checker"),
            Service::Checker,
        );
        let checker = self.clone();
        Thread::register(&self.env, info).start(&self.env, move || {
            let _member = member;
            checker.run();
        })
    }

    pub(crate) fn watch(self: &Arc<Self>, thread: Thread, limit: Duration) -> Arc<Watch> {
        let (since, site) = (AtomicU64::new(IDLE), AtomicCell::new(Location::caller()));
        let (checker, next_warning) = (self.clone(), AtomicU64::new(nanos(limit)));
        let watch = Arc::new(Watch { checker, thread, limit, since, site, next_warning });
        let mut state = self.state.lock();
        // Forgets the threads that have ended, but only when the list would otherwise grow.
        if state.watches.len() == state.watches.capacity() {
            state.watches.retain(|watch| watch.strong_count() > 0);
        }
        state.watches.push(Arc::downgrade(&watch));
        watch
    }

    pub(crate) fn stop(&self) {
        self.state.lock().stopped = true;
        self.wake();
    }

    #[cold]
    fn wake(&self) {
        self.dormant.store(false, Ordering::Relaxed);
        let waker = self.state.lock().waker.clone();
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    fn run(&self) {
        self.state.lock().waker = Some(wait::waker());
        let stopped = || self.state.lock().stopped;
        loop {
            let next_scan = self.env.now() + self.interval;
            if wait::until(Wait::Watching, Some(next_scan), |_| stopped()) {
                return;
            }
            // The checker sets `dormant` and then reads each `since`. A thread that gets busy sets
            // its `since` and then reads `dormant`. So at least one of them sees the other.
            internally(|| self.dormant.store(true, Ordering::SeqCst));
            let next_look = self.scan();
            if next_look.is_some_and(|look| look <= next_scan) {
                self.dormant.store(false, Ordering::Relaxed);
            }
            wait::until(Wait::Watching, next_look, |_| {
                stopped() || !self.dormant.load(Ordering::Relaxed)
            });
        }
    }

    /// Warns of each thread that is past its limit. Returns when one next needs a look.
    fn scan(&self) -> Option<Instant> {
        let watches: Vec<_> = self.state.lock().watches.iter().filter_map(Weak::upgrade).collect();
        let now = self.env.now();
        watches.iter().filter_map(|watch| self.look_at(watch, now)).min()
    }

    fn look_at(&self, watch: &Watch, now: Instant) -> Option<Instant> {
        let (since, site) = (watch.since.load(Ordering::SeqCst), watch.site.load());
        let began = (since != IDLE).then_some(Instant::from_nanos(since))?;
        let age = now - began;
        let is_young = age <= self.interval.saturating_mul(CLOSE_LOOKS);
        if is_young {
            watch.next_warning.store(nanos(watch.limit), Ordering::Relaxed);
        }
        let next_warning = || Duration::from_nanos(watch.next_warning.load(Ordering::Relaxed));
        if age >= next_warning() && watch.since.load(Ordering::SeqCst) == since {
            self.warn(watch, age, site);
            watch.next_warning.store(nanos(age).saturating_mul(2), Ordering::Relaxed);
        }
        Some(if is_young { Instant::ZERO } else { began + next_warning() })
    }

    fn warn(&self, Watch { thread, limit, .. }: &Watch, blocked: Duration, site: Site) {
        let (name, blocked_ms, limit_ms) = (thread.name(), blocked.as_millis(), limit.as_millis());
        tracing::warn!(
            target: "reloop::checker",
            "Thread {name} has been blocked for {blocked_ms} ms, time limit is {limit_ms} ms, \
             in the handler from {site}"
        );
        self.meters.count_blocked(thread.kind());
        let (culprit, duration, limit) = (thread.id(), nanos(blocked), nanos(*limit));
        self.env.trace(|| Kind::Blocked { culprit, duration, limit, site: site.into() });
    }
}

impl Watch {
    /// When the task that is running began.
    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn since(&self) -> Instant {
        Instant::from_nanos(self.since.load(Ordering::Relaxed))
    }

    /// As [`begin`](Watcher::begin), for a caller that has just read the clock.
    #[inline]
    pub(crate) fn begin_at(&self, now: Instant, site: Site) {
        let now = now.as_nanos();
        if self.since.load(Ordering::Relaxed) != IDLE {
            // The time is stored first. The checker reads it again after the site, and so never
            // blames the new handler for the time of the old one.
            self.since.store(now, Ordering::Release);
            self.site.store(site);
        } else {
            self.site.store(site);
            internally(|| self.since.store(now, Ordering::SeqCst));
        }
        if self.checker.dormant.load(Ordering::SeqCst) {
            self.checker.wake();
        }
    }
}

impl Watcher for Watch {
    #[inline]
    fn begin(&self, site: Site) {
        self.begin_at(self.checker.env.now(), site);
    }

    #[inline]
    fn end(&self) {
        self.since.store(IDLE, Ordering::Release);
    }
}

/// Runs one task of the calling thread, under its watch if it has one.
pub(crate) fn watched(site: Site, task: impl FnOnce()) {
    state::with(|state| {
        if let Some(watch) = state.watch.get() {
            watch.begin(site);
        }
        task();
        if let Some(watch) = state.watch.get() {
            watch.end();
        }
    });
}
