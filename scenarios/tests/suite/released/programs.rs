//! Programs whose failures the first release saved. Their steps must never change.

use crate::support::{ms, on_threads};
use reloop::sync::{Arc, Mutex};
use reloop::{Reactor, Result, chance, net, probe, thread};
use reloop_sim::hosts::{Fault, Faults, Network};
use std::collections::HashMap;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Letters in the order in which threads wrote them. Only one order fails, so a schedule that is
/// off by one switch point passes.
#[derive(Clone, Default)]
pub struct Word(Arc<Mutex<String>>);

impl Word {
    pub fn write(&self, letter: char) {
        self.0.lock().unwrap().push(letter);
    }

    pub fn assert_is_not(&self, word: &str) {
        assert_ne!(*self.0.lock().unwrap(), word, "the saved order");
    }
}

pub async fn locks(reactor: Reactor) -> Result<()> {
    let word = Word::default();
    let shared = word.clone();
    let write = move |number| (0..3).for_each(|_| shared.write(['a', 'b'][number]));
    on_threads(&reactor, 2, write).await?;
    word.assert_is_not("abbaba");
    Ok(())
}

pub async fn tokio_timers(reactor: Reactor) -> Result<()> {
    let word = Word::default();
    let tasks = ['a', 'b'].map(|letter| {
        let word = word.clone();
        reactor.new_context().spawn(async move {
            for millis in [1, 70, 5_000] {
                tokio::time::sleep(ms(millis)).await;
                tokio::task::yield_now().await;
            }
            (0..3).for_each(|_| word.write(letter));
        })
    });
    futures_util::future::try_join_all(tasks).await?;
    word.assert_is_not("abaabb");
    Ok(())
}

pub async fn virtual_threads(reactor: Reactor) -> Result<()> {
    let (word, context) = (Word::default(), reactor.context());
    let write = |letter| {
        let word = word.clone();
        move || {
            word.write(letter);
            thread::sleep(ms(1));
            word.write(letter);
        }
    };
    let writers = [
        context.execute_virtual(write('a')),
        context.execute_virtual(write('b')),
        context.execute_blocking(write('c')),
    ];
    context.all(writers).await?;
    word.assert_is_not("acbacb");
    Ok(())
}

pub async fn network_faults(_: Reactor) -> Result<()> {
    let network = Network::current();
    let start = async |_| {
        let answer = async |mut stream: net::TcpStream| Ok(stream.write_all(b"whole").await?);
        net::listen("db:1", answer).await.map(drop)
    };
    network.host("db", start).await?;
    network.inject(Faults::only([Fault::ShortIo]).every(ms(2)), ms(50));
    for _ in 0..5 {
        let count = net::connect("db:1").await?.read(&mut [0; 5]).await?;
        assert_ne!(count, 2, "the saved order");
    }
    Ok(())
}

pub async fn std_waits(reactor: Reactor) -> Result<()> {
    let (word, gate) = (Word::default(), std::sync::Mutex::new(()));
    let shared = word.clone();
    let write = move |number| {
        let letters = HashMap::from([('a', ()), ('b', ()), ('c', ())]);
        let held = gate.lock().unwrap();
        std::thread::sleep(ms(1));
        drop(held);
        std::thread::yield_now();
        std::thread::sleep(ms(10) - ms(number as u64));
        letters.keys().for_each(|letter| shared.write(*letter));
    };
    on_threads(&reactor, 2, write).await?;
    word.assert_is_not("abbcca");
    Ok(())
}

pub async fn tokio_tasks_and_std_threads(reactor: Reactor) -> Result<()> {
    let word = Word::default();
    let (in_task, on_thread) = (word.clone(), word.clone());
    let task = tokio::spawn(async move {
        tokio::time::sleep(ms(100)).await;
        (0..3).for_each(|_| in_task.write('a'));
    });
    let write = move || {
        std::thread::sleep(ms(100));
        (0..3).for_each(|_| on_thread.write('b'));
    };
    reactor.context().execute_blocking(|| std::thread::spawn(write).join().unwrap()).await?;
    task.await.unwrap();
    word.assert_is_not("abbaab");
    Ok(())
}

pub async fn probes(reactor: Reactor) -> Result<&'static str> {
    let query = || {
        let _busy = probe::track("query");
        thread::sleep(ms(5));
    };
    let context = reactor.context();
    probe::mark("request");
    context.all([query; 3].map(|query| context.execute_blocking_unordered(query))).await?;
    probe::note("cache", ["hit", "miss"][chance::choose("cache", 2)]);
    Ok("served")
}

pub fn probes_on_std_threads() -> &'static str {
    let query = || drop(probe::track("query"));
    std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(query)).map(drop));
    ["hit", "miss"][chance::choose("cache", 2)]
}
