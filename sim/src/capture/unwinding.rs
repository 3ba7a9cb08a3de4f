//! The start of each unwinding, which shows a panic even where the program has taken the panic hook.

#![expect(unsafe_code, reason = "defines and calls a C function")]

use super::symbols::libc_own;
use crate::threads::interposing;
use libc::c_int;
use std::cell::Cell;
use std::panic::{catch_unwind, resume_unwind};
use std::sync::OnceLock;

/// It is given the means to tell a panic from `resume_unwind`, which is slow.
type Watcher = fn(&dyn Fn() -> bool);

static WATCHER: OnceLock<Watcher> = OnceLock::new();

thread_local! {
    /// Set during a trial unwinding: whether `resume_unwind` could be seen in it.
    static TRIAL: Cell<Option<bool>> = const { Cell::new(None) };
}

pub(crate) fn watch_unwinding(watcher: Watcher) {
    WATCHER.get_or_init(|| watcher);
}

fn is_inside_resume_unwind() -> bool {
    let (mut is_inside, mut frames_left) = (false, 32);
    backtrace::trace(|frame| {
        is_inside = frame.symbol_address().addr() == resume_unwind as fn(_) -> ! as usize;
        frames_left -= 1;
        !is_inside && frames_left > 0
    });
    is_inside
}

/// Link-time optimisation may leave no frame of `resume_unwind`, and then no unwinding is known to
/// be a panic.
fn is_panic() -> bool {
    let _interposing = interposing::off();
    if is_inside_resume_unwind() {
        return false;
    }
    TRIAL.set(Some(false));
    _ = catch_unwind(|| resume_unwind(Box::new(())));
    TRIAL.take() == Some(true)
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C-unwind" fn _Unwind_RaiseException(exception: *mut [u8; 8]) -> c_int {
    // SAFETY: an exception begins with the eight bytes that name its language.
    let is_rusts = matches!(unsafe { &*exception }, b"MOZ\0RUST" | b"TSUR\0ZOM");
    if TRIAL.get().is_some() {
        TRIAL.set(Some(is_inside_resume_unwind()));
    } else if let Some(watcher) = WATCHER.get().filter(|_| is_rusts) {
        watcher(&is_panic);
    }
    libc_own!(_Unwind_RaiseException(exception) as unsafe extern "C-unwind" fn(_) -> c_int)
}
