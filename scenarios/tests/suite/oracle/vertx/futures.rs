use crate::oracle::Observed;
use crate::oracle::bench::{Bench, Model, flush, on};
use crate::oracle::watch::{Log, PLANTED, Place, kind, raise, state};
use crate::support::ms;
use reloop::{Completion, Context, Error, Result, thread};
use serde_json::json;

cases!(
    listener_runs_on_bound_context,
    listener_is_inline_on_same_loop,
    late_listener_is_inline,
    worker_listener_is_inline_only_in_handlers,
    unbound_listener_runs_inline_on_completer,
    combined_listener_runs_inline_on_completer,
    chain_keeps_outer_context,
    throwing_mapper_fails_the_chain,
    promise_completes_once,
    unheard_failure_is_silent,
    listeners_run_in_attach_order,
    combinators_on_failure = |bench| combinators(bench, |name| Err(Error::other(name))),
    combinators_on_success = |bench| combinators(bench, |_| Ok(())),
    timeout_cancels_nothing,
);

fn listen<T: Send + 'static>(places: &Log<Place>, completion: Completion<T>) {
    let mark = places.marks();
    completion.on_complete(move |_| mark());
}

fn listener_runs_on_bound_context(bench: &Bench) -> Observed {
    let (owner, places) = (bench.root(), bench.places.clone());
    let task = owner.execute_blocking(|| {});
    on(&bench.root(), move || listen(&places, task))?;
    let place = bench.places.one();
    Ok(json!({"on_owner": place.is_on(&owner), "thread": place.kind()}))
}

/// A closure that completes a promise of `owner`, and says whether the listener ran inside that.
fn completes_inline(bench: &Bench, owner: &Context) -> impl FnOnce() -> bool + use<> {
    let (own, (promise, completion)) = (Log::default(), owner.promise());
    listen(&own, completion.clone());
    listen(&bench.places, completion);
    move || {
        _ = promise.complete(());
        own.now().iter().any(|place| place.thread == thread::current())
    }
}

fn listener_is_inline_on_same_loop(bench: &Bench) -> Observed {
    let [owner, other_loop, same_loop] = [(); 3].map(|()| bench.root());
    Ok(json!({
        "same_context": on(&owner, completes_inline(bench, &owner))?,
        "same_loop": on(&same_loop, completes_inline(bench, &owner))?,
        "other_loop": on(&other_loop, completes_inline(bench, &owner))?,
        "always_on_owner": bench.places.first(3).iter().all(|place| place.is_on(&owner)),
    }))
}

fn late_listener_is_inline(bench: &Bench) -> Observed {
    let (context, log, listener) = (bench.root(), bench.log.clone(), bench.log.adds("listener"));
    let (promise, completion) = context.promise();
    promise.complete(())?;
    on(&context, move || {
        completion.on_complete(move |_| listener());
        log.add("caller");
    })?;
    Ok(json!({"order": bench.log.first(2)}))
}

fn worker_listener_is_inline_only_in_handlers(bench: &Bench) -> Observed {
    let (worker, _) = bench.deployed(Model::Worker)?;
    Ok(json!({
        "handler": on(&worker, completes_inline(bench, &worker))?,
        "blocking_task": worker.execute_blocking(completes_inline(bench, &worker)).wait()?,
    }))
}

fn unbound_listener_runs_inline_on_completer(bench: &Bench) -> Observed {
    let (promise, completion) = bench.reactor.context().promise();
    listen(&bench.places, completion);
    promise.complete(())?;
    let place = bench.places.one();
    Ok(json!({"thread": place.kind(), "has_context": place.context.is_some()}))
}

fn combined_listener_runs_inline_on_completer(bench: &Bench) -> Observed {
    let (listener, other) = (bench.root(), bench.root());
    let (promise, input) = other.promise();
    listen(&bench.places, listener.all([input]));
    promise.complete(())?;
    let place = bench.places.one();
    Ok(
        json!({"on_listeners_context": place.is_on(&listener), "on_inputs_context": place.is_on(&other)}),
    )
}

fn chain_keeps_outer_context(bench: &Bench) -> Observed {
    let (outer, inner) = (bench.root(), bench.root());
    let chain = outer.execute_blocking(|| {}).and_then(move |()| inner.execute_blocking(|| {}));
    listen(&bench.places, chain);
    Ok(json!({"on_outer": bench.places.one().is_on(&outer)}))
}

fn throwing_mapper_fails_the_chain(bench: &Bench) -> Observed {
    let source = bench.root().execute_blocking(|| {});
    Ok(
        json!({"mapped": kind(source.clone().map(|()| raise()).wait()), "source": kind(source.wait())}),
    )
}

fn promise_completes_once(bench: &Bench) -> Observed {
    let (promise, completion) = bench.root().promise();
    promise.complete(1)?;
    let (complete, fail) = (promise.complete(2), promise.fail(Error::other(PLANTED)));
    Ok(json!({
        "try_complete": complete.is_ok(),
        "try_fail": fail.is_ok(),
        "complete": kind(complete),
        "fail": kind(fail),
        "value": completion.wait()?,
    }))
}

fn unheard_failure_is_silent(bench: &Bench) -> Observed {
    let context = bench.root();
    bench.reports(&context, "reported");
    let (promise, completion) = context.promise::<()>();
    on(&context, move || promise.fail(Error::other(PLANTED)))??;
    drop(completion);
    flush(&context)?;
    Ok(json!({"reported": bench.log.now().len()}))
}

fn listeners_run_in_attach_order(bench: &Bench) -> Observed {
    let (context, first, third) = (bench.root(), bench.log.adds("first"), bench.log.adds("third"));
    bench.reports(&context, "reported");
    let (promise, completion) = context.promise();
    completion.clone().on_complete(move |_| first());
    completion.clone().on_complete(|_| raise());
    completion.on_complete(move |_| third());
    promise.complete(())?;
    flush(&context)?;
    Ok(json!({"order": bench.log.now()}))
}

/// Settles inputs b, a and c in turn, and notes each combinator's state after each.
fn combinators(bench: &Bench, result: fn(&'static str) -> Result<()>) -> Observed {
    let context = bench.root();
    let (promises, inputs): (Vec<_>, Vec<_>) = (0..3).map(|_| context.promise()).unzip();
    let (all, any) = (context.all(inputs.clone()), context.any(inputs.clone()));
    let join = context.join(inputs);
    let (mut alls, mut anys, mut joins) = (Vec::new(), Vec::new(), Vec::new());
    for (index, name) in [(1, "b"), (0, "a"), (2, "c")] {
        promises[index].settle(result(name))?;
        flush(&context)?;
        alls.push(state(&all));
        anys.push(state(&any));
        joins.push(state(&join));
    }
    Ok(json!({"all": alls, "any": anys, "join": joins}))
}

fn timeout_cancels_nothing(bench: &Bench) -> Observed {
    let task = bench.root().execute_blocking(bench.gate.holds());
    let limited = kind(task.clone().timeout(ms(10)).wait());
    bench.gate.open();
    Ok(json!({"limited": limited, "task": kind(task.wait())}))
}
