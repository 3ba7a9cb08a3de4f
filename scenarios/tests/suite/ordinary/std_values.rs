//! std's clocks and randomness follow the seed, and only inside a simulation.

use super::{LONG, both_modes, outcomes, sim, since};
use crate::support::ms;
use reloop::Reactor;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

const NEW_YEAR_2025: Duration = Duration::from_secs(1_735_689_600);

/// What `draw` gives on a loop and on a worker.
async fn on_two_threads(reactor: Reactor, draw: fn() -> String) -> reloop::Result<String> {
    let (on_loop, on_worker) = (draw(), reactor.context().execute_blocking(draw).await?);
    assert_ne!(on_loop, on_worker);
    Ok(on_loop + &on_worker)
}

#[test]
fn hash_order_follows_the_seed() {
    fn order() -> String {
        let map: HashMap<_, _> = ('a'..='z').zip(0..).collect();
        map.into_keys().chain(HashSet::<char>::from_iter('A'..='Z')).collect()
    }
    for sim in both_modes() {
        assert_eq!(outcomes(sim, |reactor| on_two_threads(reactor, order)).len(), 32);
    }
}

#[test]
fn rand_follows_the_seed() {
    fn number() -> String {
        rand::RngExt::random::<u64>(&mut rand::rng()).to_string()
    }
    for sim in both_modes() {
        assert_eq!(outcomes(sim, |reactor| on_two_threads(reactor, number)).len(), 32);
    }
}

#[test]
fn uuids_follow_the_seed() {
    fn id() -> String {
        uuid::Uuid::new_v4().to_string()
    }
    for sim in both_modes() {
        assert_eq!(outcomes(sim, |reactor| on_two_threads(reactor, id)).len(), 32);
    }
}

#[test]
fn clocks_and_sleeps_are_virtual_from_a_fixed_epoch() {
    for sim in both_modes() {
        sim.run(async |reactor: Reactor| {
            let (start, context) = (Instant::now(), reactor.context());
            assert_eq!(SystemTime::now(), UNIX_EPOCH + NEW_YEAR_2025);
            let naps = [1, 2].map(|times| move || std::thread::sleep(times * LONG));
            context.all(naps.map(|nap| context.execute_blocking_unordered(nap))).await?;
            assert_eq!(since(start), 2 * LONG);
            assert_eq!(SystemTime::now(), UNIX_EPOCH + NEW_YEAR_2025 + start.elapsed());
            reloop::Result::<_>::Ok(())
        });
    }
}

#[test]
fn a_thread_outside_keeps_the_real_clock_and_real_randomness() {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                sim().run(async |_| reloop::time::sleep(LONG).await);
            }
        });
        let (start, mut ids) = (Instant::now(), HashSet::new());
        let dates = [(); 20].map(|()| {
            std::thread::sleep(ms(2));
            ids.insert(std::thread::spawn(uuid::Uuid::new_v4).join().unwrap());
            SystemTime::now()
        });
        is_over.store(true, SeqCst);
        assert!(start.elapsed() >= ms(40));
        assert!(dates.iter().all(|date| *date > UNIX_EPOCH + NEW_YEAR_2025 + 1_000 * LONG));
        assert_eq!(ids.len(), 20);
    });
}

/// A thread's memory is used again by later seeds.
#[test]
fn seeds_that_only_now_and_then_use_thread_locals_still_get_fresh_ones() {
    std::thread_local!(static USES: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    let scenario = async |_| match reloop::chance::below(40) {
        0 => HashSet::<char>::from_iter('a'..='z').into_iter().collect(),
        1 => USES.replace(USES.get() + 1).to_string(),
        _ => String::new(),
    };
    let sim = sim().mode(reloop_sim::Mode::Sealed);
    let in_a_sweep = outcomes(sim.clone().seeds(300), scenario);
    let alone = (0..300).map(|seed| sim.clone().seed_range(seed..seed + 1).try_run(scenario));
    let words = alone.map(|report| report.unwrap().summary().to_string()).collect::<String>();
    assert!(in_a_sweep.len() > 3 && !in_a_sweep.contains("1"), "{in_a_sweep:?}");
    assert!(in_a_sweep.iter().all(|word| words.contains(word)), "{in_a_sweep:?}");
}
