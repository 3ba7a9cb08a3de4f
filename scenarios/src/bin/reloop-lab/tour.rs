//! `reloop-lab` with no arguments.

use crate::output::say;
use crate::{Verdict, scenario_named};

const SIDE_BY_SIDE: [&str; 4] =
    ["connection-affinity", "ordered-blocking", "unordered-blocking", "context-hop"];
const PLANTED_BUG: &str = "check-then-act";

pub fn tour() -> Verdict {
    say("Each scenario is written once. It runs under a seeded scheduler, then on real threads.\n");
    let mut held = true;
    for name in SIDE_BY_SIDE {
        held &= side_by_side(name)?;
    }
    held &= crate::tour_dispatch::show();
    held &= find_and_replay(PLANTED_BUG)?;
    say("Next: `reloop-lab list` shows the catalogue, and `reloop-lab --help` the commands.");
    Ok(held)
}

fn side_by_side(name: &str) -> Verdict {
    let scenario = scenario_named(name)?;
    let Ok(report) =
        scenario.run(scenario.sim().ignore_variables()).inspect_err(|failure| say(failure))
    else {
        return Ok(false);
    };
    let (runs, distinct) = (report.runs(), report.distinct_schedules());
    let simulated = format!("simulated: {runs} seeds, {distinct} schedules\n{}", report.summary());
    let native = report.native_summary().map(|summary| format!("native: 1 run\n{summary}"));
    let width = simulated.lines().map(str::len).max().unwrap_or(0);
    say(name);
    for (left, right) in simulated.lines().zip(native.unwrap_or_default().lines()) {
        say(format_args!("    {left:width$}  |  {right}"));
    }
    say("");
    Ok(true)
}

fn find_and_replay(name: &str) -> Verdict {
    let bug = scenario_named(name)?;
    let sim = bug.sim().ignore_variables().native(false);
    say("Now a planted bug: two workers check that a seat is left, and then each takes it.\n");
    let Some((seed, found)) =
        bug.run(sim.clone()).err().and_then(|found| Some((found.seed()?, found)))
    else {
        say("No seed found it.");
        return Ok(false);
    };
    say(&found);
    let again = bug.run(sim.seed_range(seed..seed + 1)).err().map(|again| again.digest());
    let is_same = again == Some(found.digest());
    let verdict = if is_same { "the same run" } else { "ANOTHER run" };
    say(format_args!(
        "Seed {seed}, replayed alone, gave {verdict} (digest {:016x}).\n",
        found.digest()
    ));
    Ok(is_same && bug.is_planted(&found))
}
