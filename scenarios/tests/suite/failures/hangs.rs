//! A hang says who waits for what, and who holds it.

use crate::support::{ms, on_threads, simulated};
use reloop::bus::Message;
use reloop::sync::{Arc, Barrier, Mutex, RwLock, mpsc};
use reloop::{Reactor, Result, thread};
use reloop_sim::Sim;

/// The lines under the headline, with each place as the code that is there, and no ids.
fn waits<F>(sim: Sim, body: fn(Reactor) -> F) -> Vec<String>
where
    F: Future<Output = Result<()>> + 'static,
{
    let cause = sim.try_run(body).unwrap_err().cause();
    let source = Vec::from_iter(include_str!("hangs.rs").lines());
    let word = |word: &str| {
        let bare = word.trim_end_matches([',', ')']);
        let core = match bare.strip_prefix(concat!(file!(), ":")) {
            Some(line) => {
                let code = source[line.parse::<usize>().unwrap() - 1];
                code.rsplit_once("// ").map_or("?", |(_, tag)| tag)
            }
            None if bare.trim_start_matches('#').parse::<u32>().is_ok() => "N",
            None => bare,
        };
        format!("{core}{}", &word[bare.len()..])
    };
    let line = |line: &str| Vec::from_iter(line.split_whitespace().map(word)).join(" ");
    cause.lines().skip(1).map(line).collect()
}

#[test]
fn a_lock() {
    async fn body(_: Reactor) -> Result<()> {
        let locks = Arc::new((Mutex::new(()), RwLock::new(())));
        let own = locks.clone();
        let auditor = thread::spawn_named("auditor", move || {
            let _reading = own.1.read(); // READ
            drop(own.0.lock()); // SECOND_LOCK
        });
        let _first = locks.0.lock(); // FIRST_LOCK
        drop(locks.1.write()); // WRITE
        drop(auditor);
        Ok(())
    }
    let expected = [
        "event-loop-0 waits at WRITE for lock N, held by auditor (taken at READ)",
        "auditor waits at SECOND_LOCK for lock N, held by event-loop-0 (taken at FIRST_LOCK)",
        "the cycle: event-loop-0 -> auditor -> event-loop-0",
    ];
    assert_eq!(waits(simulated(), body), expected);
}

#[test]
fn a_lock_between_virtual_threads() {
    async fn body(reactor: Reactor) -> Result<()> {
        let shared = Arc::new(([Mutex::new(()), Mutex::new(())], Barrier::new(2)));
        let [first, _second] = [0, 1].map(|n| {
            let shared = shared.clone();
            reactor.context().execute_virtual(move || {
                let _own = shared.0[n].lock(); // OWN
                shared.1.wait();
                drop(shared.0[1 - n].lock()); // OTHER
            })
        });
        first.await // AWAIT
    }
    let expected = [
        "virtual-thread-0 waits at OTHER for lock N, held by virtual-thread-1 (taken at OWN)",
        "virtual-thread-1 waits at OTHER for lock N, held by virtual-thread-0 (taken at OWN)",
        "the cycle: virtual-thread-0 -> virtual-thread-1 -> virtual-thread-0",
        "a task on event-loop-0 waits at AWAIT for the blocking task N, which is running on \
         virtual-thread-0",
    ];
    assert_eq!(waits(simulated(), body), expected);
}

#[test]
fn an_ordered_queue() {
    async fn body(reactor: Reactor) -> Result<()> {
        let context = reactor.context();
        let inner = move || context.execute_blocking(|| ()).wait(); // INNER
        reactor.context().execute_blocking(inner).await? // OUTER
    }
    let expected = [
        "worker-0 blocks at INNER for the blocking task N, which waits in its root's ordered queue, \
         held by task N on worker-0 (submitted at OUTER)",
        "the cycle: worker-0 -> worker-0",
        "a task on event-loop-0 waits at OUTER for the blocking task N, which is running on worker-0",
    ];
    assert_eq!(waits(simulated(), body), expected);
}

#[test]
fn a_pool_slot() {
    async fn body(reactor: Reactor) -> Result<()> {
        let pool = reactor.worker_pool("db", 1)?;
        let own = pool.clone();
        let child = move || own.execute_blocking_unordered(|| ()).wait(); // CHILD
        pool.execute_blocking_unordered(child).await? // PARENT
    }
    let expected = [
        "db-0 blocks at CHILD for the blocking task N, which waits for a slot in pool \"db\", all \
         held by db-0",
        "the cycle: db-0 -> db-0",
        "a task on event-loop-0 waits at PARENT for the blocking task N, which is running on db-0",
    ];
    assert_eq!(waits(simulated(), body), expected);
}

#[test]
fn a_promise() {
    async fn body(reactor: Reactor) -> Result<()> {
        let (_kept, completion) = reactor.context().promise(); // MADE
        completion.await // AWAITED
    }
    let expected = "a task on event-loop-0 waits at AWAITED for the promise N, made at MADE, which nobody has completed";
    assert_eq!(waits(simulated(), body), [expected]);
}

#[test]
fn a_channel() {
    async fn body(reactor: Reactor) -> Result<()> {
        let (_kept, receiver) = mpsc::channel::<()>();
        let receive = move || _ = receiver.recv(); // RECEIVE
        reactor.context().execute_blocking(receive).await
    }
    assert_eq!(waits(simulated(), body)[0], "worker-0 waits at RECEIVE for a message on a channel");
}

#[test]
fn a_reply_that_is_held_up() {
    async fn body(reactor: Reactor) -> Result<()> {
        let (bus, (_kept, stock)) = (reactor.bus(), reactor.context().promise::<u32>()); // STOCK
        let consumer = bus.consumer("prices")?; // CONSUMER
        consumer.handle(move |message: Message<()>| {
            let stock = stock.clone();
            async move { stock.await.map(|stock| message.reply(stock)) } // HANDLER
        });
        bus.request::<u32>("prices", ()).await.map(drop) // REQUEST
    }
    let expected = [
        "just before the timeout, at 30000.000 ms:",
        "a task on event-loop-0 waits at REQUEST for the reply N to message N, which the consumer of \
         \"prices\" (registered at CONSUMER) holds unanswered",
        "a task on event-loop-0 waits at HANDLER for the promise N, made at STOCK, which nobody has \
         completed",
    ];
    assert_eq!(waits(simulated(), body), expected);
}

#[test]
fn a_reply_that_will_never_come() {
    async fn body(reactor: Reactor) -> Result<()> {
        let bus = reactor.bus().timeout(ms(500));
        bus.consumer("prices")?.handle(async |_: Message<()>| Ok(())); // FORGETS
        bus.request("prices", ()).await // ASKS
    }
    let expected = "a task on event-loop-0 waits at ASKS for the reply N to message N, which the \
                    consumer of \"prices\" (registered at FORGETS) dropped unanswered";
    assert_eq!(waits(simulated(), body)[1..], [expected]);
}

#[test]
fn a_crowd_of_waiters_does_not_hide_the_cycle() {
    async fn body(reactor: Reactor) -> Result<()> {
        let lock = Mutex::new(());
        on_threads(&reactor, 30, move |_| drop((lock.lock(), lock.lock()))).await.map(drop)
    }
    let waits = waits(simulated(), body);
    assert!(waits[1].starts_with("the cycle: "), "{waits:#?}");
    assert_eq!(waits[17..], ["and N more"]);
}
