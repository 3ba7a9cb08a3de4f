//! `/context`: a filter keeps the request's tag in a context local and in a thread-local, and the
//! handler says which of them it can still see.

use super::{Answer, Place, probed};
use reloop::dispatch::{Executor, Hop, Mark};
use reloop::http::{Filter, Group, Head, Json, Request, Route};
use reloop::{Context, ContextLocal, Error, Result, probe};
use serde_json::json;
use std::cell::RefCell;

/// The header whose value the `/context` endpoints look for.
pub const TAG_HEADER: &str = "X-Request-Tag";

static TAG: ContextLocal<String> = ContextLocal::new("tag");
static FILTERED_ON: ContextLocal<Place> = ContextLocal::new("filtered on");
reloop::thread_local!(static THREAD_TAG: RefCell<Option<String>> = RefCell::new(None));

fn keep_tag(head: &mut Head) -> Result<()> {
    probe::mark("filter");
    let tag = head.headers.get(TAG_HEADER).map(|tag| String::from_utf8_lossy(tag.as_bytes()));
    let tag = tag.map_or("untagged".into(), String::from);
    THREAD_TAG.set(Some(tag.clone()));
    TAG.put(tag)?;
    FILTERED_ON.put(Place::here())
}

fn look(label: &'static str) -> Result<Json<Answer>> {
    // Taking it keeps this worker's next request from seeing it.
    let thread_local = THREAD_TAG.with_borrow_mut(Option::take);
    let (filter, context_local) = (FILTERED_ON.get()?, TAG.get()?);
    let seen =
        json!({"filter": filter, "context_local": context_local, "thread_local": thread_local});
    Ok(probed(label, seen))
}

async fn write_on_the_root(_: Request) -> Result<Json<Answer>> {
    let root = Context::current().ok_or_else(|| Error::other("no context"))?.root();
    let write = async {
        probe::mark("root");
        TAG.put("shared by every request".into()).map(|()| super::answer("written"))
    };
    root.spawn(write).await?
}

pub(super) fn pre_matching_filter() -> Filter {
    Filter::pre_matching(|head| {
        if head.uri.path().starts_with("/context/pre-matching/") { keep_tag(head) } else { Ok(()) }
    })
}

pub(super) fn routes() -> Group {
    let tagged = |route: Route| route.filter(Filter::new(keep_tag));
    let hop = |_| async { async { look("hop") }.run_on(Executor::Worker).await? };
    Group::new("/context")
        .route(tagged(Route::get("/event-loop", |_| async { look("event-loop") })))
        .route(tagged(Route::get("/worker", |_| look("worker"))))
        .route(tagged(Route::get("/virtual", |_| look("virtual")).mark(Mark::VirtualThread)))
        .route(Route::get("/pre-matching/worker", |_| look("worker")))
        .route(Route::get("/pre-matching/virtual", |_| look("virtual")).mark(Mark::VirtualThread))
        .route(tagged(Route::get("/hop", hop)))
        .route(Route::get("/root", write_on_the_root))
}
