//! The host that a request names, and its request for a WebSocket, as the RFCs define them.

use super::Site;
use super::frames::{DATA, Frames};
use crate::support::assert_says;
use reloop::http::websocket;
use reloop::http::{HeaderValue, Request, Route, Server, header};
use reloop::{Reactor, Result};
use reloop_scenarios::lab;
use tokio::io::AsyncReadExt;

/// Answers every request with the hosts that its handler sees.
async fn showing_hosts() -> Result<Site> {
    let show = async |request: Request<_>| {
        format!("hosts {:?}", Vec::from_iter(request.headers().get_all(header::HOST)))
    };
    Ok(Site::at(Server::builder().listen_with("127.0.0.1:0", show).await?))
}

async fn answer_to(site: &Site, line: &str, host: &str) -> Result<String> {
    site.raw(format!("{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")).await
}

const GOOD_HOSTS: [&str; 8] =
    ["a", "A.b-c_d~:80", "a:", "10.0.0.1:65535", "[::1]", "[::ffff:1.2.3.4]:080", "[v1.a]", "a,b"];
const BAD_HOSTS: [&str; 19] = [
    "a:b:[c",
    "a:b",
    "a:1:2",
    "a:+1",
    "a:65536",
    ":80",
    "::1",
    "[::1",
    "[::1]a",
    "[::1]:a",
    "[]",
    "[a]",
    "[1.2.3.4]",
    "[::1%25eth0]",
    "[v.a]",
    "a[b]",
    "a%",
    "a%4g",
    "ada@a",
];

#[reloop_sim::test(seeds = 1)]
async fn a_host_must_be_well_formed_in_the_header_and_in_the_target(_: Reactor) -> Result<()> {
    let site = showing_hosts().await?;
    for (hosts, status) in [(&GOOD_HOSTS[..], "HTTP/1.1 200"), (&BAD_HOSTS, "HTTP/1.1 400")] {
        for host in hosts {
            for (line, header) in [("GET /".into(), *host), (format!("GET http://{host}/"), "a")] {
                let answer = answer_to(&site, &line, header).await?;
                assert!(answer.starts_with(status), "{line} with {header:?} got {answer}");
            }
        }
    }
    assert_says(answer_to(&site, "GET /", "caf%C3%A9").await?, &["HTTP/1.1 200"]);
    Ok(())
}

#[reloop_sim::test(seeds = 1)]
async fn an_absolute_target_replaces_the_host_header(_: Reactor) -> Result<()> {
    let site = showing_hosts().await?;
    assert_says(answer_to(&site, "GET http://shop:81/", "other").await?, &[r#"["shop:81"]"#]);
    assert_says(site.raw("GET http://shop/ HTTP/1.0\r\n\r\n").await?, &[r#"hosts ["shop"]"#]);
    assert_says(answer_to(&site, "GET http://shop/", "a:b").await?, &["HTTP/1.1 400"]);
    assert_says(site.raw("GET http://shop/ HTTP/1.1\r\n\r\n").await?, &["needs a `Host`"]);
    Ok(())
}

#[reloop_sim::test(seeds = 1)]
async fn a_target_must_have_a_form_that_its_method_takes(_: Reactor) -> Result<()> {
    let site = showing_hosts().await?;
    for line in ["GET a:80", "GET ping", "GET *", "CONNECT /", "CONNECT a", "CONNECT http://a:80/"]
    {
        assert_says(answer_to(&site, line, "a").await?, &["HTTP/1.1 400", "target"]);
    }
    for line in ["OPTIONS *", "CONNECT a:80"] {
        assert_says(head_for(&site, &format!("{line} HTTP/1.1\r\nHost: a\r\n")).await?, &[" 200 "]);
    }
    Ok(())
}

#[reloop_sim::test(seeds = 1)]
async fn an_http2_request_names_one_well_formed_host(_: Reactor) -> Result<()> {
    let site = showing_hosts().await?;
    for (authority, host, answer) in [
        (Some("a"), None, "hosts []"),
        (Some("a:80"), Some("A"), r#"hosts ["A"]"#),
        (None, Some("a"), r#"hosts ["a"]"#),
        (Some("a"), Some("b"), "differs"),
        (Some("a"), Some("a:81"), "differs"),
        (Some("ada@a"), None, "no host and port"),
        (Some("a:b"), None, "no host and port"),
        (None, Some("a:b"), "no host and port"),
        (None, None, "needs"),
    ] {
        let mut frames = Frames::open(site.address()).await?;
        frames.get_from(1, authority, host, "/").await?;
        assert_says(String::from_utf8_lossy(&frames.expect(DATA).await?.payload), &[answer]);
    }
    Ok(())
}

async fn head_for(site: &Site, lines: &str) -> Result<String> {
    let (mut stream, mut head) = (site.open(format!("{lines}\r\n")).await?, String::new());
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await?.into());
    }
    Ok(head)
}

#[reloop_sim::test(seeds = 1)]
async fn a_websocket_needs_a_well_formed_handshake(_: Reactor) -> Result<()> {
    const KEY: &str = "dGhlIHNhbXBsZSBub25jZQ==";
    let good = [
        ("Host", "a"),
        ("Connection", "Upgrade"),
        ("Upgrade", "websocket"),
        ("Sec-WebSocket-Version", "13"),
        ("Sec-WebSocket-Key", KEY),
    ];
    let site = Site::of([lab::echo()]).await?;
    let cases: [(&str, &[&str], u16); _] = [
        ("Host", &[""], 400),
        ("Connection", &["keep-alive,\tUPGRADE"], 101),
        ("Connection", &["keep-alive", "upgrade"], 101),
        ("Connection", &["no upgrade"], 400),
        ("Connection", &["close"], 426),
        ("Connection", &[], 426),
        ("Upgrade", &["irc/6.9, , WebSocket"], 101),
        ("Upgrade", &["irc", "websocket"], 101),
        ("Upgrade", &["websocket", "a b"], 400),
        ("Upgrade", &["websocket, a/"], 400),
        ("Upgrade", &["websockets"], 426),
        ("Upgrade", &[], 426),
        ("Sec-WebSocket-Version", &["8"], 426),
        ("Sec-WebSocket-Version", &[], 426),
        ("Sec-WebSocket-Version", &["13", "13"], 400),
        // RFC 6455's own example, whose spare bits are not zero.
        ("Sec-WebSocket-Key", &["AQIDBAUGBwgJCgsMDQ4PEC=="], 101),
        ("Sec-WebSocket-Key", &["x"], 400),
        ("Sec-WebSocket-Key", &[""], 400),
        ("Sec-WebSocket-Key", &["dGhlIHNhbXBsZSBub25jZQ"], 400),
        ("Sec-WebSocket-Key", &["dGhlIHNhbXBsZSBub25jZQA="], 400),
        ("Sec-WebSocket-Key", &["dGhlIHNhbXBsZSBub25j_Q=="], 400),
        ("Sec-WebSocket-Key", &[KEY, KEY], 400),
        ("Sec-WebSocket-Key", &[], 400),
        ("Sec-WebSocket-Protocol", &["chat, v2.chat", "mqtt"], 101),
        ("Sec-WebSocket-Protocol", &["a b"], 400),
        ("Sec-WebSocket-Protocol", &["chat", "chat"], 400),
        ("Sec-WebSocket-Protocol", &[""], 400),
        ("Sec-WebSocket-Extensions", &[r#"permessage-deflate; a; b=1; c="2", x"#], 101),
        ("Sec-WebSocket-Extensions", &["a; b="], 400),
        ("Sec-WebSocket-Extensions", &[r#"a; b="c d""#], 400),
        ("Sec-WebSocket-Extensions", &["a=b"], 400),
    ];
    for (name, values, status) in cases {
        let others = good.into_iter().filter(|(other, _)| *other != name);
        let headers = others.chain(values.iter().map(|value| (name, *value)));
        let lines = String::from_iter(headers.map(|(name, value)| format!("{name}: {value}\r\n")));
        let head = head_for(&site, &format!("GET /ws/echo HTTP/1.1\r\n{lines}")).await?;
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{name}: {values:?} got {head}");
        if status != 400 {
            assert_says(head.to_lowercase(), &["connection: upgrade", "upgrade: websocket"]);
        }
    }
    Ok(())
}

#[reloop_sim::test(seeds = 1)]
async fn the_client_refuses_an_extension_that_it_does_not_speak(_: Reactor) -> Result<()> {
    let accept = async |request: Request| {
        let mut response = websocket::accept(request, async |_, _| Ok(()))?;
        let extension = HeaderValue::from_static("permessage-deflate");
        response.headers_mut().insert(header::SEC_WEBSOCKET_EXTENSIONS, extension);
        Result::<_>::Ok(response)
    };
    let site = Site::of([Route::get("/", accept)]).await?;
    assert_says(site.websocket("/").await.unwrap_err(), &["extension", "permessage-deflate"]);
    Ok(())
}
