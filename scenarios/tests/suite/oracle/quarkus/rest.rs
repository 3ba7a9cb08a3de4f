//! REST dispatch and filters, over HTTP. A row of the lab's table asks the lab's own endpoint.

use super::built;
use crate::dispatch::{marks, router};
use crate::oracle::Observed;
use crate::oracle::bench::{Bench, awaited_on};
use crate::oracle::watch::{LOCAL, Overlap, Place, both, distinct, each};
use crate::support::ms;
use futures_util::future::try_join_all;
use reloop::dispatch::{Executor, Hop, Returned};
use reloop::http::{
    Body, Client, Filter, Head, Json, Request, RequestExt, Response, ResponseExt, Route, Router,
};
use reloop::{Context, Result, time};
use reloop_scenarios::lab::{self, TAG_HEADER};
use serde_json::{Value, json};

cases!(
    rest_sync = |bench| from_lab(bench, "/dispatch/sync"),
    rest_uni = |bench| from_lab(bench, "/dispatch/uni"),
    rest_blocking_uni = |bench| from_lab(bench, "/dispatch/blocking-uni"),
    rest_non_blocking = |bench| from_lab(bench, "/dispatch/non-blocking"),
    rest_virtual = |bench| from_lab(bench, "/dispatch/virtual"),
    rest_virtual_uni = |bench| from_lab(bench, "/dispatch/virtual-uni"),
    rest_cpu_reactive = |bench| from_lab(bench, "/cpu/reactive"),
    rest_cpu_worker = |bench| from_lab(bench, "/cpu/worker"),
    rest_cpu_virtual = |bench| from_lab(bench, "/cpu/virtual"),
    rest_await_virtual = |bench| from_lab(bench, "/await/virtual"),
    rest_await_event_loop = |bench| refused(bench, "/await/event-loop", "cannot be blocked"),
    rest_transactional_uni = |bench| refused(
        bench,
        "/dispatch/transactional-uni",
        "cannot start a blocking transaction"
    ),
    rest_execute_blocking_ordered = |bench| two_tasks(bench, "/execute-blocking/ordered"),
    rest_execute_blocking_unordered = |bench| two_tasks(bench, "/execute-blocking/unordered"),
    rest_connections_spread_over_loops,
    filter_then_event_loop = |bench| tagged(bench, "/context/event-loop"),
    filter_then_worker = |bench| tagged(bench, "/context/worker"),
    filter_then_virtual = |bench| tagged(bench, "/context/virtual"),
    filter_then_hop = |bench| tagged(bench, "/context/hop"),
    pre_matching_filter_then_worker = |bench| tagged(bench, "/context/pre-matching/worker"),
    pre_matching_filter_then_virtual = |bench| tagged(bench, "/context/pre-matching/virtual"),
    rest_virtual_app_sync = |bench| marked(bench, plain(bench), "//V"),
    rest_virtual_app_uni = |bench| marked(bench, uni(bench), "//V"),
    rest_virtual_app_blocking_uni = |bench| marked(bench, uni(bench), "B//V"),
    rest_virtual_app_non_blocking = |bench| marked(bench, plain(bench), "N//V"),
    rest_virtual_blocking = |bench| marked(bench, plain(bench), "VB//"),
    rest_blocking_class_uni = |bench| marked(bench, uni(bench), "/B/"),
    rest_blocking_class_non_blocking = |bench| marked(bench, plain(bench), "N/B/"),
    rest_blocking_class_non_blocking_virtual = |bench| marked(bench, plain(bench), "NV/B/"),
    rest_transactional = |bench| marked(bench, plain(bench), "T//"),
    rest_completion_stage = |bench| marked(bench, endpoint(bench, completion), "//"),
    rest_multi = |bench| marked(bench, endpoint(bench, chunks), "//"),
    rest_await_worker,
    rest_local_on_root,
    rest_workers_overlap = |bench| three_at_once(bench, ""),
    rest_virtual_threads_overlap = |bench| three_at_once(bench, "V"),
    non_blocking_filter_then_worker,
    filter_order,
    worker_pool_copies_request_context,
    invalid_rest_blocking_and_non_blocking = |bench| built(router(plain(bench), "BN//").build()),
    invalid_rest_non_blocking_and_virtual = |bench| built(router(plain(bench), "NV//").build()),
    invalid_rest_conflicting_application = |bench| built(router(plain(bench), "//BN").build()),
    invalid_filter_non_blocking_last = |bench| after(bench, Filter::new(|_| Ok(()))),
    invalid_filter_non_blocking_after_pre_matching =
        |bench| after(bench, Filter::pre_matching(|_| Ok(()))),
);

/// Asks for all the paths at once. Gives each status, and each body that is JSON.
fn get_all(bench: &Bench, router: Router, paths: &[&str]) -> Result<Vec<(u16, Value)>> {
    let (app, reactor) = (router.profile(bench.profile).build()?, bench.reactor.clone());
    let paths = Vec::from_iter(paths.iter().map(ToString::to_string));
    awaited_on(&bench.root(), async move || {
        let address = lab::listen(&reactor, 0, app).await?.local_addr();
        let get = async |path| {
            let request = Request::get(format!("http://{address}{path}")).header(TAG_HEADER, "set");
            let response = Client::new().send(request.body(())?).await?;
            Ok((response.status().as_u16(), response.json().unwrap_or_default()))
        };
        try_join_all(paths.iter().map(get)).await
    })
}

fn get(bench: &Bench, router: Router, path: &str) -> Result<(u16, Value)> {
    Ok(get_all(bench, router, &[path])?.remove(0))
}

fn lab_answer((status, answer): &(u16, Value)) -> Value {
    let (thread, result) = (&answer["thread"], &answer["result"]);
    json!({
        "status": status,
        "thread": thread["kind"],
        "duplicated": thread["duplicated"],
        "thread_name": thread["name"],
        "thread_prefix": thread["name"].as_str().map(|name| name.trim_end_matches(char::is_numeric)),
        "result": result,
        "digest": result,
    })
}

fn from_lab(bench: &Bench, path: &str) -> Observed {
    Ok(lab_answer(&get(bench, lab::routes(), path)?))
}

/// A filter's body that notes its place.
fn noting(bench: &Bench) -> impl Fn(&mut Head) -> Result<()> + use<> {
    let mark = bench.places.marks();
    move |_| {
        mark();
        Ok(())
    }
}

fn failure((status, body): (u16, Value), words: &str) -> Value {
    let matches = body["error"].as_str().map(|error| error.contains(words));
    json!({
        "status": status,
        "entered": body.get("result").is_some(),
        "error": matches.map(|_| "refused"),
        "message_matches": matches,
    })
}

/// An error does not say which thread gave it, so an ordinary filter does.
fn refused(bench: &Bench, path: &str, words: &str) -> Observed {
    let response = get(bench, lab::routes().filter(Filter::new(noting(bench))), path)?;
    Ok(both(failure(response, words), bench.places.one().seen()))
}

fn two_tasks(bench: &Bench, path: &str) -> Observed {
    let seen = from_lab(bench, path)?;
    let tasks = seen["result"]["tasks"].as_array().unwrap();
    let more = json!({
        "peak": seen["result"]["peak"],
        "task_threads": each(tasks, |task| task["kind"].clone()),
        "tasks_duplicated": tasks.iter().all(|task| task["duplicated"] == true),
    });
    Ok(both(seen, more))
}

fn statuses(responses: &[(u16, Value)]) -> Value {
    let mut statuses = Vec::from_iter(responses.iter().map(|(status, _)| *status));
    statuses.dedup();
    json!({"statuses": statuses})
}

fn rest_connections_spread_over_loops(bench: &Bench) -> Observed {
    let responses = get_all(bench, lab::routes(), &["/event-loops/current"; 24])?;
    let loops = distinct(responses.iter().map(|(_, answer)| &answer["thread"]["name"]));
    Ok(both(both(lab_answer(&responses[0]), statuses(&responses)), json!({"loops_used": loops})))
}

fn tagged(bench: &Bench, path: &str) -> Observed {
    let seen = from_lab(bench, path)?;
    let result = &seen["result"];
    let more = json!({
        "filter_thread": result["filter"]["kind"],
        "same_thread": result["filter"]["name"] == seen["thread_name"],
        "local": result["context_local"],
        "thread_local": result["thread_local"].as_str().unwrap_or("absent"),
    });
    Ok(both(seen, more))
}

/// A route at `/` that notes its place, and returns what `finish` does.
fn endpoint<R: Returned<Response, S>, S>(
    bench: &Bench,
    finish: impl Fn() -> R + Send + Sync + 'static,
) -> Route {
    let mark = bench.places.marks();
    Route::get("/", move |_| {
        mark();
        finish()
    })
}

fn plain(bench: &Bench) -> Route {
    endpoint(bench, || "done")
}

fn uni(bench: &Bench) -> Route {
    endpoint(bench, || async { "done" })
}

fn completion() -> reloop::Completion<&'static str> {
    reloop::spawn(async { "done" }).into_completion()
}

fn chunks() -> Body {
    Body::from_stream(futures_util::stream::iter([Ok("done")]))
}

fn marked(bench: &Bench, route: Route, levels: &str) -> Observed {
    let (status, result) = get(bench, router(route, levels), "/")?;
    Ok(both(bench.places.one().seen(), json!({"status": status, "result": result})))
}

fn rest_await_worker(bench: &Bench) -> Observed {
    let wait = || time::sleep(ms(10)).wait_at_most(ms(20_000)).map(|()| Json("done"));
    marked(bench, endpoint(bench, wait), "//")
}

/// The lab's `/context/root`, but with a mark on the root.
fn rest_local_on_root(bench: &Bench) -> Observed {
    let mark = bench.places.marks();
    let write = move |_| {
        let mark = mark.clone();
        Context::current().unwrap().root().spawn(async move {
            mark();
            LOCAL.put("set")
        })
    };
    let response = get(bench, Router::new().route(Route::get("/", write)), "/")?;
    Ok(both(failure(response, "root"), bench.places.one().seen()))
}

fn three_at_once(bench: &Bench, letters: &str) -> Observed {
    let overlap = Overlap::new(3, 3);
    let jobs = overlap.clone();
    let route =
        Route::get("/{job}", move |r| r.param("job").map(|job| jobs.run(job)).map(|()| "done"));
    let router = Router::new().route(marks(letters).fold(route, Route::mark));
    Ok(both(statuses(&get_all(bench, router, &["/1", "/2", "/3"])?), overlap.seen()))
}

fn non_blocking_filter_then_worker(bench: &Bench) -> Observed {
    reloop::thread_local!(static WORD: std::cell::Cell<&'static str> = "absent".into());
    let note = noting(bench);
    let set = Filter::non_blocking(move |head| {
        WORD.set("set");
        LOCAL.put("set").and(note(head))
    });
    let route = endpoint(bench, || Json(WORD.get())).filter(set);
    let (status, thread_local) = get(bench, Router::new().route(route), "/")?;
    let [filter, handler] = &bench.places.first(2)[..] else { unreachable!() };
    let seen = json!({
        "status": status,
        "filter_thread": filter.kind(),
        "same_thread": filter.thread == handler.thread,
        "thread_local": thread_local,
    });
    Ok(both(handler.seen(), seen))
}

fn filter_order(bench: &Bench) -> Observed {
    let named = |name| {
        let (log, note) = (bench.log.adds(name), noting(bench));
        move |head: &mut Head| note(head).map(|()| log())
    };
    let router = Router::new()
        .route(Route::get("/", |_| "done"))
        .filter(Filter::non_blocking(named("non-blocking")))
        .filter(Filter::new(named("ordinary")))
        .filter(Filter::pre_matching(named("pre-matching")));
    get(bench, router, "/")?;
    Ok(json!({"order": bench.log.now(), "threads": each(&bench.places.now(), Place::kind)}))
}

fn worker_pool_copies_request_context(bench: &Bench) -> Observed {
    let mark = bench.places.marks();
    let submit = move || {
        let mark = mark.clone();
        async move {
            LOCAL.put("set")?;
            async move { mark() }.run_on(Executor::Worker).await
        }
    };
    get(bench, Router::new().route(endpoint(bench, submit)), "/")?;
    let [handler, task] = &bench.places.first(2)[..] else { unreachable!() };
    Ok(both(task.seen(), json!({"same_context": task.context == handler.context})))
}

/// Builds a router with a non-blocking filter after `first`.
fn after(bench: &Bench, first: Filter) -> Observed {
    let router = Router::new().route(plain(bench)).filter(first);
    built(router.filter(Filter::non_blocking(|_| Ok(()))).build())
}
