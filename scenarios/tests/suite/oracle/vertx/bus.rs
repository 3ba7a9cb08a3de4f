use crate::oracle::Observed;
use crate::oracle::bench::{Bench, Model, on};
use crate::oracle::watch::{Log, NEVER, Place, WINDOW, both, kind, raise, state};
use crate::support::ms;
use reloop::bus::{Bus, Message, Registration};
use reloop::{Completion, Context, Error, Result, time};
use serde_json::{Value, json};

cases!(
    delivery_is_always_queued,
    each_message_gets_a_duplicate,
    send_rotates_in_registration_order,
    cursor_rests_with_one_consumer,
    cursor_after_removal,
    paused_consumer_keeps_its_turn,
    publish_reaches_current_consumers,
    publish_copies_body_and_headers,
    one_senders_messages_keep_order,
    no_consumer,
    timeout_does_not_withdraw_the_message,
    timeout_limits,
    first_reply_wins,
    reply_to_plain_send,
    explicit_failure_reaches_requester,
    throwing_consumer_gives_timeout,
    who_hears_of_a_throwing_consumer,
    full_buffer_drops_new_messages,
    default_buffer_size,
    fetch_delivers_only_its_demand,
    unregister_drops_message_in_flight,
    undeploy_unregisters_consumers,
    unregister_fails_buffered_request,
    overflow_fails_request,
);

const ADDRESS: &str = "address";

fn consume<T: Send + 'static>(
    context: &Context,
    handler: impl Fn(Message<T>) + Send + Sync + 'static,
) -> Result<Registration> {
    let bus = context.reactor().bus();
    let handle = move |message| {
        handler(message);
        async { Ok(()) }
    };
    on(context, move || Ok(bus.consumer(ADDRESS)?.handle(handle)))?
}

fn logging(context: &Context, log: &Log) -> Result<Registration> {
    let log = log.clone();
    consume(context, move |message: Message<i32>| log.add(*message.body()))
}

fn paused(context: &Context, log: &Log) -> Result<Registration> {
    logging(context, log).inspect(Registration::pause)
}

fn answering(bench: &Bench, number: i32) -> Result<Registration> {
    consume(&bench.root(), move |message: Message<i32>| message.reply(number))
}

fn request(bus: &Bus) -> Completion<i32> {
    bus.request(ADDRESS, 1)
}

fn ask(bench: &Bench, times: usize) -> Observed {
    let replies: Result<Vec<_>> =
        (0..times).map(|_| request(&bench.reactor.bus()).wait()).collect();
    Ok(json!({"consumers": replies?}))
}

/// A closure that sends the numbers from 1 to `count`.
fn sends(bench: &Bench, count: i32) -> impl FnOnce() + use<> {
    let bus = bench.reactor.bus();
    move || (1..=count).for_each(|number| bus.send(ADDRESS, number).unwrap())
}

fn failure(request: Completion<i32>) -> Value {
    match request.wait() {
        Err(ref error @ Error::Request { code, ref text, .. }) => {
            json!({"request": kind::<()>(Err(error.clone())), "code": code, "text": text})
        }
        other => json!({"request": kind(other)}),
    }
}

fn delivery_is_always_queued(bench: &Bench) -> Observed {
    let (context, send) = (bench.root(), sends(bench, 1));
    let (consumer, sender) = (bench.log.adds("consumer"), bench.log.adds("sender"));
    consume(&context, move |_: Message<i32>| consumer())?;
    on(&context, move || (send(), sender()))?;
    Ok(json!({"order": bench.log.first(2)}))
}

fn each_message_gets_a_duplicate(bench: &Bench) -> Observed {
    let (context, mark) = (bench.root(), bench.places.marks());
    consume(&context, move |_: Message<i32>| mark())?;
    on(&bench.with_local("set")?, sends(bench, 2))?;
    let places = bench.places.first(2);
    let same_root = places.iter().all(|place| place.root() == context);
    Ok(both(super::two_duplicates(&places), json!({"root_is_consumers": same_root})))
}

fn send_rotates_in_registration_order(bench: &Bench) -> Observed {
    (1..=3).try_for_each(|number| answering(bench, number).map(drop))?;
    ask(bench, 6)
}

fn cursor_rests_with_one_consumer(bench: &Bench) -> Observed {
    answering(bench, 1)?;
    ask(bench, 1)?;
    answering(bench, 2)?;
    ask(bench, 3)
}

fn cursor_after_removal(bench: &Bench) -> Observed {
    let [first, ..] = [answering(bench, 1)?, answering(bench, 2)?, answering(bench, 3)?];
    ask(bench, 2)?;
    first.unregister();
    ask(bench, 3)
}

fn paused_consumer_keeps_its_turn(bench: &Bench) -> Observed {
    let (context, late) = (bench.root(), Log::default());
    let first = paused(&context, &late)?;
    logging(&context, &bench.log)?;
    sends(bench, 4)();
    let active = bench.log.first(2);
    first.resume();
    Ok(json!({"active": active, "paused": late.first(2)}))
}

fn publish_reaches_current_consumers(bench: &Bench) -> Observed {
    let context = bench.root();
    for number in 1..=3 {
        if number == 3 {
            bench.reactor.bus().publish(ADDRESS, ())?;
        }
        let reached = bench.log.adds(number);
        consume(&context, move |_: Message<()>| reached())?;
    }
    let mut reached = bench.log.settled(2);
    reached.sort_by_key(Value::as_i64);
    Ok(json!({"reached": reached}))
}

fn publish_copies_body_and_headers(bench: &Bench) -> Observed {
    let (context, headers) = (bench.root(), Log::<Value>::default());
    for _ in 0..2 {
        let (bodies, headers) = (bench.log.clone(), headers.clone());
        consume(&context, move |message: Message<String>| {
            headers.add(message.header("key"));
            bodies.add(std::mem::replace(&mut message.into_parts().0, "consumer".into()));
        })?;
    }
    let bus = bench.reactor.bus().header("key", "sent");
    bus.publish(ADDRESS, "sent".to_owned())?;
    drop(bus.header("key", "publisher"));
    Ok(json!({"bodies": bench.log.first(2), "headers": headers.first(2)}))
}

fn one_senders_messages_keep_order(bench: &Bench) -> Observed {
    logging(&bench.root(), &bench.log)?;
    on(&bench.root(), sends(bench, 5))?;
    Ok(json!({"order": bench.log.first(5)}))
}

fn no_consumer(bench: &Bench) -> Observed {
    let bus = bench.reactor.bus();
    let seen = json!({
        "send": kind(bus.send(ADDRESS, 1)),
        "publish": kind(bus.publish(ADDRESS, 1)),
        "request_on_return": state(&request(&bus)),
    });
    Ok(both(seen, failure(request(&bus))))
}

fn timeout_does_not_withdraw_the_message(bench: &Bench) -> Observed {
    let consumer = paused(&bench.root(), &bench.log)?;
    let seen = failure(request(&bench.reactor.bus().timeout(ms(5))));
    consumer.resume();
    Ok(both(seen, json!({"delivered": bench.log.first(1)})))
}

fn timeout_limits(bench: &Bench) -> Observed {
    paused(&bench.root(), &bench.log)?;
    let (bus, start) = (bench.reactor.bus(), time::now());
    _ = request(&bus).wait();
    let default_ms = start.elapsed().as_secs() * 1000;
    Ok(json!({"default_ms": default_ms, "zero": kind(request(&bus.timeout(ms(0))).wait())}))
}

fn first_reply_wins(bench: &Bench) -> Observed {
    let replied = bench.log.adds("ok");
    consume(&bench.root(), move |message: Message<i32>| {
        message.reply(1);
        message.reply(2);
        message.fail(7, "late");
        replied();
    })?;
    let (requester, bus) = (bench.root().duplicate(), bench.reactor.bus());
    let request = on(&requester, move || request(&bus))?;
    let replying = bench.log.one();
    let (reply, place) = request.map(|reply| (reply, Place::here())).wait()?;
    Ok(
        json!({"reply": reply, "on_requesters_context": place.is_on(&requester), "replying": replying}),
    )
}

fn reply_to_plain_send(bench: &Bench) -> Observed {
    let replied = bench.log.adds("ok");
    consume(&bench.root(), move |message: Message<i32>| {
        message.reply(1);
        replied();
    })?;
    sends(bench, 1)();
    Ok(json!({"replying": bench.log.one()}))
}

fn explicit_failure_reaches_requester(bench: &Bench) -> Observed {
    consume(&bench.root(), |message: Message<i32>| message.fail(7, "no"))?;
    Ok(failure(request(&bench.reactor.bus())))
}

fn throwing_consumer_gives_timeout(bench: &Bench) -> Observed {
    consume(&bench.root(), |_: Message<i32>| raise())?;
    Ok(failure(request(&bench.reactor.bus().timeout(WINDOW))))
}

fn who_hears_of_a_throwing_consumer(bench: &Bench) -> Observed {
    let (context, delivered) = (bench.root(), Log::<i32>::default());
    bench.reports(&context, "root");
    let log = delivered.clone();
    consume(&context, move |message: Message<i32>| {
        log.add(*message.body());
        raise();
    })?;
    sends(bench, 2)();
    Ok(json!({"delivered": delivered.first(2), "reported_to": bench.log.settled(2)}))
}

fn full_buffer_drops_new_messages(bench: &Bench) -> Observed {
    let (context, log) = (bench.root(), bench.log.clone());
    let consumer = paused(&context, &log)?;
    consumer.set_max_buffered(3);
    sends(bench, 5)();
    let inside = on(&context, move || {
        consumer.resume();
        log.now().len()
    })?;
    Ok(json!({"delivered_inside_resume": inside, "delivered": bench.log.settled(3)}))
}

fn default_buffer_size(bench: &Bench) -> Observed {
    let consumer = paused(&bench.root(), &bench.log)?;
    sends(bench, 1005)();
    consumer.resume();
    Ok(json!({"delivered": bench.log.settled(1000).len()}))
}

fn fetch_delivers_only_its_demand(bench: &Bench) -> Observed {
    let consumer = paused(&bench.root(), &bench.log)?;
    sends(bench, 3)();
    consumer.fetch(2);
    Ok(json!({"delivered": bench.log.settled(2)}))
}

fn unregister_drops_message_in_flight(bench: &Bench) -> Observed {
    let (context, other, send) = (bench.root(), Log::default(), sends(bench, 2));
    let first = logging(&context, &bench.log)?;
    logging(&context, &other)?;
    on(&context, move || (send(), first.unregister()))?;
    Ok(json!({"other": other.settled(1), "unregistered": bench.log.now()}))
}

fn undeploy_unregisters_consumers(bench: &Bench) -> Observed {
    let (context, deployment) = bench.deployed(Model::EventLoop)?;
    logging(&context, &bench.log)?;
    deployment.undeploy().wait()?;
    Ok(failure(request(&bench.reactor.bus())))
}

fn unregister_fails_buffered_request(bench: &Bench) -> Observed {
    let consumer = paused(&bench.root(), &bench.log)?;
    let request = request(&bench.reactor.bus().timeout(NEVER));
    consumer.unregister();
    Ok(json!({"request": state(&request), "delivered": bench.log.settled(0).len()}))
}

fn overflow_fails_request(bench: &Bench) -> Observed {
    paused(&bench.root(), &bench.log)?.set_max_buffered(1);
    sends(bench, 1)();
    Ok(json!({"request": state(&request(&bench.reactor.bus().timeout(NEVER)))}))
}
