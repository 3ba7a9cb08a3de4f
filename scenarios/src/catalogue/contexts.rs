//! Contexts, their locals, and state that tasks share.

use crate::Scenario;
use reloop::{ContextLocal, Error, Reactor, Result, probe};
use std::cell::Cell;
use std::rc::Rc;

pub(super) static TAG: ContextLocal<&str> = ContextLocal::new("tag");

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::rule("root-context-refused", &["locals-refused-on-root"], root_refused),
        Scenario::rule("context-hop", &["locals-follow-context", "blocking-keeps-context"], hop),
        Scenario::bug(
            "lost-update",
            "a deposit was lost",
            &["blocking-keeps-context"],
            lost_update,
        ),
    ]
}

async fn root_refused(reactor: Reactor) -> Result<()> {
    probe::mark("on the root");
    for attempt in [TAG.put("a"), TAG.get().map(drop), TAG.remove().map(drop)] {
        assert!(matches!(attempt, Err(Error::LocalOnRoot { .. })), "{attempt:?}");
    }
    let control = reactor.context().duplicate().spawn(async {
        probe::mark("on a duplicate");
        TAG.put("a")?;
        TAG.get()
    });
    assert_eq!(control.await??, Some("a"));
    Ok(())
}

async fn hop(reactor: Reactor) -> Result<()> {
    reloop::thread_local!(static THREAD_TAG: Cell<Option<&'static str>> = Cell::new(None));
    hop_with(reactor, |tag| THREAD_TAG.set(Some(tag)), || THREAD_TAG.get()).await
}

/// Sets a context local and a thread-local on a loop, and looks for both on a worker.
pub(super) async fn hop_with(
    reactor: Reactor,
    set: fn(&'static str),
    get: fn() -> Option<&'static str>,
) -> Result<()> {
    let request = reactor.context().duplicate().spawn(async move {
        probe::mark("filter");
        TAG.put("a")?;
        set("a");
        let on_worker = reactor.context().execute_blocking(move || {
            probe::mark("endpoint");
            Result::<_>::Ok((TAG.get()?, get()))
        });
        on_worker.await?
    });
    let (in_context, in_thread) = request.await??;
    probe::note("context local", format_args!("{in_context:?}"));
    probe::note("thread-local", format_args!("{in_thread:?}"));
    assert_eq!((in_context, in_thread), (Some("a"), None));
    Ok(())
}

/// No two handlers run at once, and still a read and a write round an await are a race.
async fn lost_update(reactor: Reactor) -> Result<()> {
    let (balance, context) = (Rc::new(Cell::new(0)), reactor.context());
    let deposit = async |amount: u32| {
        context.execute_blocking_unordered(|| probe::mark("authorise")).await?;
        let read = balance.get();
        context.execute_blocking_unordered(|| probe::mark("audit")).await?;
        balance.set(read + amount);
        Result::<()>::Ok(())
    };
    futures_util::try_join!(deposit(10), deposit(5))?;
    assert_eq!(balance.get(), 15, "a deposit was lost");
    Ok(())
}
