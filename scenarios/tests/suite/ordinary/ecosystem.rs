//! What works on every platform: tokio's time and sync, futures, and our seeded randomness.

use super::{LONG, both_modes, outcomes, sim};
use crate::support::ms;
use futures_util::stream::{self, FuturesUnordered, StreamExt};
use reloop::chance::{self, Selected};
use reloop::{Reactor, Result, time};
use std::future::{pending, ready};
use std::sync::Arc;
use tokio::sync::{Mutex, Notify, Semaphore, broadcast, mpsc, oneshot, watch};

#[test]
fn tokio_sleeps_timeouts_and_intervals_run_on_the_same_virtual_clock() {
    for sim in both_modes() {
        sim.run(async |_| {
            let (ours, tokios) = (time::now(), tokio::time::Instant::now());
            tokio::time::sleep(LONG).await;
            assert!(tokio::time::timeout(LONG, pending::<()>()).await.is_err());
            assert!(tokio::time::timeout(LONG, time::sleep(ms(5))).await.is_ok());
            let mut ticks = tokio::time::interval(LONG);
            for _ in 0..3 {
                ticks.tick().await;
            }
            assert_eq!([time::now() - ours, tokios.elapsed()], [4 * LONG + ms(5); 2]);
        });
    }
}

#[test]
fn a_tokio_timer_rings_while_a_worker_sleeps() {
    for sim in both_modes() {
        sim.run(async |reactor: Reactor| {
            let start = time::now();
            let slow = reactor.context().execute_blocking(|| reloop::thread::sleep(LONG));
            assert!(tokio::time::timeout(ms(250), slow).await.is_err());
            assert_eq!(time::now() - start, ms(250));
        });
    }
}

#[test]
fn tokio_channels_and_locks_work_across_loops_in_an_order_that_the_seed_decides() {
    let orders = outcomes(sim(), async |reactor: Reactor| {
        let (lock, permits) = (Arc::new(Mutex::new(0)), Arc::new(Semaphore::new(2)));
        let ((sender, mut receiver), (start, _)) = (mpsc::channel(1), broadcast::channel(1));
        for name in ['a', 'b', 'c'] {
            let (lock, permits) = (lock.clone(), permits.clone());
            let (sender, mut start) = (sender.clone(), start.subscribe());
            reactor.new_context().spawn(async move {
                let ((), _permit) = (start.recv().await.unwrap(), permits.acquire().await);
                let mut count = lock.lock().await;
                tokio::time::sleep(ms(10)).await;
                *count += 1;
                sender.send(name).await.unwrap();
            });
        }
        drop(sender);
        start.send(()).unwrap();
        let order: String = stream::poll_fn(|cx| receiver.poll_recv(cx)).collect().await;
        assert_eq!(*lock.lock().await, 3);
        order
    });
    assert!(orders.len() > 1 && orders.iter().all(|order| order.len() == 3), "{orders:?}");
}

#[reloop_sim::test(seeds = 32)]
async fn a_worker_wakes_a_loop_through_tokio_sync(reactor: Reactor) -> Result<()> {
    let ((reply, replied), notify) = (oneshot::channel(), Arc::new(Notify::new()));
    let ((publish, mut latest), notifier) = (watch::channel(0), notify.clone());
    reactor.context().execute_blocking(move || {
        reply.send(1).unwrap();
        notifier.notify_one();
        publish.send(2).unwrap();
    });
    assert_eq!(replied.await, Ok(1));
    notify.notified().await;
    assert_eq!(*latest.wait_for(|value| *value > 0).await.unwrap(), 2);
    Ok(())
}

#[test]
fn futures_combinators_run_in_virtual_time() {
    sim().run(async |_| {
        let after = async |millis| {
            tokio::time::sleep(ms(millis)).await;
            millis
        };
        let start = time::now();
        let unordered: FuturesUnordered<_> = [30, 10, 20].map(after).into_iter().collect();
        assert_eq!(unordered.collect::<Vec<_>>().await, [10, 20, 30]);
        let two_at_once = stream::iter([50, 50, 50, 50]).map(after).buffered(2);
        assert_eq!(futures_util::join!(two_at_once.count(), after(70)), (4, 70));
        assert_eq!(time::now() - start, ms(130));
    });
}

#[test]
fn random_numbers_follow_the_seed() {
    assert_eq!(outcomes(sim(), async |_| chance::random().to_string()).len(), 32);
    let dice = outcomes(sim(), async |_| chance::below(3).to_string());
    assert_eq!(Vec::from_iter(dice), ["0", "1", "2"]);
}

#[test]
fn select_is_fair_and_follows_the_seed() {
    let winners = outcomes(sim(), async |_| {
        let mut winners = String::new();
        for _ in 0..64 {
            let (Selected::First(winner) | Selected::Second(winner)) =
                chance::select(ready('a'), ready('b')).await;
            winners.push(winner);
        }
        winners
    });
    let first_won: usize = winners.iter().map(|run| run.matches('a').count()).sum();
    assert!(winners.len() == 32 && (900..1_150).contains(&first_won), "{winners:?}");
}
