//! Data and signals that reach a loop by two routes.

use super::{Version, names, twins};
use crate::Scenario;
use futures_util::future::{Either, select};
use reloop::sync::atomic::{AtomicU32, Ordering::SeqCst};
use reloop::sync::{Arc, Mutex};
use reloop::thread::{self, ThreadKind};
use reloop::{Context, Promise, Reactor, Result, time};
use std::time::Duration;

pub(super) fn all() -> Vec<[Scenario; 2]> {
    let rules = &["run-on-context-queues"];
    vec![
        twins(names!("write-overtakes-queue"), "out of order", rules, write_overtakes_queue),
        twins(names!("exit-before-stop"), "an early EOF", rules, exit_before_stop),
        twins(
            names!("missed-drain"),
            "nobody has completed",
            &["drain-on-transition"],
            missed_drain,
        ),
    ]
}

/// <https://github.com/netty/netty/issues/3887>
async fn write_overtakes_queue(reactor: Reactor, version: Version) -> Result<()> {
    struct Connection {
        context: Context,
        /// Senders hold this while they write, to keep their numbers in order.
        last_number: Mutex<u32>,
        queued: AtomicU32,
        wire: Mutex<Vec<u32>>,
    }

    let send = move |connection: Arc<Connection>| {
        let mut last_number = connection.last_number.lock().unwrap();
        *last_number += 1;
        let (number, is_on_loop) =
            (*last_number, thread::current().kind() == ThreadKind::EventLoop);
        if is_on_loop && (version == Version::Planted || connection.queued.load(SeqCst) == 0) {
            return connection.wire.lock().unwrap().push(number);
        }
        connection.queued.fetch_add(1, SeqCst);
        let own = connection.clone();
        connection.context.run_on_context(move || {
            own.wire.lock().unwrap().push(number);
            own.queued.fetch_sub(1, SeqCst);
        });
    };

    let (context, (last_number, queued, wire)) = (reactor.context(), Default::default());
    let connection = Arc::new(Connection { context: context.clone(), last_number, queued, wire });
    let shared = connection.clone();
    let from_worker = context.execute_blocking(move || send(shared));
    send(connection.clone());
    from_worker.await?;
    let wire = context.spawn(async move { connection.wire.lock().unwrap().clone() }).await?;
    assert_eq!(wire, [1, 2], "the peer read the writes out of order");
    Ok(())
}

/// <https://github.com/actix/actix-net/pull/945>
async fn exit_before_stop(reactor: Reactor, version: Version) -> Result<()> {
    let (worker, acceptor) = (reactor.new_context(), reactor.new_context());
    let ((close_inbox, inbox_closed), (send_stop, stop)) = (worker.promise(), worker.promise());
    let (respond, response) = reactor.context().promise();
    let serving = worker.spawn(async move {
        let request = async {
            time::sleep(Duration::from_millis(50)).await;
            respond.complete("200 OK")
        };
        match select(stop, inbox_closed).await {
            Either::Left((command, _)) => command?,
            Either::Right(_) if version == Version::Planted => return Ok(()),
            Either::Right((_, stop)) => stop.await?,
        }
        request.await
    });
    acceptor.run_on_context(move || _ = close_inbox.complete(()));
    send_stop.complete(())?;
    assert!(response.await.is_ok(), "the client saw an early EOF");
    serving.await?
}

/// <https://github.com/eclipse-vertx/vert.x/issues/2162>
async fn missed_drain(reactor: Reactor, version: Version) -> Result<()> {
    struct Queue {
        is_full: bool,
        on_drain: Option<Promise<()>>,
    }

    let queue = Arc::new(Mutex::new(Queue { is_full: true, on_drain: None }));
    let shared = queue.clone();
    reactor.new_context().run_on_context(move || {
        let mut queue = shared.lock().unwrap();
        queue.is_full = false;
        queue.on_drain.take().into_iter().for_each(|handler| _ = handler.complete(()));
    });
    if !queue.lock().unwrap().is_full {
        return Ok(());
    }
    let (handler, drained) = reactor.context().promise();
    match &mut *queue.lock().unwrap() {
        Queue { is_full: false, .. } if version == Version::Fixed => handler.complete(())?,
        Queue { on_drain, .. } => *on_drain = Some(handler),
    }
    drained.await
}
