//! The Rust servers. Each has one thread for I/O and 20 workers, prints its port, and ends with
//! its standard input. `/` answers on the loop, and `/worker` on a worker.

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use reloop::Reactor;
use reloop::http::{self, Route, Router};
use std::{io, process, thread};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinError, spawn_blocking};

const TEXT: &str = "Hello, World!";
const WORKERS: usize = 20;

pub fn reactor() -> Reactor {
    Reactor::builder().loops(1).workers(WORKERS).build().unwrap()
}

pub fn runtime() -> Runtime {
    Builder::new_current_thread().max_blocking_threads(WORKERS).enable_all().build().unwrap()
}

/// With the router, and every default limit and timeout.
pub fn reloop() {
    let router = Router::new()
        .route(Route::get("/", |_| async { TEXT }))
        .route(Route::get("/worker", |_| TEXT));
    let app = router.build().unwrap();
    let serve = |_| async {
        announce(http::listen("127.0.0.1:0", app).await.unwrap().local_addr().port());
        std::future::pending().await
    };
    reactor().run(serve).unwrap()
}

/// With no router and no timeout.
pub fn hyper() {
    async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, JoinError> {
        let text = match request.uri().path() {
            "/worker" => spawn_blocking(|| TEXT).await?,
            _ => TEXT,
        };
        let mut response = Response::new(Full::from(text));
        let plain = HeaderValue::from_static("text/plain; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, plain);
        Ok(response)
    }

    runtime().block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        announce(listener.local_addr().unwrap().port());
        loop {
            let (stream, _) = listener.accept().await.unwrap();
            stream.set_nodelay(true).unwrap();
            let protocol = http1::Builder::new();
            tokio::spawn(protocol.serve_connection(TokioIo::new(stream), service_fn(answer)));
        }
    })
}

fn announce(port: u16) {
    println!("{port}");
    thread::spawn(|| {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0);
    });
}
