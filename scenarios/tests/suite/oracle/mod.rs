//! Each case that `model/oracle` recorded from real Vert.x and Quarkus, done again on Reloop.
//!
//! A case has its Java method's name. It only observes: the answer is in the recording.

/// Makes a test of each case: a function of that name, or `name = closure`.
macro_rules! cases {
    (@body $name:ident) => { $name };
    (@body $name:ident $body:expr) => { $body };
    ($($name:ident $(= $body:expr)?),* $(,)?) => {
        pub(in crate::oracle) const CASES: crate::oracle::Cases =
            &[$((stringify!($name), cases!(@body $name $($body)?))),*];

        mod case {
            $(#[test]
            fn $name() {
                crate::oracle::compare(super::CASES, stringify!($name));
            })*
        }
    };
}

mod bench;
mod differences;
mod quarkus;
mod recordings;
mod reference;
mod vertx;
mod watch;

use bench::Bench;
use reloop::{Error, Reactor, Result, thread};
use reloop_sim::{Hazard, Sim};
use serde_json::Value;

/// What a case saw, as a JSON object.
type Observed = Result<Value>;
type Cases = &'static [(&'static str, fn(&Bench) -> Observed)];

/// Natively two would wait out a default limit, and two would need threads that are never late.
const SIMULATED_ONLY: [&str; 4] = [
    "checker-defaults",
    "timeout-limits",
    "overrun-between-looks-is-missed",
    "short-handlers-do-not-add-up",
];

fn compare(cases: Cases, function: &str) {
    let &(_, body) = cases.iter().find(|(name, _)| *name == function).unwrap();
    let name = function.replace('_', "-");
    let recorded = Vec::from_iter(recordings::all().iter().filter(|case| case.name == name));
    assert!(!recorded.is_empty(), "no recording has a case called {name}");
    let observe = move || {
        recorded.iter().try_for_each(|case| {
            let observed = Bench::new(case).and_then(|bench| body(&bench))?;
            case.check(&observed).map_err(Error::other)
        })
    };
    let sim = Sim::new().loops(1).seeds(8).expect_panic(watch::PLANTED).allow(Hazard::BlockedLoop);
    sim.native(!SIMULATED_ONLY.contains(&&*name)).run(move |reactor: Reactor| {
        let (observe, (done, verdict)) = (observe.clone(), reactor.context().promise());
        // As in Java, a case runs on no context, and so may block.
        thread::spawn(move || done.settle(observe()));
        verdict
    });
}
