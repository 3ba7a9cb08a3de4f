//! Choosing what a test's threads are made of, from a few fixed seeds.
//!
//! These runs also let one-time start-up in libraries happen before any run that counts, in a sweep
//! and in a replay alike.

use super::Test;
use super::investigate::{Finding, Halt};
use crate::Mode;
use crate::engine::{self, Engine, Plan, Run};
use crate::failure::{FailureKind, Origin, timeline};

const TRIAL_SEEDS: u64 = 3;

impl Test<'_> {
    pub(super) fn choose_engine(&mut self) -> Result<(), Halt> {
        self.plan.engine =
            if self.mode == Mode::Threads { Engine::Threads } else { Engine::Coroutines };
        let trials = if self.mode == Mode::Coroutines { 1 } else { TRIAL_SEEDS };
        for seed in 0..trials {
            if let Some((engine, reason)) = self.try_seed(seed)? {
                (self.plan.engine, self.mode_reason) = (engine, Some(reason));
                break;
            }
        }
        Ok(())
    }

    /// The engine that this seed shows a need for, and why.
    fn try_seed(&self, seed: u64) -> Result<Option<(Engine, String)>, Halt> {
        let plan = |engine| Plan { seed, engine, ..self.plan.clone() };
        let origin = Origin::Seed { seed, tried: seed + 1 };
        let engine =
            if self.mode == Mode::Coroutines { Engine::Coroutines } else { Engine::Threads };
        let first = engine::run(&plan(engine));
        // Each further run would cost the wall-clock limit again.
        if first.cause().is_some_and(|cause| cause.kind == FailureKind::Stuck) {
            return Err(self.investigate(Finding::failed(plan(first.engine), first, origin)));
        }
        if let Some((engine, why)) = first.signs.needs {
            return Ok(Some((engine, why.into())));
        }
        if self.mode != Mode::Auto {
            return Ok(None);
        }
        if first.signs.waited_in_libc {
            return Ok(Some((Engine::Threads, "it waits inside std or another crate".into())));
        }
        let on_coroutines = engine::run(&plan(Engine::Coroutines));
        if on_coroutines.digest == first.digest && on_coroutines.engine == Engine::Coroutines {
            return Ok(None);
        }
        let again = engine::run(&plan(Engine::Threads));
        if first.verdict.is_err() && again.digest != first.digest {
            let finding = Finding::failed(plan(Engine::Threads), first, origin);
            return Err(self.investigate(Finding { repeat: Some(again), ..finding }));
        }
        let is_alike =
            on_coroutines.digest == again.digest && on_coroutines.engine == Engine::Coroutines;
        Ok((!is_alike).then(|| (Engine::Threads, difference(seed, &on_coroutines, &again))))
    }
}

pub(super) fn difference(seed: u64, on_coroutines: &Run, on_threads: &Run) -> String {
    if let Some((_, why)) = on_coroutines.signs.needs {
        return why.into();
    }
    let runs = [("coroutines", &on_coroutines.trace), ("threads", &on_threads.trace)];
    let lines =
        timeline::first_difference(runs).map(|lines| format!(":\n    {}", lines.join("\n    ")));
    format!(
        "seed {seed} runs differently on coroutines, which share std's thread-locals and hash keys{}",
        lines.unwrap_or_default()
    )
}
