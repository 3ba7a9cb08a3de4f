//! `dispatch-messaging`, `messaging-transactional-async` and `messaging-named-pool`.

use super::{Log, marks, verdict};
use futures_util::{StreamExt, stream};
use reloop::dispatch::{Consumer, Consumers, Executor, Mark, Profile};
use reloop::sync::{Arc, Barrier};
use reloop::{Context, ContextLocal, Error, Reactor, Result, probe, thread};

fn synchronous(letters: &str) -> Consumer {
    marks(letters).fold(Consumer::new("c", stream::empty::<()>(), |()| {}), Consumer::mark)
}

fn asynchronous(letters: &str) -> Consumer {
    marks(letters).fold(Consumer::new("c", stream::empty::<()>(), |()| async {}), Consumer::mark)
}

fn decide_in(group: Consumers, consumer: Consumer) -> String {
    verdict(group.consumer(consumer).build().map(|plan| plan.table().clone()))
}

fn decide(consumer: Consumer) -> String {
    decide_in(Consumers::new(), consumer)
}

fn virtual_group() -> Consumers {
    Consumers::new().mark(Mark::VirtualThread)
}

fn on_loop_mode() -> Consumers {
    Consumers::new().execution_mode(Executor::EventLoop)
}

#[test]
fn row_1_a_marked_consumer_of_the_whole_stream_is_refused() {
    let whole = |letters| {
        let consumer = Consumer::of_stream("c", stream::empty::<()>(), |_| async {});
        decide(marks(letters).fold(consumer, Consumer::mark))
    };
    for letters in ["B", "V", "T"] {
        assert!(whole(letters).starts_with("consumer `c`: it takes the whole stream"));
    }
    assert_eq!(whole(""), "event-loop, in order");
}

#[test]
fn row_2_explicit_order_with_virtual_is_refused() {
    let refusal = "consumer `c`: virtual threads keep no order, so it cannot be `ordered(true)`";
    assert_eq!(decide(synchronous("V").ordered(true)), refusal);
    assert_eq!(decide_in(virtual_group(), synchronous("").ordered(true)), refusal);
}

#[test]
fn row_3_virtual_is_concurrent() {
    for consumer in [synchronous("V"), synchronous("BV"), synchronous("NV"), asynchronous("V")] {
        assert_eq!(decide(consumer), "virtual, 1024 at once");
    }
    for consumer in [synchronous("B"), synchronous("T")] {
        assert_eq!(decide_in(virtual_group(), consumer.max_concurrency(2)), "virtual, 2 at once");
    }
}

#[test]
fn row_4_unordered_blocking_is_concurrent() {
    assert_eq!(decide(synchronous("").ordered(false)), "worker, concurrent");
}

#[test]
fn row_5_blocking_or_transactional_is_in_order_on_a_worker() {
    let cases = ["B", "BN", "T"].into_iter().flat_map(|m| [synchronous(m), asynchronous(m)]);
    for consumer in cases {
        assert_eq!(decide_in(on_loop_mode(), consumer), "worker, in order");
    }
}

#[test]
fn row_6_non_blocking_or_async_stays_on_the_loop() {
    for consumer in [synchronous("N"), asynchronous(""), asynchronous("t")] {
        assert_eq!(decide_in(virtual_group(), consumer), "event-loop, in order");
    }
}

#[test]
fn row_7_any_other_follows_the_execution_mode() {
    assert_eq!(decide_in(virtual_group(), synchronous("")), "worker, in order");
    assert_eq!(decide_in(on_loop_mode(), synchronous("")), "event-loop, in order");
    let virtual_mode = Consumers::new().execution_mode(Executor::VirtualThread);
    assert_eq!(decide_in(virtual_mode, synchronous("")), "virtual, 1024 at once");
}

#[test]
fn before_3_10_a_synchronous_consumer_ran_on_the_loop() {
    let on = |major, minor| {
        decide_in(Consumers::new().profile(Profile::quarkus(major, minor)), synchronous(""))
    };
    assert_eq!([on(2, 16), on(3, 9)], ["event-loop, in order"; 2]);
    assert_eq!(on(3, 10), "worker, in order");
}

#[test]
fn a_limit_of_zero_and_a_repeated_name_are_refused() {
    let zero = decide(synchronous("V").max_concurrency(0));
    assert_eq!(zero, "consumer `c`: `max_concurrency` must be at least 1");
    let twice = decide_in(Consumers::new().consumer(synchronous("")), asynchronous(""));
    assert_eq!(twice, "consumer `c`: it is defined twice");
}

#[reloop_sim::test(seeds = 32)]
async fn a_named_pool_runs_as_many_at_once_as_it_has_threads(reactor: Reactor) -> Result<()> {
    let pair = Arc::new(Barrier::new(2));
    let work = move |_| {
        let busy = probe::track("work");
        pair.wait();
        assert!(thread::current().name().starts_with("db-"));
        assert_eq!(busy.peak(), 2);
    };
    let consumer = Consumer::new("c", stream::iter(0..6), work).ordered(false);
    let plan = Consumers::new().consumer(consumer.pool(reactor.worker_pool("db", 2)?)).build()?;
    assert_eq!(verdict(Ok(plan.table().clone())), "worker, db, 2 at once");
    plan.start(&reactor).finished().await
}

#[reloop_sim::test(seeds = 16)]
async fn each_item_has_a_new_duplicate_and_a_failure_stops_no_other(_: Reactor) -> Result<()> {
    static ITEM: ContextLocal<u32> = ContextLocal::new("item");
    let log = Log::default();
    let (handled, reported) = (log.clone(), log.clone());
    let handle = move |item| {
        let reported = reported.clone();
        Context::current().unwrap().on_failure(move |error| reported.add(error));
        handled.add(format_args!("{item} after {:?}", ITEM.get()?));
        ITEM.put(item)?;
        if item == 1 { Err(Error::other("1 failed")) } else { Ok(()) }
    };
    let plan =
        Consumers::new().consumer(Consumer::new("c", stream::iter(1..=2), handle)).build()?;
    plan.start(Context::current().unwrap().reactor()).finished().await?;
    assert_eq!(log.take(), "1 after None, 1 failed, 2 after None");
    Ok(())
}

#[reloop_sim::test(loops = 2, seeds = 64)]
async fn stop_waits_for_the_call_in_progress_and_takes_no_more(reactor: Reactor) -> Result<()> {
    let log = Log::default();
    let (taken, handled) = (log.clone(), log.clone());
    let source = stream::iter(1..).inspect(move |item| taken.add(format_args!("took {item}")));
    let (enter, entered) = reactor.context().promise();
    let (release, released) = reactor.context().promise::<()>();
    let handle = move |item: u32| {
        enter.complete(())?;
        released.clone().wait().map(|()| handled.add(format_args!("handled {item}")))
    };
    let running =
        Consumers::new().consumer(Consumer::new("c", source, handle)).build()?.start(&reactor);
    entered.await?;
    let stopped = running.stop();
    assert!(!stopped.is_complete());
    release.complete(())?;
    stopped.await?;
    assert_eq!(log.take(), "took 1, handled 1");
    Ok(())
}

#[reloop_sim::test(loops = 2, seeds = 16)]
async fn a_bus_consumer_is_a_source(reactor: Reactor) -> Result<()> {
    let answer = |message: reloop::bus::Message<u32>| {
        message.reply(format!("{} on {}", message.body(), thread::current().kind()));
    };
    let consumer = Consumer::new("c", reactor.bus().consumer("numbers")?, answer);
    let running = Consumers::new().consumer(consumer).build()?.start(&reactor);
    assert_eq!(reactor.bus().request::<String>("numbers", 7_u32).await?, "7 on worker");
    running.stop().await?;
    let after_the_stop = reactor.bus().request::<String>("numbers", 8_u32).await;
    assert!(after_the_stop.unwrap_err().to_string().to_lowercase().contains("no handlers"));
    Ok(())
}

#[reloop_sim::test(seeds = 8)]
async fn a_consumer_of_the_whole_stream_runs_on_though_its_handle_is_dropped(
    reactor: Reactor,
) -> Result<()> {
    let (total, summed) = reactor.context().promise();
    let sum = Consumer::of_stream("c", stream::iter(1..=3), async move |items| {
        reloop::yield_now().await;
        total
            .complete((items.fold(0, async |sum, item| sum + item).await, thread::current().kind()))
    });
    drop(Consumers::new().consumer(sum).build()?.start(&reactor));
    assert_eq!(summed.await?, (6, thread::ThreadKind::EventLoop));
    Ok(())
}
