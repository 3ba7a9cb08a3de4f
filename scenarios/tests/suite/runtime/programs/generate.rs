//! What a program is, and how a seed draws one.

use crate::runtime::scripted::{MODELS, Model};
use crate::support::ms;
use reloop::chance;
use std::sync::Arc;
use std::time::Duration;

const MAX_DEPTH: u64 = 3;
const MAX_OPS: u64 = 24;

#[derive(Debug)]
pub struct Program {
    pub loops: usize,
    pub workers: usize,
    pub carriers: usize,
    /// Runs as a task.
    pub main: Body,
    /// Runs beside it, on a thread with no context.
    pub outsider: Body,
}

pub type Body = Arc<[Op]>;

/// One of the handles of a kind that the program has by then, counted round from the latest.
pub type Pick = usize;

#[derive(Debug)]
pub enum Op {
    Post(On, Body),
    Spawn(On, Body),
    Launch(Body),
    Block(On, Blocking, Body),
    /// A callback for the body's latest operation.
    Then(On, Body),
    Timer(On, Duration, Body),
    Periodic(On, u64, Body),
    Consume {
        address: &'static str,
        replies: bool,
        body: Body,
    },
    Send(&'static str),
    Publish(&'static str),
    Request(&'static str),
    Pause(Pick),
    Deploy {
        model: Model,
        instances: usize,
        own_pool: bool,
        start: Body,
        stop: Body,
    },
    /// Waits for the body's latest operation. Only a task can await, and a loop cannot block.
    Await,
    Wait,
    Sleep(Duration),
    BlockingSleep(Duration),
    Yield,
    Disturb(Disturbance),
}

/// What gives the reactor a reason to leave work undone.
#[derive(Debug)]
pub enum Disturbance {
    Abort(Pick),
    Cancel(Pick),
    Unregister(Pick),
    ClosePool(Pick),
    Undeploy(Pick),
    Close,
    Fail,
    Panic,
}

#[derive(Clone, Copy, Debug)]
pub enum On {
    Current,
    Duplicate,
    NewRoot,
    /// A verticle instance's root, even one that has gone.
    Instance(Pick),
}

#[derive(Clone, Copy, Debug)]
pub enum Blocking {
    Ordered,
    Unordered,
    Virtual,
    PoolOrdered,
    PoolUnordered,
}

type Draw = fn(&mut Generator) -> Op;

/// Each kind of operation, with its weight.
const KINDS: &[(usize, Draw)] = &[
    (2, |g| Op::Post(on(), g.body())),
    (3, |g| Op::Spawn(on(), g.body())),
    (1, |g| Op::Launch(g.body())),
    (4, |g| {
        use Blocking::*;
        let how = one_of(&[Ordered, Unordered, Virtual, PoolOrdered, PoolUnordered]);
        Op::Block(on(), how, g.body())
    }),
    (1, |g| Op::Then(on(), g.body())),
    (2, |g| Op::Timer(on(), delay(), g.body())),
    (1, |g| Op::Periodic(on(), 1 + chance::below(3), g.body())),
    (3, |g| Op::Consume { address: address(), replies: chance::below(4) > 0, body: g.body() }),
    (1, |_| Op::Send(address())),
    (1, |_| Op::Publish(address())),
    (2, |_| Op::Request(address())),
    (1, |_| Op::Pause(pick())),
    (4, |g| Op::Deploy {
        model: one_of(&MODELS),
        instances: one_of(&[1, 1, 2]),
        own_pool: chance::below(4) == 0,
        start: g.body(),
        stop: g.body(),
    }),
    (4, |_| Op::Await),
    (3, |_| Op::Wait),
    (1, |_| Op::Sleep(delay())),
    (1, |_| Op::BlockingSleep(delay())),
    (1, |_| Op::Yield),
    (1, |_| Op::Disturb(Disturbance::Abort(pick()))),
    (1, |_| Op::Disturb(Disturbance::Cancel(pick()))),
    (1, |_| Op::Disturb(Disturbance::Unregister(pick()))),
    (1, |_| Op::Disturb(Disturbance::ClosePool(pick()))),
    (4, |_| Op::Disturb(Disturbance::Undeploy(pick()))),
    (1, |_| Op::Disturb(Disturbance::Close)),
    (1, |_| Op::Disturb(one_of(&[|| Disturbance::Fail, || Disturbance::Panic])())),
];

struct Generator {
    kinds: Vec<Draw>,
    ops_left: u64,
    depth: u64,
}

impl Program {
    pub fn random() -> Self {
        // A program with only some of the kinds has enough of each for them to meet.
        let kinds = KINDS.iter().filter(|_| chance::below(5) < 3).chain(&KINDS[..1]);
        let kinds = kinds.flat_map(|&(weight, draw)| std::iter::repeat_n(draw, weight)).collect();
        let mut generator = Generator { kinds, ops_left: MAX_OPS, depth: 0 };
        let [loops, workers, carriers] = [(); 3].map(|()| one_of(&[1, 2]));
        let main = generator.ops(2 + chance::below(6));
        Self { loops, workers, carriers, main, outsider: generator.body() }
    }
}

impl Generator {
    fn body(&mut self) -> Body {
        self.ops(chance::below(MAX_DEPTH + 2 - self.depth))
    }

    fn ops(&mut self, wanted: u64) -> Body {
        let count = if self.depth > MAX_DEPTH { 0 } else { wanted.min(self.ops_left) };
        self.ops_left -= count;
        self.depth += 1;
        let ops = (0..count).map(|_| one_of(&self.kinds)(self)).collect();
        self.depth -= 1;
        ops
    }
}

fn one_of<T: Copy>(options: &[T]) -> T {
    options[chance::below(options.len() as u64) as usize]
}

fn pick() -> Pick {
    one_of(&[0, 0, 1, 2])
}

fn on() -> On {
    one_of(&[On::Current, On::Duplicate, On::NewRoot, On::Instance(pick())])
}

fn delay() -> Duration {
    ms(one_of(&[1, 1, 2]))
}

fn address() -> &'static str {
    one_of(&["a", "a", "b"])
}
