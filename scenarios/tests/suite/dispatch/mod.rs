//! Quarkus's three dispatch tables, row by row, and what runs by them.

mod consumers;
mod hops;
mod jobs;
mod rest;
mod transactions;

use reloop::Result;
use reloop::dispatch::{AsyncTransactions, Mark, Table, Transactions};
use reloop::http::{Group, Route, Router};
use reloop::thread;
use std::sync::{Arc, Mutex};

/// Marks by the letters of Quarkus's annotations. `t` is a transaction that does not block.
pub fn marks(letters: &str) -> impl Iterator<Item = Mark> {
    letters.chars().map(|letter| match letter {
        'B' => Mark::Blocking,
        'N' => Mark::NonBlocking,
        'V' => Mark::VirtualThread,
        'T' => Mark::transactional(Log::default()),
        't' => Mark::transactional_async(Log::default()),
        _ => panic!("no mark is called {letter}"),
    })
}

/// `levels` holds the marks of the route, its group and the application, as `B/N/`.
pub fn router(route: Route, levels: &str) -> Router {
    let mut levels = levels.split('/').map(marks);
    let mut next = || levels.next().unwrap();
    let route = next().fold(route, Route::mark);
    let group = next().fold(Group::new("").route(route), Group::mark);
    next().fold(Router::new().group(group), Router::mark)
}

/// The thread column of a table with one row, or the build error.
fn verdict(table: Result<Table>) -> String {
    table.map_or_else(
        |error| error.to_string(),
        |table| {
            let text = table.to_string();
            let cells = text.lines().nth(1).unwrap().split("  ").filter(|cell| !cell.is_empty());
            cells.map(str::trim).nth(1).unwrap().into()
        },
    )
}

/// What happened, in order. As a transaction hook, it records each step and its thread.
#[derive(Clone, Default)]
pub struct Log {
    lines: Arc<Mutex<Vec<String>>>,
    fails_at: &'static str,
}

impl Log {
    fn add(&self, line: impl ToString) {
        self.lines.lock().unwrap().push(line.to_string());
    }

    pub fn take(&self) -> String {
        std::mem::take(&mut *self.lines.lock().unwrap()).join(", ")
    }

    fn step(&self, step: &str) -> Result<()> {
        self.add(format_args!("{step} on {}", thread::current().kind()));
        if step == self.fails_at { Err(reloop::Error::other(step)) } else { Ok(()) }
    }
}

impl Transactions for Log {
    fn begin(&self) -> Result<()> {
        self.step("begin")
    }

    fn commit(&self) -> Result<()> {
        self.step("commit")
    }

    fn rollback(&self) -> Result<()> {
        self.step("rollback")
    }
}

impl AsyncTransactions for Log {
    async fn begin(&self) -> Result<()> {
        self.step("begin")
    }

    async fn commit(&self) -> Result<()> {
        self.step("commit")
    }

    async fn rollback(&self) -> Result<()> {
        self.step("rollback")
    }
}
