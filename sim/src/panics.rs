//! The panic hook. It is installed once, holds no settings, and passes on the panics of threads
//! that belong to no run.

use crate::config::Config;
use crate::engine::{here, os_threads};
use crate::failure::{self, Cause, FailureKind};
use crate::{capture, native};
use std::panic::{self, PanicHookInfo};
use std::sync::Once;

pub(crate) fn install_hook() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let _captures = capture::off();
            let simulated = here::with(|world| {
                world.on_panic(cause(info, &world.plan.config, world.plan.explain))
            });
            let is_known = simulated.or_else(|| {
                native::with_recorder(|recorder| {
                    recorder.on_panic(cause(info, &recorder.config, true));
                    true
                })
            });
            if is_known != Some(true) {
                previous(info);
            } else if would_abort(info) && capture::AVAILABLE {
                // Not from here: std holds a lock round the hook, which libtest needs at its end.
                capture::instead_of_abort(abandon_thread);
            } else if would_abort(info) {
                here::with(|world| world.print_failure());
                previous(info);
            }
        }));
    });
}

fn abandon_thread() -> ! {
    let _captures = capture::off();
    here::with(|world| world.abandon_thread());
    os_threads::sleep_for_ever()
}

fn message<'a>(info: &'a PanicHookInfo) -> &'a str {
    let payload = info.payload();
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("(not a string)")
}

/// std calls the hook with one of these just before it aborts. `can_unwind` is not stable yet.
fn would_abort(info: &PanicHookInfo) -> bool {
    ["panic in a destructor during cleanup", "panic in a function that cannot unwind"]
        .contains(&message(info))
}

/// `None` if the scenario expects this panic.
fn cause(info: &PanicHookInfo, config: &Config, with_stack: bool) -> Option<Cause> {
    let message = message(info);
    // A failed `assert_eq!` about the expected panic quotes its text.
    let is_assertion = |text: &str| text.starts_with("assertion");
    let is_meant = |expected: &&String| is_assertion(expected) || !is_assertion(message);
    if config.expected_panics.iter().filter(is_meant).any(|expected| message.contains(expected)) {
        return None;
    }
    let site = info.location().map_or("?".into(), |at| format!("{}:{}", at.file(), at.line()));
    let mut cause = Cause::new(FailureKind::Panic, format!("a panic at {site}"));
    cause.signature = format!("a panic in {}", site.rsplit(['/', '\\']).next().unwrap_or_default());
    cause.mark_panic(&site);
    cause.details.extend(message.lines().map(String::from));
    let context = reloop::Context::current().map(|context| format!("{context:?}"));
    let thread = reloop::thread::current();
    let context = context.as_deref().and_then(|text| text.split(" on ").next());
    cause.details.push(format!("on thread {}, {}", thread.name(), context.unwrap_or("no context")));
    if with_stack && !info.location().is_some_and(|at| failure::is_own_source(at.file())) {
        cause.details.extend(failure::callers());
    }
    Some(cause)
}
