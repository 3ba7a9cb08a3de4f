//! `/await`, `/execute-blocking` and `/cpu`: waiting and working, on each kind of thread.

use super::{Answer, Overlap, Place, answer, probed};
use reloop::dispatch::{Hop, Mark};
use reloop::http::{Group, Json, Route};
use reloop::{Context, Error, Result, probe, thread, time};
use serde_json::json;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use std::time::Duration;

const TASK_TIME: Duration = Duration::from_millis(200);

pub(super) fn awaits() -> Group {
    let wait = |path, label| {
        Route::get(path, move |_| {
            probe::mark(label);
            let soon = async {
                time::sleep(Duration::from_millis(10)).await;
                "done"
            };
            soon.wait_at_most(Duration::from_secs(5)).map(answer)
        })
    };
    Group::new("/await")
        .route(wait("/event-loop", "event-loop").mark(Mark::NonBlocking))
        .route(wait("/virtual", "virtual").mark(Mark::VirtualThread))
}

pub(super) fn execute_blocking() -> Group {
    Group::new("/execute-blocking")
        .route(Route::get("/ordered", |_| two_tasks(true)))
        .route(Route::get("/unordered", |_| two_tasks(false)))
}

async fn two_tasks(ordered: bool) -> Result<Json<Answer>> {
    let context = Context::current().ok_or_else(|| Error::other("no context"))?;
    let overlap = Arc::<Overlap>::default();
    let tasks = [1, 2].map(|number| {
        let overlap = overlap.clone();
        let task = move || {
            let _busy = probe::track(if ordered { "ordered" } else { "unordered" });
            overlap.start();
            thread::sleep(TASK_TIME);
            overlap.hold_until(|seen| ordered || seen.peak == 2);
            overlap.finish(number);
            Place::here()
        };
        if ordered {
            context.execute_blocking(task)
        } else {
            context.execute_blocking_unordered(task)
        }
    });
    let tasks = context.all(tasks).await?;
    Ok(answer(json!({ "peak": overlap.seen().peak, "tasks": tasks })))
}

pub(super) fn cpu() -> Group {
    let hash = |label| probed(label, format!("{:x}", Sha256::digest("reloop")));
    Group::new("/cpu")
        .route(Route::get("/reactive", move |_| async move { hash("reactive") }))
        .route(Route::get("/worker", move |_| hash("worker")))
        .route(Route::get("/virtual", move |_| hash("virtual")).mark(Mark::VirtualThread))
}
