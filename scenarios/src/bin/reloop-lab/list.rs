//! `reloop-lab list`.

use crate::Verdict;
use crate::output::{say, say_json};
use reloop_scenarios::Kind;
use serde::Serialize;

#[derive(Serialize)]
struct Item {
    name: &'static str,
    kind: &'static str,
    rules: &'static [&'static str],
}

pub fn list(json: bool) -> Verdict {
    let items = Vec::from_iter(reloop_scenarios::all().into_iter().map(|scenario| Item {
        name: scenario.name,
        kind: if scenario.kind == Kind::Rule { "rule" } else { "bug" },
        rules: scenario.rules,
    }));
    if json {
        say_json(&items);
    } else {
        let width = items.iter().map(|item| item.name.len()).max().unwrap_or(0);
        for Item { name, kind, rules } in items {
            say(format!("{name:width$}  {kind:4}  {}", rules.join(", ")).trim_end());
        }
    }
    Ok(true)
}
