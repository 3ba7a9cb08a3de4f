//! Wrong settings, wrong secrets and bad frames.

use super::*;
use reloop::net::{self, TcpStream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const HELLO: usize = 6 + 44;
const PROOF: usize = 6 + 32;
/// A send of `1` to `numbers`.
const MESSAGE: &[u8] = b"\x01\x09\0\0\0\x10\0\0\0\x07numbers\0\0\0\x001";

#[reloop_sim::test(loops = 1, seeds = 1)]
async fn bad_settings_are_named_and_the_default_is_loopback(reactor: Reactor) -> Result<()> {
    let good = || Cluster::builder(SECRET);
    for (builder, why) in [
        (Cluster::builder("  fifteen bytes..\r\n"), "needs 16 bytes, and this has 15"),
        (good().max_frame(4_095), "`max_frame`"),
        (good().ping_interval(ms(0)), "`ping_interval`"),
        (good().peers(["a"]), "write `host:port`"),
        (good().peers(["a:0"]), "needs a port"),
        (good().listen("a:b"), "a port is a number"),
    ] {
        let error = builder.join(&reactor).await.unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    assert!(!format!("{:?}", good()).contains(SECRET));
    let cluster = good().join(&reactor).await?;
    assert!(cluster.local_addr().ip().is_loopback());
    assert!(cluster.share::<(), ()>(&"a".repeat(1_025)).is_err());
    cluster.share::<(), ()>(&"a".repeat(1_024))
}

#[test]
fn a_wrong_secret_gets_no_link_and_one_read_from_a_file_does() {
    sim().run(async |reactor| -> Result<()> {
        node("a").await?;
        for (secret, state) in
            [(SECRET.to_uppercase(), "the secrets differ"), (format!("{SECRET}\r\n"), "up")]
        {
            let cluster = Cluster::builder(secret).peers(["a:7000"]).join(&reactor).await?;
            until(|| link(&cluster, "a:7000") != "it is being dialled").await;
            assert_eq!(link(&cluster, "a:7000"), state);
            cluster.leave().await?;
        }
        Ok(())
    });
}

async fn take(stream: &mut TcpStream, count: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// Returns what the other side said before it closed.
async fn closed(mut stream: TcpStream) -> Result<Vec<u8>> {
    let mut said = Vec::new();
    _ = time::timeout(ms(15_000), stream.read_to_end(&mut said)).await?;
    Ok(said)
}

/// The test's end of the connection that a new node opens to it.
async fn dialled_by_a_node(reactor: &Reactor) -> Result<(Cluster, TcpStream)> {
    let (arrived, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    let accept = move |stream| std::future::ready(Ok(_ = arrived.send(stream)));
    net::listen("test:1", accept).await?;
    let cluster = Cluster::builder(SECRET).peers(["test:1"]).join(reactor).await?;
    Ok((cluster, arrivals.recv().await.unwrap()))
}

/// A connection to `a` on which a real node has proved the secret, and what that node sent.
async fn proved_connection() -> Result<(TcpStream, Vec<u8>)> {
    let helper = Reactor::builder().loops(1).build()?;
    let (_, mut dialler) = dialled_by_a_node(&helper).await?;
    let mut stream = net::connect("a:7000").await?;
    dialler.write_all(&take(&mut stream, HELLO).await?).await?;
    let handshake = take(&mut dialler, HELLO + PROOF).await?;
    stream.write_all(&handshake).await?;
    take(&mut stream, PROOF).await?;
    helper.close().await.map(|()| (stream, handshake))
}

#[test]
fn no_frame_counts_before_the_proof_and_a_proof_works_once() {
    sim().seeds(4).run(async |_| -> Result<()> {
        let log = Log::default();
        node_with("a", |b| b, log.set_up()).await?;
        let (mut proved, handshake) = proved_connection().await?;
        for opening in [&[], &handshake[..HELLO], &handshake[..], b"GET / HTTP/1.1\r\n\r\n"] {
            let mut stream = net::connect("a:7000").await?;
            stream.write_all(&[opening, MESSAGE].concat()).await?;
            assert!(closed(stream).await?.len() < HELLO + PROOF, "it gave a proof or an address");
        }
        assert!(log.all().is_empty());
        proved.write_all(MESSAGE).await?;
        until(|| log.all() == [1]).await;
        Ok(())
    });
}

#[test]
fn a_listener_cannot_pass_by_sending_the_diallers_own_words_back() {
    sim().seeds(4).run(async |reactor| -> Result<()> {
        let (cluster, mut mirror) = dialled_by_a_node(&reactor).await?;
        for length in [HELLO, PROOF] {
            let frame = take(&mut mirror, length).await?;
            mirror.write_all(&frame).await?;
        }
        closed(mirror).await?;
        assert_eq!(link(&cluster, "test:1"), "the secrets differ");
        Ok(())
    });
}

#[test]
fn a_peer_of_another_version_is_named() {
    sim().seeds(4).run(async |reactor| -> Result<()> {
        let (cluster, mut stream) = dialled_by_a_node(&reactor).await?;
        stream.write_all(b"\x02\x01").await?;
        closed(stream).await?;
        assert_eq!(
            link(&cluster, "test:1"),
            "a frame has version 2, and this node speaks version 1"
        );
        Ok(())
    });
}

#[test]
fn a_peer_that_announces_too_long_an_address_loses_its_link() {
    sim().seeds(2).run(async |reactor| -> Result<()> {
        node("a").await?;
        let (cluster, mut dialler) = dialled_by_a_node(&reactor).await?;
        let mut listener = net::connect("a:7000").await?;
        for length in [HELLO, PROOF] {
            listener.write_all(&take(&mut dialler, length).await?).await?;
            dialler.write_all(&take(&mut listener, length).await?).await?;
        }
        dialler
            .write_all(&[&b"\x01\x06\0\0\x04\x05\0\0\x04\x01"[..], &[b'a'; 1_025]].concat())
            .await?;
        closed(dialler).await?;
        assert_eq!(link(&cluster, "test:1"), "it has an address of over 1024 bytes");
        Ok(())
    });
}

#[test]
fn a_bad_frame_closes_its_own_link_only() {
    let bad_frames: [&[u8]; 6] = [
        b"\x02\x04\0\0\0\0",
        b"\x01\x63\0\0\0\0",
        b"\x01\x09\0\x10\0\x01",
        b"\x01\x04\0\0\0\x01!",
        b"\x01\x09\0\0\0\x09\0\0\0\x01\xff\0\0\0\0",
        b"\x01\x08\0\0\0\0",
    ];
    for frame in bad_frames {
        sim().seeds(2).run(move |reactor| async move {
            let log = Log::default();
            node_with("a", |b| b, log.set_up()).await?;
            let cluster = join(&reactor, &["a"]).await?;
            let (mut stream, _) = proved_connection().await?;
            stream.write_all(&[MESSAGE, frame, MESSAGE].concat()).await?;
            closed(stream).await?;
            assert_eq!(link(&cluster, "a:7000"), "up");
            assert_eq!(ask(&reactor, "who").await?, "a");
            assert_eq!(log.all(), [1]);
            Result::<_>::Ok(())
        });
    }
}

#[test]
fn a_connection_that_proves_nothing_is_closed_after_one_interval() {
    sim().seeds(4).run(async |_| -> Result<()> {
        node_with("a", |b| b.ping_interval(ms(50)), |_, _| Ok(())).await?;
        assert!(closed(net::connect("a:7000").await?).await?.len() <= HELLO);
        Ok(())
    });
}
