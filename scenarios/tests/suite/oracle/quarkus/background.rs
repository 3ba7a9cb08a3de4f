//! Message consumers and scheduled jobs. Marks are given by their annotations' letters.

use super::built;
use crate::dispatch::marks;
use crate::oracle::Observed;
use crate::oracle::bench::Bench;
use crate::oracle::watch::{NEVER, Overlap, both, distinct};
use crate::support::ms;
use futures_util::stream;
use reloop::dispatch::{Consumer, Consumers, Executor, Hop, Job, Mark, Scheduler};
use serde_json::json;

cases!(
    consumer_uni = |bench| jobs(bench, 3, 1).asynchronous("").run(),
    consumer_plain = |bench| jobs(bench, 3, 1).plain("").run(),
    consumer_blocking = |bench| jobs(bench, 3, 1).plain("B").run(),
    consumer_unordered = |bench| jobs(bench, 3, 3).plain("").with(|it| it.ordered(false)).run(),
    consumer_virtual = |bench| jobs(bench, 3, 3).plain("V").run(),
    consumer_virtual_uni = |bench| jobs(bench, 1, 1).asynchronous("V").run(),
    consumer_virtual_limited =
        |bench| jobs(bench, 6, 2).plain("V").with(|it| it.max_concurrency(2)).run(),
    consumer_non_blocking = |bench| jobs(bench, 1, 1).plain("N").run(),
    consumer_blocking_non_blocking = |bench| jobs(bench, 1, 1).plain("BN").run(),
    consumer_transactional = |bench| jobs(bench, 3, 1).plain("T").run(),
    consumer_transactional_uni = |bench| jobs(bench, 1, 1).asynchronous("T").run(),
    consumer_named_pool,
    consumer_virtual_class_plain = |bench| jobs(bench, 3, 1).plain("").run_in(virtual_class()),
    consumer_virtual_class_blocking = |bench| jobs(bench, 3, 3).plain("B").run_in(virtual_class()),
    consumer_plain_in_event_loop_mode = |bench| jobs(bench, 1, 1).plain("").run_in(loop_mode()),
    consumer_transactional_in_event_loop_mode =
        |bench| jobs(bench, 1, 1).plain("T").run_in(loop_mode()),
    invalid_consumer_blocking_stream,
    invalid_consumer_ordered_virtual,
    invalid_consumer_unsized_pool = |bench| built(bench.reactor.worker_pool("unsized", 0)),
    job_plain = |bench| first_run(bench, plain_job(bench, "")),
    job_uni = |bench| first_run(bench, async_job(bench, "")),
    job_virtual = |bench| first_run(bench, plain_job(bench, "V")),
    job_non_blocking = |bench| first_run(bench, plain_job(bench, "N")),
    job_blocking_uni = |bench| first_run(bench, async_job(bench, "B")),
    job_runs_overlap,
    invalid_job_virtual_uni = |bench| built(async_job(bench, "V").build()),
);

/// Numbered jobs, and then the consumer that will do them.
struct Jobs<'a, C = usize> {
    bench: &'a Bench,
    overlap: Overlap,
    consumer: C,
}

fn jobs(bench: &Bench, count: usize, least_at_once: usize) -> Jobs<'_> {
    Jobs { bench, overlap: Overlap::new(count, least_at_once), consumer: count }
}

impl<'a> Jobs<'a> {
    fn plain(self, letters: &str) -> Jobs<'a, Consumer> {
        let (mark, overlap) = (self.bench.places.marks(), self.overlap.clone());
        let consumer = Consumer::new("jobs", stream::iter(1..=self.consumer), move |job| {
            mark();
            overlap.run(job);
        });
        self.done_by(consumer, letters)
    }

    fn asynchronous(self, letters: &str) -> Jobs<'a, Consumer> {
        let (mark, overlap) = (self.bench.places.marks(), self.overlap.clone());
        let consumer = Consumer::new("jobs", stream::iter(1..=self.consumer), move |job| {
            mark();
            let work = overlap.job(job);
            async move { work() }.run_on(Executor::Worker)
        });
        self.done_by(consumer, letters)
    }

    fn done_by(self, consumer: Consumer, letters: &str) -> Jobs<'a, Consumer> {
        let consumer = marks(letters).fold(consumer, Consumer::mark);
        Jobs { bench: self.bench, overlap: self.overlap, consumer }
    }
}

impl Jobs<'_, Consumer> {
    fn with(self, change: impl FnOnce(Consumer) -> Consumer) -> Self {
        Self { consumer: change(self.consumer), ..self }
    }

    fn run(self) -> Observed {
        self.run_in(Consumers::new())
    }

    fn run_in(self, class: Consumers) -> Observed {
        let Self { bench, overlap, consumer } = self;
        let plan = class.profile(bench.profile).consumer(consumer).build()?;
        plan.start(&bench.reactor).finished().wait()?;
        let Some(place) = bench.places.now().pop() else { return Ok(json!({"entered": false})) };
        Ok(both(both(overlap.seen(), place.seen()), json!({"entered": true})))
    }
}

fn virtual_class() -> Consumers {
    Consumers::new().mark(Mark::VirtualThread)
}

fn loop_mode() -> Consumers {
    Consumers::new().execution_mode(Executor::EventLoop)
}

fn consumer_named_pool(bench: &Bench) -> Observed {
    let pair = bench.reactor.worker_pool("pair", 2)?;
    jobs(bench, 6, 2).plain("").with(|it| it.pool(pair).ordered(false)).run()
}

fn invalid_consumer_blocking_stream(_: &Bench) -> Observed {
    let consumer = Consumer::of_stream("invalid", stream::empty::<()>(), |_| async {});
    built(Consumers::new().consumer(consumer.mark(Mark::Blocking)).build())
}

fn invalid_consumer_ordered_virtual(bench: &Bench) -> Observed {
    built(Consumers::new().consumer(jobs(bench, 1, 1).plain("V").consumer.ordered(true)).build())
}

fn scheduled(job: Job, letters: &str) -> Scheduler {
    Scheduler::new().job(marks(letters).fold(job, Job::mark))
}

fn plain_job(bench: &Bench, letters: &str) -> Scheduler {
    scheduled(Job::every("job", NEVER, bench.places.marks()), letters)
}

fn async_job(bench: &Bench, letters: &str) -> Scheduler {
    let mark = bench.places.marks();
    let run = move || {
        mark();
        async {}
    };
    scheduled(Job::every("job", NEVER, run), letters)
}

fn first_run(bench: &Bench, scheduler: Scheduler) -> Observed {
    scheduler.build()?.start(&bench.reactor);
    Ok(bench.places.one().seen())
}

fn job_runs_overlap(bench: &Bench) -> Observed {
    let (mark, hold) = (bench.places.marks(), bench.gate.holds());
    let held = Job::every("held", ms(5), move || {
        mark();
        hold();
    });
    scheduled(held, "").build()?.start(&bench.reactor);
    Ok(
        json!({"overlapped": distinct(bench.places.first(2).into_iter().map(|run| run.thread)) == 2}),
    )
}
