//! The reactor's clock, sleeps, timeouts and timers. In simulation all are in virtual time.
//!
//! ```
//! use reloop::{Error, Reactor, time};
//! use std::time::Duration;
//!
//! let never = std::future::pending::<()>();
//! let result = Reactor::new()?.run(|_| time::timeout(Duration::from_millis(5), never))?;
//! assert!(matches!(result, Err(Error::TimedOut(_))));
//! # Ok::<(), Error>(())
//! ```

mod alarms;
mod instant;
mod sleep;
mod timer;

pub(crate) use alarms::{AlarmKey, Alarms};
pub(crate) use instant::nanos;
pub use instant::{Instant, now};
pub(crate) use sleep::{Bell, race, ring_own_alarms};
pub use sleep::{Sleep, sleep, sleep_until, timeout};
pub use timer::Timer;
