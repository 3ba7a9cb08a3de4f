//! Mutiny's operators, and SmallRye's contexts.

use crate::http::OnDrop;
use crate::oracle::Observed;
use crate::oracle::bench::{Bench, awaited_on, on};
use crate::oracle::watch::{LOCAL, Place, both, each, kind, local};
use crate::support::ms;
use reloop::dispatch::{Executor, Hop};
use reloop::thread;
use serde_json::json;

cases!(
    uni_runs_once_per_subscription,
    run_subscription_on_moves_upstream,
    emit_on_moves_downstream,
    rejection_fails_the_uni,
    uni_await_refused_before_subscribing,
    uni_await_timeout_cancels,
    locals_need_a_duplicate,
    get_or_create_keeps_a_duplicate,
    worker_pool_carries_context,
);

/// A future that notes where it is polled.
fn source(bench: &Bench) -> impl Future<Output = ()> + Send + use<> {
    let mark = bench.places.marks();
    async move { mark() }
}

fn uni_runs_once_per_subscription(bench: &Bench) -> Observed {
    let (first, second) = (source(bench), source(bench));
    let runs = bench.places.now().len();
    bench.root().spawn(first).into_completion().wait()?;
    thread::block_on(second)?;
    Ok(json!({"runs_before_subscribing": runs, "threads": each(&bench.places.now(), Place::kind)}))
}

fn run_subscription_on_moves_upstream(bench: &Bench) -> Observed {
    let moved = source(bench).run_on(Executor::Worker);
    let downstream = awaited_on(&bench.root(), async || moved.await.map(|()| Place::here()))?;
    Ok(json!({"upstream": bench.places.one().kind(), "downstream": downstream.kind()}))
}

fn emit_on_moves_downstream(bench: &Bench) -> Observed {
    let source = source(bench);
    let downstream =
        awaited_on(&bench.root(), || source.emit_on(Executor::Worker, |()| Place::here()))?;
    Ok(json!({"upstream": bench.places.one().kind(), "downstream": downstream.kind()}))
}

fn rejection_fails_the_uni(bench: &Bench) -> Observed {
    let (context, pool) = (bench.root(), bench.reactor.worker_pool("closed", 1)?);
    pool.close();
    let (closed, also_closed) = (Executor::Pool(pool.clone()), Executor::Pool(pool));
    Ok(json!({
        "run_subscription_on": kind(awaited_on(&context, || async {}.run_on(closed))),
        "emit_on": kind(awaited_on(&context, || async {}.emit_on(also_closed, drop))),
    }))
}

fn uni_await_refused_before_subscribing(bench: &Bench) -> Observed {
    let source = source(bench);
    let awaited = on(&bench.root(), || kind(source.wait_at_most(ms(1000))))?;
    Ok(json!({"await": awaited, "runs": bench.places.now().len()}))
}

fn uni_await_timeout_cancels(bench: &Bench) -> Observed {
    let guard = OnDrop(bench.log.adds(()));
    let never = async move {
        let _guard = guard;
        std::future::pending::<()>().await;
    };
    Ok(json!({"await": kind(never.wait_at_most(ms(10))), "cancelled": !bench.log.now().is_empty()}))
}

fn locals_need_a_duplicate(bench: &Bench) -> Observed {
    let (root, each) =
        (bench.root(), || [kind(LOCAL.get()), kind(LOCAL.put("set")), kind(LOCAL.remove())]);
    Ok(
        json!({"root": on(&root, each)?, "no_context": each(), "duplicate": on(&root.duplicate(), each)?}),
    )
}

fn get_or_create_keeps_a_duplicate(bench: &Bench) -> Observed {
    let duplicate = bench.with_local("set")?;
    let created = duplicate.duplicate();
    Ok(json!({
        "root_is_duplicated": bench.root().to_duplicate().is_duplicate(),
        "get_or_create_is_same": duplicate.to_duplicate() == duplicate,
        "create_is_same": created == duplicate,
        "local_in_created": local(&created),
    }))
}

fn worker_pool_carries_context(bench: &Bench) -> Observed {
    let context = bench.with_local("set")?;
    let task = awaited_on(&context, || async { Place::here() }.run_on(Executor::Worker))?;
    Ok(both(task.seen(), json!({"same_context": task.is_on(&context)})))
}
