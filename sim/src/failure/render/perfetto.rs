//! A run in the Trace Event Format, which Perfetto and `chrome://tracing` open.

use super::diagram::Diagram;
use super::row::{Row, Tone};
use super::timeline::time;
use reloop_model::Trace;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Steps take no virtual time, so each row is given this many microseconds, to be seen in order.
const ROW: u64 = 10;

pub(in crate::failure) fn perfetto(
    name: &str,
    trace: &Trace,
    rows: &[Row],
    diagram: &Diagram,
) -> Value {
    let start = |row: usize| rows[row].at / 1_000 + row as u64 * ROW;
    let event = |phase: &str, name: &str, row: usize, more: Value| {
        let mut event = json!({ "ph": phase, "name": name, "cat": "reloop", "pid": 1 });
        (event["tid"], event["ts"]) = (rows[row].thread.0.into(), start(row).into());
        more.as_object().into_iter().flatten().for_each(|(key, value)| event[key] = value.clone());
        event
    };
    let mut events =
        vec![json!({ "ph": "M", "name": "process_name", "pid": 1, "args": { "name": name } })];
    for thread in BTreeSet::from_iter(rows.iter().map(|row| row.thread)) {
        let args = json!({ "name": trace.thread(thread).name });
        events.push(
            json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": thread.0, "args": args }),
        );
    }
    // An outer slice must come before those inside it, and spans are listed as they end.
    for span in diagram.spans.iter().rev() {
        let (first, last) = span.rows;
        events.push(event(
            "X",
            &span.name,
            first,
            json!({ "dur": start(last) - start(first) + ROW - 1 }),
        ));
    }
    for (index, row) in rows.iter().enumerate() {
        let args =
            json!({ "virtual time": time(row.at), "source": row.site.as_deref().unwrap_or("") });
        events.push(event("X", &row.text, index, json!({ "dur": ROW - 2, "args": args })));
        if row.tone == Tone::Failing {
            events.push(event("i", "failure", index, json!({ "s": "g" })));
        }
    }
    for (id, (from, to)) in diagram.hops.iter().enumerate() {
        events.push(event("s", "hop", *from, json!({ "id": id + 1 })));
        events.push(event("f", "hop", *to, json!({ "id": id + 1, "bp": "e" })));
    }
    for (label, counts) in &diagram.probes {
        let counter = |(row, count): &(usize, usize)| {
            event("C", label, *row, json!({ "args": { "open": count } }))
        };
        events.extend(counts.iter().map(counter));
    }
    json!({ "traceEvents": events })
}
