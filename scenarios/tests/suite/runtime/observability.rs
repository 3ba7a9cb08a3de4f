//! Logs and metrics. A subscriber and a recorder are global, so each test has a process of its own.

use super::scripted::{Model, Script};
use super::*;
use crate::support::ms;
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use reloop::bus::Message;
use reloop::{Reactor, time};
use reloop_sim::{Hazard, Mode, Sim, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::{env, io, process};
use tracing::{Instrument, info, info_span};

fn in_own_process(test: impl FnOnce()) {
    const CHILD: &str = "SUITE_OWN_PROCESS";
    if env::var_os(CHILD).is_some() {
        return test();
    }
    let mut command = process::Command::new(env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env(CHILD, "1");
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

impl io::Write for Log<String> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(String::from_utf8_lossy(line).trim().into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines that each run logs, the native one included.
fn logged<F>(sim: Sim, scenario: impl Fn(Reactor) -> F + Send + Sync + 'static) -> Vec<String>
where
    F: Future<Output = Result<()>> + 'static,
{
    static LINES: LazyLock<Log<String>> = LazyLock::new(Log::new);
    let format = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    _ = format.with_ansi(false).with_writer(|| LINES.clone()).try_init();
    let report =
        sim.run(move |reactor| {
            let (before, body) = (LINES.items().len(), scenario(reactor));
            async move {
                body.await.map(|()| Value(BTreeSet::from_iter(LINES.items().split_off(before))))
            }
        });
    report.results().into_iter().chain(report.native_result::<Vec<String>>()).flatten().collect()
}

fn in_both_modes<F>(scenario: impl Fn(Reactor) -> F + Copy + Send + Sync + 'static) -> Vec<String>
where
    F: Future<Output = Result<()>> + 'static,
{
    let sim = |mode| Sim::new().ignore_variables().mode(mode).seeds(32);
    [Mode::Sealed, Mode::Threads].map(|mode| logged(sim(mode), scenario)).concat()
}

fn one_seed() -> Sim {
    Sim::new().ignore_variables().native(false).seeds(1).max_stall(ms(0))
}

const PLACES: usize = 9;

/// Logs the request's id from each place that its work can reach.
async fn log_everywhere(id: u32, verticles: [Context; 2]) -> Result<()> {
    let logged = Log::new();
    let done = logged.pusher(());
    let log = move || {
        info!("{id}");
        done();
    };
    let pause_and_log = |log: Box<dyn Fn() + Send>| move || (thread::sleep(ms(1)), log()).1;
    let (task, callback) = (log.clone(), log.clone());
    reloop::spawn(async move { (time::sleep(ms(1)).await, task()).1 });
    here().run_on_context(log.clone());
    here().set_timer(ms(1), log.clone())?;
    here().execute_blocking(pause_and_log(Box::new(log.clone()))).on_complete(move |_| callback());
    here().execute_virtual(pause_and_log(Box::new(log.clone())));
    verticles.iter().for_each(|root| root.run_on_context(pause_and_log(Box::new(log.clone()))));
    here().reactor().bus().send::<Box<dyn Fn() + Send>>("log", Box::new(log))?;
    logged.first(PLACES).await;
    Ok(())
}

async fn interleaved_requests(reactor: Reactor) -> Result<()> {
    reactor.bus().consumer("log")?.handle(|message: Message<Box<dyn Fn() + Send>>| async move {
        message.into_parts().0();
        Ok(())
    });
    let (_, worker) = Script::idle().deploy(&reactor, Model::Worker).await?;
    let (_, direct) = Script::idle().deploy(&reactor, Model::Virtual).await?;
    let requests = [1, 2].map(|id| {
        let request = log_everywhere(id, [worker.clone(), direct.clone()]);
        here().duplicate().spawn(request.instrument(info_span!("request", id))).into_completion()
    });
    here().all(requests).await?.into_iter().collect::<Result<()>>()?;
    here().execute_blocking(|| info!("no request")).await
}

#[test]
fn interleaved_requests_each_log_their_own_id() {
    in_own_process(|| {
        let lines = BTreeSet::from_iter(in_both_modes(interleaved_requests));
        assert_eq!(Vec::from_iter(lines), ["no request", "request{id=1}: 1", "request{id=2}: 2"]);
    });
}

#[test]
fn a_span_that_is_entered_across_a_switch_stays_on_its_thread() {
    in_own_process(|| {
        let work = |id| {
            here().execute_blocking_unordered(move || {
                let _entered = info_span!("task", id).entered();
                thread::sleep(ms(1));
                info!("{id}");
            })
        };
        let both = move |_| async move { here().all([1, 2].map(work)).await.map(drop) };
        let lines = BTreeSet::from_iter(in_both_modes(both));
        assert_eq!(Vec::from_iter(lines), ["task{id=1}: 1", "task{id=2}: 2"]);
    });
}

#[test]
fn checker_message() {
    in_own_process(|| {
        let line = line!() + 1;
        let block = async |_| here().spawn(async { thread::sleep(ms(2_500)) }).await;
        let lines = logged(one_seed().allow(Hazard::BlockedLoop), block);
        let expected = format!(
            "Thread event-loop-0 has been blocked for 2000 ms, time limit is 2000 ms, \
             in the handler from {}:{line}:",
            file!()
        );
        assert!(lines[0].starts_with(&expected), "{lines:?}");
    });
}

#[test]
fn a_full_buffer_and_an_unheard_failure_are_logged() {
    in_own_process(|| {
        let lines = logged(one_seed().expect_panic("planted"), async |reactor: Reactor| {
            let consumer = reactor.bus().consumer::<()>("a")?;
            consumer.registration().set_max_buffered(0);
            reactor.bus().send("a", ())?;
            here().run_on_context(|| panic!("planted"));
            here().spawn(async {}).await
        });
        assert_eq!(lines[0], "discarding a message for \"a\": 0 are already buffered");
        assert!(lines[1].starts_with("unhandled failure") && lines[1].ends_with("planted"));
    });
}

/// On real threads: the loop and the one worker are each held until the checker has warned.
#[test]
fn metrics_report_the_loops_the_pools_and_the_checker() {
    in_own_process(|| {
        let recorder = DebuggingRecorder::new();
        let snapshotter = recorder.snapshotter();
        recorder.install().unwrap();
        // A snapshot takes what has gathered since the last, so this keeps the sums.
        let mut sums = BTreeMap::<String, f64>::new();
        let mut read = |name: &str, label: &str| {
            for (key, _, _, value) in snapshotter.snapshot().into_vec() {
                let labels = key.key().labels().map(|label| label.value());
                let series = format!("{} {}", key.key().name(), Vec::from_iter(labels).join(" "));
                *sums.entry(series).or_default() += match value {
                    DebugValue::Counter(count) => count as f64,
                    DebugValue::Gauge(level) => level.0,
                    DebugValue::Histogram(samples) => samples.iter().map(|one| one.0).sum(),
                };
            }
            sums.get(&format!("reloop_{name} shop {label}")).copied().unwrap_or(0.0)
        };
        let builder = Reactor::builder().name("shop").metrics(true).loops(1).workers(1);
        let builder = builder.loop_time_limit(ms(20)).worker_time_limit(ms(20));
        let reactor = builder.check_interval(ms(5)).build().unwrap();
        let (context, everyone) = (reactor.context(), Arc::new(reloop::sync::Barrier::new(3)));
        let hold = || {
            let everyone = everyone.clone();
            move || _ = (everyone.wait(), everyone.wait())
        };
        context.execute_blocking(hold());
        context.run_on_context(hold());
        let queued = [context.execute_blocking(|| ()), context.spawn(async {}).into_completion()];
        everyone.wait();
        thread::sleep(ms(20));
        let warned = "blocked_thread_warnings_total";
        while read(warned, "event-loop") == 0.0 || read(warned, "worker") == 0.0 {
            thread::sleep(ms(5));
        }
        assert_eq!(
            [read("pool_queue_depth", "worker"), read("pool_busy_workers", "worker")],
            [1.0; 2]
        );

        everyone.wait();
        context.all(queued).wait().and(reactor.close().wait()).unwrap();
        assert_eq!(
            [read("pool_queue_depth", "worker"), read("pool_busy_workers", "worker")],
            [0.0; 2]
        );
        assert!(read("pool_queue_wait_seconds", "worker") >= 0.02);
        assert!(read("loop_latency_seconds", "shop/event-loop-0") >= 0.02);
    });
}
