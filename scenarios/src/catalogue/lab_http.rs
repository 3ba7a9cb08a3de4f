//! The lab's endpoints, each asked once over HTTP.

use crate::Scenario;
use crate::lab::{self, Answer, TAG_HEADER};
use futures_util::future::try_join_all;
use reloop::http::{Client, Request, ResponseExt};
use reloop::{Reactor, Result, probe};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const TAG: &str = "tag-1";

pub(super) fn scenarios() -> Vec<Scenario> {
    const REST: &[&str] = &["dispatch-rest", "request-duplicate"];
    const FILTERS: &[&str] = &["filter-threads", "locals-follow-context"];
    let all = [
        Scenario::rule("lab-dispatch-worker", REST, worker),
        Scenario::rule("lab-dispatch-event-loop", REST, event_loop),
        Scenario::rule("lab-dispatch-virtual", REST, virtual_thread),
        Scenario::rule("lab-transactional", &["rest-transactional-ignored"], transactional),
        Scenario::rule("lab-event-loops", &["quarkus-instance-per-loop"], event_loops),
        Scenario::rule("lab-await-event-loop", &["uni-await-refused"], await_on_a_loop),
        Scenario::rule("lab-await-virtual", &["uni-await-refused"], await_on_a_virtual_thread),
        Scenario::rule("lab-execute-blocking", &["ordered-blocking-serial"], execute_blocking),
        Scenario::rule("lab-context-filter", FILTERS, filter),
        Scenario::rule("lab-context-pre-matching", FILTERS, pre_matching),
        Scenario::rule("lab-context-hop", &["uni-thread-operators", "locals-follow-context"], hop),
        Scenario::rule("lab-context-root", &["locals-refused-on-root"], root),
        Scenario::rule("lab-cpu", REST, cpu),
        Scenario::rule("lab-quote", &["request-duplicate", "bus-recipient-failure"], quote),
    ];
    all.map(|scenario| scenario.with(|sim| sim.loops(2).seeds(32))).into()
}

struct Visit {
    origin: String,
    client: Client,
}

impl Visit {
    async fn to(reactor: &Reactor) -> Result<Self> {
        let server = lab::listen(reactor, 0, lab::routes().build()?).await?;
        Ok(Self { origin: format!("http://{}", server.local_addr()), client: Client::new() })
    }

    async fn get(&self, path: &str, status: u16) -> Result<Value> {
        let request = Request::get(format!("{}{path}", self.origin)).header(TAG_HEADER, TAG);
        let response = self.client.send(request.body(())?).await?;
        assert_eq!(response.status(), status, "{path}");
        probe::note("status", status);
        response.json()
    }

    /// The answer of an endpoint that must run on a thread of `kind`, and on a duplicate.
    async fn answer(&self, path: &str, kind: &str) -> Result<Answer> {
        let answer: Answer =
            serde_json::from_value(self.get(path, 200).await?).map_err(reloop::Error::other)?;
        assert_eq!((&*answer.thread.kind, answer.thread.duplicated), (kind, true), "{path}");
        assert!(answer.thread.name.starts_with(kind), "{:?}", answer.thread);
        Ok(answer)
    }
}

async fn all_on(reactor: Reactor, kind: &str, paths: &[&str]) -> Result<()> {
    let visit = Visit::to(&reactor).await?;
    for path in paths {
        assert_eq!(visit.answer(path, kind).await?.result, "done");
    }
    Ok(())
}

async fn refused(reactor: Reactor, path: &str, words: &'static str) -> Result<()> {
    let body = Visit::to(&reactor).await?.get(path, 500).await?;
    assert!(body["error"].as_str().is_some_and(|error| error.contains(words)), "{body}");
    probe::note("error", words);
    Ok(())
}

async fn worker(reactor: Reactor) -> Result<()> {
    all_on(reactor, "worker", &["/dispatch/sync", "/dispatch/blocking-uni"]).await
}

async fn event_loop(reactor: Reactor) -> Result<()> {
    all_on(reactor, "event-loop", &["/dispatch/uni", "/dispatch/non-blocking"]).await
}

async fn virtual_thread(reactor: Reactor) -> Result<()> {
    all_on(reactor, "virtual", &["/dispatch/virtual", "/dispatch/virtual-uni"]).await
}

async fn transactional(reactor: Reactor) -> Result<()> {
    refused(reactor, "/dispatch/transactional-uni", "cannot start a blocking transaction").await
}

async fn event_loops(reactor: Reactor) -> Result<()> {
    let visit = Visit::to(&reactor).await?;
    let answers = try_join_all((0..24).map(|_| visit.answer("/event-loops/current", "event-loop")));
    let names = BTreeSet::from_iter(answers.await?.into_iter().map(|answer| answer.thread.name));
    assert!(names.len() <= 2, "{names:?}");
    probe::note("threads", Vec::from_iter(names).join(", "));
    Ok(())
}

async fn await_on_a_loop(reactor: Reactor) -> Result<()> {
    refused(reactor, "/await/event-loop", "cannot be blocked").await
}

async fn await_on_a_virtual_thread(reactor: Reactor) -> Result<()> {
    all_on(reactor, "virtual", &["/await/virtual"]).await
}

async fn execute_blocking(reactor: Reactor) -> Result<()> {
    let visit = Visit::to(&reactor).await?;
    for (path, peak) in [("/execute-blocking/ordered", 1), ("/execute-blocking/unordered", 2)] {
        assert_eq!(visit.answer(path, "event-loop").await?.result["peak"], peak, "{path}");
    }
    Ok(())
}

/// With `stays`, the filter must share the handler's thread. Without, it must be on a loop.
async fn tags(reactor: Reactor, stays: bool, cases: &[(&str, &str)]) -> Result<()> {
    let visit = Visit::to(&reactor).await?;
    for (path, kind) in cases {
        let Answer { thread, result } = visit.answer(&format!("/context/{path}"), kind).await?;
        assert_eq!(result["filter"]["name"] == thread.name, stays, "{result}");
        assert_eq!(result["filter"]["kind"], if stays { *kind } else { "event-loop" });
        assert_eq!(result["context_local"], TAG);
        assert_eq!(result["thread_local"].as_str(), stays.then_some(TAG));
        probe::note("context local", &result["context_local"]);
        probe::note("thread-local", &result["thread_local"]);
    }
    Ok(())
}

async fn filter(reactor: Reactor) -> Result<()> {
    tags(reactor, true, &["event-loop", "worker", "virtual"].map(|kind| (kind, kind))).await
}

async fn pre_matching(reactor: Reactor) -> Result<()> {
    let cases = [("pre-matching/worker", "worker"), ("pre-matching/virtual", "virtual")];
    tags(reactor, false, &cases).await
}

async fn hop(reactor: Reactor) -> Result<()> {
    tags(reactor, false, &[("hop", "worker")]).await
}

async fn root(reactor: Reactor) -> Result<()> {
    refused(reactor, "/context/root", "forbidden on a root context").await
}

async fn cpu(reactor: Reactor) -> Result<()> {
    let visit = Visit::to(&reactor).await?;
    let digest = visit.answer("/cpu/reactive", "event-loop").await?.result;
    assert_eq!(visit.answer("/cpu/worker", "worker").await?.result, digest);
    assert_eq!(visit.answer("/cpu/virtual", "virtual").await?.result, digest);
    probe::note("digest", digest);
    Ok(())
}

async fn quote(reactor: Reactor) -> Result<()> {
    lab::deploy_pricing(&reactor).await?;
    let Visit { origin, client } = Visit::to(&reactor).await?;
    let ask =
        |sku| client.post_json(format!("{origin}/quote"), &json!({"sku": sku, "quantity": 3}));
    let total = &ask("pear").await?.json::<Answer>()?.result["total_cents"];
    assert_eq!(*total, 135);
    probe::note("total", total);
    assert_eq!(ask("fig").await?.status(), 404);
    Ok(())
}
