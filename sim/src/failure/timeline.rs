//! A trace as text, one event a line.

use super::Cause;
use super::source::is_reloop_source;
use reloop_model::{Event, Kind, Trace};
use std::fmt::Write;

/// The event's source line, unless that is inside Reloop.
pub(crate) fn user_site(event: &Event) -> Option<String> {
    event.site().map(ToString::to_string).filter(|site| !is_reloop_source(site))
}

/// Whether a reader wants this event. The reactor's own handlers and steps are noise.
pub(crate) fn is_telling(event: &Event) -> bool {
    let is_plumbing = matches!(
        event.kind,
        Kind::Posted { .. } | Kind::Entered { .. } | Kind::Awaits { .. } | Kind::Stepped { .. }
    );
    !event.is_routine() && (!is_plumbing || user_site(event).is_some())
}

fn time(event: &Event) -> String {
    format!("{:.3} ms", event.at as f64 / 1e6)
}

pub(crate) fn sentence(trace: &Trace, event: &Event) -> String {
    let site = user_site(event).map_or(String::new(), |site| format!(" ({site})"));
    let thread = &trace.thread(event.thread).name;
    format!("at {}, {thread} {}{site}", time(event), trace.describe(event))
}

fn table(trace: &Trace, events: &[&Event], indent: &str, with_sites: bool) -> String {
    let cells = |event: &&Event| {
        [time(event), trace.thread(event.thread).name.clone(), trace.describe(event)]
    };
    let rows: Vec<_> = events.iter().map(cells).collect();
    let [times, threads, texts] = [0, 1, 2]
        .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut table = String::new();
    for ([time, thread, text], event) in rows.iter().zip(events) {
        let site = user_site(event).filter(|_| with_sites).unwrap_or_default();
        let line = format!("{indent}{time:>times$}  {thread:threads$}  {text:texts$}  {site}");
        _ = writeln!(table, "{}", line.trim_end());
    }
    table
}

/// Every telling event.
pub(crate) fn whole(trace: &Trace, with_sites: bool) -> String {
    table(trace, &Vec::from_iter(trace.events.iter().filter(|e| is_telling(e))), "", with_sites)
}

/// The last events before a failure, and the latest forced moves before those.
pub(super) fn ending(trace: &Trace, cause: &Cause, lines: usize) -> String {
    let end = cause.event.map_or(trace.events.len(), |index| index + 1);
    let events = trace.events[..end].iter().enumerate();
    let events = events.filter(|(index, event)| is_telling(event) || Some(*index) == cause.event);
    let events: Vec<_> = events.map(|(_, event)| event).collect();
    let (earlier, last) = events.split_at(events.len().saturating_sub(lines));
    let is_forced = |event: &&Event| {
        matches!(
            event.kind,
            Kind::Preempted { .. } | Kind::Stalled { .. } | Kind::Chose { .. } | Kind::Fault { .. }
        )
    };
    let forced: Vec<_> = earlier.iter().copied().filter(is_forced).collect();
    let shown = [&forced[forced.len().saturating_sub(lines / 3)..], last].concat();
    let note = match events.len() - shown.len() {
        0 => String::new(),
        hidden => format!("    ({hidden} earlier events are left out)\n"),
    };
    note + &table(trace, &shown, "    ", true)
}

/// Where two runs of one seed part, in lines for a report. Each run has a name.
pub(crate) fn first_difference(runs: [(&str, &Trace); 2]) -> Option<[String; 2]> {
    let [mut a, mut b] = runs.map(|(_, trace)| trace.events.iter().filter(|e| !e.kind.is_detail()));
    let mut pairs = std::iter::repeat_with(|| [a.next(), b.next()]);
    let events = pairs.find(|[a, b]| a != b || a.is_none()).filter(|[a, b]| a != b)?;
    Some([0, 1].map(|side| {
        let (name, trace) = runs[side];
        let event = events[side].map_or("the run has ended".into(), |event| sentence(trace, event));
        format!("{name}: {event}")
    }))
}
