//! Programs for the tuning set that are built on locks.

use super::{Program, check, together};
use crate::tool::{AtomicUsize, Condvar, Mutex};
use std::sync::atomic::Ordering::SeqCst;

pub const ALL: &[Program] = &[
    ("batcher", batcher),
    ("election", election),
    ("eviction", eviction),
    ("id-ranges", id_ranges),
    ("observers", observers),
    ("one-condition", one_condition),
    ("rearmed-timer", rearmed_timer),
    ("renames", renames),
    ("sloppy-counter", sloppy_counter),
    ("watermark", watermark),
];

/// Batches are taken in order and written outside the lock, and the disk tolerates one overtaking.
fn batcher() {
    #[derive(Default)]
    struct Writer {
        /// The items that wait, and the batches taken.
        pending: Mutex<(usize, usize)>,
        written: Mutex<Vec<usize>>,
    }
    fn submit(it: &Writer) {
        for _ in 0..4 {
            it.pending.lock().unwrap().0 += 1;
            let mut pending = it.pending.lock().unwrap();
            if pending.0 >= 2 {
                *pending = (0, pending.1 + 1);
                let batch = pending.1;
                drop(pending);
                let mut written = it.written.lock().unwrap();
                check(written.iter().filter(|other| **other > batch).count() < 3);
                written.push(batch);
            }
        }
    }
    together(Writer::default(), &[submit, submit, submit]);
}

/// A candidate counts a vote from an earlier term towards its present one.
fn election() {
    /// Each node's term, and for whom it voted. Then each term's leader.
    type Nodes = ([Mutex<(usize, usize)>; 3], Mutex<[Option<usize>; 8]>);
    fn stand((nodes, leaders): &Nodes, me: usize) {
        for _ in 0..3 {
            let mut own = nodes[me].lock().unwrap();
            *own = (own.0 + 1, me);
            let term = own.0;
            drop(own);
            let mut votes = 0;
            for other in [2, 1 - me] {
                let mut voter = nodes[other].lock().unwrap();
                if voter.0 < term {
                    (*voter, votes) = ((term, me), votes + 1);
                }
            }
            let term = nodes[me].lock().unwrap().0;
            if votes == 2 {
                check(*leaders.lock().unwrap()[term].get_or_insert(me) == me);
            }
        }
    }
    together(Nodes::default(), &[|it| stand(it, 0), |it| stand(it, 1)]);
}

/// A victim is chosen under one lock and freed under another, and may have been pinned in between.
fn eviction() {
    #[derive(Default)]
    struct Pages {
        unpinned: Mutex<Vec<usize>>,
        pins: [Mutex<usize>; 2],
        is_loaded: [AtomicUsize; 2],
    }
    fn read(it: &Pages, pages: [usize; 3]) {
        for page in pages {
            *it.pins[page].lock().unwrap() += 1;
            it.unpinned.lock().unwrap().retain(|other| *other != page);
            it.is_loaded[page].store(1, SeqCst);
            check(it.is_loaded[page].load(SeqCst) == 1);
            *it.pins[page].lock().unwrap() -= 1;
            it.unpinned.lock().unwrap().push(page);
        }
    }
    fn evict(it: &Pages) {
        for _ in 0..3 {
            let Some(page) = it.unpinned.lock().unwrap().pop() else { continue };
            if *it.pins[page].lock().unwrap() == 0 {
                it.is_loaded[page].store(0, SeqCst);
            }
        }
    }
    together(Pages::default(), &[|it| read(it, [0, 1, 0]), evict, |it| read(it, [1, 1, 1])]);
}

/// A slow refill installs its range of ids after a later one has been installed and used up.
fn id_ranges() {
    #[derive(Default)]
    struct Ids {
        source: Mutex<usize>,
        range: Mutex<std::ops::Range<usize>>,
    }
    fn draw(it: &Ids) {
        let mut last = None;
        for _ in 0..4 {
            let id = it.range.lock().unwrap().next();
            if id.is_some() {
                check(id > last);
                last = id;
                continue;
            }
            let mut source = it.source.lock().unwrap();
            *source += 2;
            let fresh = *source - 2..*source;
            drop(source);
            let mut range = it.range.lock().unwrap();
            if range.is_empty() {
                *range = fresh;
            }
        }
    }
    together(Ids::default(), &[draw, draw, draw]);
}

/// A notifier copies the list, and an observer that has left and come back hears of an old event.
fn observers() {
    #[derive(Default)]
    struct Topic {
        /// The last event, and whether the observer is listed.
        state: Mutex<(usize, bool)>,
        /// The event after which the observer joined, while it listens.
        joined_at: Mutex<Option<usize>>,
    }
    fn publish(it: &Topic) {
        for event in 1..=5 {
            let mut state = it.state.lock().unwrap();
            state.0 = event;
            let is_listed = state.1;
            drop(state);
            if is_listed {
                check(it.joined_at.lock().unwrap().is_none_or(|joined| joined < event));
            }
        }
    }
    fn observe(it: &Topic) {
        for _ in 0..3 {
            let mut state = it.state.lock().unwrap();
            state.1 = true;
            *it.joined_at.lock().unwrap() = Some(state.0);
            drop(state);
            it.state.lock().unwrap().1 = false;
            *it.joined_at.lock().unwrap() = None;
        }
    }
    together(Topic::default(), &[publish, observe]);
}

/// Senders and receivers share one condition, and wake one waiter.
fn one_condition() {
    type Channel = (Mutex<usize>, Condvar);
    fn send((items, changed): &Channel) {
        for _ in 0..3 {
            *changed.wait_while(items.lock().unwrap(), |items| *items == 2).unwrap() += 1;
            changed.notify_one();
        }
    }
    fn receive((items, changed): &Channel) {
        for _ in 0..2 {
            let mut items = changed.wait_while(items.lock().unwrap(), |items| *items == 0).unwrap();
            *items -= 1;
            changed.notify_one();
        }
    }
    together(Channel::default(), &[send, send, receive, receive, receive]);
}

/// A timer that was cancelled and armed again fires for its first arming.
fn rearmed_timer() {
    #[derive(Default)]
    struct Timer {
        wheel: Mutex<Option<usize>>,
        /// Its arming, while it is armed.
        state: Mutex<Option<usize>>,
        fired: AtomicUsize,
    }
    fn own(it: &Timer) {
        for arming in 0..4 {
            *it.state.lock().unwrap() = Some(arming);
            *it.wheel.lock().unwrap() = Some(arming);
            it.fired.load(SeqCst);
            *it.wheel.lock().unwrap() = None;
            *it.state.lock().unwrap() = None;
        }
    }
    fn turn(it: &Timer) {
        for _ in 0..4 {
            let Some(due) = it.wheel.lock().unwrap().take() else { continue };
            let Some(armed) = it.state.lock().unwrap().take() else { continue };
            check(it.fired.fetch_add(1, SeqCst) == 0 || armed == due);
        }
    }
    together(Timer::default(), &[own, turn]);
}

/// A move locks a folder and then its parent of the moment, so that three can wait in a ring.
fn renames() {
    type Folders = [Mutex<usize>; 4];
    fn rename(parents: &Folders, me: usize) {
        for _ in 0..2 {
            let mut own = parents[me].lock().unwrap();
            drop(parents[*own].lock().unwrap());
            *own = (me + 1) % 3;
            drop(own);
            drop(parents[3].lock().unwrap());
        }
    }
    together([3; 4].map(Mutex::new), &[|it| rename(it, 0), |it| rename(it, 1), |it| rename(it, 2)]);
}

/// A count is in neither place while it is flushed, and a reader allows for one such.
fn sloppy_counter() {
    type Counter = [Mutex<usize>; 3];
    fn count([global, locals @ ..]: &Counter, me: usize) {
        for round in 1..=4 {
            *locals[me].lock().unwrap() += 1;
            if round % 2 == 0 {
                let taken = std::mem::take(&mut *locals[me].lock().unwrap());
                *global.lock().unwrap() += taken;
            }
        }
    }
    fn watch(parts: &Counter) {
        let mut last = 0;
        for _ in 0..3 {
            let sum: usize = parts.iter().rev().map(|part| *part.lock().unwrap()).sum();
            check(sum + 2 >= last);
            last = sum;
        }
    }
    together(Counter::default(), &[|it| count(it, 0), |it| count(it, 1), watch]);
}

/// A reader takes its timestamp before it registers, and old versions are collected meanwhile.
fn watermark() {
    #[derive(Default)]
    struct Store {
        latest: AtomicUsize,
        readers: Mutex<Vec<usize>>,
        oldest_kept: Mutex<usize>,
    }
    fn read(it: &Store) {
        for _ in 0..2 {
            let time = it.latest.load(SeqCst);
            it.readers.lock().unwrap().push(time);
            check(*it.oldest_kept.lock().unwrap() <= time + 1);
            it.readers.lock().unwrap().retain(|other| *other != time);
        }
    }
    fn collect(it: &Store) {
        for _ in 0..3 {
            let latest = it.latest.load(SeqCst);
            let oldest = it.readers.lock().unwrap().iter().copied().min();
            *it.oldest_kept.lock().unwrap() = oldest.unwrap_or(latest);
        }
    }
    let write: fn(&Store) = |it| (0..3).for_each(|_| _ = it.latest.fetch_add(1, SeqCst));
    together(Store::default(), &[write, read, collect]);
}
