//! The likeliest false pass: a race on a std lock, whose code knows nothing of Reloop.

use super::{assert_says, sim};
use reloop::{Reactor, Result};
use std::sync::Arc;

/// Two buyers check for a seat and then take it, with `$between` in between.
macro_rules! sale {
    ($mutex:ty, $between:expr) => {
        async |reactor: Reactor| {
            let (seats, context) = (Arc::new(<$mutex>::new(1)), reactor.context());
            let buyers = [seats.clone(), seats.clone()].map(|seats| {
                context.execute_blocking_unordered(move || {
                    if *seats.lock().unwrap() > 0 {
                        $between;
                        *seats.lock().unwrap() -= 1;
                    }
                })
            });
            context.all(buyers).await?;
            assert_eq!(*seats.lock().unwrap(), 0, "sold twice");
            Result::<_>::Ok(())
        }
    };
}

#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64", feature = "capture"))]
#[test]
fn it_is_found_as_it_is() {
    let failure = sim().try_run(sale!(std::sync::Mutex<i32>, {})).unwrap_err();
    assert_says(failure.cause(), &["sold twice"]);
}

#[test]
fn changing_the_import_finds_it() {
    let failure = sim().try_run(sale!(reloop::sync::Mutex<i32>, {})).unwrap_err();
    assert_says(failure.cause(), &["sold twice"]);
}

#[test]
fn an_explicit_switch_point_finds_it() {
    let failure = sim().try_run(sale!(std::sync::Mutex<i32>, reloop::thread::switch_point()));
    assert_says(failure.unwrap_err().cause(), &["sold twice"]);
}
