//! Searching again with careful runs, when switch points in plain code may be all that is wrong.
//!
//! They can leave a spin lock held, show that a real file changes, or be too many to try them all.
//! The whole search begins again, so that its result does not depend on which seed met that first.

use super::Call;
use crate::{Failure, FailureKind, Mode};

const STILL_HELD: &str = "An earlier run was stuck too, and still holds any static lock that it \
    took. If the replay passes, use `Mode::Sealed`, or set RELOOP_CAREFUL=1.";

/// The warning of a careful search, for a test that then fails.
pub(super) fn as_note(warning: &str) -> String {
    format!("Before this, {warning}.")
}

impl Call {
    /// What `search` finds, and a warning if it took a second, careful search.
    pub(super) fn carefully_if_needed<T>(
        &self,
        search: impl Fn(&Self) -> Result<T, Failure>,
    ) -> Result<(T, Option<String>), Failure> {
        let first = match search(self) {
            Ok(found) => return Ok((found, None)),
            Err(failure) => failure,
        };
        // Under the hooks, plain code has switch points whatever is left out.
        let uses_hooks = crate::capture::has_hooks() && !self.variables.ignores_hooks;
        let may_retry = self.variables.careful.is_none() && !uses_hooks;
        let Some(case) = first.0.case_for_care.as_ref().filter(|_| may_retry) else {
            return Err(first);
        };
        let warning = format!(
            "{case}. So the test began again with no switch point in plain code, which finds fewer \
             races. RELOOP_CAREFUL=1 goes straight to that, and RELOOP_CAREFUL=0 shows the failure"
        );
        let mut careful = self.clone();
        careful.variables.careful = Some(true);
        let mut second = match search(&careful) {
            Ok(found) => return Ok((found, Some(warning))),
            Err(failure) => failure,
        };
        second.0.notes.push(as_note(&warning));
        let were_stuck = first.kind() == FailureKind::Stuck && second.kind() == FailureKind::Stuck;
        if were_stuck && self.booking.mode != Mode::Sealed {
            second.0.notes.push(STILL_HELD.into());
        }
        Err(second)
    }
}
