//! Connections and the loops that they live on.

use crate::Scenario;
use futures_util::future::try_join_all;
use reloop::net::{self, TcpStream};
use reloop::sync::{Arc, Barrier};
use reloop::{Context, Reactor, Result, probe, thread, time};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

const CONNECTIONS: usize = 24;
const EXCHANGES: usize = 3;
const BLOCK: Duration = Duration::from_millis(200);

pub(super) fn scenarios() -> Vec<Scenario> {
    let sharing = &["connection-affinity", "shared-port", "shared-port-rotation"];
    vec![
        Scenario::rule("connection-affinity", sharing, affinity).with(|sim| sim.loops(2)),
        Scenario::rule("blocked-loop-delays-neighbour", &["connection-affinity"], blocked_loop)
            .with(|sim| sim.loops(3)),
    ]
}

/// Starts an instance on `context` that answers each byte with the name of its thread.
async fn serve(
    context: Context,
    address: &'static str,
    label: &'static str,
    on_request: impl Fn(u8) + Clone + Send + 'static,
) -> Result<SocketAddr> {
    let handler = move |mut stream: TcpStream| {
        let on_request = on_request.clone();
        async move {
            let _open = probe::track(label);
            while let Ok(request) = stream.read_u8().await {
                on_request(request);
                stream.write_all(format!("{}\n", thread::current().name()).as_bytes()).await?;
            }
            Ok(())
        }
    };
    Ok(context.launch(move || net::listen(address, handler)).await??.local_addr())
}

struct Client(BufReader<TcpStream>);

impl Client {
    /// Also returns the thread that serves it.
    async fn connect(address: SocketAddr) -> Result<(Self, String)> {
        let mut client = Self(BufReader::new(net::connect(address).await?));
        let home = client.ask(b'?').await?;
        Ok((client, home))
    }

    async fn ask(&mut self, request: u8) -> Result<String> {
        self.0.write_u8(request).await?;
        self.answer().await
    }

    async fn answer(&mut self) -> Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        Ok(line.trim_end().into())
    }
}

/// Holds all the connections open at once, and counts them by the thread that serves them.
async fn spread(address: SocketAddr) -> Result<BTreeMap<String, usize>> {
    let clients = try_join_all((0..CONNECTIONS).map(|_| Client::connect(address))).await?;
    let homes = try_join_all(clients.into_iter().map(async |(mut client, home)| {
        for _ in 0..EXCHANGES {
            assert_eq!(client.ask(b'?').await?, home, "a connection moved");
        }
        Result::<_>::Ok(home)
    }));
    let mut counts = BTreeMap::new();
    homes.await?.into_iter().for_each(|home| *counts.entry(home).or_default() += 1);
    Ok(counts)
}

async fn affinity(reactor: Reactor) -> Result<()> {
    let shared = serve(reactor.new_context(), "127.0.0.1:-1", "two instances", drop).await?;
    assert_eq!(serve(reactor.new_context(), "127.0.0.1:-1", "two instances", drop).await?, shared);
    let halves = [("event-loop-0".into(), 12), ("event-loop-1".into(), 12)];
    assert_eq!(spread(shared).await?, halves.into());

    let single = serve(reactor.new_context(), "127.0.0.1:0", "one instance", drop).await?;
    assert_eq!(spread(single).await?, [("event-loop-1".into(), CONNECTIONS)].into());
    Ok(())
}

/// The clients are on loop 0, and the servers on loops 1 and 2.
async fn blocked_loop(reactor: Reactor) -> Result<()> {
    let (began, has_begun) = reactor.context().promise();
    // The blocker cannot end before the other loop has answered, which shows that it is not held up.
    let other_loop_answers = Arc::new(Barrier::new(2));
    let meeting = other_loop_answers.clone();
    let block = move |request| {
        if request == b'!' {
            _ = began.complete(time::now());
            thread::sleep(BLOCK);
            meeting.wait();
        }
    };
    let meet = move |request| {
        if request == b'!' {
            other_loop_answers.wait();
        }
    };
    let blocked = serve(reactor.new_context(), "127.0.0.1:0", "blocked loop", block).await?;
    let free = serve(reactor.new_context(), "127.0.0.1:0", "other loop", meet).await?;
    let (mut blocker, _) = Client::connect(blocked).await?;
    let (mut neighbour, _) = Client::connect(blocked).await?;
    let (mut stranger, _) = Client::connect(free).await?;

    blocker.0.write_u8(b'!').await?;
    let began = has_begun.await?;
    neighbour.0.write_u8(b'?').await?;
    assert_eq!(stranger.ask(b'?').await?, "event-loop-2");
    probe::note("stranger", "answered while the other loop is blocked");
    stranger.0.write_u8(b'!').await?;
    assert_eq!(neighbour.answer().await?, "event-loop-1");
    assert!(began.elapsed() >= BLOCK);
    probe::note("neighbour", "answered after 200 ms or more");
    Ok(())
}
