//! What an event loop runs on in simulation.

use super::life::under_name;
use crate::os::World;
use crate::search::random::mix;
use reloop::platform::Driver;
use std::io;
use std::sync::Arc;
use tokio::runtime::Builder;

pub(super) fn driver(world: &Arc<World>) -> io::Result<Box<dyn Driver>> {
    #[cfg(interposing)]
    return Ok(Box::new(super::lazy_runtime::LazyDriver::new(world)));
    #[cfg(not(interposing))]
    Ok(Box::new(super::tokio_clock::ParkingDriver(world.clone())))
}

pub(super) fn under_own_name(body: impl FnOnce()) {
    under_name(reloop::thread::current().name().into(), body);
}

/// A builder whose `select!` follows `seed`, where tokio allows that.
pub(super) fn tokio_builder(seed: u64, runtime: u64) -> Builder {
    let _seed = mix(seed, runtime);
    let mut builder = Builder::new_current_thread();
    #[cfg(tokio_unstable)]
    builder.rng_seed(tokio::runtime::RngSeed::from_bytes(&_seed.to_le_bytes()));
    builder.enable_time();
    builder
}
