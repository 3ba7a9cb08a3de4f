//! Variations of a saved schedule, for code that has changed since.

use super::CLOCK;
use super::script::Move;
use crate::random::{Random, Stream};
use reloop_model::ThreadId;

/// How many variations there are.
pub(crate) const NEARBY: usize = 128;

/// With no moves there is nothing to vary.
pub(crate) fn nearby(saved: &[Move], threads: usize, seed: u64) -> impl Iterator<Item = Vec<Move>> {
    let mut random = Random::new(seed, Stream::Nearby);
    let variations = if saved.is_empty() { 0 } else { NEARBY };
    (0..variations).map(move |_| {
        let mut moves = saved.to_vec();
        for _ in 0..random.one_of(&[1, 1, 2, 3]) {
            vary(&mut moves, threads, &mut random);
        }
        moves
    })
}

/// Follows one change that the code may have seen.
fn vary(moves: &mut [Move], threads: usize, random: &mut Random) {
    let distance = random.one_of(&[1, 1, 1, 2, 2, 3, 4, 5, 6, 8]) * random.one_of(&[-1, 1]);
    let (index, change) = (random.below(moves.len()), random.below(8));
    match (&mut moves[index], change) {
        (Move::Choose { nth, .. }, _) => *nth = nth.saturating_add_signed(distance),
        (Move::Run { thread, .. }, 0) if *thread != CLOCK => {
            *thread = ThreadId(1 + random.below(threads.saturating_sub(1)) as u32);
        }
        // Threads are started, or no longer started, before this one.
        (Move::Run { point, thread, .. }, 1 | 2) => {
            let first = point.thread.min(if *thread == CLOCK { point.thread } else { *thread });
            let renumber = |id: &mut ThreadId| {
                if *id >= first {
                    id.0 = id.0.saturating_add_signed(distance).max(1);
                }
            };
            for step in moves {
                if let Move::Run { point, thread, .. } = step {
                    [&mut point.thread, thread].into_iter().for_each(renumber);
                }
            }
        }
        // This thread has more switch points, or fewer, from here on; or every thread has.
        (Move::Run { point, .. }, _) => {
            let only = (change != 3).then_some(point.thread);
            for step in &mut moves[index..] {
                if let Move::Run { point, .. } = step
                    && only.is_none_or(|only| only == point.thread)
                {
                    point.nth = point.nth.saturating_add_signed(distance);
                }
            }
        }
    }
}
