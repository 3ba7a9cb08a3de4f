//! Standard output, which may be a pipe that closes early.

use serde::Serialize;
use std::fmt::Display;
use std::io::{Write, stdout};

pub fn say(text: impl Display) {
    _ = writeln!(stdout(), "{text}");
}

pub fn say_json(items: &[impl Serialize]) {
    say(serde_json::to_string_pretty(items).expect("the items are plain data"));
}
