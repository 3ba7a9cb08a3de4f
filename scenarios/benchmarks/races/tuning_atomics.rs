//! Programs for the tuning set that are built on atomics.

use super::{Program, check, together, words};
use crate::tool::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

pub const ALL: &[Program] = &[
    ("bitmap", bitmap),
    ("combining", combining),
    ("exchanger", exchanger),
    ("generations", generations),
    ("high-water", high_water),
    ("log-segments", log_segments),
    ("rate-window", rate_window),
    ("sum-tree", sum_tree),
    ("transaction", transaction),
    ("union-find", union_find),
    ("unlinking", unlinking),
    ("wrapping-ticket", wrapping_ticket),
];

fn replace(word: &AtomicUsize, old: usize, new: usize) -> bool {
    word.compare_exchange(old, new, SeqCst, SeqCst).is_ok()
}

/// After two lost attempts, a block is taken with a plain store.
fn bitmap() {
    type Blocks = (AtomicUsize, [AtomicUsize; 10]);
    fn borrow((map, owners): &Blocks, me: usize) {
        for _ in 0..3 {
            let mut block = 0;
            for attempt in 0..3 {
                let seen = map.load(SeqCst);
                block = seen.trailing_ones() as usize;
                if attempt == 2 {
                    map.store(seen | 1 << block, SeqCst);
                } else if replace(map, seen, seen | 1 << block) {
                    break;
                }
            }
            check(owners[block].swap(me, SeqCst) == 0);
            owners[block].store(0, SeqCst);
            map.fetch_and(!(1 << block), SeqCst);
        }
    }
    together(Blocks::default(), &[|it| borrow(it, 1), |it| borrow(it, 2), |it| borrow(it, 3)]);
}

/// The combiner lets go before it clears the last request, which the next one applies again.
fn combining() {
    #[derive(Default)]
    struct Counter {
        is_busy: AtomicUsize,
        requests: [AtomicUsize; 3],
        total: AtomicUsize,
    }
    fn add(it: &Counter, me: usize) {
        for _ in 0..2 {
            it.requests[me].fetch_add(1, SeqCst);
            if it.is_busy.swap(1, SeqCst) == 0 {
                let early = it.requests[0].swap(0, SeqCst) + it.requests[1].swap(0, SeqCst);
                let last = it.requests[2].load(SeqCst);
                it.total.store(it.total.load(SeqCst) + early + last, SeqCst);
                it.is_busy.store(0, SeqCst);
                it.requests[2].fetch_sub(last, SeqCst);
            }
        }
    }
    let it = together(Counter::default(), &[|it| add(it, 0), |it| add(it, 1), |it| add(it, 2)]);
    check(it.total.load(SeqCst) <= 6);
}

/// An offer that was taken is withdrawn all the same if another has since been made.
fn exchanger() {
    type Slot = [AtomicUsize; 2];
    fn offer([slot, sum]: &Slot, values: [usize; 3]) {
        for value in values {
            if !replace(slot, 0, value) || slot.swap(0, SeqCst) != 0 {
                sum.fetch_add(value, SeqCst);
            }
        }
    }
    fn take([slot, sum]: &Slot) {
        for _ in 0..3 {
            let value = slot.load(SeqCst);
            if value != 0 && replace(slot, value, 0) {
                sum.fetch_add(value, SeqCst);
            }
        }
    }
    let roles: [fn(&Slot); 3] = [|it| offer(it, [1, 2, 4]), |it| offer(it, [8, 16, 32]), take];
    check(together(Slot::default(), &roles)[1].load(SeqCst) == 63);
}

/// A slot's generation changes only after its next owner has filled it.
fn generations() {
    type Slab = [AtomicUsize; 4];
    fn recycle([generation, value, is_live, handle]: &Slab) {
        for round in 1..=4 {
            is_live.store(0, SeqCst);
            value.store(round, SeqCst);
            is_live.store(1, SeqCst);
            generation.store(round, SeqCst);
            handle.store(round, SeqCst);
        }
    }
    fn look_up([generation, value, is_live, handle]: &Slab) {
        for _ in 0..3 {
            let own = handle.load(SeqCst);
            if own > 0 && is_live.load(SeqCst) == 1 {
                let found = value.load(SeqCst);
                check(is_live.load(SeqCst) == 0 || generation.load(SeqCst) != own || found == own);
            }
        }
    }
    together(Slab::default(), &[recycle, look_up]);
}

/// A maximum is raised with three attempts at most.
fn high_water() {
    fn raise(mark: &AtomicUsize, first: usize) {
        for value in (first..).step_by(3).take(4) {
            for _ in 0..3 {
                let seen = mark.load(SeqCst);
                if seen >= value || replace(mark, seen, value) {
                    break;
                }
            }
            check(mark.load(SeqCst) >= value);
        }
    }
    together(AtomicUsize::new(0), &[|it| raise(it, 1), |it| raise(it, 2), |it| raise(it, 9)]);
}

/// A writer checks a segment's seal before it counts itself in, and the archiver looks twice.
fn log_segments() {
    #[derive(Default)]
    struct Log {
        current: AtomicUsize,
        is_sealed: [AtomicUsize; 4],
        writers: [AtomicUsize; 4],
        is_archived: [AtomicUsize; 4],
    }
    fn append(it: &Log) {
        for _ in 0..3 {
            let segment = it.current.load(SeqCst);
            if it.is_sealed[segment].load(SeqCst) == 0 {
                it.writers[segment].fetch_add(1, SeqCst);
                check(it.is_archived[segment].load(SeqCst) == 0);
                it.writers[segment].fetch_sub(1, SeqCst);
            }
        }
    }
    fn rotate(it: &Log) {
        for segment in 0..3 {
            it.current.store(segment + 1, SeqCst);
            it.is_sealed[segment].store(1, SeqCst);
            if segment > 0 && it.writers[segment - 1].load(SeqCst) == 0 {
                it.is_archived[segment - 1].store(1, SeqCst);
            }
        }
    }
    together(Log::default(), &[append, append, rotate]);
}

/// Whoever sees a new window resets the count, even if another has done so already.
fn rate_window() {
    #[derive(Default)]
    struct Limiter {
        clock: AtomicUsize,
        window: AtomicUsize,
        used: AtomicUsize,
        admitted: [AtomicUsize; 3],
    }
    fn request(it: &Limiter) {
        for _ in 0..4 {
            let now = it.clock.load(SeqCst);
            if it.window.load(SeqCst) < now {
                it.used.store(0, SeqCst);
                it.window.fetch_max(now, SeqCst);
            }
            if it.used.fetch_add(1, SeqCst) < 3 && it.clock.load(SeqCst) == now {
                check(it.admitted[now].fetch_add(1, SeqCst) < 5);
            }
        }
    }
    let tick: fn(&Limiter) = |it| (1..3).for_each(|now| it.clock.store(now, SeqCst));
    together(Limiter::default(), &[request, request, tick]);
}

/// A sum is refreshed twice, as it should be, but reads the leaves before the old sum.
fn sum_tree() {
    type Tree = [AtomicUsize; 4];
    fn add([sum, leaves @ ..]: &Tree, me: usize) {
        for round in 1..=2 {
            leaves[me].store(round, SeqCst);
            for _ in 0..2 {
                let new = leaves.iter().map(|leaf| leaf.load(SeqCst)).sum();
                if replace(sum, sum.load(SeqCst), new) {
                    break;
                }
            }
        }
    }
    let tree = together(Tree::default(), &[|it| add(it, 0), |it| add(it, 1), |it| add(it, 2)]);
    check(tree[0].load(SeqCst) > 3);
}

/// A commit validates the version of what it read, and not whether that is locked.
fn transaction() {
    #[derive(Default)]
    struct Memory {
        is_locked: [AtomicUsize; 2],
        versions: [AtomicUsize; 2],
        is_away: [AtomicUsize; 2],
    }
    fn take_leave(it: &Memory, me: usize) {
        let other = 1 - me;
        for round in 0..4 {
            let version = it.versions[other].load(SeqCst);
            let is_free = it.is_locked[other].load(SeqCst) == 0;
            let may_go = it.is_away[other].load(SeqCst) == 0 && round % 2 == 1;
            it.is_locked[me].store(1, SeqCst);
            if !may_go || (is_free && it.versions[other].load(SeqCst) == version) {
                it.is_away[me].store(may_go.into(), SeqCst);
                it.versions[me].fetch_add(1, SeqCst);
            }
            it.is_locked[me].store(0, SeqCst);
        }
    }
    let it = together(Memory::default(), &[|it| take_leave(it, 0), |it| take_leave(it, 1)]);
    check(it.is_away.iter().any(|word| word.load(SeqCst) == 0));
}

/// Roots are linked by rank with no tie-break, so three can form a cycle.
fn union_find() {
    type Sets = [AtomicUsize; 6];
    fn find(parents: &Sets, mut item: usize) -> usize {
        for _ in 0..8 {
            match parents[item].load(SeqCst) {
                parent if parent == item => return item,
                parent => item = parent,
            }
        }
        check(false);
        item
    }
    fn unite(parents: &Sets, pairs: [(usize, usize); 2]) {
        for (one, other) in pairs {
            loop {
                let (one, other) = (find(parents, one), find(parents, other));
                if one == other || replace(&parents[one], one, other) {
                    break;
                }
            }
        }
    }
    let roles: [fn(&Sets); 3] = [
        |it| unite(it, [(3, 0), (0, 1)]),
        |it| unite(it, [(4, 1), (1, 2)]),
        |it| unite(it, [(5, 2), (2, 0)]),
    ];
    find(&together(words([0, 1, 2, 3, 4, 5]), &roles), 0);
}

/// Nodes are unlinked with no mark, so removing two neighbours can leave one in.
fn unlinking() {
    type List = [AtomicUsize; 9];
    fn before(next: &List, key: usize) -> Option<usize> {
        let mut node = 0;
        loop {
            match next[node].load(SeqCst) {
                found if found == key => return Some(node),
                found if found > key => return None,
                found => node = found,
            }
        }
    }
    fn remove(next: &List, keys: [usize; 2]) {
        for key in keys {
            while let Some(node) = before(next, key) {
                replace(&next[node], key, next[key].load(SeqCst));
            }
        }
    }
    let roles: [fn(&List); 2] = [|it| remove(it, [1, 6]), |it| remove(it, [3, 7])];
    let list = together(words([1, 2, 3, 4, 5, 6, 7, 8, 8]), &roles);
    check([1, 3, 6, 7].into_iter().all(|key| before(&list, key).is_none()));
}

/// A try-lock compares tickets that wrap round after three.
fn wrapping_ticket() {
    type Lock = [AtomicUsize; 3];
    fn enter([next, serving, inside]: &Lock) {
        for _ in 0..4 {
            let ticket = serving.load(SeqCst);
            if replace(next, ticket, (ticket + 1) % 3) {
                check(inside.fetch_add(1, SeqCst) == 0);
                inside.fetch_sub(1, SeqCst);
                serving.store((ticket + 1) % 3, SeqCst);
            }
        }
    }
    together(Lock::default(), &[enter, enter]);
}
