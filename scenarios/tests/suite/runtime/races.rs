//! Close, undeploy, cancel and unregister, against work in flight. Nothing may hang, run twice, run
//! after its owner has gone, or leak.

use super::scripted::{MODELS, Model, Script};
use super::*;
use crate::support::ms;
use reloop::bus::Message;
use reloop::stream::WriteQueue;
use reloop::{Reactor, chance, sometimes, time};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Held by every piece of work, so that a leak keeps the test from ending.
#[derive(Clone)]
struct Witness {
    ran: Log<&'static str>,
    owner_is_gone: Arc<AtomicBool>,
    _held: Promise<()>,
}

impl Witness {
    /// Also gives what ran, once every clone has been dropped.
    fn new() -> (Self, impl Future<Output = Vec<&'static str>>) {
        let ((_held, dropped), ran) = (here().promise(), Log::new());
        let witness = Self { ran: ran.clone(), owner_is_gone: Arc::default(), _held };
        (witness, async move { (dropped.await.unwrap_err(), ran.items()).1 })
    }

    fn assert_owned(&self) {
        assert!(!self.owner_is_gone.load(SeqCst), "it ran after its owner had gone");
    }

    /// Work that may run once, while its owner lives.
    fn work(&self, name: &'static str) -> impl Fn() + Clone + Send + Sync + use<> {
        let this = self.clone();
        move || {
            this.assert_owned();
            assert!(!this.ran.items().contains(&name), "{name} ran twice");
            this.ran.push(name);
            thread::switch_point();
            this.assert_owned();
        }
    }

    fn owner_has_gone(self) {
        self.owner_is_gone.store(true, SeqCst);
    }
}

fn any_model() -> Model {
    MODELS[chance::below(3) as usize]
}

/// A verticle that takes one of all that it can own, and answers at address `a`.
fn busy_verticle(witness: &Witness) -> Script {
    let (witness, stopped) = (witness.clone(), witness.work("stop"));
    let start = async |witness: Witness| {
        let (reactor, ticks) = (here().reactor().clone(), witness.clone());
        let (pool, handled) = (reactor.worker_pool("db", 1)?, witness.work("message"));
        reactor.bus().consumer("a")?.handle(move |message: Message<()>| {
            handled();
            let query = pool.execute_blocking(|| ());
            async move { query.await.map(|()| message.reply(())) }
        });
        here().set_periodic_after(ms(0), ms(1), move |_| ticks.assert_owned())?;
        let child = Script::idle().calling_at_stop(witness.work("child's stop"));
        reactor.deploy(child.plan(any_model()));
        here().spawn(async move { (std::future::pending::<()>().await, witness) });
        Ok(())
    };
    Script::new(move || start(witness.clone())).calling_at_stop(stopped)
}

/// From another thread, hands `root` one of each kind of work, and waits for all that can be waited
/// for. Gives the names of those that succeeded.
fn pester(root: Context, witness: &Witness) -> Completion<Vec<&'static str>> {
    let (witness, (done, succeeded)) = (witness.clone(), here().promise());
    thread::spawn(move || {
        let (task, bus) = (witness.work("task"), root.reactor().bus().timeout(ms(50)));
        root.run_on_context(witness.work("callback"));
        _ = root.set_timer(ms(1), witness.work("timer"));
        // Blocking work may outlive a verticle, so only its count is held.
        let blocking = Witness { owner_is_gone: Arc::default(), ..witness };
        let results = [
            ("message", bus.request::<()>("a", ())),
            ("task", root.spawn(async move { task() }).into_completion()),
            ("ordered", root.execute_blocking(blocking.work("ordered"))),
            ("virtual", root.execute_virtual(blocking.work("virtual"))),
        ];
        let succeeded =
            results.into_iter().filter_map(|(name, one)| one.wait().ok().and(Some(name)));
        done.complete(succeeded.collect())
    });
    succeeded
}

fn assert_each_success_ran(succeeded: &[&str], ran: &[&str]) {
    assert!(succeeded.iter().all(|name| ran.contains(name)), "{succeeded:?}, but {ran:?}");
    sometimes!(succeeded.contains(&"task"));
    sometimes!(!succeeded.contains(&"task"));
}

#[reloop_sim::test(cores = 2, loops = 2)]
async fn undeploy_against_work_in_flight(reactor: Reactor) -> Result<()> {
    let (witness, ran) = Witness::new();
    let (deployment, root) = busy_verticle(&witness).deploy(&reactor, any_model()).await?;
    let (succeeded, rival) = (pester(root, &witness), deployment.clone());
    let second = here().execute_blocking(move || rival.undeploy().wait());
    let (first, second) = (deployment.undeploy().await, second.await?);
    witness.owner_has_gone();
    assert!(first.is_ok() != second.is_ok(), "{first:?} and {second:?}");

    let (succeeded, ran) = (succeeded.await?, ran.await);
    assert_each_success_ran(&succeeded, &ran);
    assert!(ran.contains(&"stop"));
    assert_eq!(reactor.worker_pool("db", 7)?.size(), 7, "a pool reference leaked");
    Ok(())
}

#[reloop_sim::test(cores = 2, loops = 1)]
async fn close_against_work_in_flight() -> Result<()> {
    let (reactor, (witness, ran)) = (Reactor::builder().loops(2).build()?, Witness::new());
    let (_, root) = busy_verticle(&witness).deploy(&reactor, any_model()).await?;
    let (succeeded, rival) = (pester(root, &witness), reactor.clone());
    let second = here().execute_blocking(move || rival.close().wait());
    reactor.close().await?;
    witness.owner_has_gone();
    second.await??;

    let (succeeded, ran) = (succeeded.await?, ran.await);
    assert_each_success_ran(&succeeded, &ran);
    assert!(ran.contains(&"stop"));
    Ok(())
}

#[reloop_sim::test(cores = 2, loops = 1)]
async fn close_against_work_on_a_plain_root() -> Result<()> {
    let (reactor, (witness, ran)) = (Reactor::builder().loops(2).build()?, Witness::new());
    let succeeded = pester(reactor.new_context(), &witness);
    reactor.close().await?;
    drop(witness);
    assert_each_success_ran(&succeeded.await?, &ran.await);
    Ok(())
}

#[reloop_sim::test(cores = 2, loops = 1)]
async fn close_against_a_deployment_that_is_starting() -> Result<()> {
    let (reactor, (witness, ran)) = (Reactor::builder().loops(2).build()?, Witness::new());
    let deployed = reactor.deploy(busy_verticle(&witness).plan(any_model()));
    reactor.close().await?;
    witness.owner_has_gone();
    let (deployed, ran) = (deployed.await.is_ok(), ran.await);
    assert!(!deployed || ran.contains(&"stop"));
    sometimes!(deployed);
    sometimes!(!deployed);
    Ok(())
}

#[reloop_sim::test]
async fn cancel_against_a_timer_that_is_due(reactor: Reactor) -> Result<()> {
    let (witness, ran) = Witness::new();
    let timer = reactor.new_context().set_timer(ms(1), witness.work("timer"))?;
    let cancel = move || {
        thread::sleep(ms(1));
        timer.cancel().then(|| witness.owner_has_gone())
    };
    let cancels = [cancel.clone(), cancel].map(|cancel| here().execute_blocking_unordered(cancel));
    let cancelled = here().all(cancels).await?.into_iter().flatten().count();
    assert_eq!(cancelled + ran.await.len(), 1);
    sometimes!(cancelled == 0);
    sometimes!(cancelled == 1);
    Ok(())
}

#[reloop_sim::test(cores = 2)]
async fn abort_against_a_task_that_is_finishing(reactor: Reactor) -> Result<()> {
    let ((witness, ran), (_, root)) =
        (Witness::new(), Script::idle().deploy(&reactor, any_model()).await?);
    let finish = witness.work("finish");
    let task = root.spawn(async move { here().execute_blocking(|| ()).await.map(|()| finish()) });
    task.abort();
    let finished = task.await.is_ok();
    witness.owner_has_gone();
    assert_eq!(ran.await.len(), usize::from(finished));
    sometimes!(finished);
    sometimes!(!finished);
    Ok(())
}

#[reloop_sim::test(loops = 3)]
async fn unregister_against_a_request(reactor: Reactor) -> Result<()> {
    let ((witness, ran), bus) = (Witness::new(), reactor.bus());
    let (handled, its_bus) = (witness.work("message"), bus.clone());
    let consumer = on(&reactor.new_context(), move || its_bus.consumer::<()>("a")).await?;
    let registration = consumer.handle(move |message| {
        handled();
        message.reply(());
        async { Ok(()) }
    });
    let (began, request) =
        (time::now(), here().execute_blocking(move || bus.request::<()>("a", ()).wait()));
    registration.unregister();
    drop(witness);
    let answered = request.await?.is_ok();
    assert!(began.elapsed() < ms(30_000), "the request waited for its timeout");
    assert_eq!(ran.await.len(), usize::from(answered));
    sometimes!(answered);
    sometimes!(!answered);
    Ok(())
}

#[reloop_sim::test]
async fn closing_a_pool_against_its_tasks(reactor: Reactor) -> Result<()> {
    let ((witness, ran), pool) = (Witness::new(), reactor.worker_pool("db", 2)?);
    let closer = pool.clone();
    here().execute_blocking_unordered(move || closer.close());
    let tasks = [
        ("task", pool.execute_blocking(witness.work("task"))),
        ("default pool", here().execute_blocking(witness.work("default pool"))),
        ("ordered", pool.execute_blocking(witness.work("ordered"))),
        ("unordered", pool.execute_blocking_unordered(witness.work("unordered"))),
    ];
    drop(witness);
    let (ran, mut succeeded) = (ran.await, Vec::new());
    for (name, task) in tasks {
        succeeded.extend(task.await.ok().and(Some(name)));
    }
    assert_each_success_ran(&succeeded, &ran);
    assert!(succeeded.len() == ran.len() && ran.contains(&"default pool"));
    Ok(())
}

#[reloop_sim::test]
async fn ending_a_write_queue_against_a_write(reactor: Reactor) -> Result<()> {
    let (writer, mut reader) = tokio::io::duplex(1);
    let queue = WriteQueue::new(&reactor.new_context(), writer);
    let (late, mut received) = (queue.clone(), String::new());
    let written = here().execute_blocking(move || late.write("ab").wait());
    let ended = queue.end();
    tokio::io::AsyncReadExt::read_to_string(&mut reader, &mut received).await?;
    assert_eq!(received, if written.await?.is_ok() { "ab" } else { "" });
    sometimes!(received.is_empty());
    sometimes!(!received.is_empty());
    ended.await
}
