//! The text of a saved failure.
//!
//! ```text
//! reloop-regression 2
//! seed 17
//! points calls         # format 1 has `mode coroutines` or `mode threads` here
//! paced                # only if long work takes time in it; `clock-paced` for a spin on the clock
//! careful              # only if it has no switch point in plain code
//! switch 4:2 to 5      # thread 4, at its second switch point, gives way to thread 5
//! pick 5:3 to 4        # thread 5 waits or ends there, and thread 4 runs next
//! stall 2:9
//! choose 0 = 1 "disk full"
//! end
//! ```

use crate::Mode;
use crate::schedule::{Pacing, Points};
use crate::search::script::Move;
use crate::search::{CLOCK, Point};
use reloop_model::{ThreadId, Trace};
use std::fmt::Write;

/// What a space becomes when it is pasted from a page. One that a label really has is escaped.
const NO_BREAK: char = '\u{a0}';
const HEADER: &str = "reloop-regression";
const FORMAT: u32 = 2;
const POINTS: [(Points, &str); 3] =
    [(Points::Calls, "calls"), (Points::Yields, "yields"), (Points::Atomics, "atomics")];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Regression {
    pub(super) seed: u64,
    pub(super) points: Points,
    pub(super) pacing: Pacing,
    pub(super) is_careful: bool,
    pub(super) moves: Vec<Move>,
}

/// A line number, and what is wrong there.
pub(super) type Damage = (usize, String);

impl Regression {
    pub(super) fn to_text(&self, comment: &str, trace: &Trace) -> String {
        let name = |thread: ThreadId| trace.thread(thread).name.escape_debug().to_string();
        let mut text: String = lines(comment).map(|line| format!("# {line}\n")).collect();
        // A failure that a file of format 1 brought back counts its points as that file did.
        let (format, points) = match POINTS.iter().find(|(points, _)| *points == self.points) {
            Some((_, word)) => (FORMAT, format!("points {word}")),
            None if self.points == Points::OneRuntime => (1, "mode coroutines".into()),
            None => (1, "mode threads".into()),
        };
        _ = writeln!(text, "{HEADER} {format}\nseed {}\n{points}", self.seed);
        text += match self.pacing {
            Pacing::Nothing => "",
            Pacing::Clock => "clock-paced\n",
            Pacing::Work => "paced\n",
        };
        if self.is_careful {
            text += "careful\n";
        }
        for step in &self.moves {
            _ = match step {
                Move::Run { point: Point { thread: from, nth }, thread: CLOCK, .. } => {
                    writeln!(text, "stall {}:{nth}  # {}", from.0, name(*from))
                }
                Move::Run { point: Point { thread: from, nth }, thread, forced } => {
                    let (verb, names) =
                        (if *forced { "switch" } else { "pick" }, [*from, *thread].map(name));
                    writeln!(
                        text,
                        "{verb} {}:{nth} to {}  # {}",
                        from.0,
                        thread.0,
                        names.join(" to ")
                    )
                }
                Move::Choose { label, nth, value } => {
                    let label = serde_json::Value::from(&**label).to_string();
                    writeln!(text, "choose {nth} = {value} {}", label.replace(NO_BREAK, "\\u00a0"))
                }
            };
        }
        text + "end\n"
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, Damage> {
        Self::parse(str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            (line, "this is not UTF-8; save the file in that encoding".into())
        })?)
    }

    fn parse(text: &str) -> Result<Self, Damage> {
        let text = text.trim_start_matches('\u{feff}').replace(NO_BREAK, " ");
        let lines = (1..).zip(lines(&text).map(str::trim));
        let mut lines = lines.filter(|(_, line)| !is_comment(line));
        let mut last_number = 1;
        let mut next = |expected: &str| {
            let cut_short = || (last_number, format!("the file ends where {expected} should come"));
            let (number, line) = lines.next().ok_or_else(cut_short)?;
            last_number = number;
            Ok::<_, Damage>(Line::split(number, line))
        };

        let header = next("its header")?;
        let format = header.value(HEADER, |format| format.parse::<u32>().ok())?;
        if !(1..=FORMAT).contains(&format) {
            let text =
                format!("it has format {format}, and this version of Reloop reads 1 to {FORMAT}");
            return Err((header.number, text));
        }
        let seed = next("`seed`")?.value("seed", |seed| seed.parse().ok())?;
        let points = if format == 1 {
            match next("`mode`")?.value("mode", super::variables::mode)? {
                Mode::Threads => Points::OwnRuntimes,
                _ => Points::OneRuntime,
            }
        } else {
            let named = |word: &str| POINTS.iter().find(|it| it.1 == word).map(|it| it.0);
            next("`points`")?.value("points", named)?
        };
        let mut line = next("`end`")?;
        let mut takes_word = |word| {
            let is_there = format > 1 && line.is(word);
            if is_there {
                line = next("`end`")?;
            }
            Ok::<_, Damage>(is_there)
        };
        let pacing = if takes_word("paced")? {
            Pacing::Work
        } else if takes_word("clock-paced")? {
            Pacing::Clock
        } else {
            Pacing::Nothing
        };
        let is_careful = takes_word("careful")?;
        let mut moves = Vec::new();
        while !line.is("end") {
            moves.push(
                line.to_move()
                    .ok_or_else(|| line.damage("a switch, pick, stall, choose or end"))?,
            );
            line = next("`end`")?;
        }
        match next("") {
            Ok(line) => Err(line.damage("nothing after `end`")),
            Err(_) => Ok(Self { seed, points, pacing, is_careful, moves }),
        }
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

fn is_comment(text: &str) -> bool {
    text.trim_start().chars().next().is_none_or(|first| first == '#')
}

struct Line<'a> {
    number: usize,
    text: &'a str,
    /// In lower case, up to a comment or a label.
    words: Vec<String>,
    rest: &'a str,
}

impl<'a> Line<'a> {
    fn split(number: usize, text: &'a str) -> Self {
        let (words, rest) = text.split_at(text.find(['#', '"']).unwrap_or(text.len()));
        let words = words.split(|c: char| c.is_whitespace() || matches!(c, ':' | '='));
        let words = words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect();
        Self { number, text, words, rest }
    }

    fn is(&self, word: &str) -> bool {
        self.words == [word] && is_comment(self.rest)
    }

    fn damage(&self, expected: &str) -> Damage {
        let start: String = self.text.chars().take(60).collect();
        (self.number, format!("expected {expected}, and found {start:?}"))
    }

    fn value<T>(&self, key: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<T, Damage> {
        let value = match &self.words[..] {
            [word, value] if word == key && is_comment(self.rest) => read(value),
            _ => None,
        };
        value.ok_or_else(|| self.damage(&format!("`{key}` and its value")))
    }

    fn to_move(&self) -> Option<Move> {
        let thread = |word: &str| word.parse().ok().map(ThreadId);
        let point =
            |from: &str, nth: &str| Some(Point { thread: thread(from)?, nth: nth.parse().ok()? });
        let mut rest = self.rest;
        let step = match Vec::from_iter(self.words.iter().map(String::as_str))[..] {
            ["stall", from, nth] => {
                Move::Run { point: point(from, nth)?, thread: CLOCK, forced: false }
            }
            [verb @ ("switch" | "pick"), from, nth, "to", to] => {
                let thread = thread(to).filter(|thread| *thread != CLOCK)?;
                Move::Run { point: point(from, nth)?, thread, forced: verb == "switch" }
            }
            ["choose", nth, value] => {
                let mut labels =
                    serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
                let label = labels.next()?.ok()?.into();
                rest = &rest[labels.byte_offset()..];
                Move::Choose { label, nth: nth.parse().ok()?, value: value.parse().ok()? }
            }
            _ => return None,
        };
        is_comment(rest).then_some(step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::random::{Random, Stream};

    /// As format 1 was released. It must open in every later version.
    const FORMAT_1: &str = "# a panic\nreloop-regression 1\nseed 17\nmode threads\nswitch 4:2 to 5  # a to b\n\
                            pick 5:3 to 4\nstall 2:9\nchoose 0 = 3 \"disk # \\\"full\\\"\"\nend\n";

    fn sample() -> Regression {
        let run = |from, nth, to, forced| Move::Run {
            point: Point { thread: ThreadId(from), nth },
            thread: ThreadId(to),
            forced,
        };
        let choice = Move::Choose { label: "disk # \"full\"".into(), nth: 0, value: 3 };
        let moves = vec![run(4, 2, 5, true), run(5, 3, 4, false), run(2, 9, 0, false), choice];
        Regression {
            seed: 17,
            points: Points::OwnRuntimes,
            pacing: Pacing::Nothing,
            is_careful: false,
            moves,
        }
    }

    #[test]
    fn format_1_opens_however_it_was_saved() {
        let loose =
            format!("\u{feff}{}", FORMAT_1.replace('\n', " \r\n\r\n\t").replace("seed", "SEED  "));
        for text in [FORMAT_1, &loose, &sample().to_text("two\nlines", &Trace::default())] {
            assert_eq!(Regression::parse(text), Ok(sample()));
        }
    }

    #[test]
    fn damage_is_named_with_its_line() {
        let damage = |from, to| Regression::parse(&FORMAT_1.replace(from, to)).unwrap_err();
        assert_eq!(
            damage("sion 1", "sion 3").1,
            "it has format 3, and this version of Reloop reads 1 to 2"
        );
        assert_eq!(
            damage("17", "x"),
            (3, r#"expected `seed` and its value, and found "seed x""#.into())
        );
        assert_eq!(damage("2:9", "2").0, 7);
        assert_eq!(damage("end\n", ""), (8, "the file ends where `end` should come".into()));
        assert_eq!(damage("end\n", "end\nseed 3").0, 10);
        assert_eq!(damage("\nend", " stall 2:10\nend").0, 8, "two lines ran together");
    }

    fn any_regression(random: &mut Random) -> Regression {
        let number = |random: &mut Random| random.next() as u32 >> random.below(32);
        let any_move = |random: &mut Random| {
            let (from, nth, to) = (number(random), number(random), ThreadId(number(random)));
            if random.chance(0.3) {
                let pieces =
                    ["A", " ", "#", "\"", "\\", "\n", "\r", "=", ":", "é", "\u{a0}", "\u{2028}"];
                let label: String = (0..random.below(6)).map(|_| random.one_of(&pieces)).collect();
                return Move::Choose { label: label.into(), nth, value: random.next() };
            }
            let (point, forced) = (Point { thread: ThreadId(from), nth }, random.chance(0.5));
            Move::Run { point, thread: to, forced: forced && to != CLOCK }
        };
        let moves = (0..random.below(8)).map(|_| any_move(random)).collect();
        let points = random.one_of(&[
            Points::OneRuntime,
            Points::OwnRuntimes,
            Points::Calls,
            Points::Yields,
            Points::Atomics,
        ]);
        let (pacing, is_careful) = match points >= Points::Calls {
            true => {
                (random.one_of(&[Pacing::Nothing, Pacing::Clock, Pacing::Work]), random.chance(0.5))
            }
            false => (Pacing::Nothing, false),
        };
        Regression { seed: random.next(), points, pacing, is_careful, moves }
    }

    #[test]
    fn any_regression_reads_back_however_it_is_retyped() {
        let mut random = Random::new(0, Stream::Choices);
        for _ in 0..2_000 {
            let (regression, mut text) = (any_regression(&mut random), String::new());
            for line in regression.to_text("a \"cause\"\nend", &Trace::default()).lines() {
                let (words, label) = line.split_at(line.find('"').unwrap_or(line.len()));
                let words = if random.chance(0.5) { words.to_uppercase() } else { words.into() };
                text += &words.replace(' ', random.one_of(&[" ", "\t", "   ", "\u{a0}"]));
                text += &label.replace(' ', random.one_of(&[" ", "\u{a0}"]));
                text += random.one_of(&["\n", "\r\n", "\r", " \n\n  ", " # \"why\"\r\n"]);
            }
            assert_eq!(Regression::parse(&text), Ok(regression), "{text}");
        }
    }

    #[test]
    fn any_mangled_file_is_refused_or_survives_a_round_trip() {
        let mut random = Random::new(0, Stream::Choices);
        for _ in 0..20_000 {
            let mut text: Vec<_> = FORMAT_1.chars().collect();
            for _ in 0..=random.below(3) {
                let (place, length) = (random.below(text.len()), random.below(2));
                let new = random.one_of(&['\n', '"', '#', '9', '0', ' ', '\\', ':', 'é']);
                text.splice(place..place + length, [new].into_iter().take(random.below(2)));
            }
            let text = String::from_iter(text);
            match Regression::parse(&text) {
                Ok(read) => {
                    assert_eq!(Regression::parse(&read.to_text("", &Trace::default())), Ok(read))
                }
                Err((line, _)) => assert!((1..=text.lines().count()).contains(&line), "{text}"),
            }
        }
    }
}
