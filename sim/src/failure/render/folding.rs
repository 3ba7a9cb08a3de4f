//! Making one row of what repeats, so that it does not crowd the rest out of a timeline.

use super::row::{Row, Tone};
use reloop_model::{Event, Kind, ThreadId, Trace};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub(in crate::failure) fn folded(trace: &Trace, rows: &[Row]) -> Vec<Row> {
    fold_spins(trace, &fold_warnings(trace, rows))
}

/// Drops each poll of a task, but its first, that has no row of its own to show.
pub(super) fn without_empty_polls(trace: &Trace, rows: &[Row]) -> Vec<Row> {
    let mut seen = BTreeSet::new();
    let kept = rows.iter().enumerate().filter(|(index, row)| {
        let Some(Kind::Entered { handler, .. }) = kind(trace, row) else { return true };
        let is_exit =
            |it: &Event| it.thread == row.thread && matches!(it.kind, Kind::Exited { .. });
        let next = rows.get(index + 1).map_or(trace.events.len(), |next| next.event);
        let is_over = trace.events[row.event..next].iter().any(is_exit);
        let is_tick = matches!(
            trace.events.get(row.event + 1),
            Some(Event { kind: Kind::TimerFired { .. }, .. })
        );
        seen.insert(*handler) || !is_over || is_tick || row.tone != Tone::Plain
    });
    kept.map(|(_, row)| row.clone()).collect()
}

/// Makes one row of many threads that do the same thing in turn.
pub(super) fn fold_crowds(rows: &[Row]) -> Vec<Row> {
    let is_alike = |a: &Row, b: &Row| {
        a.thread != b.thread
            && a.tone == Tone::Plain
            && *b == Row { event: b.event, thread: b.thread, ..a.clone() }
    };
    let fold = |crowd: &[Row]| match BTreeSet::from_iter(crowd.iter().map(|row| row.thread)).len() {
        threads if threads > 3 && threads == crowd.len() => {
            let text = format!("{}, as do {} more threads", crowd[0].text, threads - 1);
            vec![Row { text, ..crowd[0].clone() }]
        }
        _ => crowd.to_vec(),
    };
    rows.chunk_by(is_alike).flat_map(fold).collect()
}

fn kind<'a>(trace: &'a Trace, row: &Row) -> Option<&'a Kind> {
    trace.events.get(row.event).map(|event| &event.kind)
}

fn fold_spins(trace: &Trace, rows: &[Row]) -> Vec<Row> {
    let is_step = |row: &Row| matches!(kind(trace, row), Some(Kind::Stepped { .. }));
    let rounds = rows.chunk_by(|a, b| is_step(a) && *b == Row { event: b.event, ..a.clone() });
    let fold = |rounds: &[Row]| match rounds {
        [only] => only.clone(),
        _ => {
            Row { text: format!("{}, {} times", rounds[0].text, rounds.len()), ..rounds[0].clone() }
        }
    };
    rounds.map(fold).collect()
}

/// The checker's warnings about handlers from one place in the code that overlap in time.
struct Spell {
    /// Where its first warning is among the rows that are kept.
    row: usize,
    threads: BTreeSet<ThreadId>,
    warnings: usize,
    longest: u64,
    latest_at: u64,
}

/// The checker warns about each blocked thread at every look. A spell's first warning stands for all.
fn fold_warnings(trace: &Trace, rows: &[Row]) -> Vec<Row> {
    let (mut kept, mut spells) = (Vec::new(), Vec::<Spell>::new());
    let mut latest = BTreeMap::<String, usize>::new();
    for row in rows {
        let warning = kind(trace, row).filter(|_| row.tone == Tone::Plain);
        let Some(&Kind::Blocked { culprit, duration, ref site, .. }) = warning else {
            kept.push(row.clone());
            continue;
        };
        let (site, began) = (site.to_string(), row.at.saturating_sub(duration));
        let ongoing = latest.get(&site).copied().filter(|index| began < spells[*index].latest_at);
        let index = ongoing.unwrap_or_else(|| {
            let (threads, warnings, longest, latest_at) = Default::default();
            spells.push(Spell { row: kept.len(), threads, warnings, longest, latest_at });
            kept.push(row.clone());
            spells.len() - 1
        });
        latest.insert(site, index);
        let spell = &mut spells[index];
        spell.threads.insert(culprit);
        spell.warnings += 1;
        (spell.longest, spell.latest_at) = (spell.longest.max(duration), row.at);
    }
    for spell in spells.iter().filter(|spell| spell.warnings > 1) {
        let Spell { row, threads, warnings, longest, .. } = spell;
        let threads = match threads.len() {
            1 => String::new(),
            many => format!(" on {many} threads"),
        };
        let longest = Duration::from_nanos(*longest);
        kept[*row].text += &format!(" ({warnings} warnings{threads}, up to {longest:?})");
    }
    kept
}
