//! `filter-threads`.

use super::Site;
use reloop::http::{Filter, Group, Head, Rejection, Route, Router, Server, StatusCode};
use reloop::{ContextLocal, Error, Reactor, Result, thread};

static TRAIL: ContextLocal<String> = ContextLocal::new("trail");

fn leave(name: &'static str) -> impl Fn(&mut Head) -> Result<()> {
    move |_| {
        let trail = TRAIL.get()?.unwrap_or_default();
        TRAIL.put(format!("{trail}{name} on {}; ", thread::current().kind()))
    }
}

#[reloop_sim::test(seeds = 8)]
async fn each_kind_runs_in_its_turn_and_on_its_thread(_: Reactor) -> Result<()> {
    let route = Route::get("/a", |_| TRAIL.get().map(Option::unwrap_or_default));
    let group = Group::new("").route(route.filter(Filter::new(leave("route"))));
    let router = Router::new()
        .group(group.filter(Filter::new(leave("group"))))
        .filter(Filter::non_blocking(leave("non-blocking")))
        .filter(Filter::pre_matching(leave("pre-matching")));
    assert_eq!(
        Site::with(Server::builder(), router).await?.get("/a").await?,
        "200 pre-matching on event-loop; non-blocking on event-loop; \
         group on worker; route on worker; "
    );
    Ok(())
}

#[reloop_sim::test(seeds = 4)]
async fn a_filter_can_reroute_or_refuse(_: Reactor) -> Result<()> {
    let refuse = |_: &mut Head| Err(Error::from(Rejection::new(StatusCode::FORBIDDEN, "no")));
    let guarded = |path| Route::get(path, |_| -> String { unreachable!("the filter refused") });
    let router = Router::new()
        .route(guarded("/early").filter(Filter::non_blocking(refuse)))
        .route(guarded("/late").filter(Filter::new(refuse)))
        .filter(Filter::pre_matching(|head| {
            if head.uri == "/old" {
                head.uri = "/ping".parse().map_err(Error::other)?;
            }
            Ok(())
        }));
    let site = Site::with(Server::builder(), router).await?;
    assert_eq!(site.get("/old").await?, "200 pong");
    assert_eq!(site.get("/early").await?, r#"403 {"error":"no"}"#);
    assert_eq!(site.get("/late").await?, r#"403 {"error":"no"}"#);
    Ok(())
}

#[test]
fn a_filter_out_of_turn_is_a_build_error() {
    let refusal = |second: Filter| {
        let router = Router::new().filter(Filter::new(leave("first")));
        router.route(Route::get("/a", |_| ()).filter(second)).build().unwrap_err().to_string()
    };
    assert_eq!(
        refusal(Filter::non_blocking(leave("second"))),
        "route `GET /a`: a non-blocking filter must be executed before any ordinary filter"
    );
    assert!(refusal(Filter::pre_matching(leave("second"))).ends_with("add it to the router"));
}
