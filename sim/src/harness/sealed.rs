//! Runs in a sealed process: what the test asks of it, and how it answers.

use super::run::{Run, Wanted};
use super::scenario;
use super::venue::{Batch, Booking};
use crate::os::here;
use crate::run::{self, Scenario};
use crate::schedule::{Config, Course, Mishap, Plan, Points, Setting, Story};
use crate::seal::{Invitation, Reply, Request, Seal, Server};
use crate::search::recipe::needs_foci;
use crate::threads::{Engine, Stack};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// Each takes two descriptors while the child starts.
const MOST_JOBS: usize = 256;

/// How to bring a new process to one sealed call of one test.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Restart {
    test: String,
    /// What the test's earlier sealed calls returned. The child takes these, and so need not start
    /// children of its own.
    earlier: Vec<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    restart: Restart,
    scenario: String,
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::with_capacity(128)).expect("our own types can be encoded")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> (T, &[u8]) {
    postcard::take_from_bytes(bytes).expect("both ends are one program")
}

thread_local!(static SO_FAR: RefCell<Restart> = RefCell::default());

impl Restart {
    /// For the next sealed call of the calling thread's test, which is called `test`.
    pub(super) fn next_of(test: String) -> Self {
        Some(SO_FAR.take())
            .filter(|it| it.test == test)
            .unwrap_or(Self { test, earlier: Vec::new() })
    }

    /// Makes that call. In the test's own process that is `work`. In its child, an earlier call
    /// gives what it gave there, and the call that it was started for never returns.
    pub(super) fn call<T: Serialize + DeserializeOwned>(
        mut self,
        booking: &Booking,
        always_forks: bool,
        work: impl FnOnce() -> T,
    ) -> T {
        let invited = Invitation::get().map(|it| (it, decode::<Greeting>(&it.greeting).0));
        let result = match invited.filter(|(_, greeting)| greeting.restart.test == self.test) {
            None => work(),
            Some((invitation, greeting)) => {
                match greeting.restart.earlier.get(self.earlier.len()) {
                    Some(earlier) => decode(earlier).0,
                    None if greeting.scenario == booking.scenario.type_name => {
                        run::install_hook();
                        invitation.accept(booking, always_forks)
                    }
                    None => {
                        invitation.decline("when started again, the test came to another scenario")
                    }
                }
            }
        };
        self.earlier.push(encode(&result));
        SO_FAR.set(self);
        result
    }
}

pub(super) struct Sealed {
    seal: Seal,
    config: Arc<Config>,
}

impl Sealed {
    pub(super) fn start(
        restart: &Restart,
        booking: &Booking,
        jobs: usize,
        shows_output: bool,
    ) -> Result<Self, String> {
        let scenario = booking.scenario.type_name.into();
        let greeting = encode(&Greeting { restart: restart.clone(), scenario });
        let (jobs, limit) = (jobs.min(MOST_JOBS), booking.config.wall_limit);
        let seal = Seal::start(&restart.test, jobs, shows_output, &greeting, limit)?;
        Ok(Self { seal, config: booking.config.clone() })
    }

    pub(super) fn jobs(&self) -> usize {
        self.seal.jobs()
    }

    pub(super) fn caveat(&self) -> Option<String> {
        let caveat = "Address randomisation cannot be turned off here, so a seed that depends on \
                      addresses may not replay.";
        (!self.seal.has_fixed_addresses).then(|| caveat.into())
    }

    pub(super) fn run_batch(&self, job: usize, plan: &Plan, batch: Batch) -> Vec<Run> {
        let mut request = encode(&(plan, batch));
        if let Some(profile) = &plan.profile
            && plan.needs_profile()
        {
            request.extend(encode(&(profile, &profile.foci)));
        }
        let mishap = match self.seal.ask(job, &request) {
            Ok(Ok(replies)) => {
                let (mut runs, mut rest) = (Vec::with_capacity(batch.count as usize), &replies[..]);
                while !rest.is_empty() {
                    let run;
                    (run, rest) = decode(rest);
                    runs.push(run);
                }
                return runs;
            }
            // A worker that dies takes its replies with it, so it is not known which run killed it.
            Ok(Err(_)) if batch.count > 1 => {
                return self.run_batch(job, plan, Batch { count: 1, ..batch });
            }
            Ok(Err(what)) if what.starts_with("ended") => Mishap::Crash {
                what,
                thread: None,
                name: "its process".into(),
                stack: Stack::default(),
            },
            Ok(Err(what)) => Mishap::Setup(format!("its sealed process {what}")),
            Err(error) => Mishap::Setup(format!("its sealed process was lost: {error}")),
        };
        vec![without_record(mishap, &self.config)]
    }
}

fn without_record(mishap: Mishap, config: &Config) -> Run {
    let mut course = Course::default();
    course.signs.was_cut_off = true;
    Run::judge(
        course,
        &mut Story::of(Err(mishap.into())),
        config,
        Wanted { summary: false, story: true },
    )
}

impl Booking {
    fn run_sealed(
        &self,
        scenario: &Scenario,
        plan: Plan,
        pulse: Option<&'static AtomicU64>,
        wants_summary: bool,
    ) -> Run {
        let wanted = Wanted { summary: wants_summary, story: plan.wants_story };
        let config = self.config.clone();
        let world = run::new_world(
            plan,
            Setting { config, engine: Engine::Kernel, is_sealed: true, pulse },
        );
        run::drive(&world, scenario);
        // Only the warm-up has no pulse.
        if pulse.is_none() {
            world.leave_to_later_runs();
        }
        let (course, story) = world.conclude();
        // Its drop would run the scenario's destructors, outside any run.
        std::mem::forget(world);
        Run::judge(course, &mut ManuallyDrop::new(story), &self.config, wanted)
    }
}

impl Server for Booking {
    fn config(&self) -> &Config {
        &self.config
    }

    fn warm_up(&self) {
        // std and others ask the processor what it can do, which a virtual machine answers slowly.
        _ = std::is_x86_feature_detected!("avx2");
        let idle = Self { config: Arc::default(), ..self.clone() };
        let plan = Plan::of_seed(0, Points::Yields, &idle.config);
        encode(&idle.run_sealed(&scenario::on_reactor(|_| async {}), plan, None, true));
    }

    fn read(&self, request: &[u8]) -> Box<dyn Request + '_> {
        let ((mut plan, batch), profile): ((Plan, Batch), _) = decode(request);
        if !profile.is_empty() {
            let (mut profile, foci) = decode(profile);
            let mut seeds = (0..batch.count).map(|nth| plan.seed + nth * batch.stride);
            if seeds.any(|seed| needs_foci(seed, &profile)) {
                profile.foci = decode(foci).0;
            }
            plan.profile = Some(Arc::new(profile));
        }
        Box::new(Runs { booking: self, plan, batch })
    }

    fn answer_cut_off(&self, mishap: Mishap) -> Vec<u8> {
        let concluded = here::with(|world| {
            let mut state = world.try_lock()?;
            // A crash comes again at once, so it can be explained and shrunk like any failure.
            state.signs.was_cut_off |= !matches!(mishap, Mishap::Crash { .. });
            state.cut_off(mishap.clone());
            drop(state);
            let (course, mut story) = world.conclude();
            let wanted = Wanted { summary: false, story: world.plan.wants_story };
            Some(Run::judge(course, &mut story, &self.config, wanted))
        });
        encode(&concluded.flatten().unwrap_or_else(|| without_record(mishap, &self.config)))
    }
}

struct Runs<'a> {
    booking: &'a Booking,
    plan: Plan,
    batch: Batch,
}

impl Request for Runs<'_> {
    fn answer(&self, nth: u64, pulse: &'static AtomicU64) -> Reply {
        let Self { booking, plan, batch } = self;
        let plan = Plan { seed: plan.seed + nth * batch.stride, ..plan.clone() };
        let run = booking.run_sealed(&booking.scenario, plan, Some(pulse), batch.wants_summaries);
        let reply =
            Reply { bytes: encode(&run), has_more: run.verdict.is_ok() && nth + 1 < batch.count };
        std::mem::forget(run);
        reply
    }
}
