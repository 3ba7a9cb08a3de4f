//! `dispatch-rest`, `rest-transactional-ignored` and `rest-hop-unordered`.

use super::{marks, router, verdict};
use crate::http::Site;
use reloop::dispatch::{Mark, Profile};
use reloop::http::{Route, Router};
use reloop::sync::{Arc, Barrier};
use reloop::thread::ThreadKind;
use reloop::{Reactor, Result};

fn synchronous() -> Route {
    Route::get("/a", |_| ())
}

fn asynchronous() -> Route {
    Route::get("/a", |_| async {})
}

fn decide_for(profile: Profile, route: Route, levels: &str) -> String {
    verdict(router(route, levels).profile(profile).build().map(|app| app.table().clone()))
}

#[track_caller]
fn whatever_the_signature(cases: &[&str], expected: &str) {
    for levels in cases {
        for route in [synchronous(), asynchronous()] {
            assert_eq!(decide_for(Profile::LATEST, route, levels), expected, "{levels}");
        }
    }
}

#[test]
fn row_1_conflicting_application_marks_are_refused() {
    whatever_the_signature(
        &["//BN", "//BV", "N//NV"],
        "route `GET /a`: the application has multiple conflicting marks; \
         keep one of blocking, non-blocking and virtual-thread",
    );
}

#[test]
fn row_2_blocking_and_non_blocking_at_one_level_are_refused() {
    let both = "marked both blocking and non-blocking";
    whatever_the_signature(&["BN//", "BNV/B/"], &format!("route `GET /a`: it is {both}"));
    whatever_the_signature(&["/BN/"], &format!("route `GET /a`: its group is {both}"));
}

#[test]
fn row_3_a_non_blocking_route_outranks_a_blocking_group() {
    whatever_the_signature(&["N/B/", "NV/B/", "N/BV/", "N/B/V", "N/BN/"], "event-loop");
}

#[test]
fn row_4_non_blocking_with_virtual_is_refused() {
    whatever_the_signature(
        &["NV//", "N/V/", "V/N/", "/NV/"],
        "route `GET /a`: it is non-blocking, so it cannot also run on a virtual thread; \
         remove one mark",
    );
}

#[test]
fn row_5_a_virtual_application_outranks_non_blocking() {
    whatever_the_signature(&["N//V", "/N/V"], "virtual");
}

#[test]
fn row_6_non_blocking_stays_on_the_loop() {
    whatever_the_signature(&["N//", "/N/", "N//B"], "event-loop");
}

#[test]
fn row_7_virtual_outranks_blocking_and_the_application() {
    whatever_the_signature(&["V//", "/V/", "BV//", "B/V/", "V/B/", "V//N", "BV/N/"], "virtual");
}

#[test]
fn row_8_blocking_outranks_the_application() {
    whatever_the_signature(&["B//", "/B/", "B/N/", "B//V", "/B/N"], "worker");
}

#[test]
fn row_9_the_application_outranks_the_signature() {
    whatever_the_signature(&["//B"], "worker");
    whatever_the_signature(&["//N"], "event-loop");
    whatever_the_signature(&["//V"], "virtual");
}

#[test]
fn row_10_an_async_handler_stays_on_the_loop() {
    for levels in ["//", "T//", "/T/"] {
        assert_eq!(decide_for(Profile::LATEST, asynchronous(), levels), "event-loop");
    }
}

#[test]
fn row_11_any_other_goes_to_a_worker() {
    let app = Router::new().route(synchronous()).build().unwrap();
    assert_eq!(app.table().thread_of("GET /a"), Some(ThreadKind::Worker));
}

#[test]
fn before_3_35_a_blocking_transaction_meant_a_worker() {
    let on = |minor, levels| decide_for(Profile::quarkus(3, minor), asynchronous(), levels);
    assert_eq!([on(34, "T//"), on(34, "/T/"), on(34, "T//N")], ["worker"; 3]);
    assert_eq!([on(35, "T//"), on(34, "TN//"), on(34, "t//")], ["event-loop"; 3]);
}

/// Both tables are in `docs/dispatch.md`, as the diff that an upgrade gives.
#[test]
fn the_documented_upgrade_diff_is_true() {
    let table = |profile| {
        let pay = Route::post("/pay", |_| async {}).mark(marks("T").next().unwrap());
        let list = Route::get("/orders", |_| ());
        Router::new().route(list).route(pay).profile(profile).build().unwrap().table().to_string()
    };
    let (old, new) = (table(Profile::quarkus(3, 33)), table(Profile::LATEST));
    let line =
        |(old, new)| if old == new { format!(" {old}\n") } else { format!("-{old}\n+{new}\n") };
    let diff: String = old.lines().zip(new.lines()).map(line).collect();
    assert!(include_str!("../../../../docs/dispatch.md").contains(&diff), "{diff}");
}

#[reloop_sim::test(loops = 1, seeds = 16)]
async fn requests_of_one_server_block_side_by_side(_: Reactor) -> Result<()> {
    let everyone = Arc::new(Barrier::new(4));
    let meet = move |_| _ = everyone.wait();
    let on_virtual = Route::get("/v", meet.clone()).mark(Mark::VirtualThread);
    let site = Site::of([Route::get("/w", meet), on_virtual]).await?;
    let calls = ["/w", "/w", "/v", "/v"].map(|path| site.get(path));
    assert_eq!(futures_util::future::try_join_all(calls).await?, ["204 "; 4]);
    Ok(())
}
