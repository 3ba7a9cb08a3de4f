//! Runs a program, and tells the ledger all that happens.

use super::generate::{Blocking, Body, Disturbance, On, Op, Pick, Program};
use super::ledger::{Entry, Ledger, Ticket};
use crate::runtime::here;
use crate::runtime::scripted::{Model, Script};
use crate::support::ms;
use futures_util::future::{BoxFuture, FutureExt};
use reloop::bus::{Message, Registration};
use reloop::time::{self, Timer};
use reloop::verticle::Deployment;
use reloop::{Completion, Context, Error, Reactor, Result, Task, WorkerPool, sometimes, thread};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub const PLANTED: &str = "planted";
/// The operations after which a program does no more. A consumer may send to itself.
const FUEL: u32 = 48;
const PATIENCE: Duration = Duration::from_millis(3);

#[derive(Clone)]
pub struct Machine {
    reactor: Reactor,
    /// On the test's own reactor, which outlives the program's.
    observer: Context,
    ledger: Ledger,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    spent: AtomicU32,
    instances: Handles<Context>,
    tasks: Handles<(Task<()>, Entry)>,
    timers: Handles<(Timer, Option<Entry>)>,
    consumers: Handles<(Registration, &'static str)>,
    pools: Handles<WorkerPool>,
    deployments: Handles<(Deployment, usize)>,
}

struct Handles<T>(Mutex<Vec<T>>);

/// A message's ticket, and the consumers that have had it.
type Letter = Arc<(Ticket, Mutex<Vec<u32>>)>;

/// Where a body runs.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Handler,
    Blocking,
    Outsider,
}

/// The end of a body's latest operation.
type Latest = Option<Completion<()>>;

impl Machine {
    pub fn start(reactor: &Reactor, ledger: &Ledger, program: Program) -> Self {
        let (reactor, ledger) = (reactor.clone(), ledger.clone());
        let this = Self { reactor, observer: here(), ledger, shared: Arc::default() };
        this.apply(&Op::Spawn(On::NewRoot, program.main), &mut None).unwrap();
        thread::spawn(this.callback("outsider", Role::Outsider, &program.outsider).0);
        this
    }

    /// Checks the tasks that nobody aborted.
    pub async fn finish(self) {
        while let Some((task, entry)) = self.shared.tasks.take(0) {
            entry.assert_agrees_with(&task.await);
        }
    }

    fn assert_may_run(&self, role: Role) {
        match role {
            Role::Handler => self.ledger.assert_handler_may_run(&here()),
            Role::Blocking => self.ledger.assert_blocking_work_may_run(),
            Role::Outsider => {}
        }
    }

    fn run(&self, body: &Body, role: Role) {
        let mut latest = None;
        self.assert_may_run(role);
        for op in body.iter() {
            _ = self.apply(op, &mut latest);
            self.assert_may_run(role);
        }
    }

    fn run_async(&self, body: &Body) -> BoxFuture<'static, Result<()>> {
        let (this, body, mut latest) = (self.clone(), body.clone(), None::<Completion<()>>);
        Box::pin(async move {
            let home = here();
            this.assert_may_run(Role::Handler);
            for op in body.iter() {
                match (op, latest.clone()) {
                    (Op::Await, Some(latest)) => _ = time::timeout(PATIENCE, latest).await,
                    (Op::Sleep(duration), _) => time::sleep(*duration).await,
                    (Op::Yield, _) => reloop::yield_now().await,
                    (Op::Disturb(Disturbance::Fail), _) => this.apply(op, &mut latest)?,
                    _ => _ = this.apply(op, &mut latest),
                }
                assert_eq!(here(), home, "a task moved");
                this.assert_may_run(Role::Handler);
            }
            Ok(())
        })
    }

    fn callback(&self, what: &'static str, role: Role, body: &Body) -> (Callback, Entry) {
        let (this, body, ticket) = (self.clone(), body.clone(), self.ledger.once(what));
        let entry = ticket.0.clone();
        let callback = move || {
            let Ticket(entry) = &ticket;
            entry.count_run();
            this.run(&body, role);
            entry.finish();
        };
        (Box::new(callback), entry)
    }

    /// `result` must come, and is given to `check`.
    fn observe<T: Send + 'static>(
        &self,
        result: Completion<T>,
        check: impl FnOnce(Self, Result<T>) + Send + 'static,
    ) -> Latest {
        let (this, ticket) = (self.clone(), self.ledger.ticket("a result", 0, 0));
        let observe = async move {
            check(this, result.await);
            drop(ticket);
        };
        Some(self.observer.spawn(observe).into_completion())
    }

    fn context(&self, on: On) -> Context {
        match on {
            On::Current => self.reactor.context(),
            On::Duplicate => self.reactor.context().duplicate(),
            On::NewRoot => self.reactor.new_context(),
            On::Instance(pick) => self.shared.instances.get(pick).unwrap_or(self.reactor.context()),
        }
    }

    fn apply(&self, op: &Op, latest: &mut Latest) -> Result<()> {
        let serial = self.shared.spent.fetch_add(1, Relaxed);
        if serial >= FUEL {
            return Ok(());
        }
        let result = self.perform(op, serial, latest);
        self.ledger.assert_explained(&result);
        result
    }

    fn perform(&self, op: &Op, serial: u32, latest: &mut Latest) -> Result<()> {
        let (bus, may_block) = (self.reactor.bus(), thread::ensure_may_block().is_ok());
        match op {
            Op::Post(on, body) => {
                self.context(*on).run_on_context(self.callback("callback", Role::Handler, body).0);
            }
            Op::Spawn(on, body) => self.spawn(body, |task| self.context(*on).spawn(task)),
            Op::Launch(body) => self.spawn(body, |task| self.reactor.new_context().launch(|| task)),
            Op::Block(on, how, body) => *latest = Some(self.block(*on, *how, body)?),
            Op::Then(on, body) => {
                let (promise, completion) = self.context(*on).promise();
                let (callback, _) = self.callback("on_complete", Role::Handler, body);
                latest.take().inspect(|latest| {
                    latest.clone().on_complete(move |result| _ = promise.settle(result));
                });
                completion.on_complete(|_| callback());
            }
            Op::Timer(on, delay, body) => {
                let (callback, entry) = self.callback("timer", Role::Handler, body);
                let timer = self.context(*on).set_timer(*delay, callback)?;
                self.shared.timers.add((timer, Some(entry)));
            }
            Op::Periodic(on, ticks, body) => self.set_periodic(*on, *ticks, body)?,
            Op::Consume { address, replies, body } => {
                self.consume(address, serial, *replies, body)?
            }
            Op::Send(address) => bus.send(address, self.letter(address, false))?,
            Op::Publish(address) => bus.publish(address, self.letter(address, true))?,
            Op::Request(address) => {
                let letter = self.letter(address, false);
                let entry = letter.0.0.clone();
                let reply = bus.timeout(PATIENCE).request::<()>(address, letter);
                *latest = self.observe(reply, move |_, reply| {
                    sometimes!(reply.is_ok(), "a request is answered");
                    reply.is_ok().then(|| entry.assert_agrees_with(&reply));
                });
            }
            Op::Pause(pick) => {
                if let Some((consumer, _)) = self.shared.consumers.get(*pick) {
                    consumer.pause();
                    self.observer.set_timer(ms(2), move || consumer.resume())?;
                }
            }
            Op::Deploy { model, instances, own_pool, start, stop } => {
                *latest = self.deploy(*model, *instances, *own_pool, (start, stop));
            }
            Op::Wait if may_block => _ = latest.clone().map(|one| one.wait_timeout(PATIENCE)),
            Op::BlockingSleep(duration) if may_block => thread::sleep(*duration),
            Op::Disturb(disturbance) => self.disturb(disturbance, latest)?,
            Op::Await | Op::Wait | Op::Sleep(_) | Op::BlockingSleep(_) | Op::Yield => {}
        }
        Ok(())
    }

    fn spawn(&self, body: &Body, spawn: impl FnOnce(BoxFuture<'static, ()>) -> Task<()>) {
        let (ticket, body) = (self.ledger.once("task"), self.run_async(body));
        let entry = ticket.0.clone();
        let task = async move {
            let Ticket(entry) = &ticket;
            entry.count_run();
            _ = body.await;
            entry.finish();
        };
        self.shared.tasks.add((spawn(task.boxed()), entry));
    }

    fn block(&self, on: On, how: Blocking, body: &Body) -> Result<Completion<()>> {
        let (context, (work, entry)) =
            (self.context(on), self.callback("block", Role::Blocking, body));
        let pool = || match (on, self.shared.pools.get(0)) {
            (On::Current | On::Duplicate, Some(pool)) => Ok(pool),
            _ => {
                self.reactor.worker_pool("db", 1).inspect(|new| self.shared.pools.add(new.clone()))
            }
        };
        let done = match how {
            Blocking::Ordered => context.execute_blocking(work),
            Blocking::Unordered => context.execute_blocking_unordered(work),
            Blocking::Virtual => context.execute_virtual(work),
            Blocking::PoolOrdered => pool()?.execute_blocking(work),
            Blocking::PoolUnordered => pool()?.execute_blocking_unordered(work),
        };
        self.observe(done.clone(), move |_, result| {
            sometimes!(matches!(result, Err(Error::PoolClosed { .. })), "a pool refuses a task");
            entry.assert_agrees_with(&result);
        });
        Ok(done)
    }

    fn set_periodic(&self, on: On, ticks: u64, body: &Body) -> Result<()> {
        let (this, body) = (self.clone(), body.clone());
        let ticket = self.ledger.ticket("periodic timer", ticks, ticks);
        let timer = self.context(on).set_periodic(ms(1), move |timer| {
            let Ticket(entry) = &ticket;
            if entry.count_run() == ticks {
                timer.cancel();
            }
            this.run(&body, Role::Handler);
        })?;
        self.shared.timers.add((timer, None));
        Ok(())
    }

    fn letter(&self, address: &str, to_all: bool) -> Letter {
        let known = self.shared.consumers.0.lock().unwrap();
        let consumers = known.iter().filter(|(_, other)| *other == address).count() as u64;
        let most = if to_all { FUEL.into() } else { 1 };
        Arc::new((self.ledger.ticket("message", consumers.min(most), most), Mutex::default()))
    }

    fn consume(
        &self,
        address: &'static str,
        serial: u32,
        replies: bool,
        body: &Body,
    ) -> Result<()> {
        let (this, body) = (self.clone(), body.clone());
        let handler = move |message: Message<Letter>| {
            let (Ticket(entry), readers) = &**message.body();
            let mut readers = readers.lock().unwrap();
            assert!(!readers.contains(&serial), "a consumer had a message twice");
            readers.push(serial);
            drop(readers);
            entry.count_run();
            this.run_async(&body).map(move |result| {
                message.body().0.0.finish();
                replies.then(|| message.reply(()));
                result
            })
        };
        let registration = self.reactor.bus().consumer(address)?.handle(handler);
        self.shared.consumers.add((registration, address));
        Ok(())
    }

    fn deploy(&self, model: Model, count: usize, own_pool: bool, bodies: (&Body, &Body)) -> Latest {
        let index = self.ledger.new_deployment(&self.reactor.context());
        let (this, start) = (self.clone(), bodies.0.clone());
        let script = Script::new(move || {
            let (ledger, root) = (this.ledger.clone(), here());
            ledger.starting(index, &root);
            this.shared.instances.add(root.clone());
            this.run_async(&start).map(move |result| result.map(|()| ledger.started(index, &root)))
        });
        let (this, stop) = (self.clone(), bodies.1.clone());
        let script = script.on_stop(move || {
            this.ledger.stopping(index, &here());
            this.run_async(&stop)
        });
        let plan = script.plan(model).instances(count);
        let plan = if own_pool { plan.worker_pool("db", 1) } else { plan };
        self.observe(self.reactor.deploy(plan), move |this, result| {
            sometimes!(result.is_err(), "a deployment is rolled back");
            this.ledger.assert_explained(&result);
            match result {
                Ok(deployment) => this.shared.deployments.add((deployment, index)),
                Err(_) => this.ledger.has_gone(index),
            }
        })
    }

    fn disturb(&self, disturbance: &Disturbance, latest: &mut Latest) -> Result<()> {
        let Shared { tasks, timers, consumers, pools, deployments, .. } = &*self.shared;
        self.ledger.disturb();
        match *disturbance {
            Disturbance::Abort(pick) => {
                let Some((task, entry)) = tasks.take(pick) else { return Ok(()) };
                task.abort();
                *latest = self.observe(task.into_completion(), move |_, result| {
                    sometimes!(result.is_err(), "an abort comes in time");
                    entry.assert_agrees_with(&result);
                });
            }
            Disturbance::Cancel(pick) => {
                let Some((timer, entry)) = timers.get(pick) else { return Ok(()) };
                // A cancel that succeeds takes the place of a one-shot timer's run.
                entry.filter(|_| timer.cancel()).map(|entry| entry.count_run());
                timer.cancel();
            }
            Disturbance::Unregister(pick) => _ = consumers.get(pick).map(|one| one.0.unregister()),
            Disturbance::ClosePool(pick) => _ = pools.get(pick).map(|pool| pool.close()),
            Disturbance::Undeploy(pick) => {
                let Some((deployment, index)) = deployments.get(pick) else { return Ok(()) };
                *latest = self.observe(deployment.undeploy(), move |this, result| {
                    sometimes!(result.is_ok(), "a deployment is undeployed");
                    if !matches!(result, Err(Error::UnknownDeployment)) {
                        this.ledger.has_gone(index);
                    }
                });
            }
            Disturbance::Close => {
                *latest = self.observe(self.reactor.close(), |this, result| {
                    result.unwrap();
                    this.ledger.reactor_has_closed();
                });
            }
            Disturbance::Fail => return Err(Error::other(PLANTED)),
            Disturbance::Panic => panic!("{PLANTED}"),
        }
        Ok(())
    }
}

type Callback = Box<dyn FnOnce() + Send>;

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Handles<T> {
    fn add(&self, handle: T) {
        self.0.lock().unwrap().insert(0, handle);
    }

    fn get(&self, pick: Pick) -> Option<T>
    where
        T: Clone,
    {
        let all = self.0.lock().unwrap();
        pick.checked_rem(all.len()).map(|index| all[index].clone())
    }

    fn take(&self, pick: Pick) -> Option<T> {
        let mut all = self.0.lock().unwrap();
        pick.checked_rem(all.len()).map(|index| all.remove(index))
    }
}
