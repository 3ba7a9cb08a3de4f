//! Faults that the seed injects.
//!
//! Each round makes the same choices in the same order, whether or not a fault comes of them. So
//! the shrinker can take one fault away, and the others stay as they were.

use super::Host;
use super::host::Condition;
use super::stage::Stage;
use crate::os::World;
use crate::os::disk::DiskChange;
use crate::os::net::{Change, Fabric, HostId, Latency, RuleId, Selection, Site, TEST_HOST};
use crate::schedule::ProcessId;
use futures_util::future::Abortable;
use reloop::Task;
use reloop::platform::Odds;
use reloop::time::{self, Instant};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// A fault begins at one of this many moments of its round.
const MOMENTS: u64 = 64;
/// A fault lasts this many halves of a round.
const LENGTHS: [u32; 5] = [2, 1, 4, 8, 16];
/// All round a host, both ways to one other, from it, and to it.
const SHAPES: u64 = 4;
/// Half of the crashes and kills wait for one of the host's next this many changes to its disk.
const AIMS: u64 = 16;

/// A kind of seeded fault. Each is undone after half a round to eight rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fault {
    /// Each packet takes from a sixteenth of a round to a whole one.
    Latency,
    /// A fifth of the packets are lost, and sent again.
    Loss,
    /// Readers take 1,000 bytes a second.
    SlowReader,
    /// Reads and writes move fewer bytes than they could.
    ShortIo,
    /// Nothing gets through, one way or both.
    Partition,
    /// Packets are kept back, and then released.
    Hold,
    /// A quarter of the writes reset their connection.
    Reset,
    /// New connections are refused.
    Refuse,
    /// A host is paused, and then resumed.
    Pause,
    /// A host loses its power, and is then restarted.
    Crash,
    /// A host's process is killed, and then restarted.
    Kill,
    /// A quarter of the UDP datagrams arrive twice.
    Repeat,
    /// A quarter of the UDP datagrams are overtaken.
    Reorder,
    /// A simulated disk has no room left.
    DiskFull,
    /// A quarter of a simulated disk's reads, writes and syncs fail.
    DiskError,
    /// Each sync of a simulated disk takes a round.
    SlowSync,
}

/// With the label of its choice, by which each seed sets its rate.
const KINDS: [(Fault, &str); 16] = [
    (Fault::Latency, "fault: latency"),
    (Fault::Loss, "fault: loss"),
    (Fault::SlowReader, "fault: slow reader"),
    (Fault::ShortIo, "fault: short I/O"),
    (Fault::Partition, "fault: partition"),
    (Fault::Hold, "fault: hold"),
    (Fault::Reset, "fault: reset"),
    (Fault::Refuse, "fault: refuse"),
    (Fault::Pause, "fault: pause"),
    (Fault::Crash, "fault: crash"),
    (Fault::Kill, "fault: kill"),
    (Fault::Repeat, "fault: repeat"),
    (Fault::Reorder, "fault: reorder"),
    (Fault::DiskFull, "fault: full disk"),
    (Fault::DiskError, "fault: disk error"),
    (Fault::SlowSync, "fault: slow sync"),
];

/// Which faults [`Network::inject`](super::Network::inject) may cause, where, and how often.
///
/// In each round, each kind may begin once, unless it is still in force. Each seed sets its own
/// rate for each kind, and leaves some kinds out.
#[derive(Clone, Debug)]
#[must_use]
pub struct Faults {
    kinds: Vec<Fault>,
    hosts: Option<Vec<String>>,
    round: Duration,
}

impl Faults {
    /// Every kind.
    pub fn all() -> Self {
        Self::only(KINDS.map(|(kind, _)| kind))
    }

    /// These kinds.
    pub fn only(kinds: impl IntoIterator<Item = Fault>) -> Self {
        Self { kinds: Vec::from_iter(kinds), hosts: None, round: Duration::from_millis(100) }
    }

    /// Leaves these kinds out.
    pub fn without(mut self, kinds: impl IntoIterator<Item = Fault>) -> Self {
        kinds.into_iter().for_each(|unwanted| self.kinds.retain(|kind| *kind != unwanted));
        self
    }

    /// Strikes only these hosts and their links. By default it is all that have been added.
    pub fn on(self, hosts: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { hosts: Some(hosts.into_iter().map(Into::into).collect()), ..self }
    }

    /// The length of a round: 100 ms by default.
    ///
    /// # Panics
    /// If it is under 1 µs or over a day.
    #[track_caller]
    pub fn every(self, round: Duration) -> Self {
        let allowed = Duration::from_micros(1)..=Duration::from_secs(86_400);
        assert!(
            allowed.contains(&round),
            "a round of faults lasts from 1 µs to a day, not {round:?}"
        );
        Self { round, ..self }
    }
}

#[track_caller]
pub(super) fn inject(stage: &Stage, faults: Faults, duration: Duration, site: Site) -> Task<()> {
    let mut hosts = stage.roster().hosts();
    if let Some(names) = &faults.hosts {
        let mut wanted = Vec::new();
        for name in names {
            wanted.push(stage.find(name));
        }
        assert!(!wanted.contains(&TEST_HOST), "host \"test\" takes no faults; name its peers");
        hosts.retain(|host| wanted.contains(&host.id()));
    }
    assert!(!hosts.is_empty(), "there is no host to inject faults on; add the hosts first");
    let (stage, until) = (stage.clone(), time::now() + duration);
    let healed = stage.roster().begin_seeded_faults();
    let healing = healed.handle();
    let run = async move {
        let Stage::Simulated(world) = stage else { return time::sleep_until(until).await };
        let is_healed = move || healing.is_aborted();
        Injector { world, faults, hosts, until, site, plan: BTreeMap::new() }.run(is_healed).await;
    };
    let run = async { _ = Abortable::new(run, healed).await };
    if reloop::Context::current().is_some() {
        return reloop::spawn(run);
    }
    let reactor = reloop::Reactor::builder().name("faults").loops(1).build();
    let reactor = reactor.expect("a reactor for the faults can be built");
    reactor.new_context().launch(|| async move {
        run.await;
        drop(reactor.close());
    })
}

enum Step {
    Begin {
        host: Host,
        links: Selection,
        length: Duration,
        /// The number of changes to the host's disk that come first.
        aim: Option<u64>,
    },
    WithdrawFromDisk(HostId, DiskChange),
    Withdraw(RuleId, Selection, Change),
    /// Unless a script has dealt with it meanwhile.
    Revive(Host, (Condition, ProcessId)),
}

struct Injector {
    world: Arc<World>,
    faults: Faults,
    hosts: Vec<Host>,
    until: Instant,
    site: Site,
    /// The next step of each kind that is in force, or is about to be.
    plan: BTreeMap<Fault, (Instant, Step)>,
}

impl Injector {
    async fn run(mut self, is_healed: impl Fn() -> bool) {
        let mut next_round = time::now();
        while !is_healed() {
            let first = self.plan.iter().map(|(kind, (at, _))| (*at, *kind)).min();
            match first.filter(|(at, _)| *at <= next_round || next_round >= self.until) {
                Some((at, _)) if at > time::now() => time::sleep_until(at).await,
                Some((_, kind)) => self.take_step(kind),
                None if next_round >= self.until => return time::sleep_until(self.until).await,
                None if next_round > time::now() => time::sleep_until(next_round).await,
                None => {
                    self.draw_round(next_round);
                    next_round = next_round + self.faults.round;
                }
            }
        }
    }

    fn draw_round(&mut self, start: Instant) {
        let hosts = self.hosts.len() as u64;
        for (kind, label) in KINDS {
            if !self.faults.kinds.contains(&kind) || !self.has_target(kind) {
                continue;
            }
            let odds = if self.plan.contains_key(&kind) { Odds::Explored(1) } else { Odds::Fault };
            let strikes = self.world.lock().choose(label, odds) != 0;
            let variants = MOMENTS * LENGTHS.len() as u64 * SHAPES * hosts * (hosts - 1).max(1);
            let odds = Odds::Explored(if strikes { variants } else { 1 });
            let mut variant = self.world.lock().choose("fault: where and when", odds);
            let aim = self.draw_aim(kind, strikes);
            if !strikes {
                continue;
            }
            let mut take = |options: u64| {
                let taken = variant % options;
                variant /= options;
                taken as usize
            };
            let at = start + self.faults.round * take(MOMENTS) as u32 / MOMENTS as u32;
            let length = self.faults.round * LENGTHS[take(LENGTHS.len() as u64)] / 2;
            let index = take(hosts);
            let host = self.hosts[index].clone();
            let other = match hosts - 1 {
                0 => TEST_HOST,
                others => self.hosts[(index + 1 + take(others)) % self.hosts.len()].id(),
            };
            let links = match take(SHAPES) {
                0 => Selection::Around(host.id()),
                1 => Selection::Between(host.id(), other),
                2 => Selection::OneWay(host.id(), other),
                _ => Selection::OneWay(other, host.id()),
            };
            if at < self.until {
                self.plan.insert(kind, (at, Step::Begin { host, links, length, aim }));
            }
        }
    }

    fn draw_aim(&self, kind: Fault, strikes: bool) -> Option<u64> {
        if !matches!(kind, Fault::Crash | Fault::Kill) || !self.world.has_disks() {
            return None;
        }
        let odds = Odds::Explored(if strikes { 2 * AIMS } else { 1 });
        self.world.lock().choose("fault: at which change", odds).checked_sub(AIMS)
    }

    /// A fault with nothing to strike draws no choice, so schedules stored without it still fit.
    fn has_target(&self, kind: Fault) -> bool {
        match kind {
            Fault::Repeat | Fault::Reorder => Fabric::of(&self.world).has_datagrams(),
            Fault::DiskFull | Fault::DiskError | Fault::SlowSync => self.world.has_disks(),
            _ => true,
        }
    }

    fn take_step(&mut self, kind: Fault) {
        let Some((at, step)) = self.plan.remove(&kind) else { return };
        match step {
            Step::Begin { host, links, length, aim: Some(calls) } => {
                let at = (at + self.faults.round).min(self.until);
                self.world.snag_disk(host.id(), calls, at.as_nanos() + 1);
                self.plan.insert(kind, (at, Step::Begin { host, links, length, aim: None }));
            }
            Step::WithdrawFromDisk(host, change) => {
                self.world.withdraw_from_disk(host, change, self.site);
            }
            Step::Begin { host, links, length, aim: None } => {
                if let Some(undo) = self.begin(kind, host, links) {
                    self.plan.insert(kind, ((at + length).min(self.until), undo));
                }
            }
            Step::Withdraw(rule, links, change) => {
                Fabric::of(&self.world).withdraw(rule, links, change, self.site);
            }
            Step::Revive(host, struck) if host.condition() == struck => host.revive(self.site),
            Step::Revive(..) => {}
        }
    }

    /// Returns its undo, unless it does not apply.
    fn begin(&self, kind: Fault, host: Host, links: Selection) -> Option<Step> {
        let (world, site, round) = (&self.world, self.site, self.faults.round.as_nanos() as u64);
        let strike = |fault: fn(&Host, &Arc<World>, Site)| {
            let before = host.condition();
            fault(&host, world, site);
            (host.condition() != before).then(|| Step::Revive(host.clone(), host.condition()))
        };
        let on_disk = |change| {
            world.change_disk(host.id(), change, true, site);
            Some(Step::WithdrawFromDisk(host.id(), change))
        };
        let change = match kind {
            Fault::Latency => {
                Change::Latency(Latency { least: round / 16, jitter: round - round / 16 })
            }
            Fault::Loss => Change::Loss(0.2),
            Fault::SlowReader => Change::ReadRate(Some(1_000)),
            Fault::ShortIo => Change::ShortIo(true),
            Fault::Partition => Change::Partition(true),
            Fault::Hold => Change::Hold(true),
            Fault::Reset => Change::Resets(0.25),
            Fault::Refuse => Change::Refuse(true),
            Fault::Repeat => Change::Repeats(0.25),
            Fault::Reorder => Change::Reorders(0.25),
            Fault::DiskFull => return on_disk(DiskChange::Capacity(Some(0))),
            Fault::DiskError => return on_disk(DiskChange::Errors(0.25)),
            Fault::SlowSync => return on_disk(DiskChange::SyncTime(self.faults.round)),
            Fault::Pause => return strike(Host::pause_in),
            Fault::Crash => return strike(Host::crash_in),
            Fault::Kill => return strike(Host::kill_in),
        };
        Some(Step::Withdraw(Fabric::of(world).lend(links, change, site), links, change))
    }
}
