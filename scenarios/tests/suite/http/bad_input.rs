//! Each case ends by showing that a connection opened before it, on the same loop, carries on.

use super::{OnDrop, Site, endless, line, rest_of};
use futures_util::stream;
use reloop::dispatch::Mark;
use reloop::http::{Body, Method, Request, Route, Router, Server, ServerBuilder};
use reloop::{ContextLocal, Reactor, Result, time};
use std::future::pending;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::unbounded_channel;

const SECOND: Duration = Duration::from_secs(1);

async fn measuring(settings: ServerBuilder) -> Result<Site> {
    let length = |request: Request| async move { request.body().len().to_string() };
    let careless = |request: Request<Body>| async { _ = request.into_body().bytes().await };
    let router = Router::new()
        .route(Route::post("/", length))
        .route(Route::post("/roomy", length).body_limit(20))
        .route(Route::streaming(Method::POST, "/careless", careless));
    let site = Site::with(settings, router).await?;
    site.still_serves().await?;
    Ok(site)
}

fn status(response: &str) -> &str {
    response.split(' ').nth(1).unwrap_or(response)
}

#[reloop_sim::test(seeds = 8)]
async fn a_malformed_request_gets_400(_: Reactor) -> Result<()> {
    let site = measuring(Server::builder()).await?;
    for request in [
        &b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\r\n\r\n"[..],
        b"GET\r\n\r\n",
        b"GET /ping HTTP/1.1\r\nHost: a\r\nno colon\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: -1\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    ] {
        assert_eq!(status(&site.raw(request).await?), "400", "{}", request.escape_ascii());
    }
    let mut cut_short =
        site.open("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nabc").await?;
    cut_short.shutdown().await?;
    assert_eq!(status(&rest_of(cut_short).await?), "400");
    site.still_serves().await
}

#[reloop_sim::test(seeds = 8)]
async fn a_body_past_the_limit_gets_413(_: Reactor) -> Result<()> {
    let site = measuring(Server::builder().body_limit(10)).await?;
    let post = async |path, body: Body| {
        site.client.send(Request::post(site.url(path)).body(body)?).await.map(|r| line(&r))
    };
    let chunked = |count| Body::from_stream(stream::iter(vec![Ok("x"); count]));
    let refusal = r#"413 {"error":"the body is larger than the limit of 10 bytes"}"#;
    assert_eq!(post("/", vec![0; 10].into()).await?, "200 10");
    assert_eq!(post("/", vec![0; 11].into()).await?, refusal);
    assert_eq!(post("/", chunked(10)).await?, "200 10");
    assert_eq!(post("/", chunked(11)).await?, refusal);
    assert_eq!(post("/careless", chunked(11)).await?, refusal);
    assert_eq!(post("/roomy", chunked(20)).await?, "200 20");

    let announced =
        "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999999\r\nExpect: 100-continue\r\n\r\n";
    assert_eq!(status(&site.raw(announced).await?), "413", "it waits for none of the body");
    site.still_serves().await
}

#[reloop_sim::test(seeds = 2)]
async fn a_client_that_writes_before_it_reads_still_hears_the_refusal(_: Reactor) -> Result<()> {
    let site = measuring(Server::builder().body_limit(10)).await?;
    let size = 1 << 20;
    let request =
        format!("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: {size}\r\n\r\n{}", "x".repeat(size));
    assert_eq!(status(&site.raw(request).await?), "413");
    site.still_serves().await
}

#[reloop_sim::test(seeds = 4)]
async fn oversized_headers_get_431(_: Reactor) -> Result<()> {
    let site = measuring(Server::builder()).await?;
    let head = |size: usize| {
        let start = "GET /ping HTTP/1.1\r\nHost: a\r\nConnection: close\r\nX: ";
        format!("{start}{}\r\n\r\n", "x".repeat(size - start.len() - 4))
    };
    assert_eq!(status(&site.raw(head(32 * 1024)).await?), "200");
    assert_eq!(status(&site.raw(head(32 * 1024 + 1)).await?), "431");
    assert_eq!(status(&site.raw(&head(200_000)[..199_000]).await?), "431");
    let many = format!("GET /ping HTTP/1.1\r\nHost: a\r\n{}\r\n", "X: x\r\n".repeat(100));
    assert_eq!(status(&site.raw(many).await?), "431");
    site.still_serves().await
}

#[reloop_sim::test(seeds = 8, native = false)]
async fn a_head_that_drips_is_cut_off_at_30_s_while_a_busy_connection_lives(
    _: Reactor,
) -> Result<()> {
    let site = measuring(Server::builder()).await?;
    let start = time::now();
    let mut dripping = site.open("GET /ping HTTP/1.1\r\nHost: a\r\n").await?;
    let mut busy = site.open("").await?;
    let ping = b"GET /ping HTTP/1.1\r\nHost: a\r\n\r\n";
    for _ in 0..4 {
        time::sleep(7 * SECOND).await;
        dripping.write_all(b"X: x\r\n").await?;
        busy.write_all(ping).await?;
    }
    assert_eq!(rest_of(dripping).await?, "");
    assert_eq!(start.elapsed().as_secs(), 30);
    assert_eq!(rest_of(busy).await?.matches("pong").count(), 4);
    assert_eq!(start.elapsed().as_secs(), 28 + 30, "an idle connection has as long again");
    site.still_serves().await
}

#[reloop_sim::test(seeds = 4)]
async fn a_client_that_stalls_is_timed_out(_: Reactor) -> Result<()> {
    let (neighbour, brief) = (measuring(Server::builder()).await?, SECOND / 20);
    let site = Site::with(Server::builder().header_timeout(brief), Router::new()).await?;
    assert_eq!(site.raw("").await?, "");
    let site = measuring(Server::builder().stall_timeout(brief)).await?;
    let response = site.raw("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nabc").await?;
    assert_eq!(status(&response), "408");
    neighbour.still_serves().await
}

#[reloop_sim::test(seeds = 2)]
async fn a_client_that_never_reads_is_dropped(reactor: Reactor) -> Result<()> {
    let (route, body_is_dropped) = endless(&reactor, 65536);
    let router = Router::new().route(route);
    let site = Site::with(Server::builder().stall_timeout(SECOND / 20), router).await?;
    let _deaf = site.open("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await?;
    body_is_dropped.await?;
    site.still_serves().await
}

#[reloop_sim::test(seeds = 16)]
async fn a_disconnect_drops_the_handler_on_its_own_context(_: Reactor) -> Result<()> {
    static PATH: ContextLocal<String> = ContextLocal::new("path");
    let (events, mut heard) = unbounded_channel();
    let stuck = move |request: Request| {
        let events = events.clone();
        async move {
            PATH.put(request.uri().to_string())?;
            _ = events.send(None);
            let _guard = OnDrop(|| _ = events.send(PATH.get().ok().flatten()));
            pending::<Result<()>>().await
        }
    };
    let site = Site::of([
        Route::get("/loop", stuck.clone()),
        Route::get("/worker", stuck.clone()).mark(Mark::Blocking),
        Route::get("/virtual", stuck).mark(Mark::VirtualThread),
    ])
    .await?;
    for path in ["/loop", "/worker", "/virtual"] {
        let stream = site.open(format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n")).await?;
        assert_eq!(heard.recv().await, Some(None));
        drop(stream);
        assert_eq!(heard.recv().await, Some(Some(path.into())));
    }
    site.still_serves().await?;
    // With a connection left over, this would wait for the whole hour.
    time::timeout(60 * SECOND, site.server.shutdown(3600 * SECOND)).await?
}

#[reloop_sim::test(seeds = 8, expect_panic = "secret of")]
async fn a_panic_gives_500_with_no_detail_and_is_reported_once(reactor: Reactor) -> Result<()> {
    let (reports, mut heard) = unbounded_channel();
    reactor.context().on_failure(move |error| _ = reports.send(error.to_string()));
    let explode = |request: Request| -> String { panic!("secret of {}", request.uri()) };
    let router = || {
        Router::new()
            .route(Route::get("/worker", explode))
            .route(Route::get("/loop", move |request| async move { explode(request) }))
            .route(Route::get("/virtual", explode).mark(Mark::VirtualThread))
    };
    let site = Site::with(Server::builder(), router()).await?;
    for path in ["/worker", "/loop", "/virtual"] {
        assert_eq!(site.get(path).await?, r#"500 {"error":"internal server error"}"#);
        assert_eq!(heard.try_recv(), Ok(format!("panicked: secret of {path}")));
        assert!(heard.is_empty());
    }
    let open = Site::with(Server::builder().expose_errors(true), router()).await?;
    assert_eq!(open.get("/loop").await?, r#"500 {"error":"panicked: secret of /loop"}"#);
    site.still_serves().await
}
