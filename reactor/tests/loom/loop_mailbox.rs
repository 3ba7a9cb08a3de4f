use crate::mailbox::{Mailbox, Received};
use crate::{Parker, model, spawn};
use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::Arc;

/// Takes up to `most` items, as a loop does.
fn receive(mailbox: &Mailbox<u8>, most: usize) -> Vec<u8> {
    let ((parker, waker), mut items) = (Parker::new(), Vec::new());
    while items.len() < most {
        match mailbox.pop(&waker) {
            Received::Item(item) => items.push(item),
            Received::Empty => parker.park(),
            Received::Closed => break,
        }
    }
    items
}

#[test]
fn every_push_wakes_the_loop_and_each_sender_keeps_its_order() {
    model(|| {
        let mailbox = Arc::new(Mailbox::new());
        spawn(&mailbox, |mailbox| [1, 2].map(|item| mailbox.push(item).unwrap()));
        spawn(&mailbox, |mailbox| mailbox.push(9).unwrap());
        let items = receive(&mailbox, 3);
        assert!([[9, 1, 2], [1, 9, 2], [1, 2, 9]].iter().any(|order| items == order), "{items:?}");
    });
}

#[test]
fn a_push_against_a_close_is_received_or_given_back() {
    model(|| {
        let mailbox = Arc::new(Mailbox::new());
        let sender = spawn(&mailbox, |mailbox| mailbox.push(1).err());
        spawn(&mailbox, |mailbox| mailbox.close());
        let mut items = receive(&mailbox, usize::MAX);
        items.extend(sender.join().unwrap());
        assert_eq!(items, [1]);
    });
}

#[test]
fn a_deadline_set_before_a_nudge_is_seen() {
    model(|| {
        let shared = Arc::new((Mailbox::<u8>::new(), AtomicBool::new(false)));
        spawn(&shared, |shared| {
            shared.1.store(true, Relaxed);
            shared.0.nudge();
        });
        let ((parker, waker), (mailbox, has_deadline)) = (Parker::new(), &*shared);
        let mut parks = 0;
        while matches!(mailbox.pop(&waker), Received::Empty) && !has_deadline.load(Relaxed) {
            parker.park();
            parks += 1;
        }
        assert!(parks <= 1);
    });
}

#[test]
fn an_item_is_either_withdrawn_or_received() {
    model(|| {
        let mailbox = Arc::new(Mailbox::new());
        let sender = spawn(&mailbox, |mailbox| {
            [1, 2].into_iter().for_each(|item| mailbox.push(item).unwrap());
            let withdrawn = mailbox.withdraw(|&item| item == 2);
            mailbox.close();
            withdrawn
        });
        let mut items = receive(&mailbox, usize::MAX);
        items.extend(sender.join().unwrap());
        assert_eq!(items, [1, 2]);
    });
}

/// A loop that has seen the effect of a push must not put its own job ahead of that item.
#[test]
fn it_is_not_quiet_for_whoever_knows_of_a_waiting_item() {
    model(|| {
        let shared = Arc::new((Mailbox::new(), AtomicBool::new(false)));
        spawn(&shared, |shared| {
            shared.0.push(1).unwrap();
            shared.1.store(true, Release);
        });
        let (mailbox, was_pushed) = &*shared;
        assert!(!(was_pushed.load(Acquire) && mailbox.is_quiet()));
        assert_eq!((receive(mailbox, 1), mailbox.is_quiet()), (vec![1], true));
        mailbox.close();
        assert!(!mailbox.is_quiet());
    });
}
