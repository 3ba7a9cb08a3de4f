//! std's locks and channels, held or waited on across a switch.

use super::{LONG, assert_says, outcomes, sim, since};
use crate::support::ms;
use reloop::{Reactor, Result};
use reloop_sim::FailureKind;
use std::sync::{Arc, Barrier, Condvar, Mutex, RwLock, mpsc};
use std::thread::sleep;
use std::time::Instant;

/// Runs `work` on `count` workers at once, each with its number.
async fn on_workers<S: Send + Sync + 'static, T: Send + 'static>(
    reactor: &Reactor,
    count: usize,
    shared: S,
    work: fn(&S, usize) -> T,
) -> Result<Vec<T>> {
    let (context, shared) = (reactor.context(), Arc::new(shared));
    let start = |number| {
        let shared = shared.clone();
        context.execute_blocking_unordered(move || work(&shared, number))
    };
    context.all((0..count).map(start)).await
}

#[test]
fn a_mutex_held_across_a_sleep_is_taken_in_an_order_that_the_seed_decides() {
    let orders = outcomes(sim(), async |reactor| {
        let start = Instant::now();
        let places = on_workers(&reactor, 3, Mutex::new(0), |count, _| {
            let mut count = count.lock().unwrap();
            sleep(LONG);
            *count += 1;
            *count
        });
        let places = places.await?;
        assert_eq!(since(start), 3 * LONG);
        Result::<_>::Ok(format!("{places:?}"))
    });
    assert!(orders.len() > 2, "{orders:?}");
}

#[test]
fn readers_share_an_rwlock_and_a_writer_waits_for_them() {
    sim().run(async |reactor| {
        let ends = on_workers(&reactor, 3, (RwLock::new(()), Instant::now()), |shared, number| {
            if number == 0 {
                sleep(ms(1));
                drop(shared.0.write().unwrap());
            } else {
                let _reading = shared.0.read().unwrap();
                sleep(LONG);
            }
            since(shared.1)
        });
        assert_eq!(ends.await?, [LONG; 3]);
        Result::<_>::Ok(())
    });
}

#[test]
fn a_condvar_wakes_and_times_out_in_virtual_time() {
    sim().run(async |reactor| {
        let shared = (Mutex::new(false), Condvar::new(), Instant::now());
        let ends = on_workers(&reactor, 3, shared, |(is_set, changed, start), number| {
            let unset = |is_set: &mut bool| !*is_set;
            match number {
                0 => drop(changed.wait_while(is_set.lock().unwrap(), unset)),
                1 => drop(changed.wait_timeout_while(is_set.lock().unwrap(), LONG, unset)),
                _ => {
                    sleep(2 * LONG);
                    *is_set.lock().unwrap() = true;
                    changed.notify_all();
                }
            }
            since(start)
        });
        assert_eq!(ends.await?, [2 * LONG, LONG, 2 * LONG]);
        Result::<_>::Ok(())
    });
}

#[test]
fn a_barrier_holds_all_until_the_last() {
    sim().run(async |reactor| {
        let shared = (Barrier::new(3), Instant::now());
        let ends = on_workers(&reactor, 3, shared, |(barrier, start), number| {
            sleep(number as u32 * LONG);
            (barrier.wait().is_leader(), since(start))
        });
        assert_eq!(ends.await?, [(false, 2 * LONG), (false, 2 * LONG), (true, 2 * LONG)]);
        Result::<_>::Ok(())
    });
}

#[test]
fn channels_block_and_time_out_in_virtual_time() {
    sim().run(async |reactor: Reactor| {
        let ((sender, receiver), context) = (mpsc::sync_channel(0), reactor.context());
        let start = Instant::now();
        context.execute_blocking_unordered(move || {
            sleep(2 * LONG);
            (0..3).for_each(|item| sender.send(item).unwrap());
        });
        let received = context.execute_blocking_unordered(move || {
            assert!(receiver.recv_timeout(LONG).is_err());
            assert_eq!(since(start), LONG);
            Vec::from_iter(receiver)
        });
        assert_eq!((received.await?, since(start)), (vec![0, 1, 2], 2 * LONG));
        Result::<_>::Ok(())
    });
}

#[test]
fn a_parking_lot_mutex_can_be_held_across_a_sleep() {
    sim().run(async |reactor| {
        let start = Instant::now();
        let holders = on_workers(&reactor, 3, parking_lot::Mutex::new(()), |lock, _| {
            let _held = lock.lock();
            sleep(LONG);
        });
        holders.await?;
        assert_eq!(since(start), 3 * LONG);
        Result::<_>::Ok(())
    });
}

#[test]
fn a_deadlock_on_std_mutexes_is_reported() {
    let failure = sim().try_run(async |reactor| {
        let crossing = on_workers(&reactor, 2, [Mutex::new(()), Mutex::new(())], |locks, first| {
            let _first = locks[first].lock();
            sleep(ms(1));
            let _second = locks[1 - first].lock();
        });
        crossing.await.map(drop)
    });
    let failure = failure.unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Deadlock, "{failure}");
    assert_says(failure.cause(), &["worker-0", "worker-1", "std"]);
}

#[test]
fn seeds_that_run_side_by_side_may_hold_one_static_mutex_across_a_sleep() {
    static SHARED: Mutex<()> = Mutex::new(());
    let scenario = async |reactor| {
        let holders = on_workers(&reactor, 2, (), |(), _| {
            let _held = SHARED.lock();
            sleep(ms(1));
        });
        holders.await.map(drop)
    };
    assert_eq!(sim().jobs(4).run(scenario).digest(), sim().jobs(1).run(scenario).digest());
}
