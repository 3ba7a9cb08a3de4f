//! Threads and tasks that std or tokio start come under the scheduler.

use super::{LONG, assert_says, outcomes, sim, since};
use reloop::sync::Mutex;
use reloop::{Context, Reactor, Result, thread};
use reloop_sim::{FailureKind, Mode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

#[test]
fn a_tokio_task_stays_on_its_loop_and_has_no_context() {
    sim().native(true).run(async |reactor: Reactor| {
        let from_a_handler = || async {
            let home = thread::current().name().to_owned();
            let task = tokio::spawn(async {
                tokio::time::sleep(crate::support::ms(5)).await;
                (thread::current().name().to_owned(), Context::current().is_some())
            });
            assert_eq!(task.await.unwrap(), (home.clone(), false));
            home
        };
        let tasks = [(); 2].map(|()| reactor.new_context().spawn(from_a_handler()));
        let homes = futures_util::future::try_join_all(tasks).await?;
        assert_ne!(homes[0], homes[1]);
        Result::<_>::Ok(())
    });
}

#[test]
fn spawn_blocking_overlaps_in_virtual_time_and_has_no_context() {
    let report = sim().run(async |_| {
        let start = Instant::now();
        let nap = || {
            std::thread::sleep(LONG);
            Context::current().is_some()
        };
        let (a, b) = (tokio::task::spawn_blocking(nap), tokio::task::spawn_blocking(nap));
        assert!(!a.await.unwrap() && !b.await.unwrap());
        assert_eq!(since(start), LONG);
    });
    assert_eq!(report.mode(), Mode::Sealed);
}

#[test]
fn std_threads_take_turns_that_the_seed_decides() {
    let orders = outcomes(sim(), async |reactor: Reactor| {
        reactor
            .context()
            .execute_blocking(|| {
                let (order, start) = (Mutex::new(String::new()), Instant::now());
                std::thread::scope(|scope| {
                    for name in ['a', 'b', 'c'] {
                        let order = &order;
                        scope.spawn(move || {
                            std::thread::sleep(LONG);
                            order.lock().unwrap().push(name);
                        });
                    }
                });
                assert_eq!(since(start), LONG);
                order.into_inner().unwrap()
            })
            .await
    });
    assert!(orders.len() > 3, "{orders:?}");
}

#[test]
fn a_race_between_std_threads_is_found() {
    let failure = sim().try_run(async |reactor: Reactor| {
        let race = || {
            let count = Arc::new(Mutex::new(0));
            let adders = [count.clone(), count.clone()].map(|count| {
                std::thread::spawn(move || {
                    let read = *count.lock().unwrap();
                    *count.lock().unwrap() = read + 1;
                })
            });
            adders.into_iter().for_each(|adder| adder.join().unwrap());
            assert_eq!(*count.lock().unwrap(), 2, "an update was lost");
        };
        reactor.context().execute_blocking(race).await
    });
    assert_says(failure.unwrap_err().cause(), &["an update was lost"]);
}

#[test]
fn a_panic_on_a_std_thread_or_in_a_tokio_task_fails_the_run() {
    let on_thread = sim().try_run(async |_| {
        std::thread::spawn(|| panic!("nobody joins me"));
        reloop::time::sleep(LONG).await;
    });
    let in_task = sim().try_run(async |_| _ = tokio::spawn(async { panic!("nor me") }).await);
    for (failure, text) in [(on_thread.unwrap_err(), "joins me"), (in_task.unwrap_err(), "nor me")]
    {
        assert_eq!(failure.kind(), FailureKind::Panic, "{failure}");
        assert_says(failure.cause(), &[text]);
    }
}

#[test]
fn a_wait_for_a_tokio_task_that_never_ends_is_a_deadlock() {
    let failure = sim().try_run(async |_| tokio::spawn(std::future::pending::<()>()).await);
    assert_eq!(failure.unwrap_err().kind(), FailureKind::Deadlock);
}

#[test]
fn a_spin_that_yields_lets_others_run_and_time_pass() {
    sim().run(async |reactor: Reactor| {
        let (is_ready, context) = (Arc::new(AtomicBool::new(false)), reactor.context());
        let seen = is_ready.clone();
        let spinner = context.execute_blocking(move || {
            while !seen.load(Ordering::SeqCst) {
                std::thread::yield_now();
            }
        });
        context.set_timer(crate::support::ms(2), move || is_ready.store(true, Ordering::SeqCst))?;
        spinner.await
    });
}

#[test]
fn a_worker_may_use_tokios_blocking_calls() {
    sim().run(async |reactor: Reactor| {
        let ((sender, receiver), start) = (tokio::sync::oneshot::channel(), Instant::now());
        let worker = reactor.context().execute_blocking(|| {
            let nap = receiver.blocking_recv().unwrap();
            tokio::runtime::Handle::current().block_on(tokio::time::sleep(nap));
            thread::block_on(tokio::time::sleep(nap))
        });
        reloop::time::sleep(LONG).await;
        sender.send(LONG).unwrap();
        worker.await??;
        assert_eq!(since(start), 3 * LONG);
        Result::<_>::Ok(())
    });
}
