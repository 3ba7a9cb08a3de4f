//! Loops and connections. The catalogue has `connection-affinity`.

use super::*;
use reloop::net::{self, TcpServer};
use reloop::sync::Barrier;
use reloop::{Builder, Reactor};
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

async fn sizes(builder: Builder) -> Result<(usize, usize)> {
    let reactor = builder.build()?;
    reactor.close().await?;
    Ok((reactor.loops(), reactor.workers()))
}

#[reloop_sim::test(cores = 3, seeds = 8)]
async fn loop_defaults(reactor: Reactor) -> Result<()> {
    assert_eq!((reactor.loops(), reactor.workers()), (6, 20));
    assert_eq!(thread_name(), "event-loop-0");
    assert_eq!(here().execute_blocking(thread_name).await?, "worker-0");
    assert_fails(Reactor::builder().loops(0).build(), "`loops` must be at least 1");
    Ok(())
}

#[reloop_sim::test(seeds = 2)]
async fn loop_defaults_quarkus() -> Result<()> {
    let quarkus = |cores, memory| sizes(Reactor::builder().cores(cores).quarkus_sizing(memory));
    assert_eq!(quarkus(1, 1024).await?, (2, 200));
    assert_eq!(quarkus(4, 1024).await?, (4, 200));
    assert_eq!(quarkus(32, 50).await?, (5, 256));
    Ok(())
}

#[reloop_sim::test(loops = 3)]
async fn context_loop_round_robin(reactor: Reactor) {
    let roots = [(); 4].map(|()| reactor.new_context());
    for (root, index) in roots.iter().zip([1, 2, 0, 1]).cycle().take(8) {
        assert_eq!(on(root, thread_name).await, format!("event-loop-{index}"));
    }
}

#[reloop_sim::test(loops = 3)]
async fn foreign_thread_context(reactor: Reactor) -> Result<()> {
    let (found, roots) = here().promise();
    thread::spawn(move || found.complete([reactor.context(), reactor.context()]));
    let [a, b] = roots.await?;
    assert_ne!(a, b);
    assert_eq!(on(&a, thread_name).await, on(&b, thread_name).await);
    let both = Arc::new(Barrier::new(2));
    let meet = move || _ = both.wait();
    here().all([a.execute_blocking(meet.clone()), b.execute_blocking(meet)]).await.map(drop)
}

/// An instance that sends its `number` to each client.
async fn listen(context: &Context, address: &'static str, number: u8) -> Result<TcpServer> {
    let greet = move |mut stream: net::TcpStream| async move { Ok(stream.write_u8(number).await?) };
    context.launch(move || net::listen(address, greet)).await?
}

async fn answerer(address: SocketAddr) -> Result<u8> {
    Ok(net::connect(address).await?.read_u8().await?)
}

#[reloop_sim::test(seeds = 64)]
async fn shared_port() -> Result<()> {
    let mut servers = Vec::new();
    for address in ["127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:-2", "127.0.0.1:-1", "127.0.0.1:-1"] {
        servers.push(listen(&here(), address, servers.len() as u8).await?);
    }
    let addresses = Vec::from_iter(servers.iter().map(TcpServer::local_addr));
    assert_eq!(std::collections::BTreeSet::from_iter(&addresses).len(), 4);
    assert_eq!(addresses[3], addresses[4]);

    servers.remove(3).close().await?;
    assert_eq!((answerer(addresses[3]).await?, answerer(addresses[3]).await?), (4, 4));
    servers.remove(3).close().await?;
    assert!(answerer(addresses[3]).await.is_err());
    Ok(())
}

#[reloop_sim::test(loops = 2, seeds = 64)]
async fn shared_port_rotation(reactor: Reactor) -> Result<()> {
    let mut servers = Vec::new();
    for number in 0..3 {
        servers.push(listen(&reactor.new_context(), "127.0.0.1:-1", number).await?);
    }
    let mut counts = [0; 3];
    for _ in 0..8 {
        counts[usize::from(answerer(servers[0].local_addr()).await?)] += 1;
    }
    assert_eq!(counts, [2, 4, 2]);
    Ok(())
}
