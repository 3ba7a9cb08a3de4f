//! A failure as one HTML page, with no script and nothing to fetch.

use super::diagram::{Counts, Diagram};
use super::row::{Row, Tone};
use super::timeline::time;
use crate::failure::count;
use crate::failure::source::{Sources, common_directory};
use crate::failure::{Facts, Failure};
use html_escape::encode_quoted_attribute as escaped;
use reloop_model::{Kind, ThreadId, Trace};
use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

/// In pixels, as in the style sheet.
const ROW: usize = 24;
const LANE: usize = 64;
/// The style sheet has this many colours for threads.
const COLOURS: usize = 6;
const MOST_PROBES: usize = 12;

pub(in crate::failure) struct Page<'a> {
    failure: &'a Failure,
    trace: &'a Trace,
    rows: &'a [Row],
    left_out: usize,
    diagram: Diagram,
    lanes: Vec<ThreadId>,
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Forced => "forced",
        Tone::Failing => "failing",
    }
}

fn y(row: usize) -> usize {
    row * ROW + ROW / 2
}

impl<'a> Page<'a> {
    /// Shows the last `most` of the rows.
    pub(in crate::failure) fn new(failure: &'a Failure, rows: &'a [Row], most: usize) -> Self {
        let (trace, left_out) = (failure.trace(), rows.len().saturating_sub(most));
        let rows = &rows[left_out..];
        let lanes = Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|row| row.thread)));
        Self { failure, trace, rows, left_out, diagram: Diagram::of(trace, rows), lanes }
    }

    fn lane(&self, thread: ThreadId) -> usize {
        self.lanes.partition_point(|lane| *lane < thread)
    }

    fn x(&self, thread: ThreadId) -> usize {
        self.lane(thread) * LANE + LANE / 2
    }

    fn colour(&self, thread: ThreadId) -> String {
        format!("t{}", self.lane(thread) % COLOURS)
    }

    /// The labels with the highest peaks, each with its peak and its counts.
    fn probes(&self) -> Vec<(&str, usize, &Counts)> {
        let mut probes = Vec::from_iter(self.diagram.probes.iter().map(|(label, counts)| {
            (&**label, counts.iter().map(|(_, count)| *count).max().unwrap_or(0), counts)
        }));
        probes.sort_by_key(|(_, peak, _)| std::cmp::Reverse(*peak));
        probes.truncate(MOST_PROBES);
        probes
    }

    fn head(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str("<thead><tr><th class=time>time</th><th class=lanes>")?;
        for &lane in &self.lanes {
            let name = escaped(&self.trace.thread(lane).name);
            write!(f, "<span class={}>{name}</span>", self.colour(lane))?;
        }
        f.write_str("</th>")?;
        for (label, peak, _) in self.probes() {
            write!(f, "<th class=probe>{}<br><small>peak {peak}</small></th>", escaped(label))?;
        }
        f.write_str("<th>thread</th><th>event</th><th colspan=2>source</th></tr></thead>\n")
    }

    fn lanes(&self, f: &mut Formatter) -> fmt::Result {
        let (rows, width, height) = (self.rows, self.lanes.len() * LANE, self.rows.len() * ROW);
        writeln!(
            f,
            "<svg width={width} height={height} role=img aria-label='A lane for each thread'>"
        )?;
        f.write_str(
            "<marker id=tip viewBox='0 0 8 8' refX=14 refY=4 markerWidth=6 markerHeight=6 \
                     orient=auto><path d='M0 0L8 4L0 8z'/></marker>\n",
        )?;
        for &lane in &self.lanes {
            writeln!(f, "<path class=lane d='M{} 0V{height}'/>", self.x(lane))?;
        }
        for span in &self.diagram.spans {
            let (colour, x) = (self.colour(span.thread), self.x(span.thread));
            let (top, bottom) = (y(span.rows.0), y(span.rows.1));
            writeln!(f, "<path class='span {colour}' d='M{x} {top}V{bottom}'/>")?;
        }
        for (index, row) in rows.iter().enumerate() {
            if let Some(Kind::Preempted { .. }) =
                self.trace.events.get(row.event).map(|it| &it.kind)
            {
                let back = (index + 1..rows.len()).find(|later| rows[*later].thread == row.thread);
                let (x, top) = (self.x(row.thread), y(index));
                writeln!(f, "<path class=held d='M{x} {top}V{}'/>", back.map_or(height, y))?;
            }
        }
        for &(from, to) in &self.diagram.hops {
            let (x1, y1, x2, y2) =
                (self.x(rows[from].thread), y(from), self.x(rows[to].thread), y(to));
            let bow = if x1 == x2 { LANE * 3 / 4 } else { 0 };
            let way = format!("M{x1} {y1}Q{} {} {x2} {y2}", x1.midpoint(x2) + bow, y1.midpoint(y2));
            writeln!(f, "<path class=hop d='{way}' marker-end='url(#tip)'/>")?;
        }
        for (index, row) in rows.iter().enumerate() {
            let (colour, x, tone) = (self.colour(row.thread), self.x(row.thread), class(row.tone));
            let radius = if row.tone == Tone::Plain { 4 } else { 6 };
            writeln!(f, "<circle class='{colour} {tone}' cx={x} cy={} r={radius} />", y(index))?;
        }
        f.write_str("</svg>")
    }

    fn body(&self, f: &mut Formatter) -> fmt::Result {
        let directory = common_directory(self.rows.iter().filter_map(|row| row.site.as_deref()));
        let (mut sources, mut tones, probes) = (Sources::default(), BTreeSet::new(), self.probes());
        for (index, row) in self.rows.iter().enumerate() {
            let is_new = index == 0 || self.rows[index - 1].at != row.at;
            let at = if is_new { time(row.at) } else { String::new() };
            let tone = class(row.tone);
            // The key links to the first row of each tone.
            let id = if tones.insert(tone) { format!(" id={tone}") } else { String::new() };
            write!(f, "<tr class={tone}><td class=time{id}>{at}</td><td class=lanes>")?;
            if index == 0 {
                self.lanes(f)?;
            }
            f.write_str("</td>")?;
            for (_, peak, counts) in &probes {
                let so_far = &counts[..counts.partition_point(|(row, _)| *row <= index)];
                match so_far.last().map_or(0, |(_, count)| *count) {
                    0 => f.write_str("<td class=probe></td>")?,
                    count => write!(
                        f,
                        "<td class=probe style='--full:{}%'>{count}</td>",
                        100 * count / peak
                    )?,
                }
            }
            let name = escaped(&self.trace.thread(row.thread).name);
            write!(
                f,
                "<td class={}>{name}</td><td>{}</td>",
                self.colour(row.thread),
                escaped(&row.text)
            )?;
            let site = row.site.as_deref().unwrap_or(&directory);
            let (short, code) = (escaped(&site[directory.len()..]), sources.quote(site));
            writeln!(
                f,
                "<td class=site title='{}'>{short}</td><td><code>{}</code></td></tr>",
                escaped(site),
                escaped(&code)
            )?;
        }
        Ok(())
    }
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Facts { name, cause, replay, .. } = &*self.failure.0;
        let (name, style) = (escaped(name), include_str!("page.css"));
        write!(
            f,
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=viewport content='width=device-width'>\n\
             <title>{name} failed</title>\n<style>\n{style}</style>\n\
             <h1>{name} failed</h1>\n<pre class=cause>{}</pre>\n<p>{}. \
             <span class=key><a class=forced href=#forced>forced by the search</a> \
             <a class=failing href=#failing>the failure</a> \
             Arrows hand work or a result over. A dashed thread could run, and is held back.</span>\n",
            escaped(cause.to_string().trim_end()),
            escaped(&self.failure.run().unwrap_or_default()),
        )?;
        if self.left_out > 0 {
            writeln!(
                f,
                "<p>The first {} are only in timeline.txt.",
                count(self.left_out, "event")
            )?;
        }
        f.write_str("<table>")?;
        self.head(f)?;
        self.body(f)?;
        f.write_str("</table>\n")?;
        replay.iter().try_for_each(|replay| {
            writeln!(f, "<p>Replay it: <code class=command>{}</code>", escaped(replay))
        })
    }
}
