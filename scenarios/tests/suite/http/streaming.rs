use super::Site;
use futures_util::{StreamExt, stream};
use reloop::http::{Body, Method, Request, Route};
use reloop::{ContextLocal, Error, Reactor, Result, time};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::mpsc::unbounded_channel;

const CHUNK: usize = 64 * 1024;

/// Endless chunks, and a count of those taken.
fn counted() -> (Arc<AtomicUsize>, impl Fn() -> Body + Send + Sync) {
    let taken = Arc::new(AtomicUsize::new(0));
    (taken.clone(), move || {
        let taken = taken.clone();
        Body::from_stream(stream::repeat_with(move || {
            taken.fetch_add(1, Relaxed);
            Ok(vec![0; CHUNK])
        }))
    })
}

#[reloop_sim::test(seeds = 8)]
async fn each_chunk_is_echoed_before_the_next_is_sent(_: Reactor) -> Result<()> {
    let echo = Route::streaming(Method::POST, "/", |request| async { request.into_body() });
    let site = Site::of([echo]).await?;
    let (upload, mut queued) = unbounded_channel();
    let body = Body::from_stream(stream::poll_fn(move |cx| queued.poll_recv(cx)).map(Ok));
    let mut echoed =
        site.client.stream(Request::post(site.url("/")).body(body)?).await?.into_body();
    for word in ["one", "two"] {
        upload.send(word).map_err(Error::other)?;
        assert_eq!(echoed.chunk().await?, Some(word.into()));
    }
    drop(upload);
    assert_eq!(echoed.chunk().await?, None);
    Ok(())
}

// Natively the kernel's buffers decide the bound.
#[reloop_sim::test(seeds = 2, native = false)]
async fn a_slow_reader_holds_the_writer_back_in_both_directions(_: Reactor) -> Result<()> {
    let ((downloaded, download), (uploaded, upload)) = (counted(), counted());
    let never_reads = |request| async move {
        let _unread = request;
        std::future::pending::<()>().await;
    };
    let site = Site::of([
        Route::get("/", move |_| download()),
        Route::streaming(Method::PUT, "/", never_reads).body_limit(u64::MAX),
    ])
    .await?;
    let mut body = site.client.stream(Request::get(site.url("/")).body(())?).await?.into_body();
    reloop::spawn(site.client.send(Request::put(site.url("/")).body(upload())?));
    time::sleep(Duration::from_secs(10)).await;
    let held = downloaded.load(Relaxed);
    assert!((1..32).contains(&held), "{held} chunks");
    assert!((1..32).contains(&uploaded.load(Relaxed)), "{uploaded:?} chunks");

    let mut read = 0;
    while read <= held * CHUNK {
        read += body.chunk().await?.expect("it is endless").len();
    }
    Ok(())
}

#[reloop_sim::test(seeds = 8)]
async fn a_response_body_is_made_on_its_requests_context(_: Reactor) -> Result<()> {
    static WORD: ContextLocal<&str> = ContextLocal::new("word");
    let route = Route::get("/", |_| {
        WORD.put("kept")?;
        let chunk = async { WORD.get().map(Option::unwrap_or_default) };
        Ok::<_, Error>(Body::from_stream(stream::once(chunk)))
    });
    assert_eq!(Site::of([route]).await?.get("/").await?, "200 kept");
    Ok(())
}

#[reloop_sim::test(seeds = 8)]
async fn a_body_that_fails_is_not_taken_for_a_whole_one(_: Reactor) -> Result<()> {
    let failing = |_| {
        let failure = async {
            reloop::yield_now().await;
            Err(Error::other("disk"))
        };
        Body::from_stream(stream::iter([Ok("half")]).chain(stream::once(failure)))
    };
    let site = Site::of([Route::get("/", failing)]).await?;
    assert!(matches!(site.get("/").await, Err(Error::Io(_))));
    site.still_serves().await
}
