//! Watching pieces of work overlap. Probes count only under a tracer, and the lab has none.

use reloop::sync::{Condvar, Mutex};
use std::time::Duration;

/// How long work waits for company before it concludes that there will be none.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub(crate) struct Seen {
    running: usize,
    pub(crate) peak: usize,
    pub(crate) finished: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Overlap {
    seen: Mutex<Seen>,
    changed: Condvar,
}

impl Overlap {
    pub(crate) fn start(&self) {
        let mut seen = self.seen.lock().unwrap();
        seen.running += 1;
        seen.peak = seen.peak.max(seen.running);
        self.changed.notify_all();
    }

    pub(crate) fn finish(&self, work: u64) {
        let mut seen = self.seen.lock().unwrap();
        seen.running -= 1;
        seen.finished.push(work);
        self.changed.notify_all();
    }

    /// Makes up for a busy machine, where a thread may start later than any sleep lasts.
    pub(crate) fn hold_until(&self, enough: impl Fn(&Seen) -> bool) {
        let seen = self.seen.lock().unwrap();
        drop(self.changed.wait_timeout_while(seen, PATIENCE, |seen| !enough(seen)).unwrap());
    }

    pub(crate) fn seen(&self) -> Seen {
        self.seen.lock().unwrap().clone()
    }
}
