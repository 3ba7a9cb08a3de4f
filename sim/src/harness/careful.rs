//! Searching again with careful runs, when a spin lock may be why a run was stuck.
//!
//! The whole search begins again, since each stuck run costs the wall-clock limit.

use super::Call;
use crate::{Failure, FailureKind, Mode};

const STILL_HELD: &str = "An earlier run was stuck too, and still holds any static lock that it \
    took. If the replay passes, use `Mode::Sealed`, or set RELOOP_CAREFUL=1.";

impl Call {
    /// What `search` finds, and a warning if it took a second, careful search.
    pub(super) fn carefully_if_stuck<T>(
        &self,
        search: impl Fn(&Self) -> Result<T, Failure>,
    ) -> Result<(T, Option<String>), Failure> {
        let stuck = match search(self) {
            Err(failure) if failure.0.may_be_spin_lock && self.variables.careful.is_none() => {
                failure
            }
            result => return result.map(|found| (found, None)),
        };
        let mut careful = self.clone();
        careful.variables.careful = Some(true);
        let warning = format!(
            "{}, perhaps on a spin lock. So the test began again with no switch point in plain \
             code, which finds fewer races. RELOOP_CAREFUL=1 spares that wait, RELOOP_CAREFUL=0 \
             shows the stuck run, and this explores every race: {}",
            stuck.0.cause.headline,
            self.identity.built(true),
        );
        search(&careful).map(|found| (found, Some(warning))).map_err(|mut failure| {
            if failure.kind() == FailureKind::Stuck && self.booking.mode != Mode::Sealed {
                failure.0.notes.push(STILL_HELD.into());
            }
            failure
        })
    }
}
