//! A trace as text, one event a line.

use super::folding::{fold_crowds, folded, without_empty_polls};
use super::relevance::most_telling;
use super::row::{Row, Tone, rows, user_site};
use crate::failure::Cause;
use crate::failure::count;
use crate::failure::source::{Sources, common_directory};
use reloop_model::{Event, Trace};
use std::fmt::Write;

pub(in crate::failure) fn time(at: u64) -> String {
    format!("{:.3} ms", at as f64 / 1e6)
}

pub(crate) fn sentence(trace: &Trace, event: &Event) -> String {
    let site = user_site(event).map_or(String::new(), |site| format!(" ({site})"));
    let thread = &trace.thread(event.thread).name;
    format!("at {}, {thread} {}{site}", time(event.at), trace.describe(event))
}

/// A shorter run of rows that are left out gets no line of its own.
const LEAST_GAP: usize = 12;
/// A cell longer than this pushes the rest of its own line along, and not every line.
const WIDEST_COLUMN: usize = 48;

/// Each row's time, thread and text, and then the two cells that `more` gives.
fn table(trace: &Trace, rows: &[Row], more: impl FnMut(&Row) -> [String; 2]) -> Vec<String> {
    let cells = rows.iter().zip(rows.iter().map(more)).map(|(row, [site, code])| {
        [time(row.at), trace.thread(row.thread).name.clone(), row.text.clone(), site, code]
    });
    let cells = Vec::from_iter(cells);
    let [times, threads, texts, sites] = [0, 1, 2, 3].map(|column| {
        let widths = cells.iter().map(|row| row[column].chars().count());
        widths.filter(|width| column != 2 || *width <= WIDEST_COLUMN).max().unwrap_or(0)
    });
    let line = |[time, thread, text, site, code]: [String; 5]| {
        let line =
            format!("{time:>times$}  {thread:threads$}  {text:texts$}  {site:sites$}  {code}");
        line.trim_end().to_owned()
    };
    cells.into_iter().map(line).collect()
}

/// Every telling event.
pub(crate) fn whole(trace: &Trace, with_sites: bool) -> String {
    let site = |row: &Row| [row.site.clone().filter(|_| with_sites).unwrap_or_default(), "".into()];
    let lines = table(trace, &folded(trace, &rows(trace, None)), site);
    lines.into_iter().map(|line| line + "\n").collect()
}

/// About `lines` rows that lead to a failure, with their code.
pub(in crate::failure) fn ending(trace: &Trace, cause: &Cause, lines: usize) -> String {
    let fits = |rows: &[Row]| rows.len() <= lines + lines / 4;
    let all = without_empty_polls(trace, &folded(trace, &rows(trace, Some(cause))));
    let all = if fits(&all) { all } else { fold_crowds(&all) };
    let places =
        if fits(&all) { Vec::from_iter(0..all.len()) } else { most_telling(trace, &all, lines) };

    let shown = Vec::from_iter(places.iter().map(|place| all[*place].clone()));
    let directory = common_directory(shown.iter().filter_map(|row| row.site.as_deref()));
    let mut sources = Sources::default();
    let table = table(trace, &shown, |row| match &row.site {
        Some(site) => [site[directory.len()..].into(), sources.quote(site)],
        None => Default::default(),
    });
    let (mut text, mut next, mut scattered) = (String::new(), 0, 0);
    for (line, place) in table.iter().zip(places) {
        if place - next >= LEAST_GAP {
            _ = writeln!(text, "    ({} left out)", count(place - next, "event"));
        } else {
            scattered += place - next;
        }
        let sign = match all[place].tone {
            Tone::Plain => ' ',
            Tone::Forced => '>',
            Tone::Failing => '!',
        };
        _ = writeln!(text, "  {sign} {line}");
        next = place + 1;
    }
    if scattered > 0 {
        _ = writeln!(text, "    ({} left out between these rows)", count(scattered, "minor event"));
    }
    if !directory.is_empty() {
        _ = writeln!(text, "    (files are in {directory})");
    }
    text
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
