//! W7: a service of other people's crates. These are tests, since `cargo reloop` builds only those.

fn main() {}

#[cfg(test)]
mod tests {
    use common::rate;
    use dashmap::DashMap;
    use reloop_sim::Sim;
    use std::process::Command;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    use std::time::Duration;

    /// reqwest makes two calls at once to axum, on two workers. Each blocks for 30 ms.
    fn service(is_racy: bool) {
        let state = Arc::new((DashMap::new(), AtomicU32::new(0)));
        let own = state.clone();
        let charge = move || {
            let (seen, charges) = &*own;
            let is_first = if is_racy {
                let is_new = !seen.contains_key(&1);
                is_new.then(|| seen.insert(1, ())).is_some()
            } else {
                seen.insert(1, ()).is_none()
            };
            std::thread::sleep(Duration::from_millis(30));
            charges.fetch_add(is_first.into(), SeqCst);
        };
        let handler = move || {
            let charging = tokio::task::spawn_blocking(charge.clone());
            async { charging.await.unwrap() }
        };
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(2).enable_all().build().unwrap().block_on(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}/", listener.local_addr().unwrap());
            let app = axum::Router::new().route("/", axum::routing::post(handler));
            tokio::spawn(axum::serve(listener, app).into_future());
            let client = reqwest::Client::builder().no_proxy().build().unwrap();
            let both =
                async { tokio::try_join!(client.post(&url).send(), client.post(&url).send()) };
            let (one, two) =
                tokio::time::timeout(Duration::from_secs(5), both).await.unwrap().unwrap();
            assert!(one.status().is_success() && two.status().is_success());
        });
        assert_eq!(state.1.load(SeqCst), 1, "charged twice");
    }

    fn sim() -> Sim {
        Sim::new().jobs(1).native(false).ignore_variables()
    }

    /// Each batch has a process of its own, so that all it costs is counted.
    #[test]
    fn w7() {
        rate("W7 Reloop", |seeds| {
            let mut test = Command::new(std::env::current_exe().unwrap());
            test.args(["--exact", "tests::service_alone", "--ignored"]);
            test.env("RELOOP_SEEDS", format!("{}..{}", seeds.start + 1, seeds.end + 1));
            assert!(test.output().unwrap().status.success());
        });
    }

    #[test]
    #[ignore = "the test above runs it"]
    fn service_alone() {
        Sim::new().jobs(1).native(false).seeds(1).run_fn(|| service(false));
    }

    #[test]
    fn w7_natively() {
        rate("W7 natively", |runs| runs.for_each(|_| service(false)));
    }

    /// It needs the hooks.
    #[test]
    fn seeds_to_find_its_race() {
        let mut counts = Vec::from_iter((0..21).map(|trial| {
            let first = trial * 100_000;
            let sim = sim().seed_range(first..first + 10_000).shrink_limit(Duration::ZERO);
            sim.try_run_fn(|| service(true)).unwrap_err().seed().unwrap() - first + 1
        }));
        counts.sort();
        println!(
            "| the race in W7 | a median of {} seeds | {} to {} |",
            counts[10], counts[0], counts[20]
        );
    }
}
