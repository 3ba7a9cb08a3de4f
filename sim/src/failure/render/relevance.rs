//! Choosing the rows of a long run by what led to its failure.

use super::row::{Row, Tone};
use reloop_model::{Act, Kind, Landmark, ObjectKind, Trace};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A row that comes at this many different times is routine.
const ROUTINE: usize = 4;
/// The most that a row gains by lying near a turning point. That alone does not earn it a place.
const NEARNESS: i32 = 15;

fn kind<'a>(trace: &'a Trace, row: &Row) -> Option<&'a Kind> {
    trace.events.get(row.event).map(|event| &event.kind)
}

/// Whether something was forced, cut short or has failed here.
fn is_turning_point(trace: &Trace, row: &Row) -> bool {
    use Act::{CallFailed, Dropped, HandlerDropped, ReactorCloses, ServerStops, TimedOut};
    let is_loss = match kind(trace, row) {
        Some(Kind::Landmark(Landmark { act, .. })) => matches!(
            act,
            CallFailed(..)
                | Dropped(_)
                | HandlerDropped(_)
                | ReactorCloses
                | ServerStops(_)
                | TimedOut(_)
        ),
        Some(Kind::Discarded { .. } | Kind::MessageDiscarded { .. }) => true,
        _ => false,
    };
    is_loss || row.tone != Tone::Plain
}

fn object(trace: &Trace, row: &Row) -> Option<(ObjectKind, u32)> {
    match kind(trace, row)? {
        Kind::Stepped { on, object, .. } if *object != 0 => Some((*on, *object)),
        _ => None,
    }
}

/// What stays the same when a row comes again.
fn shape(row: &Row) -> (Option<&str>, String) {
    (row.site.as_deref(), row.text.replace(|c: char| c.is_ascii_digit(), ""))
}

/// The places of the `count` rows that say most, in order.
pub(super) fn most_telling(trace: &Trace, rows: &[Row], count: usize) -> Vec<usize> {
    let turns = Vec::from_iter((0..rows.len()).filter(|it| is_turning_point(trace, &rows[*it])));
    let mut times = BTreeMap::<_, BTreeSet<u64>>::new();
    rows.iter().for_each(|row| _ = times.entry(shape(row)).or_default().insert(row.at));

    // What a thread touched just before and just after it was stopped is what the race is about.
    let mut contested = rustc_hash::FxHashSet::default();
    for &turn in turns.iter().rev().take(count).filter(|it| rows[**it].tone != Tone::Plain) {
        let own = |row: &Row| object(trace, row).filter(|_| row.thread == rows[turn].thread);
        contested.extend(rows[..turn].iter().rev().take(200).find_map(own));
        contested.extend(rows[turn..].iter().take(200).find_map(own));
    }

    let score = |place: usize| {
        let (row, next) = (&rows[place], turns.partition_point(|turn| *turn < place));
        let near = [next.checked_sub(1), Some(next)].map(|it| it.and_then(|it| turns.get(it)));
        let distance = near.iter().flatten().map(|turn| turn.abs_diff(place)).min().unwrap_or(99);
        let is_with_turn = near.iter().flatten().any(|turn| rows[**turn].at == row.at);
        let worth = match kind(trace, row) {
            _ if row.tone == Tone::Failing => return 200,
            _ if row.tone == Tone::Forced => return 100,
            _ if distance == 0 => 60,
            _ if object(trace, row).is_some_and(|it| contested.contains(&it)) => 50,
            Some(Kind::Landmark(_) | Kind::Noted { .. } | Kind::Blocked { .. }) => 45,
            Some(Kind::Stepped { .. } | Kind::Sleeps { .. } | Kind::ProbeEntered { .. }) => 35,
            Some(Kind::Posted { .. } | Kind::Entered { .. }) => 0,
            _ if row.site.is_some() => 20,
            _ => 0,
        };
        let is_routine = times[&shape(row)].len() >= ROUTINE && !is_with_turn;
        worth + NEARNESS - NEARNESS * distance.min(5) as i32 / 5 - if is_routine { 45 } else { 0 }
    };
    let mut ranked = Vec::from_iter((0..rows.len()).map(|place| (score(place), place)));
    ranked.sort_unstable_by_key(|rank| Reverse(*rank));

    // However much they say, rows of one shape must leave room for the others.
    let mut shown = BTreeMap::<_, usize>::new();
    ranked.retain(|(score, place)| {
        let alike = shown.entry(shape(&rows[*place])).or_default();
        *alike += 1;
        *score > NEARNESS && *alike <= (count / 4).max(ROUTINE)
            || rows[*place].tone == Tone::Failing
    });
    let mut places = Vec::from_iter(ranked.into_iter().take(count).map(|(_, place)| place));
    places.sort_unstable();
    places
}
