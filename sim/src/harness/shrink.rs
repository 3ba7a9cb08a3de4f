//! Making a failing schedule as plain as it can be while it still fails in the same way.

use crate::engine::{self, Guide, Plan, Run};
use crate::failure::FailureKind;
use crate::random::{Random, Stream};
use crate::search::CLOCK;
use crate::search::script::{Cost, Move};
use reloop_model::ThreadId;
use std::time::{Duration, Instant};

/// The search usually ends here and not at its time limit, so that its result repeats.
const MOST_RUNS: usize = 3_000;
/// Changes to try, once no move can simply be dropped, before giving up.
const PATIENCE: usize = 120;
const MOST_LEAKED_THREADS: usize = 64;

struct Shrinker<'a> {
    plan: &'a Plan,
    best: Run,
    started: Instant,
    limit: Duration,
    runs: usize,
    leaked: usize,
}

/// `failed` must have been run with `explain`.
pub(super) fn shrink(plan: &Plan, failed: Run, limit: Duration) -> Run {
    if failed.cause().is_none_or(|cause| cause.kind == FailureKind::StepBudget) {
        return failed;
    }
    let mut shrinker =
        Shrinker { plan, best: failed, started: Instant::now(), limit, runs: 0, leaked: 0 };
    let mut random = Random::new(plan.seed, Stream::Shrink);
    shrinker.drop_moves();
    let mut fruitless = 0;
    while fruitless < PATIENCE
        && Cost::of(&shrinker.best.moves).rank().0 > 1
        && shrinker.may_go_on()
    {
        let threads = shrinker.best.trace.threads.len();
        let mut moves = shrinker.best.moves.clone();
        moves.remove(random.below(moves.len()));
        mutate(&mut moves, threads, &mut random);
        fruitless += 1;
        if shrinker.try_moves(moves) {
            shrinker.drop_moves();
            fruitless = 0;
        }
    }
    shrinker.best
}

/// Makes one small change: a switch comes a little earlier or later, or goes to another thread.
pub(super) fn mutate(moves: &mut [Move], threads: usize, random: &mut Random) {
    let index = random.below(moves.len());
    match moves.get_mut(index) {
        Some(Move::Run { thread, .. }) if *thread != CLOCK && random.chance(0.5) => {
            *thread = ThreadId(1 + random.below(threads.saturating_sub(1)) as u32);
        }
        Some(Move::Run { point, .. }) => {
            point.nth =
                point.nth.saturating_add_signed(random.one_of(&[-4, -3, -2, -1, 1, 2, 3, 4]));
        }
        Some(Move::Choose { nth, .. }) => *nth = nth.saturating_add_signed(random.one_of(&[-1, 1])),
        None => {}
    }
}

impl Shrinker<'_> {
    fn may_go_on(&self) -> bool {
        self.runs < MOST_RUNS
            && self.leaked < MOST_LEAKED_THREADS
            && self.started.elapsed() < self.limit
    }

    /// Keeps the run if it fails in the same way at a lower cost.
    fn try_moves(&mut self, moves: Vec<Move>) -> bool {
        let run = engine::run(&Plan { guide: Guide::Script(moves.into()), ..self.plan.clone() });
        self.runs += 1;
        self.leaked += run.signs.leaked;
        let is_same =
            run.cause().zip(self.best.cause()).is_some_and(|(a, b)| a.signature == b.signature);
        let is_better = is_same && Cost::of(&run.moves).rank() < Cost::of(&self.best.moves).rank();
        if is_better {
            self.best = run;
        }
        is_better
    }

    /// Drops ever smaller stretches of moves, from the end, until no single one can go.
    fn drop_moves(&mut self) {
        let mut length = self.best.moves.len();
        while length > 0 && self.may_go_on() {
            let (mut end, mut improved) = (self.best.moves.len(), false);
            while end > 0 && self.may_go_on() {
                let start = end.saturating_sub(length);
                let mut moves = self.best.moves.clone();
                moves.drain(start..end);
                improved |= self.try_moves(moves);
                end = start.min(self.best.moves.len());
            }
            length = match length {
                1 => usize::from(improved),
                2..=4 => length - 1,
                _ => length.div_ceil(2),
            };
        }
    }
}
