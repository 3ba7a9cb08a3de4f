//! Timers that race with the work that they watch.

use super::{Version, names, twins};
use crate::Scenario;
use reloop::sync::atomic::{AtomicBool, Ordering::SeqCst};
use reloop::sync::{Arc, Mutex};
use reloop::{Error, Promise, Reactor, Result, thread, time};
use std::time::Duration;

/// The work ends in time, so each of these bugs needs a stall.
const WORK: Duration = Duration::from_millis(9);
const TIMEOUT: Duration = Duration::from_millis(10);

pub(super) fn all() -> Vec<[Scenario; 2]> {
    let rules = &["timer-cancel"];
    vec![
        twins(names!("cancelled-timer-fires"), "both ran", rules, cancelled_timer_fires),
        twins(names!("timer-before-record"), "never ran", &["timer-context"], timer_before_record),
        twins(names!("reply-after-timeout"), "settled twice", rules, reply_after_timeout),
        twins(names!("lease-after-timeout"), "never returned", rules, lease_after_timeout),
    ]
}

/// <https://github.com/eclipse-vertx/vert.x/issues/2912>
async fn cancelled_timer_fires(reactor: Reactor, version: Version) -> Result<()> {
    let (context, is_live) = (reactor.context(), Arc::new(AtomicBool::new(true)));
    let ((tick, timed_out), entry) = (context.promise(), is_live.clone());
    context.set_timer(TIMEOUT, move || {
        let fires = match version {
            Version::Planted => entry.load(SeqCst),
            Version::Fixed => entry.swap(false, SeqCst),
        };
        entry.store(false, SeqCst);
        _ = tick.complete(fires);
    })?;
    let cancelled = context.execute_blocking(move || {
        thread::sleep(WORK);
        is_live.swap(false, SeqCst)
    });
    assert_ne!(cancelled.await?, timed_out.await?, "the success path and the timeout both ran");
    Ok(())
}

/// <https://github.com/eclipse-vertx/vert.x/issues/4370>
async fn timer_before_record(reactor: Reactor, version: Version) -> Result<()> {
    let (context, table) = (reactor.context(), Arc::new(Mutex::new(None)));
    let ((tick, handler_ran), own) = (context.promise(), context.clone());
    let set = context.execute_blocking(move || {
        let (record, table) = (|| *table.lock().unwrap() = Some("handler"), table.clone());
        if version == Version::Fixed {
            record();
        }
        let fire = move || _ = tick.complete(table.lock().unwrap().take().is_some());
        own.set_timer(Duration::from_millis(1), fire)?;
        if version == Version::Planted {
            record();
        }
        Result::<()>::Ok(())
    });
    set.await??;
    assert!(handler_ran.await?, "the timer's handler never ran");
    Ok(())
}

/// <https://github.com/eclipse-vertx/vert.x/issues/3862>
async fn reply_after_timeout(reactor: Reactor, version: Version) -> Result<()> {
    fn settle(request: &Promise<&str>, outcome: &'static str) {
        request.complete(outcome).expect("the request was settled twice");
    }

    let (sender, is_waiting) = (reactor.context(), Arc::new(AtomicBool::new(true)));
    let (request, outcome) = sender.promise();
    let (expired, entry) = (request.clone(), is_waiting.clone());
    let timer = sender.set_timer(TIMEOUT, move || {
        entry.store(false, SeqCst);
        settle(&expired, "timeout");
    })?;
    let consumer = reactor.new_context().spawn(async move {
        time::sleep(WORK).await;
        if is_waiting.load(SeqCst) {
            sender.run_on_context(move || {
                if timer.cancel() || version == Version::Planted {
                    settle(&request, "reply");
                }
            });
        }
    });
    consumer.await?;
    outcome.await.map(drop)
}

/// <https://github.com/eclipse-vertx/vertx-sql-client/pull/1620>
async fn lease_after_timeout(reactor: Reactor, version: Version) -> Result<()> {
    /// A pool of one connection, which starts out lent.
    struct Pool {
        is_free: bool,
        has_waiter: bool,
    }

    let (waiter, pool) =
        (reactor.context(), Arc::new(Mutex::new(Pool { is_free: false, has_waiter: true })));
    let (grant, lease) = waiter.promise();
    let (expired, queue) = (grant.clone(), pool.clone());
    let timer = waiter.set_timer(TIMEOUT, move || {
        queue.lock().unwrap().has_waiter = false;
        _ = expired.fail(Error::Invalid("no connection came in time".into()));
    })?;
    let shared = pool.clone();
    let holder = reactor.new_context().spawn(async move {
        time::sleep(WORK).await;
        let has_waiter = std::mem::take(&mut shared.lock().unwrap().has_waiter);
        let give_back = move || shared.lock().unwrap().is_free = true;
        if !has_waiter {
            give_back();
            return Ok(());
        }
        let hand_over = waiter.spawn(async move {
            if timer.cancel() || version == Version::Planted {
                _ = grant.complete(give_back);
            } else {
                give_back();
            }
        });
        hand_over.await
    });
    if let Ok(give_back) = lease.await {
        give_back();
    }
    holder.await??;
    assert!(pool.lock().unwrap().is_free, "the lease was never returned");
    Ok(())
}
