//! Five ways to misuse a reactor, each beside its fix. The bugs assert nothing about themselves:
//! the harness names each from the trace, given at most a threshold.

use crate::Scenario;
use futures_util::{StreamExt, stream};
use reloop::bus::Message;
use reloop::stream::ReadStream;
use reloop::sync::{Arc, Barrier};
use reloop::{ContextLocal, Error, Reactor, Result, WorkerPool, net, probe, thread, time};
use reloop_sim::Sim;
use std::cell::Cell;
use std::time::Duration;

const SLOW: Duration = Duration::from_millis(100);
const TOO_LONG: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
enum Version {
    Broken,
    Fixed,
}

pub(super) fn scenarios() -> Vec<Scenario> {
    let pairs = [
        twins(["blocked-loop", "blocked-loop-fixed"], "`blocked-loop`", report, |sim| {
            sim.loop_budget(TOO_LONG)
        }),
        twins(["exhausted-pool", "exhausted-pool-fixed"], "`pool-exhausted`", payments, |sim| {
            sim.max_queue_wait(TOO_LONG).seeds(64)
        }),
        twins(["dropped-failure", "dropped-failure-fixed"], "`dropped-failure`", lookup, |sim| {
            sim.max_unanswered(TOO_LONG)
        }),
        twins(["slow-reader", "slow-reader-fixed"], "`unbounded-buffering`", download, |sim| {
            sim.max_write_queue(3 * CHUNK.len()).seeds(32)
        }),
        twins(
            ["request-in-thread-local", "request-in-thread-local-fixed"],
            "`thread-local-crosses-requests`",
            greetings,
            |sim| sim,
        ),
    ];
    pairs.into_iter().flatten().collect()
}

fn twins<F: Future<Output = Result<()>> + 'static>(
    [broken, fixed]: [&'static str; 2],
    hazard: &'static str,
    body: fn(Reactor, Version) -> F,
    threshold: fn(Sim) -> Sim,
) -> [Scenario; 2] {
    [
        Scenario::bug(broken, hazard, &[], move |reactor| body(reactor, Version::Broken)),
        Scenario::rule(fixed, &[], move |reactor| body(reactor, Version::Fixed)),
    ]
    .map(|scenario| scenario.with(threshold))
}

async fn report(reactor: Reactor, version: Version) -> Result<()> {
    let render = || {
        let _busy = probe::track("render");
        thread::sleep(SLOW);
    };
    match version {
        Version::Broken => render(),
        Version::Fixed => reactor.context().execute_blocking(render).await?,
    }
    Ok(())
}

/// Twenty calls to a slow payment gateway, and then a task that has nothing to do with it.
async fn payments(reactor: Reactor, version: Version) -> Result<()> {
    let context = reactor.context();
    let own_pool = (version == Version::Fixed).then(|| reactor.worker_pool("gateway", 10));
    let own_pool = own_pool.transpose()?;
    let threads = own_pool.as_ref().map_or(reactor.workers(), WorkerPool::size);
    let every_thread = Arc::new(Barrier::new(threads));
    let pay = move || {
        let _busy = probe::track("payment");
        every_thread.wait();
        thread::sleep(SLOW);
    };
    let paid = context.all((0..20).map(|_| match &own_pool {
        None => context.execute_blocking_unordered(pay.clone()),
        Some(pool) => pool.execute_blocking_unordered(pay.clone()),
    }));
    context.execute_blocking_unordered(|| probe::mark("read a file")).await?;
    paid.await.map(drop)
}

async fn lookup(reactor: Reactor, version: Version) -> Result<()> {
    let find_user = || Result::<String>::Err(Error::other("the database is down"));
    let context = reactor.context();
    reactor.bus().consumer("users")?.handle(move |message: Message<u32>| {
        let found = context.execute_blocking(find_user);
        async move {
            match (found.await?, version) {
                (Err(error), Version::Fixed) => message.fail(500, error.to_string()),
                (user, _) => message.reply(user?),
            }
            Ok(())
        }
    });
    let answer = reactor.bus().request::<String>("users", 7_u32).await;
    probe::note("the caller hears", answer.unwrap_err());
    Ok(())
}

const CHUNK: &[u8] = &[0; 8 * 1024];
const CHUNKS: usize = 32;

async fn download(_: Reactor, version: Version) -> Result<()> {
    let server = net::listen("127.0.0.1:0", move |connection| async move {
        let (_incoming, outgoing) = connection.into_streams()?;
        outgoing.set_write_queue_max_size(2 * CHUNK.len());
        let read_chunk = async |_| {
            time::sleep(Duration::from_millis(1)).await;
            Ok(CHUNK)
        };
        let mut file = ReadStream::new(stream::iter(0..CHUNKS).then(read_chunk));
        if version == Version::Fixed {
            return file.pipe_to(&outgoing).await;
        }
        while let Some(chunk) = file.next().await {
            outgoing.write(chunk?);
        }
        outgoing.end().await
    });
    let mut client = net::connect(server.await?.local_addr()).await?;
    time::sleep(SLOW).await;
    probe::note("bytes read", tokio::io::copy(&mut client, &mut tokio::io::sink()).await?);
    Ok(())
}

async fn greetings(reactor: Reactor, version: Version) -> Result<()> {
    reloop::thread_local!(static USER_OF_THREAD: Cell<&'static str> = Cell::new(""));
    static USER: ContextLocal<&str> = ContextLocal::new("user");

    let greet = |user: &'static str| {
        reactor.context().duplicate().spawn(async move {
            match version {
                Version::Broken => USER_OF_THREAD.set(user),
                Version::Fixed => USER.put(user)?,
            }
            time::sleep(Duration::from_millis(1)).await;
            let greeted = match version {
                Version::Broken => USER_OF_THREAD.get(),
                Version::Fixed => USER.get()?.unwrap_or_default(),
            };
            probe::note(format!("{user} is greeted as"), greeted);
            Result::<()>::Ok(())
        })
    };
    let (ada, bob) = (greet("ada"), greet("bob"));
    ada.await?.and(bob.await?)
}
