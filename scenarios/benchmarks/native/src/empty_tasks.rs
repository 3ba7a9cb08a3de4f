//! An empty task on a virtual thread, beside one on a worker and beside a bare OS thread.

use crate::process::cpu_micros;
use crate::{Rounds, alternate};
use reloop::{Completion, Context, Reactor};
use std::time::Instant;

const TASKS: u32 = 10_000;

pub fn compare(reactor: &Reactor) {
    let blocking = |context: &Context| context.execute_blocking(|| ());
    let on_virtual = |context: &Context| context.execute_virtual(|| ());
    let contenders: [(&str, &dyn Fn()); 5] = [
        ("`execute_blocking`, one at a time", &|| one_at_a_time(reactor, blocking)),
        ("`execute_virtual`, one at a time", &|| one_at_a_time(reactor, on_virtual)),
        ("`execute_blocking`, all at once", &|| all_at_once(reactor, blocking)),
        ("`execute_virtual`, all at once", &|| all_at_once(reactor, on_virtual)),
        ("std's `spawn` and `join`", &|| {
            (0..TASKS).for_each(|_| std::thread::spawn(|| ()).join().unwrap());
        }),
    ];
    let results = alternate(7, &contenders, |(_, run)| {
        let (start, cpu) = (Instant::now(), cpu_micros());
        run();
        [start.elapsed().as_secs_f64() * 1e6, cpu_micros() - cpu].map(|all| all / f64::from(TASKS))
    });
    println!("\n| an empty task | µs | range | CPU µs | range |\n|---|--:|--:|--:|--:|");
    for ((name, _), rounds) in contenders.iter().zip(results) {
        let [time, cpu] = [0, 1].map(|at| Rounds::of(rounds.iter().map(|it| it[at])).cells(1));
        println!("| {name} | {time} | {cpu} |");
    }
}

type Submit = fn(&Context) -> Completion<()>;

fn one_at_a_time(reactor: &Reactor, submit: Submit) {
    let context = reactor.context();
    let trips = async move {
        for _ in 0..TASKS {
            submit(&context).await.unwrap();
        }
    };
    reactor.context().spawn(trips).into_completion().wait().unwrap();
}

fn all_at_once(reactor: &Reactor, submit: Submit) {
    let context = reactor.context();
    context.all((0..TASKS).map(|_| submit(&context))).wait().unwrap();
}
