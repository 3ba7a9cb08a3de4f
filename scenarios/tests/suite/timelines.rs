//! The second kind of snapshot: one pinned seed, an event a line.

use crate::support::{assert_snapshot, ms};

#[test]
fn ordered_blocking() {
    let timeline = reloop_scenarios::find("ordered-blocking").unwrap().timeline(0);
    assert_snapshot("timelines", "ordered-blocking", &timeline);
}

#[test]
fn timers() {
    let timeline = reloop_sim::Sim::new().loops(1).max_stall(ms(0)).timeline(0, async |reactor| {
        let context = reactor.context();
        let periodic = context.set_periodic(ms(10), |_| {})?;
        context.set_timer(ms(25), move || assert!(periodic.cancel()))?;
        reloop::time::sleep(ms(50)).await;
        reloop::Result::<_>::Ok(())
    });
    assert_snapshot("timelines", "timers", &timeline);
}
