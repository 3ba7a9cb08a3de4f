//! A peer that reads slowly gets all that it was sent, and one that stops is cut off.

use super::frames::{DATA, Frames, WINDOW_UPDATE};
use super::{Site, endless};
use crate::support::{assert_says, ms};
use futures_util::{StreamExt, TryFutureExt};
use reloop::http::websocket::WebSocket;
use reloop::http::{Body, Client, Request, Route, Router, Server};
use reloop::{Error, Reactor, Result, net, time};
use reloop_scenarios::certificates::Authority;
use reloop_scenarios::lab;
use reloop_sim::hosts::Network;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::unbounded_channel;

const SECOND: Duration = Duration::from_secs(1);
const KIB: usize = 1024;
const MIB: usize = KIB * KIB;

/// Serves `size` bytes at `/`, and as messages at `/ws`.
fn serving(size: usize) -> Router {
    let send = move |_, socket: WebSocket| async move {
        for _ in 0..size / (128 * KIB) {
            socket.send(vec![0; 128 * KIB]).await?;
        }
        Ok(())
    };
    Router::new()
        .route(Route::get("/", move |_| async move { vec![0; size] }))
        .route(Route::websocket("/ws", send))
}

/// Starts a server on a host of its own, since only a link between hosts can be slow. Gives a client
/// that speaks `protocol`, and the part of a URL that follows `http` or `ws`.
async fn remote(router: Router, protocol: &str, is_secure: bool) -> Result<(Client, String)> {
    let name = format!("{}-{is_secure}", &protocol[..2]);
    let (mut server, mut client) = (Server::builder(), Client::new());
    if is_secure {
        let authority = Authority::named("test");
        server = server.tls(authority.acceptor(&name).alpn([protocol]));
        client = client.tls(authority.connector());
    } else if protocol == "h2" {
        client = client.http2_prior_knowledge();
    }
    let (app, address) = (router.build()?, format!("{name}:80"));
    let rest_of_url = format!("{}://{address}", if is_secure { "s" } else { "" });
    let start = move |_| server.clone().listen(address.clone(), app.clone()).map_ok(drop);
    Network::current().host(&name, start).await?;
    Ok((client, rest_of_url))
}

/// Too slow to free a third of a simulated send buffer in 30 s.
fn read_very_slowly() {
    Network::current().everywhere().slow_reader(Some(300));
}

async fn stream_from(client: Client, url: String) -> Result<Body> {
    Ok(client.timeout(3600 * SECOND).stream(Request::get(url).body(())?).await?.into_body())
}

async fn length_of(mut body: Body) -> Result<usize> {
    let mut length = 0;
    while let Some(chunk) = body.next().await {
        length += chunk?.len();
    }
    Ok(length)
}

async fn length_of_messages(socket: &mut WebSocket) -> Result<usize> {
    let mut length = 0;
    while let Some(message) = socket.recv().await? {
        length += message.as_bytes().len();
    }
    Ok(length)
}

/// Linux's send buffer grows to 4 MiB, of which these clients free less than a third in a second.
#[test]
fn a_steady_reader_of_a_real_socket_is_not_cut_off() -> Result<()> {
    const SIZE: usize = 8 * MIB;
    /// Reads the first 1.5 MiB at 600 KiB a second, and then the rest.
    async fn read_steadily(mut read: impl AsyncFnMut() -> Option<usize>) -> usize {
        let (start, mut length) = (time::now(), 0);
        while length < SIZE
            && let Some(size @ 1..) = read().await
        {
            length += size;
            time::sleep_until(start + SECOND * (length.min(1536 * KIB) / KIB) as u32 / 600).await;
        }
        length.min(SIZE)
    }
    Reactor::builder().loops(1).build()?.run(async |_| {
        let (server, authority) = (Server::builder().stall_timeout(SECOND), Authority::named("a"));
        let site = Site::with(server.clone(), serving(SIZE)).await?;
        let secure = Site::with(server.tls(authority.acceptor("127.0.0.1")), serving(SIZE)).await?;
        let request = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
        let mut tls = authority.connector().connect(secure.address()).await?;
        tls.write_all(request.as_bytes()).await?;
        let mut socket = site.websocket("/ws").await?;
        let mut frames = Frames::open_with(site.address(), SIZE as u32).await?;
        frames.send(WINDOW_UPDATE, 0, 0, &(SIZE as u32).to_be_bytes()).await?;
        frames.get(1, "/").await?;
        let bytes_of = |mut stream: net::TcpStream| {
            read_steadily(async move || stream.read(&mut [0; 16 * KIB]).await.ok())
        };
        let plain = site.open(request).await?;
        let lengths = tokio::join!(
            bytes_of(plain),
            bytes_of(tls),
            read_steadily(async || Some(frames.expect(DATA).await.ok()?.payload.len())),
            read_steadily(async || Some(socket.recv().await.ok()??.as_bytes().len())),
        );
        assert_eq!(lengths, (SIZE, SIZE, SIZE, SIZE));
        Ok(())
    })?
}

#[reloop_sim::test(seeds = 2, native = false)]
async fn a_slow_reader_gets_a_whole_response_in_each_protocol(_: Reactor) -> Result<()> {
    for (protocol, is_secure) in
        [("http/1.1", false), ("http/1.1", true), ("h2", false), ("h2", true)]
    {
        let (client, url) = remote(serving(256 * KIB), protocol, is_secure).await?;
        let body = stream_from(client, format!("http{url}/")).await?;
        read_very_slowly();
        let length = reloop::spawn_local(length_of(body))?;
        time::sleep(100 * SECOND).await;
        Network::current().heal();
        assert_eq!(length.await??, 256 * KIB, "{protocol}, TLS: {is_secure}");
    }
    Ok(())
}

#[reloop_sim::test(seeds = 2, native = false)]
async fn a_slow_reader_gets_the_messages_before_a_close(_: Reactor) -> Result<()> {
    for is_secure in [false, true] {
        let (client, url) = remote(serving(256 * KIB), "http/1.1", is_secure).await?;
        let mut socket = client.websocket(format!("ws{url}/ws")).await?;
        read_very_slowly();
        let length = reloop::spawn(async move { length_of_messages(&mut socket).await });
        time::sleep(100 * SECOND).await;
        Network::current().heal();
        assert_eq!(length.await??, 256 * KIB, "TLS: {is_secure}");
    }
    Ok(())
}

#[reloop_sim::test(seeds = 2, native = false)]
async fn a_client_closes_cleanly_behind_a_message_that_is_read_slowly(_: Reactor) -> Result<()> {
    let (lengths, mut length) = unbounded_channel();
    let measure = move |_, mut socket| {
        let lengths = lengths.clone();
        async move { lengths.send(length_of_messages(&mut socket).await?).map_err(Error::other) }
    };
    let router = Router::new().route(Route::websocket("/", measure));
    let (client, url) = remote(router, "http/1.1", false).await?;
    let socket = client.timeout(8 * SECOND).websocket(format!("ws{url}/")).await?;
    Network::current().everywhere().slow_reader(Some(20_000));
    socket.send(vec![0; 300 * KIB]).await?;
    socket.close(1000, "").await?;
    assert_eq!(length.recv().await, Some(300 * KIB));
    Ok(())
}

#[reloop_sim::test(seeds = 2, native = false)]
async fn a_client_gives_up_its_close_if_nothing_is_read(_: Reactor) -> Result<()> {
    let (client, url) = remote(Router::new().route(lab::echo()), "http/1.1", false).await?;
    let socket = client.websocket(format!("ws{url}/ws/echo")).await?;
    Network::current().everywhere().hold();
    socket.send(vec![0; 300 * KIB]).await?;
    let start = time::now();
    assert_says(socket.close(1000, "").await.unwrap_err(), &["the peer stopped reading"]);
    assert_eq!(start.elapsed().as_secs(), 30);
    Ok(())
}

/// Asks for 2 MiB with a window of 1 MiB, from a server whose `stall_timeout` is 10 s.
async fn download_with_a_large_window() -> Result<Frames> {
    let site = Site::with(Server::builder().stall_timeout(10 * SECOND), serving(2 * MIB)).await?;
    let mut frames = Frames::open_with(site.address(), MIB as u32).await?;
    frames.send(WINDOW_UPDATE, 0, 0, &(2 * MIB as u32).to_be_bytes()).await?;
    frames.get(1, "/").await.map(|()| frames)
}

/// This client takes its whole window off the socket at once, and gives it back in halves.
#[reloop_sim::test(seeds = 1, native = false)]
async fn a_steady_reader_behind_a_large_window_is_not_cut_off(_: Reactor) -> Result<()> {
    let (mut frames, mut length) = (download_with_a_large_window().await?, 0);
    for goal in [MIB, 3 * MIB / 2, 2 * MIB] {
        while length < goal {
            length += frames.expect(DATA).await?.payload.len();
        }
        time::sleep(16 * SECOND).await;
        frames.send(WINDOW_UPDATE, 0, 1, &(MIB as u32 / 2).to_be_bytes()).await?;
    }
    Ok(())
}

#[reloop_sim::test(seeds = 1, native = false)]
async fn a_large_window_that_stays_shut_closes_the_connection(_: Reactor) -> Result<()> {
    let (mut frames, start) = (download_with_a_large_window().await?, time::now());
    frames.rest().await;
    assert_eq!(start.elapsed().as_secs(), 40);
    Ok(())
}

/// A frame that reached a closed socket would draw a reset, and lose what is yet to be read.
#[reloop_sim::test(seeds = 2, native = false)]
async fn an_idle_connection_stays_until_its_last_response_can_have_been_read(
    _: Reactor,
) -> Result<()> {
    let router = Router::new().route(Route::get("/", |_| async { vec![0; 60 * KIB] }));
    let site = Site::with(Server::builder().header_timeout(SECOND), router).await?;
    let (mut frames, mut length) = (Frames::open(site.address()).await?, 0);
    frames.get(1, "/").await?;
    while length < 60 * KIB {
        let size = frames.expect(DATA).await?.payload.len();
        length += size;
        time::sleep(ms(1_700)).await;
        frames.send(WINDOW_UPDATE, 0, 0, &(size as u32).to_be_bytes()).await?;
    }
    Ok(())
}

#[reloop_sim::test(seeds = 2, native = false)]
async fn a_reader_that_stops_is_cut_off_one_timeout_later(reactor: Reactor) -> Result<()> {
    let (route, body_is_dropped) = endless(&reactor, KIB);
    let site = Site::of([route]).await?;
    let mut stream = site.open("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await?;
    for _ in 0..4 {
        time::sleep(25 * SECOND).await;
        stream.read_exact(&mut [0; KIB]).await?;
    }
    let start = time::now();
    body_is_dropped.await?;
    assert!((30..34).contains(&start.elapsed().as_secs()), "{:?}", start.elapsed());
    Ok(())
}

/// `linux::sockets` holds this against Linux.
#[reloop_sim::test(seeds = 2, native = false)]
async fn a_simulated_writer_waits_for_a_third_of_its_buffer(_: Reactor) -> Result<()> {
    let (arrived, mut arrivals) = unbounded_channel();
    let accept = move |stream| std::future::ready(Ok(_ = arrived.send(stream)));
    let mut writer = net::connect(net::listen("127.0.0.1:0", accept).await?.local_addr()).await?;
    let mut reader = arrivals.recv().await.unwrap();
    assert!(time::timeout(SECOND, writer.write_all(&vec![0; MIB])).await.is_err());
    reader.read_exact(&mut [0; 10 * KIB]).await?;
    assert!(time::timeout(SECOND, writer.write_u8(0)).await.is_err());
    reader.read_exact(&mut [0; KIB]).await?;
    Ok(time::timeout(SECOND, writer.write_u8(0)).await??)
}
