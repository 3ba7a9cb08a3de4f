//! The Rust servers. Each has one thread for I/O and 20 workers, prints its port, and ends with
//! its standard input. `/` answers on the loop, and `/worker` on a worker.

use crate::Protocol;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use reloop::Reactor;
use reloop::http::{Route, Router, Server};
use reloop::net::tls::{Acceptor, Identity};
use std::sync::Arc;
use std::{io, process, thread};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinError, spawn_blocking};
use tokio_rustls::{TlsAcceptor, rustls};

const TEXT: &str = "Hello, World!";
const WORKERS: usize = 20;

pub fn reactor() -> Reactor {
    Reactor::builder().loops(1).workers(WORKERS).build().unwrap()
}

pub fn runtime() -> Runtime {
    Builder::new_current_thread().max_blocking_threads(WORKERS).enable_all().build().unwrap()
}

/// With the router, and every default limit and timeout.
pub fn reloop(protocol: Protocol) {
    let router = Router::new()
        .route(Route::get("/", |_| async { TEXT }))
        .route(Route::get("/worker", |_| TEXT));
    let app = router.build().unwrap();
    let server = if protocol.has_tls {
        let made = self_signed();
        let identity = Identity::from_pem(made.cert.pem(), made.signing_key.serialize_pem());
        Server::builder().tls(Acceptor::new(identity.unwrap()))
    } else {
        Server::builder()
    };
    let serve = |_| async {
        announce(server.listen("127.0.0.1:0", app).await.unwrap().local_addr().port());
        std::future::pending().await
    };
    reactor().run(serve).unwrap()
}

/// With no router and no timeout.
pub fn hyper(protocol: Protocol) {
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

    async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, protocol: Protocol) {
        let (stream, service) = (TokioIo::new(stream), service_fn(answer));
        _ = if protocol.is_http2 {
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
        } else {
            http1::Builder::new().serve_connection(stream, service).await
        };
    }

    let tls = rustls_acceptor();
    runtime().block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        announce(listener.local_addr().unwrap().port());
        loop {
            let (stream, _) = listener.accept().await.unwrap();
            stream.set_nodelay(true).unwrap();
            if protocol.has_tls {
                let handshake = tls.accept(stream);
                tokio::spawn(async move {
                    // wrk first opens a connection that it closes at once.
                    if let Ok(stream) = handshake.await {
                        serve(stream, protocol).await;
                    }
                });
            } else {
                tokio::spawn(serve(stream, protocol));
            }
        }
    })
}

fn self_signed() -> rcgen::CertifiedKey<rcgen::KeyPair> {
    rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap()
}

fn rustls_acceptor() -> TlsAcceptor {
    let made = self_signed();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    #[allow(deprecated, reason = "Reloop uses ring too")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(vec![made.cert.into()], key).unwrap();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Arc::new(config).into()
}

fn announce(port: u16) {
    println!("{port}");
    thread::spawn(|| {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0);
    });
}
