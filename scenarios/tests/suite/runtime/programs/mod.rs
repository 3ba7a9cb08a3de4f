//! Random programs over the public API. A seed decides the program and its schedule, the harness
//! holds the trace to every rule, and a [`Ledger`] keeps counts that owe nothing to the trace.
//!
//! `RELOOP_SEEDS=1000000` with `--release` runs a million, and `RELOOP_SEED` prints the one replayed.

mod generate;
mod interpret;
mod ledger;

use super::here;
use generate::Program;
use interpret::{Machine, PLANTED};
use ledger::Ledger;
use reloop::{Error, Reactor, Result};
use reloop_sim::{Mode, Sim};

#[test]
fn random_programs_keep_every_rule() {
    let is_replay = std::env::var_os("RELOOP_SEED").is_some();
    let sim = Sim::new().loops(1).mode(Mode::Sealed).seeds(1000).expect_panic(PLANTED);
    sim.run(move |_| {
        let program = Program::random();
        if is_replay {
            eprintln!("{program:?}");
        }
        judge(program)
    });
}

/// The program has a reactor of its own, which it may close. Each of its waits has a time limit, so
/// a wait here that never ends is the reactor's fault, and the harness reports it as a hang.
async fn judge(program: Program) -> Result<()> {
    let (ledger, (held, freed)) = (Ledger::new(), here().promise::<()>());
    let reactor = Reactor::builder()
        .loops(program.loops)
        .workers(program.workers)
        .cores(program.carriers)
        .on_failure(move |error| {
            let _as_long_as_the_reactor = &held;
            let expected = matches!(error, Error::Undeployed | Error::Cancelled);
            assert!(expected || error.to_string().contains(PLANTED), "{error}");
        })
        .build()?;
    let machine = Machine::start(&reactor, &ledger, program);
    ledger.all_work_is_dropped().await;
    ledger.assert_nothing_is_lost();

    // A verticle may still ask for work as it stops.
    ledger.disturb();
    reactor.close().await?;
    ledger.reactor_has_closed();
    ledger.all_work_is_dropped().await;
    machine.finish().await;
    ledger.assert_each_start_has_its_stop();

    // Every context holds its reactor, and so does all that could leak.
    drop((reactor, ledger));
    freed.await.unwrap_err();
    Ok(())
}
