//! Contexts and locals.

use super::*;
use crate::support::ms;
use reloop::Reactor;

#[reloop_sim::test]
async fn run_on_context_queues() {
    let log = Log::new();
    here().run_on_context(log.pusher("first"));
    here().duplicate().run_on_context(log.pusher("second"));
    log.push("caller");
    assert_eq!(log.first(3).await, ["caller", "first", "second"]);
}

#[reloop_sim::test(expect_panic = "planted", seeds = 64)]
async fn handler_failure_reported() -> Result<()> {
    let by_reactor = Log::new();
    let hear = by_reactor.pusher(());
    let reactor = Reactor::builder().loops(1).on_failure(move |_| hear()).build()?;
    let (with_handler, without) = (reactor.new_context(), reactor.new_context());
    let by_root = failures_of(&with_handler);

    with_handler.duplicate().run_on_context(|| panic!("planted"));
    on(&with_handler, || ()).await;
    assert_eq!((by_root.items(), by_reactor.items().len()), (vec!["panicked: planted".into()], 0));
    without.run_on_context(|| panic!("planted"));
    on(&without, || ()).await;
    assert_eq!((by_root.items().len(), by_reactor.items().len()), (1, 1));
    reactor.close().await
}

/// The failure handler is shared in `handler_failure_reported`, and the ordered queue in
/// `ordered_queue_per_root`.
#[reloop_sim::test(loops = 3)]
async fn duplicate_shares_all_but_locals(reactor: Reactor) -> Result<()> {
    let root = reactor.new_context();
    let (a, b) = (root.duplicate(), root.duplicate());
    a.put_local(&TAG, "a")?;
    assert_eq!((a.local(&TAG)?, b.local(&TAG)?), (Some("a"), None));
    assert!(a != b && a != root);
    for context in [root, a, b] {
        assert_eq!(on(&context, thread_name).await, "event-loop-1");
    }
    Ok(())
}

/// `duplicate-starts-empty`, `duplicate-is-flat`, `duplicate-copy-opt-in` and
/// `get-or-create-duplicate`.
#[reloop_sim::test(seeds = 8)]
async fn the_ways_to_duplicate() -> Result<()> {
    let (root, request) = (here(), here().duplicate());
    request.put_local(&TAG, "before")?;
    let (plain, copy) = (request.duplicate(), request.duplicate_with_locals());
    request.put_local(&TAG, "after")?;
    assert_eq!((plain.local(&TAG)?, copy.local(&TAG)?), (None, Some("before")));
    assert_eq!((plain.root(), copy.root()), (root.clone(), root.clone()));
    assert_eq!(root.duplicate_with_locals().local(&TAG)?, None);
    assert_eq!(request.to_duplicate(), request);
    assert!(root.to_duplicate().is_duplicate());
    Ok(())
}

#[reloop_sim::test(seeds = 8)]
async fn locals_refused_on_root_and_with_no_context() -> Result<()> {
    assert_fails(TAG.put("a"), "forbidden on a root context");
    let (found, outside) = here().promise();
    thread::spawn(move || found.settle(TAG.get()));
    assert_fails(outside.await, "this thread has no context");
    Ok(())
}

#[reloop_sim::test]
async fn locals_follow_context() -> Result<()> {
    let (request, log) = (here().duplicate(), Log::new());
    request.put_local(&TAG, "a")?;
    let seen = log.clone();
    let look = move || seen.push(TAG.get().unwrap());
    let listener = look.clone();
    request.execute_blocking(look.clone()).on_complete(move |_| listener());
    request.execute_virtual(look.clone());
    request.set_timer(ms(1), look)?;
    assert_eq!(log.first(4).await, [Some("a"); 4]);
    Ok(())
}

#[reloop_sim::test(loops = 2, seeds = 8)]
async fn a_local_task_is_refused_off_its_loop(reactor: Reactor) {
    assert_fails(reactor.new_context().spawn_local(async {}), "must be called on its context's");
}

#[reloop_sim::test(seeds = 32)]
async fn a_launched_task_that_closes_its_reactor_keeps_its_output() -> Result<()> {
    let reactor = Reactor::builder().loops(1).build()?;
    let main = async |reactor: Reactor| reactor.close().await.map(|()| "output");
    assert_eq!(here().execute_blocking(move || reactor.run(main)).await???, "output");
    Ok(())
}

#[reloop_sim::test(seeds = 4)]
async fn a_launched_task_is_not_polled_after_its_abort() {
    let log = Log::new();
    let polled = log.pusher(());
    let task = here().launch(|| async move {
        loop {
            polled();
            reloop::yield_now().await;
        }
    });
    log.first(1).await;
    task.abort();
    let polls = log.items();
    assert!(matches!(task.await, Err(Error::Cancelled)));
    assert_eq!(log.items(), polls);
}

#[reloop_sim::test(seeds = 32)]
async fn a_handler_queues_behind_what_another_thread_has_posted() {
    let (log, context) = (Log::new(), here());
    let (first, (posted, has_posted)) = (log.pusher("other"), reloop::sync::mpsc::channel());
    thread::spawn(move || (context.run_on_context(first), posted.send(())));
    has_posted.recv().unwrap();
    here().run_on_context(log.pusher("own"));
    assert_eq!(log.first(2).await, ["other", "own"]);
}

#[reloop_sim::test(seeds = 8)]
async fn a_removed_local_is_given_back_and_gone() -> Result<()> {
    on(&here().duplicate(), || {
        TAG.put("a")?;
        assert_eq!([TAG.remove()?, TAG.get()?, TAG.remove()?], [Some("a"), None, None]);
        Ok(())
    })
    .await
}

#[reloop_sim::test(seeds = 32)]
async fn an_idle_worker_keeps_no_locals_alive() -> Result<()> {
    static HELD: ContextLocal<Arc<Promise<()>>> = ContextLocal::new("held");
    let (request, (promise, dropped)) = (here().duplicate(), here().promise());
    request.put_local(&HELD, Arc::new(promise))?;
    request.execute_blocking(|| ()).await?;
    drop(request);
    assert!(matches!(dropped.await, Err(Error::Abandoned { .. })));
    Ok(())
}
