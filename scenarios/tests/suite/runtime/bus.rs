//! The event bus, in one process.

use super::*;
use crate::support::ms;
use futures_util::StreamExt;
use reloop::bus::{Failure, Message, Registration};
use reloop::{Reactor, time};
use std::future::ready;

/// Registers a consumer of address `a` on the current context.
fn consume(handler: impl Fn(Message<u32>) + Send + Sync + 'static) -> Registration {
    here().reactor().bus().consumer("a").unwrap().handle(move |message| {
        handler(message);
        ready(Ok(()))
    })
}

/// A consumer, and the bodies that it gets.
fn collector() -> (Registration, Log<u32>) {
    let log = Log::new();
    let bodies = log.clone();
    (consume(move |message| bodies.push(*message.body())), log)
}

fn send(bodies: impl IntoIterator<Item = u32>) {
    bodies.into_iter().for_each(|body| here().reactor().bus().send("a", body).unwrap());
}

fn request() -> Completion<u32> {
    here().reactor().bus().request("a", 0_u32)
}

/// Lets the consumers of this loop take all that they will.
async fn settle() {
    for _ in 0..8 {
        reloop::yield_now().await;
    }
}

#[track_caller]
fn failure(result: Result<u32>) -> (Failure, i32) {
    let Err(Error::Request { failure, code, .. }) = result else { panic!("{result:?}") };
    (failure, code)
}

#[reloop_sim::test(seeds = 8)]
async fn bus_always_queued() {
    let (_, chosen) = collector();
    settle().await;
    send([1]);
    let (_, too_late) = collector();
    assert!(chosen.items().is_empty());
    settle().await;
    assert_eq!((chosen.items(), too_late.items()), (vec![1], vec![]));
}

#[reloop_sim::test]
async fn bus_consumer_context(reactor: Reactor) -> Result<()> {
    let (owner, sender, log) = (reactor.new_context(), here().duplicate(), Log::new());
    let seen = log.clone();
    on(&owner, || consume(move |_| seen.push((here(), TAG.get().unwrap())))).await;
    sender.put_local(&TAG, "sender")?;
    sender.run_on_context(|| send([1, 2]));
    let [(a, None), (b, None)] = &log.first(2).await[..] else { panic!("a local travelled") };
    assert!(a != b && a.root() == owner && b.root() == owner);
    Ok(())
}

#[reloop_sim::test(seeds = 8)]
async fn bus_send_round_robin() {
    let (first, a) = collector();
    send([1]);
    let [(paused, b), (_, c)] = [collector(), collector()];
    paused.pause();
    send(2..=6);
    settle().await;
    first.unregister();
    // Five turns have been taken, and 5 mod 2 is the second of the two that are left.
    send([7, 8]);
    paused.resume();
    settle().await;
    assert_eq!([a.items(), b.items(), c.items()], [vec![1, 2, 5], vec![3, 6, 8], vec![4, 7]]);
}

#[reloop_sim::test(seeds = 8)]
async fn bus_publish(reactor: Reactor) -> Result<()> {
    let bus = reactor.bus().header("Trace", "old").header("trace", "t1");
    let present = [bus.consumer::<Vec<u8>>("a")?, bus.consumer("a")?];
    bus.publish("a", vec![1_u8])?;
    let mut late = bus.consumer::<Vec<u8>>("a")?;
    for mut consumer in present {
        let message = consumer.next().await.unwrap();
        assert_eq!((message.header("TRACE"), message.headers().count()), (Some("t1"), 1));
        assert_eq!(message.into_parts().0, [1]);
    }
    assert!(futures_util::poll!(late.next()).is_pending());
    Ok(())
}

#[reloop_sim::test(loops = 3)]
async fn bus_order(reactor: Reactor) {
    let (_, log) = collector();
    reactor.new_context().run_on_context(|| send([1, 3, 5]));
    here().execute_blocking(|| send([2, 4, 6]));
    let (odd, even): (Vec<_>, Vec<_>) = log.first(6).await.into_iter().partition(|n| n % 2 == 1);
    assert_eq!((odd, even), (vec![1, 3, 5], vec![2, 4, 6]));
}

#[reloop_sim::test(seeds = 8)]
async fn bus_no_handlers(reactor: Reactor) -> Result<()> {
    send([1]);
    reactor.bus().publish("a", 1)?;
    assert!(request().is_complete());
    assert_eq!(failure(request().await), (Failure::NoHandlers, -1));
    assert_fails(request().await, "No handlers for address a");
    Ok(())
}

#[reloop_sim::test(native = false, max_stall = ms(0), seeds = 16)]
async fn bus_timeout(reactor: Reactor) {
    let ((consumer, log), began) = (collector(), time::now());
    consumer.pause();
    assert_eq!(failure(request().await), (Failure::Timeout, -1));
    assert_eq!(began.elapsed(), ms(30_000));
    let within = |limit| reactor.bus().timeout(ms(limit)).request::<u32>("a", 1_u32);
    assert_fails(within(1).await, "Timed out after waiting 1ms");
    assert_fails(within(0).await, "timeout < 1 ms");
    consumer.resume();
    assert_eq!(log.first(2).await, [0, 1]);
}

#[reloop_sim::test]
async fn bus_reply_once(reactor: Reactor) -> Result<()> {
    let answer_thrice = |message: Message<u32>| {
        message.reply(1_u32);
        message.fail(7, "late");
        message.reply(2_u32);
    };
    on(&reactor.new_context(), move || consume(answer_thrice)).await;
    send([0]);
    assert_eq!(request().map(|reply| (reply, here())).await?, (1, here()));
    Ok(())
}

#[reloop_sim::test(expect_panic = "planted", seeds = 64)]
async fn bus_recipient_failure(reactor: Reactor) -> Result<()> {
    let (reported, refuser) = (failures_of(&here()), consume(|message| message.fail(7, "no")));
    assert_eq!(failure(request().await), (Failure::Recipient, 7));
    assert_eq!(request().await.unwrap_err().to_string(), "no");
    refuser.unregister();

    consume(|_| panic!("planted"));
    reactor.bus().consumer::<u32>("a")?.handle(|_| ready(planted()));
    for _ in 0..2 {
        let unanswered = reactor.bus().timeout(ms(5)).request("a", 0_u32).await;
        assert_eq!(failure(unanswered), (Failure::Timeout, -1));
    }
    assert_eq!(reported.first(2).await, ["panicked: planted", "planted"]);
    Ok(())
}

#[reloop_sim::test(seeds = 8)]
async fn bus_pause_buffer() {
    let (consumer, log) = collector();
    consumer.pause();
    consumer.set_max_buffered(3);
    send(1..=5);
    consumer.fetch(2);
    settle().await;
    assert_eq!(log.items(), [1, 2]);
    consumer.resume();
    assert_eq!(log.items(), [1, 2]);
    send([6]);
    assert_eq!(log.first(4).await, [1, 2, 3, 6]);
}

/// Also `bus-discard-is-timeout`.
#[reloop_sim::test(seeds = 1)]
async fn bus_pause_buffer_holds_1000() {
    collector().0.pause();
    send(1..1000);
    let (buffered, discarded) = (request(), request());
    assert!(!buffered.is_complete() && discarded.is_complete());
    assert_eq!(failure(discarded.await), (Failure::Timeout, -1));
}

/// Also `bus-discard-is-timeout`.
#[reloop_sim::test(seeds = 8)]
async fn bus_unregister() {
    let [(leaving, gone), (_, other)] = [collector(), collector()];
    let in_flight = request();
    send([2]);
    leaving.unregister();
    assert!(in_flight.is_complete());
    assert_fails(in_flight.await, "Discarded the request");
    settle().await;
    assert_eq!((gone.items(), other.items()), (vec![], vec![2]));
}

#[reloop_sim::test(seeds = 8)]
async fn a_body_of_the_wrong_type_names_both(reactor: Reactor) {
    let bus = reactor.bus();
    consume(|message| message.reply(true));
    assert_fails(bus.send("a", 'x'), "expected `u32`, found `char`");
    assert_fails(bus.publish("a", 'x'), "expected `u32`, found `char`");
    assert_fails(bus.request::<bool>("a", 'x').await, "expected `u32`, found `char`");
    assert_fails(bus.consumer::<char>("a"), "expected `u32`, found `char`");
    assert_fails(request().await, "expected `u32`, found `bool`");
}
