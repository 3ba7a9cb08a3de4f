//! The blocked-thread checker, seen through its log.

use crate::oracle::Observed;
use crate::oracle::bench::{Bench, Model, flush, on};
use crate::oracle::watch::{NEVER, WINDOW, kind};
use crate::support::ms;
use reloop::{Builder, Result, chance, thread};
use serde_json::json;
use std::sync::{Mutex, Once};
use tracing::{Event, Metadata, Subscriber, field::Field, span};

cases!(
    checker_defaults,
    overrun_between_looks_is_missed,
    named_pool_has_its_own_limit,
    checker_warns_at_every_look,
    short_handlers_do_not_add_up,
    checker_message,
    which_threads_are_watched = |bench| watched(bench, Bench::settings()),
    checker_watches_only_loops = |bench| watched(bench, Bench::settings().quarkus_sizing(512)),
);

/// Those of every reactor in the process, since a subscriber is global.
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Listener;

impl Subscriber for Listener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "reloop::checker"
    }

    fn event(&self, event: &Event) {
        event.record(&mut |_: &Field, text: &dyn std::fmt::Debug| {
            WARNINGS.lock().unwrap().push(format!("{text:?}"));
        });
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        unreachable!("no span is enabled")
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// The warnings that begin with this text.
#[derive(Clone)]
struct Warnings(String);

impl Warnings {
    fn now(&self) -> Vec<String> {
        WARNINGS.lock().unwrap().iter().filter(|text| text.starts_with(&self.0)).cloned().collect()
    }

    /// Blocks until this thread has drawn `count` warnings, and then for the window.
    fn about_this_thread(count: usize) -> Vec<String> {
        let own = Self(format!("Thread {} ", thread::current().name()));
        while own.now().len() < count {
            thread::sleep(ms(2));
        }
        thread::sleep(WINDOW);
        own.now()
    }
}

/// A reactor whose threads' names are those of no other test or seed.
fn named(bench: &Bench, settings: Builder) -> Result<(Bench, Warnings)> {
    static LISTENING: Once = Once::new();
    LISTENING.call_once(|| tracing::subscriber::set_global_default(Listener).unwrap());
    let name = format!("{}-{:x}", bench.case, chance::random());
    let own = Warnings(format!("Thread {name}/"));
    WARNINGS.lock().unwrap().retain(|text| !text.starts_with(&own.0));
    Ok((Bench::with(settings.name(name))?, own))
}

fn looking(settings: Builder, interval_ms: u64, limit_ms: u64) -> Builder {
    settings
        .check_interval(ms(interval_ms))
        .loop_time_limit(ms(limit_ms))
        .worker_time_limit(ms(limit_ms))
}

/// The time blocked, and the limit.
fn figures(warning: &str) -> [u64; 2] {
    let mut numbers = warning.split(' ').filter_map(|word| word.parse().ok());
    [(); 2].map(|()| numbers.next().unwrap())
}

fn pattern(warning: &str) -> String {
    let (name, [blocked, _]) = (warning.split(' ').nth(1).unwrap(), figures(warning));
    let text = warning.replacen(name, "<name>", 1).replace(&format!("for {blocked}"), "for <n>");
    text.split_once(" from ").map_or(text.clone(), |(start, _)| format!("{start} from <site>"))
}

fn checker_defaults(bench: &Bench) -> Observed {
    let (bench, warnings) = named(bench, Bench::settings())?;
    on(&bench.root(), || thread::sleep(ms(4500)))?;
    bench.root().execute_blocking(|| thread::sleep(ms(62_500))).wait()?;
    let all = Vec::from_iter(warnings.now().iter().map(|warning| figures(warning)));
    Ok(json!({
        "interval_ms": (all[1][0] - all[0][0] + 50) / 100 * 100,
        "loop_limit_ms": all[0][1],
        "worker_limit_ms": all[all.len() - 1][1],
    }))
}

fn overrun_between_looks_is_missed(bench: &Bench) -> Observed {
    let (bench, warnings) = named(bench, looking(Bench::settings(), 2000, 50))?;
    on(&bench.root(), || thread::sleep(ms(200)))?;
    thread::sleep(ms(2200));
    Ok(json!({"warnings": warnings.now().len()}))
}

fn short_handlers_do_not_add_up(bench: &Bench) -> Observed {
    let (bench, warnings) = named(bench, looking(Bench::settings(), 20, 500))?;
    let context = bench.root();
    (0..20).for_each(|_| context.run_on_context(|| thread::sleep(ms(50))));
    flush(&context)?;
    Ok(json!({"warnings": warnings.now().len()}))
}

fn warned(count: usize) -> impl Fn() -> bool {
    move || !Warnings::about_this_thread(count).is_empty()
}

fn named_pool_has_its_own_limit(bench: &Bench) -> Observed {
    let (bench, _) =
        named(bench, Bench::settings().check_interval(ms(2)).worker_time_limit(NEVER))?;
    let pool = bench.reactor.worker_pool_with_time_limit("pool", 1, ms(2))?;
    Ok(json!({
        "named_pool": pool.execute_blocking(warned(1)).wait()?,
        "default_pool": bench.root().execute_blocking(warned(0)).wait()?,
    }))
}

fn checker_warns_at_every_look(bench: &Bench) -> Observed {
    let (bench, _) = named(bench, looking(Bench::settings(), 2, 2))?;
    let warnings = on(&bench.root(), || Warnings::about_this_thread(3));
    let repeats = warnings.as_ref().is_ok_and(|warnings| warnings.len() >= 3);
    Ok(json!({"repeats": repeats, "handler": kind(warnings)}))
}

fn checker_message(bench: &Bench) -> Observed {
    let (bench, _) = named(bench, looking(Bench::settings(), 20, 50))?;
    let first = on(&bench.root(), || Warnings::about_this_thread(1))?.remove(0);
    Ok(json!({"text": pattern(&first), "first_has_stack_trace": first.contains('\n')}))
}

fn watched(bench: &Bench, settings: Builder) -> Observed {
    let (bench, warnings) = named(bench, looking(settings, 2, 2).loop_time_limit(ms(100)))?;
    Ok(json!({
        "event_loop": on(&bench.root(), warned(1))?,
        "text": pattern(&warnings.now()[0]),
        "worker": on(&bench.deployed(Model::Worker)?.0, warned(1))?,
        "virtual": on(&bench.deployed(Model::Virtual)?.0, warned(0))?,
    }))
}
