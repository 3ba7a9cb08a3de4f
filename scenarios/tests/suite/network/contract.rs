//! What TCP promises, as one set of tests for real sockets, for ours and for turmoil's.

use super::{kind, pattern};
use crate::support::ms;
use futures_util::future::{LocalBoxFuture, try_join};
use reloop::{Reactor, net};
use reloop_sim::Sim;
use reloop_sim::hosts::Network;
use std::cell::Cell;
use std::io::{ErrorKind, IoSlice, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::sleep;

trait Duplex: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

type Socket = Box<dyn Duplex>;
type Side = fn(Socket) -> LocalBoxFuture<'static, Result<()>>;

/// Serves one connection. The second future ends as `server` does.
async fn serve_once(
    reactor: &Reactor,
    address: &str,
    server: Side,
) -> reloop::Result<(u16, reloop::Completion<()>)> {
    let (promise, served) = reactor.context().promise();
    let promise = Cell::new(Some(promise));
    let listener = net::listen(address, move |stream| {
        let promise = promise.take().expect("one connection");
        async move { promise.settle(server(Box::new(stream)).await.map_err(Into::into)) }
    });
    Ok((listener.await?.local_addr().port(), served))
}

/// In simulation, and then on real sockets.
fn on_loopback(client: Side, server: Side) {
    Sim::new().loops(1).seeds(8).run(move |reactor| async move {
        let (port, served) = serve_once(&reactor, "127.0.0.1:0", server).await?;
        client(Box::new(net::connect(format!("127.0.0.1:{port}")).await?)).await?;
        served.await
    });
}

/// With every fault that only delays.
fn between_hosts(client: Side, server: Side) {
    Sim::new().loops(1).seeds(8).run(move |reactor| async move {
        let network = Network::current();
        network.everywhere().latency(ms(1)..=ms(9));
        network.everywhere().loss(0.05);
        network.everywhere().short_io(true);
        let (port, served) = serve_once(&reactor, "test:80", server).await?;
        let host = network.host("client", async |_| Ok(())).await?;
        let talk = async move |_| {
            let stream = net::connect(format!("test:{port}")).await?;
            reloop::Result::<_>::Ok(client(Box::new(stream)).await?)
        };
        host.run(talk).await??;
        served.await
    });
}

fn turmoil_sim() -> turmoil::Sim<'static> {
    let mut builder = turmoil::Builder::new();
    builder.rng_seed(0).simulation_duration(ms(600_000)).max_message_latency(ms(9)).build()
}

fn under_turmoil(client: Side, server: Side) {
    let mut sim = turmoil_sim();
    // A host that has returned answers no packet, so the server stays until the client is done.
    let (done, is_done) = tokio::sync::oneshot::channel();
    sim.client("server", async move {
        let listener = turmoil::net::TcpListener::bind("0.0.0.0:80").await?;
        server(Box::new(listener.accept().await?.0)).await?;
        Ok(is_done.await?)
    });
    sim.client("client", async move {
        client(Box::new(turmoil::net::TcpStream::connect("server:80").await?)).await?;
        Ok(done.send(()).map_err(|()| "the server has failed")?)
    });
    sim.run().unwrap();
}

macro_rules! contract {
    ($($name:ident { $client:ident => $client_does:block $server:ident => $server_does:block })*) => {$(
        mod $name {
            use super::*;

            const CLIENT: Side = |mut $client| Box::pin(async move { $client_does; Ok(()) });
            const SERVER: Side = |mut $server| Box::pin(async move { $server_does; Ok(()) });

            #[test]
            fn on_loopback() {
                super::on_loopback(CLIENT, SERVER);
            }

            #[test]
            fn between_hosts() {
                super::between_hosts(CLIENT, SERVER);
            }

            #[test]
            fn under_turmoil() {
                super::under_turmoil(CLIENT, SERVER);
            }
        }
    )*};
}

async fn rest_of(socket: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).await?;
    Ok(bytes)
}

async fn echo_while_sending(socket: &mut Socket, bytes: &[u8]) -> Result<Vec<u8>> {
    let (mut reader, mut writer) = tokio::io::split(socket);
    let send = async {
        writer.write_all(bytes).await?;
        writer.shutdown().await
    };
    Ok(try_join(send, rest_of(&mut reader)).await?.1)
}

/// Writes until one fails, and at most for 20 s.
async fn first_write_error(socket: &mut Socket) -> ErrorKind {
    for _ in 0..2_000 {
        if let Err(error) = socket.write_all(b"anyone there?").await {
            return error.kind();
        }
        sleep(ms(10)).await;
    }
    panic!("every write to a closed peer succeeded");
}

const BROKEN: [ErrorKind; 3] =
    [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset, ErrorKind::ConnectionAborted];

contract! {
    small_writes_arrive_in_order {
        client => {
            for byte in pattern(40) {
                client.write_u8(byte).await?;
            }
        }
        server => { assert_eq!(rest_of(&mut server).await?, pattern(40)) }
    }
    peer_close_is_the_end_after_its_last_bytes {
        client => {
            sleep(ms(30)).await;
            assert_eq!(rest_of(&mut client).await?, b"goodbye");
            assert_eq!(client.read(&mut [0]).await?, 0);
        }
        server => { server.write_all(b"goodbye").await? }
    }
    half_close_leaves_the_other_way_open {
        client => {
            client.write_all(b"question").await?;
            client.shutdown().await?;
            assert_eq!(rest_of(&mut client).await?, b"answer");
        }
        server => {
            assert_eq!(rest_of(&mut server).await?, b"question");
            server.write_all(b"answer").await?;
        }
    }
    write_after_own_shutdown_fails {
        client => {
            client.shutdown().await?;
            assert_eq!(kind(client.write_all(b"late").await), ErrorKind::BrokenPipe);
        }
        server => { assert_eq!(rest_of(&mut server).await?, b"") }
    }
    write_after_peer_close_comes_to_fail {
        client => {
            assert_eq!(rest_of(&mut client).await?, b"goodbye");
            assert!(BROKEN.contains(&first_write_error(&mut client).await));
        }
        server => { server.write_all(b"goodbye").await? }
    }
    close_with_bytes_unread_resets {
        client => {
            let has_unread = client.write(b"more than is read").await? > 1;
            let end = if has_unread { ErrorKind::ConnectionReset } else { ErrorKind::UnexpectedEof };
            assert_eq!(kind(client.read_u8().await), end);
        }
        server => { _ = server.read_u8().await? }
    }
    slow_reader_gets_everything {
        client => { client.write_all(&pattern(200_000)).await? }
        server => {
            let (mut received, mut piece) = (Vec::<u8>::new(), [0; 3_000]);
            while let count @ 1.. = server.read(&mut piece).await? {
                received.extend(&piece[..count]);
                sleep(ms(1)).await;
            }
            assert!(received == pattern(200_000));
        }
    }
    large_transfer_both_ways_at_once {
        client => {
            let bytes = pattern(1 << 20);
            assert!(echo_while_sending(&mut client, &bytes).await? == bytes);
        }
        server => {
            let (mut reader, mut writer) = tokio::io::split(&mut server);
            tokio::io::copy(&mut reader, &mut writer).await?;
        }
    }
    empty_and_vectored_writes_add_only_their_bytes {
        client => {
            assert_eq!(client.write(b"").await?, 0);
            let mut slices = &mut [&b"one"[..], b"", b"two"].map(IoSlice::new)[..];
            while !slices.is_empty() {
                let written = client.write_vectored(slices).await?;
                IoSlice::advance_slices(&mut slices, written);
            }
        }
        server => { assert_eq!(rest_of(&mut server).await?, b"onetwo") }
    }
}

#[reloop_sim::test(loops = 1, seeds = 8)]
async fn a_port_is_taken_until_its_listener_closes_and_then_refuses(
    _: Reactor,
) -> reloop::Result<()> {
    // Another test could take a real free port, so these are a host's.
    let host = Network::current().host("server", async |_| Ok(())).await?;
    let server = host.run(|_| net::listen("0.0.0.0:80", async |_| Ok(()))).await??;
    let second = host.run(|_| net::listen("server:80", async |_| Ok(()))).await?;
    assert_eq!(kind(second), ErrorKind::AddrInUse);
    net::connect("server:80").await?;
    server.close().await?;
    assert_eq!(kind(net::connect("server:80").await), ErrorKind::ConnectionRefused);

    // A connection that is still open keeps the real port from being given to anyone else.
    let server = net::listen("127.0.0.1:0", async |mut stream| {
        stream.write_u8(1).await?;
        Ok(stream.read_u8().await.map(drop)?)
    });
    let server = server.await?;
    let address = server.local_addr();
    let mut open = net::connect(address).await?;
    open.read_u8().await?;
    let _draining = server.drain();
    assert_eq!(kind(net::connect(address).await), ErrorKind::ConnectionRefused);
    Ok(())
}

#[test]
fn a_port_is_taken_until_its_listener_closes_and_then_refuses_under_turmoil() {
    use turmoil::net::{TcpListener, TcpStream};
    let mut sim = turmoil_sim();
    sim.client("server", async {
        let server = TcpListener::bind("0.0.0.0:80").await?;
        assert_eq!(kind(TcpListener::bind("0.0.0.0:80").await), ErrorKind::AddrInUse);
        try_join(server.accept(), TcpStream::connect("server:80")).await?;
        drop(server);
        assert_eq!(kind(TcpStream::connect("server:80").await), ErrorKind::ConnectionRefused);
        Ok(())
    });
    sim.run().unwrap();
}
