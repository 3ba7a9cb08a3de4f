use reloop::sync::{Arc, Mutex};
use reloop::{Reactor, Result};

#[ignore = "this is the README's bug, and `readme` expects it to fail"]
#[reloop_sim::test] // 256 schedules in simulation, then once on real threads
async fn sold_once(reactor: Reactor) -> Result<()> {
    let buy = |seats: Arc<Mutex<i32>>| {
        reactor.context().execute_blocking_unordered(move || {
            if *seats.lock().unwrap() > 0 {
                *seats.lock().unwrap() -= 1;
            }
        })
    };
    let seats = Arc::new(Mutex::new(1));
    let (first, second) = (buy(seats.clone()), buy(seats.clone()));
    first.await.and(second.await)?;
    assert_eq!(*seats.lock().unwrap(), 0, "the last seat was sold twice");
    Ok(())
}
