use crate::slot::{Place, Slot};
use crate::{Parker, model, spawn};
use std::sync::Arc;
use std::task::Waker;

fn wait(slot: &Slot<u8>) -> Option<u8> {
    let ((parker, waker), mut place) = (Parker::new(), Place::default());
    // A task may be polled with another waker each time, and only the last one counts.
    slot.watch(&mut place, Waker::noop());
    while !slot.watch(&mut place, &waker) {
        parker.park();
    }
    slot.read()
}

#[test]
fn one_of_two_completions_wins_and_the_reader_gets_that_one() {
    model(|| {
        let slot = Arc::new(Slot::new());
        let fillers = [1, 2].map(|value| spawn(&slot, move |slot| slot.fill(value).err()));
        let read = wait(&slot);
        let refused = fillers.map(|filler| filler.join().unwrap());
        assert!(
            [(Some(1), [None, Some(2)]), (Some(2), [Some(1), None])].contains(&(read, refused))
        );
        assert!(slot.is_filled() && slot.read().is_none());
    });
}

#[test]
fn a_reader_that_leaves_takes_no_other_reader_with_it() {
    model(|| {
        let slot = Arc::new(Slot::new());
        slot.share(u8::clone);
        spawn(&slot, |slot| {
            let mut place = Place::default();
            slot.watch(&mut place, Waker::noop());
            slot.unwatch(&mut place);
            assert!(!place.is_waiting());
        });
        spawn(&slot, |slot| slot.fill(7).unwrap());
        assert_eq!((wait(&slot), slot.read()), (Some(7), Some(7)));
    });
}
