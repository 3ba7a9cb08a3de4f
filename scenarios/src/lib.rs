//! The catalogue: scenarios that show Reloop's rules, and bugs planted for its search to find.
//!
//! Each is written once, with the public API alone, and runs both natively and in simulation.
//!
//! ```
//! let scenario = reloop_scenarios::find("ordered-blocking").unwrap();
//! let report = scenario.run(scenario.sim().seeds(8).native(false)).unwrap();
//! assert_eq!(report.summary().peak("query"), Some(1));
//! ```

mod catalogue;
pub mod certificates;
pub mod lab;
pub mod pricing;
mod scenario;

pub use catalogue::{all, find};
pub use scenario::{Kind, Scenario};

/// The pages of `docs/` whose code is tested.
#[cfg(doctest)]
mod docs {
    #[doc = include_str!("../../docs/cluster.md")]
    mod cluster {}
    #[doc = include_str!("../../docs/disks.md")]
    mod disks {}
    #[doc = include_str!("../../docs/faults.md")]
    mod faults {}
    #[doc = include_str!("../../docs/processes.md")]
    mod processes {}
    #[doc = include_str!("../../docs/dispatch.md")]
    mod dispatch {}
    #[doc = include_str!("../../docs/failures.md")]
    mod failures {}
    #[doc = include_str!("../../docs/search.md")]
    mod search {}
    #[doc = include_str!("../../docs/histories.md")]
    mod histories {}
    #[doc = include_str!("../../docs/http.md")]
    mod http {}
    #[doc = include_str!("../../docs/runtime.md")]
    mod runtime {}
    #[doc = include_str!("../../docs/stand-ins.md")]
    mod stand_ins {}
    #[doc = include_str!("../../docs/snapshots.md")]
    mod snapshots {}
    #[doc = include_str!("../../docs/testing.md")]
    mod testing {}
}
