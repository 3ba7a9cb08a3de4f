use crate::ordered_queue::{Next, OrderedQueue};
use crate::{model, spawn};
use loom::sync::Mutex;
use loom::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Arc;

struct Shared {
    queue: OrderedQueue<char, u8>,
    /// An atomic, since loom takes a `yield_now` for a spin and skips the schedules that go on.
    running: AtomicBool,
    ran: Mutex<Vec<(char, u8)>>,
}

/// Submits a task, and carries the turn from place to place if it gets it.
fn submit(shared: &Shared, mut place: char, task: u8) {
    if !shared.queue.push(place, task) {
        return;
    }
    loop {
        match shared.queue.next(&place) {
            Next::Run(task) => {
                assert!(!shared.running.swap(true, SeqCst), "two threads have the turn");
                shared.ran.lock().unwrap().push((place, task));
                shared.running.store(false, SeqCst);
            }
            Next::Elsewhere(other) => place = other,
            Next::Empty => return,
        }
    }
}

#[test]
fn each_task_runs_once_alone_in_order_and_at_its_place() {
    model(|| {
        let (running, ran) = Default::default();
        let shared = Arc::new(Shared { queue: OrderedQueue::new(), running, ran });
        let other = spawn(&shared, |shared| submit(&shared, 'b', 9));
        submit(&shared, 'a', 1);
        submit(&shared, 'b', 2);
        other.join().unwrap();

        let mut ran = shared.ran.lock().unwrap().clone();
        ran.remove(ran.iter().position(|run| *run == ('b', 9)).expect("a task was stranded"));
        assert_eq!(ran, [('a', 1), ('b', 2)]);
    });
}
